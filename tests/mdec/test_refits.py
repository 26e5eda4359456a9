"""A refit keeps the clusters that survive, with their numbers and names, and says what changed."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits

import fastdc
from fastdc.graph.knn import knn_graph
from fastdc.graph.weights import symmetric_graph
from fastdc.metrics import clustering_accuracy
from fastdc.model.changes import Changes, carry_over
from fastdc.model.drift import Reference
from fastdc.start.continued import continued_labels
from fastdc.start.partition import Partition

CENTERS = 9 * np.eye(6, 12)
NOTHING = {"new": [], "split": {}, "merged": {}, "vanished": []}


def drawn(seed, sizes):
    classes = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(CENTERS[classes]).astype(np.float32), classes


def compared(points):
    """The rows as a model of the first three centres sees them."""

    def assessed(X):
        squares = np.square(X[:, None] - CENTERS[:3]).mean(2)
        return squares.min(1), squares.argmin(1), lambda rows: torch.from_numpy(X[rows])

    reference = Reference.of(*assessed(drawn(0, [200] * 3)[0]), 0.0, np.inf)
    return reference.compare(*assessed(points), np.arange(len(points)))


def continued(points, free, old, n_clusters, links=None):
    tensor, start = (
        torch.from_numpy(points),
        Partition(torch.from_numpy(np.unique(free, return_inverse=True)[1])),
    )
    if links is None:
        links = symmetric_graph(np.asarray(knn_graph(tensor, 10, random_state=0)[0]))
    return continued_labels(links, tensor, start, old, compared(points), n_clusters, 0)


def refitted(sizes, n_clusters):
    points, classes = drawn(1, sizes)
    comparison = compared(points)
    labels = continued(points, classes, comparison.labels, n_clusters)
    numbers, changes = carry_over(comparison.labels, comparison, labels, np.arange(3), 7)
    return numbers[labels], classes, changes.as_dict()


@pytest.mark.parametrize("n_clusters", [None, 4])
@pytest.mark.parametrize("size", [60, 900])
def test_a_new_class_gets_a_new_number_even_if_it_outnumbers_the_rest(n_clusters, size):
    labels, classes, changes = refitted([200, 200, 200, size], n_clusters)
    np.testing.assert_array_equal(labels, np.array([0, 1, 2, 7])[classes])
    assert changes == NOTHING | {"new": [7]}


@pytest.mark.parametrize("n_clusters", [None, 6])
def test_several_new_classes_each_get_a_cluster(n_clusters):
    labels, classes, changes = refitted([200, 200, 200, 80, 80, 80], n_clusters)
    assert clustering_accuracy(classes, labels) == 1
    assert changes == NOTHING | {"new": [7, 8, 9]}


def test_a_known_class_that_grows_is_not_new():
    labels, classes, changes = refitted([900, 100, 100], None)
    np.testing.assert_array_equal(labels, classes)
    assert changes == NOTHING


@pytest.mark.parametrize("n_clusters", [None, 3])
def test_a_class_that_is_gone_vanishes_and_its_number_is_not_reused(n_clusters):
    labels, classes, changes = refitted([200, 0, 200, 200], n_clusters)
    np.testing.assert_array_equal(labels, np.array([0, -1, 2, 7])[classes])
    assert changes == NOTHING | {"new": [7], "vanished": [1]}


def test_asking_for_fewer_clusters_merges_whole_ones():
    labels, classes, changes = refitted([300, 200, 100], 2)
    ((survivor, [absorbed]),) = changes["merged"].items()
    assert survivor < absorbed  # the larger one keeps its number
    np.testing.assert_array_equal(labels, np.where(classes == absorbed, survivor, classes))
    assert changes["vanished"] == []


def test_a_users_merge_and_split_stand_until_more_clusters_are_asked_for():
    points, classes = drawn(1, [220, 180, 200])
    edited = np.where(classes < 2, 0, np.where(points[:, -1] > 0, 5, 6))
    assert clustering_accuracy(edited, continued(points, classes, edited, None)) == 1
    labels = continued(points, classes, edited, 4)
    numbers, changes = carry_over(edited, compared(points), labels, np.array([0, 5, 6]), 7)
    np.testing.assert_array_equal(numbers[labels], np.where(classes == 1, 7, edited))
    assert changes.as_dict() == NOTHING | {"split": {0: [0, 7]}}


@pytest.mark.parametrize("links", [None, sparse.csr_array((600, 600), dtype=np.float32)])
def test_rows_that_were_noise_join_the_cluster_around_them(links):
    points, classes = drawn(1, [200] * 3)
    old = np.where(np.arange(600) % 5, classes, -1)
    np.testing.assert_array_equal(continued(points, classes, old, None, links), classes)


@settings(max_examples=40)
@given(st.integers(12, 80), st.integers(1, 9), st.integers(1, 9), st.integers(0, 99))
def test_any_old_labels_give_the_count_asked_for_and_a_consistent_account(n, n_old, count, seed):
    random = np.random.default_rng(seed)
    points, live = drawn(seed, random.multinomial(n, [0.2] * 5))[0], 2 * np.arange(n_old)
    old = random.choice([-1, *live], n)
    labels = continued(points, random.permutation(n) % count, old, count)
    assert np.unique(labels).tolist() == list(range(count))
    numbers, changes = carry_over(old, compared(points), labels, live, 20)
    assert len(set(numbers)) == count
    absorbed = [number for _, *others in changes.merged for number in others]
    assert sorted([*numbers[numbers < 20], *absorbed, *changes.vanished]) == live.tolist()
    parts = [number for _, *others in changes.split for number in others if number >= 20]
    assert (
        sorted(changes.new + parts)
        == numbers[numbers >= 20].tolist()
        == list(range(20, max(*numbers, 19) + 1))
    )


def test_the_lines_name_clusters_as_each_model_knew_them():
    changes = Changes([7], [[0, 0, 8, 9]], [[1, 2]], [3])
    assert changes.lines({1: "cards", 7: "loans"}, {0: "fees", 2: "pins", 3: "fax"}) == [
        "Cluster 7 (loans) is new.",
        "Cluster 0 (fees) split into 0, 8 and 9.",
        "Cluster 1 (cards) absorbed 2 (pins).",
        "Cluster 3 (fax) vanished.",
    ]


@pytest.mark.parametrize("is_auto", [False, True])
def test_digits_keep_their_numbers_when_another_digit_arrives(is_auto):
    X, y = load_digits(return_X_y=True)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(y != 4))[:1500]
    first = fastdc.MDEC("auto" if is_auto else 9, random_state=0).fit(X[rows]).rename({0: "first"})
    second = fastdc.MDEC("auto" if is_auto else 10, random_state=1).fit(X, previous=first)
    assert np.mean(second.labels_[rows] == first.labels_) > 0.97
    assert np.isin(second.labels_[y == 4], second.changes_["new"]).mean() > 0.9
    assert second.cluster_names_[0] == "first"


def test_a_refit_on_the_same_rows_keeps_a_merge_and_changes_nothing():
    X = load_digits().data
    first = fastdc.MDEC(10, random_state=0).fit(X).merge([2, 6])
    second = fastdc.MDEC(random_state=1).fit(X, previous=first)
    assert np.mean(second.labels_ == first.labels_) > 0.99
    assert second.changes_ == NOTHING
