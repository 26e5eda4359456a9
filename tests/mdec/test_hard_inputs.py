"""Inputs on which clustering tools are known to go wrong, under the defaults."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.ndimage import uniform_filter1d
from scipy.signal import lfilter
from sklearn.datasets import load_wine, make_blobs, make_moons

from fastdc import DEC, IDEC, MDEC
from fastdc.metrics import clustering_accuracy

SHORT_PAPER = {"preset": "paper", "hidden_dims": (32,), "pretrain_steps": 150, "max_iter": 20}


def accuracy(X, y, estimator=MDEC, **params):
    model = estimator(len(set(y)), **{"random_state": 0} | params).fit(X)
    assert np.isfinite(model.embedding_).all() and np.isfinite(model.confidence_).all()
    return clustering_accuracy(y, model.labels_)


@pytest.mark.parametrize("params", [{}, SHORT_PAPER], ids=["fast", "paper"])
@pytest.mark.parametrize("width", [32, 100])
@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e6), (1e-100, 0), (1e100, 0)])
def test_scale_and_offset_do_not_matter(factor, offset, width, params):
    X, y = make_blobs(500, width, centers=5, random_state=0)
    assert accuracy(X * factor + offset, y, **params) == 1


def test_row_order_does_not_change_any_label():
    X = np.random.default_rng(0).normal(size=(600, 8))  # no structure, so any dependence would show
    order = np.argsort(X[:, 0])
    labels = MDEC(4, random_state=0).fit_predict(X)
    assert np.array_equal(MDEC(4, random_state=0).fit_predict(X[order]), labels[order])


@pytest.mark.parametrize("seed", range(3))
def test_wine_in_mixed_units(seed):
    assert accuracy(*load_wine(return_X_y=True), random_state=seed) >= 0.88


def test_wide_table_with_one_column_in_large_units():
    X, y = make_blobs(600, 80, centers=4, random_state=0)
    X[:, 0] = np.random.default_rng(0).normal(size=600) * 1e5
    assert accuracy(X, y) == 1


@pytest.mark.parametrize("name", ["usps", "news20_minilm", "pbmc", "umist"])
def test_pixels_embeddings_and_cells_keep_their_geometry(real_data, name):
    model = MDEC(2, max_samples=1000, max_iter=0, pretrain_steps=0).fit(real_data(name).X[:2000])
    assert model.params_["scale"] == "uniform"


def test_principal_scores_keep_their_sizes():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    scores = np.column_stack([20 * (y - 0.5) + rng.normal(size=1000), rng.normal(size=(1000, 29))])
    assert MDEC(2).fit(scores).params_["scale"] == "uniform"


@pytest.mark.parametrize("width", [32, 100])
@pytest.mark.parametrize("metric", [None, "cosine"])
def test_constant_column_zero_row_and_one_huge_row(width, metric):
    X, y = make_blobs(1000, width, centers=5, random_state=0)
    X[:, 3], X[10], X[20] = 7.0, 0.0, X[20] * 1e4
    assert accuracy(X, y, metric=metric) >= 0.998


@pytest.mark.parametrize("width", [2, 32, 200])
def test_rare_groups(width):
    centers = 14 * np.eye(4, width) if width > 2 else [[0, 0], [14, 0], [0, 14], [14, 14]]
    X, y = make_blobs([5000, 200, 50, 20], width, centers=centers, random_state=1)
    labels = MDEC(4, random_state=0).fit_predict(X)
    for group in range(4):
        found = labels == np.bincount(labels[y == group]).argmax()
        assert (found & (y == group)).sum() >= 0.9 * max(found.sum(), (y == group).sum())


@pytest.mark.parametrize("seed", range(4))
def test_training_keeps_rare_groups_beside_two_that_overlap(seed):
    centers = [[0, 0], [-4.5, 0], [14, 0], [0, 14], [14, 14]]
    X, y = make_blobs([1500, 1000, 200, 50, 20], 2, centers=centers, random_state=seed)
    labels = MDEC(5, random_state=seed).fit_predict(X)
    for group in (2, 3, 4):
        assert np.array_equal(labels == labels[y == group][0], y == group)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("width", [8, 100])
def test_the_largest_float_in_one_row(form, width):
    X, y = make_blobs(1000, width, centers=5, random_state=0)
    X = (X / 100).astype(np.float32)
    X[20, :3] = np.finfo(np.float32).min
    assert accuracy(form(X), y) >= 0.998


def test_thorough_keeps_a_rare_group_that_whitening_would_drown():
    X, y = make_blobs([1000, 100, 15], 40, centers=12 * np.eye(3, 40), random_state=0)
    assert accuracy(X, y, preset="thorough", scale="uniform", max_iter=20, pretrain_steps=20) == 1


@pytest.mark.parametrize("width", [32, 100])
def test_near_copies(width):
    X, y = make_blobs(100, width, centers=5, random_state=0)
    jitter = 1e-3 * np.random.default_rng(0).normal(size=(2000, width))
    assert accuracy(X.repeat(20, axis=0) + jitter, y.repeat(20)) == 1


def test_exact_copies():
    X, y = make_blobs(5, 8, centers=5, random_state=0)
    assert accuracy(X.repeat(100, axis=0), y.repeat(100)) == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n", "width"), [(11, 1), (101, 1), (400, 3), (2500, 2)])
def test_two_odd_rows_among_copies_of_one(n, width, seed):
    X, y = np.zeros((n, width)), np.zeros(n, int)
    X[:2], y[:2] = [[-4], [6]], [1, 2]
    assert accuracy(X, y, random_state=seed) == 1


@pytest.mark.parametrize("transition", [1, 20])
def test_drifting_signal_gives_regimes(transition):
    rng = np.random.default_rng(0)
    y = np.tile([0, 1, 2, 1, 0, 2], 2).repeat(250)
    regimes = uniform_filter1d(3 * rng.normal(size=(3, 16))[y], transition, axis=0)
    assert accuracy(regimes + lfilter([0.14], [1, -0.99], rng.normal(size=(3000, 16)), axis=0), y) >= 0.98


@pytest.mark.parametrize("params", [{}, {"max_iter": 1500}, {"hidden_dims": (64, 64)}])
def test_moons(params):
    assert accuracy(*make_moons(1000, noise=0.08, random_state=0), **params) >= 0.98


@pytest.mark.parametrize("seed", range(1, 9))
def test_moons_with_any_seed(seed):
    assert accuracy(*make_moons(1000, noise=0.08, random_state=0), random_state=seed) >= 0.98


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.eye(3).repeat(50, axis=0), "3 distinct rows, fewer than n_clusters=10"),
        (np.eye(4), "4 rows .* fewer than n_clusters=10"),
        (np.empty((0, 4)), "0 sample"),
        (np.arange(20.0), "2D array"),
        (np.zeros((20, 2, 2)), "dim 3"),
    ],
)
def test_too_few_rows_or_a_wrong_shape(X, message):
    with pytest.raises(ValueError, match=message):
        MDEC(10).fit(X)


@pytest.mark.parametrize("params", [{}, SHORT_PAPER], ids=["fast", "paper"])
@pytest.mark.parametrize(
    ("n", "width", "n_clusters"), [(6, 3, 6), (1, 3, 1), (50, 3, 1), (60, 1, 3), (512, 4, 2)]
)
def test_edge_shapes(n, width, n_clusters, params):
    labels = MDEC(n_clusters, random_state=0, **params).fit_predict(
        np.random.default_rng(0).normal(size=(n, width))
    )
    assert set(labels) == set(range(n_clusters))


@settings(max_examples=40)
@given(
    st.integers(2, 60), st.integers(1, 70), st.integers(1, 8), st.integers(0, 99), st.sampled_from([0, 1, 5])
)
def test_any_small_table_gives_gapless_labels_that_predict_repeats(n, width, n_clusters, seed, digits):
    X = np.random.default_rng(seed).standard_t(2, size=(n, width)).round(digits)
    n_clusters = min(n_clusters, len(np.unique(X + 0.0, axis=0)))
    model = MDEC(n_clusters, random_state=seed).fit(X)
    assert set(model.labels_) == set(range(n_clusters))
    assert np.array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("estimator", [MDEC, IDEC, DEC])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array, torch.tensor])
@pytest.mark.parametrize("value", ["NaN", "inf"])
def test_non_finite_value_is_named(blobs, estimator, form, value):
    X = blobs[0].copy()
    X[1234, 7] = float(value)
    with pytest.raises(ValueError, match=f"{value} at row 1234, column 7"):
        estimator(5).fit(form(X))


@pytest.mark.parametrize("params", [{}, SHORT_PAPER], ids=["fast", "paper"])
@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 1e4), ("adam", 1e3), ("adam", 1e30)])
def test_divergence_names_the_stage(blobs, optimizer, rate, params):
    with pytest.raises(ValueError, match=r"diverged during .*(pre-training|clustering)"):
        MDEC(5, optimizer=optimizer, learning_rate=rate, random_state=0, **params).fit(blobs[0])


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


FORMS = {
    "csr": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("c"),
    "pandas without names": pd.DataFrame,
    "polars": pl.DataFrame,
    "tensor": lambda X: torch.tensor(X, requires_grad=True),
    "bfloat16 tensor": lambda X: torch.tensor(X).bfloat16(),
    "sparse tensor": lambda X: torch.tensor(X).to_sparse(),
    "lists": np.ndarray.tolist,
    "float16": lambda X: X.astype(np.float16),
    "int8": lambda X: (X * 8).astype(np.int8),
    "uint16": lambda X: (X * 8 + 200).astype(np.uint16),
    "bool": lambda X: X > 0,
    "big-endian": lambda X: X.astype(">f4"),
    "fortran": np.asfortranarray,
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
}


@pytest.mark.parametrize("width", [32, 64])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_works_and_is_left_alone(form, width):
    X, y = make_blobs(300, width, centers=5, random_state=0)
    given_form, untouched = FORMS[form](X), FORMS[form](X.copy())
    assert accuracy(given_form, y) == 1
    assert repr(given_form) == repr(untouched)
    assert np.array_equal(X, make_blobs(300, width, centers=5, random_state=0)[0])


def test_raw_word_counts_are_weighted(real_data):
    X, y, _ = real_data("citeseer")
    model = MDEC(6, random_state=0).fit(X)
    assert model.params_["scale"] == "tfidf"
    assert clustering_accuracy(y, model.labels_) > 0.55
