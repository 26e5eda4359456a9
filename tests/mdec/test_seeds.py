"""A few rows of known classes shape the clusters and name them, and the other classes are still found."""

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
from fastdc.start.partition import Partition
from fastdc.start.seeded import seeded_labels

Y = np.repeat(np.arange(6), 100)
X = np.random.default_rng(0).normal(9 * np.eye(6, 12)[Y]).astype(np.float32)
NAMES = np.array(["pear", "fig", "plum", "apple", "lime", "date"])


def seeds_of(classes, per_class=5):
    known = np.full(len(classes), -1)
    for label in np.unique(classes[classes >= 0]):
        known[np.flatnonzero(classes == label)[:per_class]] = label
    return known


def fit(rows, seeds, n_clusters="auto", **parameters):
    return fastdc.MDEC(n_clusters, random_state=0, **parameters).fit(rows, seeds=seeds)


def named(model, labels):
    return np.array(model.cluster_names_)[labels]


def planted_graph(classes):
    same = classes[:, None] == classes
    upper = np.triu(np.random.default_rng(0).random(same.shape) < np.where(same, 0.15, 0.004), 1)
    return sparse.csr_array((upper | upper.T).astype(np.float32))


@pytest.mark.parametrize("classes", [Y % 2, Y // 3], ids=["odd and even", "low and high"])
def test_seeds_choose_among_groupings_that_the_data_allows(classes):
    known = np.where(seeds_of(Y, 3) >= 0, classes, -1)
    assert np.mean(fit(X, known, 2).labels_ == classes) > 0.98


def test_seeds_improve_real_clusters():
    digits, y = load_digits(return_X_y=True)
    rows = np.random.default_rng(0).permutation(len(y))
    digits, y = digits[rows], y[rows]
    plain = clustering_accuracy(y, fit(digits, None, 10).labels_)
    assert np.mean(fit(digits, seeds_of(y), 10).labels_ == y) > max(plain, 0.9)


@pytest.mark.parametrize(
    ("values", "gap", "kind"),
    [
        (NAMES, None, list),
        (NAMES, np.nan, list),
        (NAMES, "", np.array),
        (np.arange(60, 0, -10), -1, np.array),
        (np.arange(60, 0, -10), None, list),
        (np.arange(60, 0, -10), np.nan, np.array),
    ],
)
def test_clusters_take_the_names_of_the_classes(values, gap, kind):
    model = fit(X, kind([gap if label < 0 else values[label] for label in seeds_of(Y)]), 6)
    assert (named(model, model.labels_) == values[Y].astype(str)).all()


@pytest.mark.parametrize("n_clusters", [6, "auto"])
@pytest.mark.parametrize("n_seeded", [1, 3])
def test_classes_with_no_seed_are_still_found(n_clusters, n_seeded):
    is_seeded = n_seeded > Y
    model = fit(X, seeds_of(np.where(is_seeded, Y, -1)), n_clusters)
    assert clustering_accuracy(Y, model.labels_) == 1
    assert (model.labels_ == Y)[is_seeded].all()


def test_plainly_wrong_seeds_are_overruled():
    known = seeds_of(Y)
    known[[0, 200, 400]] = [1, 5, 3]
    assert (fit(X, known, 6).labels_ == Y).all()


def test_seeds_survive_sampling():
    classes = np.repeat(np.arange(3), [3000, 3000, 8])
    rows = np.random.default_rng(0).normal(9 * np.eye(3, 12)[classes])
    model = fit(rows, seeds_of(classes), 3, max_samples=200)
    assert np.mean(model.labels_ == classes) > 0.99
    assert (model.labels_[classes == 2] == 2).all()


def test_the_file_keeps_the_classes(tmp_path):
    fit(X, [None if label < 0 else NAMES[label] for label in seeds_of(Y)]).save(tmp_path / "model")
    model = fastdc.load(tmp_path / "model")
    assert (named(model, model.predict(X + 0.1)) == NAMES[Y]).all()


def test_seeds_that_are_all_unknown_change_nothing():
    assert np.array_equal(fit(X, [None] * len(X), 4).labels_, fit(X, None, 4).labels_)


@pytest.mark.parametrize("estimator", [fastdc.MDEC, fastdc.EGAE])
@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        (Y[:-1], "one value for each of the 600 rows, got 599"),
        (np.column_stack([Y, Y]), r"shape \(600, 2\)"),
        (seeds_of(Y), "6 classes, more than n_clusters=5"),
    ],
)
def test_bad_seeds_get_a_clear_error(estimator, seeds, message):
    with pytest.raises(ValueError, match=message):
        estimator(5).fit(X, seeds=seeds)


@pytest.mark.parametrize(
    ("features", "has_edges"), [(X, True), (None, True), (X, False)], ids=["both", "edges", "features"]
)
def test_egae_follows_seeds_and_finds_the_other_classes(features, has_edges):
    wanted = np.array([3, 2, 1, 0, -1, -1])[Y]
    model = fastdc.EGAE(6, random_state=0)
    model.fit(features, adjacency=planted_graph(Y) if has_edges else None, seeds=seeds_of(wanted))
    assert clustering_accuracy(Y, model.labels_) > 0.98
    assert np.mean((model.labels_ == wanted)[wanted >= 0]) > 0.98


def test_egae_without_features_keeps_seeds_that_the_edges_cannot_tell_apart():
    # Each of these nodes is the only seed of its class, and lies among the seeds of another.
    known = seeds_of(np.where(Y < 4, Y, -1))
    known[[50, 150]] = [4, 5]
    model = fastdc.EGAE(8, random_state=0).fit(adjacency=planted_graph(Y), seeds=known)
    assert np.array_equal(model.labels_[known >= 0], known[known >= 0])


@settings(max_examples=60)
@given(st.data(), st.integers(4, 40), st.sampled_from([0, 1, 5]), st.sampled_from(["features", "both"]))
def test_any_seeds_give_gapless_labels_in_which_every_class_keeps_a_seed(data, n, width, trust):
    def column(low, high):
        return np.array(data.draw(st.lists(st.integers(low, high), min_size=n, max_size=n)))

    free = np.unique(column(0, 4), return_inverse=True)[1]
    known = np.unique(np.append(column(-6, 3).clip(-1)[2:], [-1, 0]), return_inverse=True)[1] - 1
    points = torch.from_numpy(column(0, 3)[:, None] ** np.arange(1, width + 1)).float()  # with many copies
    links = symmetric_graph(knn_graph(torch.from_numpy(column(0, 99)[:, None]).float(), 2)[0].numpy())
    links = links if data.draw(st.booleans()) else sparse.csr_array((n, n), dtype=np.float32)
    n_seeded = known.max() + 1
    count = data.draw(st.none() | st.integers(n_seeded, max(n_seeded, free.max() + 1)))

    labels = seeded_labels(links, points, Partition(torch.from_numpy(free), trust=trust), known, count)
    assert np.bincount(labels).all()
    assert count is None or labels.max() < count
    assert set(known[labels == known]) == set(range(n_seeded))
