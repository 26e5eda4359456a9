"""Each kind of column counts for what it should."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.preprocessing import scale

import fastdc
from fastdc import MDEC
from fastdc.features.sharing import binned, sharing
from fastdc.metrics import clustering_accuracy

GROUPS = np.arange(900) % 3


def accuracy(X, y=GROUPS, **params):
    return clustering_accuracy(y, MDEC(len(set(y)), random_state=0, **params).fit_predict(X))


def measurements(width, seed=0):
    return 7 * np.eye(3, max(width, 3))[GROUPS][:, :width] + np.random.default_rng(seed).normal(
        size=(900, width)
    )


@settings(max_examples=15)
@given(
    st.sampled_from([2, 5, 60]),
    st.lists(st.integers(2, 7), min_size=1, max_size=3),
    st.booleans(),
    st.integers(0, 99),
)
def test_unrelated_flags_ratings_and_categories_change_nothing(width, sizes, as_text, seed):
    frame, rng = pd.DataFrame(measurements(width, seed)).add_prefix("x"), np.random.default_rng(seed + 100)
    for place, size in enumerate(sizes):
        values = rng.integers(size, size=900)
        frame[f"extra {place}"] = np.array([*"abcdefg"])[values] if as_text else values
    assert clustering_accuracy(GROUPS, MDEC(one_hot=True, random_state=0).fit_predict(frame)) > 0.98


@pytest.mark.parametrize("width", [20, 47, 48, 200])
@pytest.mark.parametrize("kind", ["ratings", "visits", "answers"])
def test_groups_that_differ_only_in_level(kind, width):
    rng, level = np.random.default_rng(0), GROUPS[:, None]
    X = {
        "ratings": np.round(1.5 + 1.5 * level + rng.normal(size=(900, width))).clip(1, 5),
        "visits": rng.poisson(np.array([0.2, 1.5, 5])[level] * rng.uniform(0.5, 1.5, width)),
        "answers": rng.random((900, width)) < np.array([0.03, 0.45, 0.92])[level],
    }[kind]
    assert accuracy(X) > 0.96


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_many_columns_of_noise_in_any_unit(unit):
    assert accuracy(np.c_[measurements(3), unit * np.random.default_rng(1).normal(size=(900, 70))]) > 0.98


@pytest.mark.parametrize("gap_share", [0, 0.1])
def test_skewed_money_does_as_well_as_logarithms_and_k_means(gap_share):
    rng = np.random.default_rng(0)
    logs = (
        4 + 2.2 * rng.permuted(np.tile([[0], [1], [2]], 5), axis=0)[GROUPS] + 0.7 * rng.normal(size=(900, 5))
    )
    logs[rng.random(logs.shape) < gap_share] = np.nan
    careful = KMeans(3, n_init=10, random_state=0).fit_predict(np.nan_to_num(scale(logs)))
    assert accuracy(np.exp(logs).round(2), missing="mean") > clustering_accuracy(GROUPS, careful) - 0.02


def test_column_weights_overrule_the_learnt_ones(tmp_path):
    flag = np.random.default_rng(0).integers(2, size=900)
    frame = pd.DataFrame(measurements(3), columns=[*"abc"]).assign(plan=np.array(["free", "paid"])[flag])
    assert accuracy(frame, flag, one_hot=True, column_weights={"plan": 10}) == 1
    assert accuracy(np.c_[measurements(3), flag], flag, column_weights={0: 0, 1: 0, 2: 0, 3: 1}) == 1
    model = MDEC(2, one_hot=True, column_weights={"plan": 10}).fit(frame)
    model.save(tmp_path / "model")
    assert fastdc.load(tmp_path / "model").get_params() == model.get_params()
    with pytest.raises(ValueError, match="column_weights names 'plam'"):
        MDEC(2, one_hot=True, column_weights={"plam": 1}).fit(frame)


def test_a_million_empty_columns_cost_no_axes():
    X, y = make_blobs(300, 40, centers=3, random_state=0)
    entries = sparse.coo_array(X)
    wide = sparse.csr_array((entries.data, (entries.row, entries.col * 25_000)), (300, 1_000_000))
    tracemalloc.start()
    model = MDEC(3, random_state=0).fit(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and len(model._model.labeller.scaling.axes) == 40
    assert clustering_accuracy(y, model.predict(wide)) == 1


def test_sharing_sees_a_ring_and_nothing_in_noise():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 2 * np.pi, 500)
    shares = sharing(
        [binned(column) for column in (np.cos(angle), np.sin(angle), *rng.normal(size=(5, 500)))]
    )
    assert shares[:2].min() > 0.5 and not shares[2:].any()
