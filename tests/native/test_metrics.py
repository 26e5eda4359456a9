import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from fastdc import _core
from fastdc.metrics import clustering_accuracy, nmi, precision

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
SCORES = [clustering_accuracy, precision, nmi]


@seeded
@given(st.integers(0, 40), st.integers(0, 40), st.sampled_from([2, 10, 10**9]))
def test_hungarian_equals_scipy(n_rows, n_columns, n_values):
    cost = np.random.default_rng(0).integers(-n_values, n_values, (n_rows, n_columns)) / 7
    columns = _core.hungarian(cost)
    rows = np.flatnonzero(columns >= 0)
    assert len(set(columns[rows])) == len(rows) == min(cost.shape)
    assert cost[rows, columns[rows]].sum() == pytest.approx(cost[linear_sum_assignment(cost)].sum())


@pytest.mark.parametrize("cost", [[[1, np.nan]], [[np.inf]], [1, 2]])
def test_hungarian_refuses_bad_costs(cost):
    with pytest.raises(ValueError, match="costs must be"):
        _core.hungarian(cost)


@seeded
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-3, 3)), min_size=1, max_size=60))
def test_scores_equal_their_references_whatever_the_names(pairs):
    y, labels = np.array(pairs).T
    table = contingency_matrix(y, labels)
    best = table[linear_sum_assignment(table, maximize=True)].sum()
    assert clustering_accuracy(y, labels) == pytest.approx(best / len(y))
    for method in ("max", "min", "arithmetic", "geometric"):
        expected = normalized_mutual_info_score(y, labels, average_method=method)
        assert nmi(y, labels, method) == pytest.approx(expected, abs=1e-9)
    for score in SCORES:
        assert 0 <= score(y, labels) <= 1
        assert score([f"class {value}" for value in y], -labels) == pytest.approx(score(y, labels))
        assert score(y, 9 - y) == 1


def test_worked_example():
    y, labels = list("aaabbc"), [1, 1, 0, 0, 0, 0]
    assert clustering_accuracy(y, labels) == pytest.approx(4 / 6)
    assert precision(y, labels) == pytest.approx((2 / 2 + 2 / 4 + 0) / 3)
    assert nmi(y, labels) == nmi(y, labels, "max") < nmi(y, labels, "arithmetic")


@pytest.mark.parametrize(
    "y",
    [
        [1, 1, "1", "1"],
        [None, None, "a", "a"],
        [np.nan, np.nan, 0.5, 0.5],
        [float("nan"), float("nan"), "a", "a"],
        pd.Series(["a", "a", None, None], dtype="category"),
        torch.tensor([7, 7, 10**12, 10**12]),
    ],
)
def test_any_label_values(y):
    assert clustering_accuracy(y, [0, 0, 1, 1]) == 1


@pytest.mark.parametrize("score", SCORES)
def test_bad_labels(score):
    with pytest.raises(ValueError, match="y has 3 rows but labels has 2"):
        score([0, 1, 2], [0, 1])
    for bad in ([], [[0, 1], [1, 0]]):
        with pytest.raises(ValueError, match="one label for each"):
            score(bad, bad)


def test_too_many_labels_to_match_are_refused():
    ids = np.arange(100_000)
    assert nmi(ids, ids) == 1
    with pytest.raises(ValueError, match="100,000 classes"):
        clustering_accuracy(ids, ids)
