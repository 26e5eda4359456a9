"""Named columns, text categories, gaps and single-cell counts."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from fastdc import MDEC
from fastdc.data.rows import Named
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


def test_text_is_refused_unless_one_hot_is_asked_for():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"noise": rng.normal(size=300), "kind": rng.choice(["a", "b", "c"], 300)})
    with pytest.raises(ValueError, match="not numbers: 'kind'"):
        MDEC(3).fit(frame)
    model = MDEC(3, one_hot=True, random_state=0).fit(frame)
    assert clustering_accuracy(frame["kind"], model.labels_) == 1
    assert np.array_equal(model.predict(frame[frame["kind"] == "c"]), model.labels_[frame["kind"] == "c"])
    with pytest.raises(ValueError, match="'kind' has 300 different values"):
        MDEC(3, one_hot=True).fit(frame.assign(kind=[f"id{i}" for i in range(300)]))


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
