"""Named columns, text categories, gaps and single-cell counts."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from fastdc import MDEC
from fastdc.data.columns import Columns, Group, feature_rows
from fastdc.data.rows import Named
from fastdc.graph.given import read_neighbors
from fastdc.io.annotated import holds_counts
from fastdc.metrics import clustering_accuracy


@pytest.fixture(scope="module")
def table(blobs):
    frame = pd.DataFrame(blobs[0][:400, :6]).add_prefix("c")
    return frame, MDEC(5, random_state=0).fit(frame)


def test_columns_are_matched_by_name(table):
    frame, model = table
    shuffled = frame[frame.columns[::-1]].assign(extra=np.nan, note="text")
    assert np.array_equal(model.predict(shuffled), model.labels_)
    assert np.array_equal(model.predict(pl.from_pandas(shuffled)), model.labels_)


def test_a_missing_column_is_named(table):
    frame, model = table
    with pytest.raises(ValueError, match=r"lacks 1 of the columns .* 'c3'"):
        model.predict(frame.drop(columns="c3"))


def test_categories_are_left_out_unless_one_hot_is_asked_for():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"noise": rng.normal(size=300), "kind": rng.choice(["a", "b", "c"], 300)})
    with pytest.warns(UserWarning, match=r"not clustering on 'kind' \(categories; see one_hot"):
        assert feature_rows(frame, False).names == ("noise",)
    model = MDEC(3, one_hot=True, random_state=0).fit(frame)
    assert clustering_accuracy(frame["kind"], model.labels_) == 1
    assert np.array_equal(model.predict(frame[frame["kind"] == "c"]), model.labels_[frame["kind"] == "c"])
    with pytest.raises(ValueError, match="'kind' has 300 different values"):
        MDEC(3, one_hot=["kind"]).fit(frame.assign(kind=[f"id{i}" for i in range(300)]))


def test_gaps_are_named_or_filled(blobs):
    frame = pd.DataFrame(blobs[0][:400]).add_prefix("c").astype("Float64")
    frame.loc[17, "c2"] = pd.NA
    with pytest.raises(ValueError, match="NaN at row 17, column 'c2'"):
        MDEC(5).fit(frame)
    model = MDEC(5, missing="mean", random_state=0).fit(frame)
    assert clustering_accuracy(blobs[1][:400], model.labels_) == 1
    np.testing.assert_allclose(model.transform(frame.fillna(frame.mean())), model.embedding_, atol=1e-4)


def test_counts_scaling_ignores_depth_and_bears_a_few_missing_genes():
    rng = np.random.default_rng(0)
    y, genes = rng.integers(3, size=400), [f"g{i}" for i in range(2500)]
    rates = rng.gamma(0.5, 1, 2500) * np.where(rng.random((3, 2500)) < 0.05, 6, 1)
    counts = sparse.csr_array(rng.poisson(rates[y] * rng.lognormal(-1, 0.6, (400, 1))))
    model = MDEC(3, scale="counts", random_state=0).fit(Named(counts, genes))
    assert clustering_accuracy(y, model.labels_) == 1
    np.testing.assert_allclose(model.transform(counts * 3), model.embedding_, atol=1e-3)
    with pytest.warns(UserWarning, match="20 genes are missing"):
        assert np.array_equal(model.predict(Named(counts[:, 20:], genes[20:])), model.labels_)
    with pytest.raises(ValueError, match="lacks"):
        model.predict(Named(counts[:, 1000:], genes[1000:]))
    with pytest.raises(ValueError, match="raw counts"):
        model.predict(-counts)


def fitted_columns(X, one_hot=False):
    return Columns.fit(feature_rows(X, one_hot), one_hot)


def aligned(columns, X):
    return columns.align(X).take().tolist()


def test_categories_are_matched_by_meaning_and_new_ones_counted():
    frame = pd.DataFrame({"plan": [1, 2, 2], "colour": ["Red", "aa", "AA"]})
    columns = fitted_columns(frame, ["plan", "colour"])
    assert columns.levels == {"plan": ["1", "2"], "colour": ["AA", "Red", "aa"]}
    later = {"colour": [" red", "aa"], "plan": [1.0, 2.0]}
    for library in (pd.DataFrame, pl.DataFrame, pa.table):
        assert aligned(columns, library(later)) == [[1, 0, 0, 1, 0], [0, 1, 0, 0, 1]]
    with pytest.warns(UserWarning, match=r"'plan' has 1 value\(s\) unseen .* '3', in 2 row"):
        assert aligned(columns, pd.DataFrame({"plan": [3, 3], "colour": "Red"}))[0] == [0, 0, 0, 1, 0]


@pytest.mark.parametrize("names", [[0, 1], [2020, 2019], [0.5, "a"]])
def test_columns_named_by_numbers_are_matched_by_name(names):
    frame = pd.DataFrame([[1.5, 2.5], [3.5, 0.5]], columns=names)
    columns = fitted_columns(frame)
    for later in (
        frame[names[::-1]],
        frame.rename(columns=str),
        frame.to_numpy(),
        pd.DataFrame(frame.values),
    ):
        assert aligned(columns, later) == frame.to_numpy().tolist()


@pytest.mark.parametrize("form", ["arrays", "lists", "text", "polars", "arrow", "tensor"])
def test_a_column_of_vectors_is_one_group(form):
    X = np.random.default_rng(0).normal(size=(9, 6))
    frame = {
        "arrays": lambda: pd.DataFrame({"e": list(X)}),
        "lists": lambda: pd.DataFrame({"e": X.tolist()}),
        "text": lambda: pd.DataFrame({"e": map(str, X.tolist())}),
        "polars": lambda: pl.DataFrame({"e": X}),
        "arrow": lambda: pa.table({"e": X.tolist()}),
        "tensor": lambda: pa.table({"e": pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(9, 2, 3))}),
    }[form]()
    columns = fitted_columns(frame)
    assert columns.groups == (Group("e", "vector", 0, 6),)
    assert aligned(columns, frame) == X.tolist()
    with pytest.raises(ValueError, match="'e' have 12 numbers"):
        columns.align(pd.DataFrame({"e": [np.zeros(12)]}))


def test_a_stray_word_does_not_drop_a_frames_column():
    with pytest.raises(ValueError, match="'b' holds 'twelve' among its numbers"):
        MDEC(2).fit(pd.DataFrame({"a": [0.5, 1, 2], "b": ["1", "twelve", "3"]}))


def test_one_long_category_takes_memory_once():
    frame = pd.DataFrame({"kind": ["x" * 1_000_000, *"ab" * 100]})
    tracemalloc.start()
    rows = fitted_columns(frame, True).align(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows.take().sum(0).tolist() == [100, 100, 1]
    assert peak < 20e6


def test_counts_are_known_with_fractions_or_gaps_but_not_once_transformed():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.lognormal(-1, 1.5, 500) * rng.lognormal(0, 0.5, (1500, 1))).astype(float)
    logs = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    scaled, with_gaps = logs / (logs.std(axis=0) + 1e-9), np.where(rng.random(500) < 0.1, np.nan, counts)
    for form in (np.asarray, sparse.csr_array):
        assert all(holds_counts(form(X)) for X in (counts, with_gaps, with_gaps * rng.uniform(0.8, 1, 500)))
        others = (logs, np.log2(counts + 1), scaled, scaled - scaled.mean(axis=0), 50 * rng.random((99, 9)))
        assert not any(holds_counts(form(X)) for X in others)


def test_given_neighbours_may_be_padded():
    padded = np.array([[1, 2], [0, -1], [-1, -1]])
    assert read_neighbors(padded, 3, 2).tolist() == [[1, 2], [0, 0], [2, 2]]
    with pytest.raises(ValueError, match=r"neighbors\[1, 1\] is -2"):
        read_neighbors(np.where(padded < 0, -2, padded), 3, 2)
