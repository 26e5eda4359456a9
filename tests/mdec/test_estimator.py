"""MDEC's interface: scikit-learn's conventions, and what a fitted model offers."""

import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.neighbors import kneighbors_graph
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastdc
from fastdc import DEC, IDEC, MDEC
from fastdc.metrics import clustering_accuracy
from fastdc.pipeline import stages
from fastdc.pipeline.parameters import default_parameters

SHORT = {"hidden_dims": (16,), "pretrain_steps": 20, "max_iter": 4, "batch_size": 32}


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return X, y, MDEC(10, random_state=0).fit(X)


# The sparse checks insist on 2 or 4 columns from predict_proba.
@pytest.mark.parametrize("estimator", [MDEC(2, **SHORT), IDEC(4, **SHORT), DEC(2, **SHORT)], ids=repr)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert [(r["check_name"], str(r["exception"])[:500]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize(
    "params",
    [
        {"n_clusters": 0},
        {"n_clusters": 2.5},
        {"n_clusters": None},
        {"n_clusters": 10**6},
        {"preset": "quick"},
        {"alpha": 0},
        {"learning_rate": float("nan")},
        {"momentum": 1},
        {"hidden_dims": (0,)},
        {"manifold_weight": -1},
        {"batch_size": True},
        {"device": "tpu"},
        {"random_state": -1},
        {"scale": "minmax"},
    ],
    ids=str,
)
def test_bad_parameter_is_named(blobs, params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        MDEC(**{"n_clusters": 5} | params).fit(blobs[0])


def test_baselines_drop_their_terms(blobs):
    histories = [
        e(5, preset="paper", random_state=0, **SHORT).fit(blobs[0]).history_ for e in (MDEC, IDEC, DEC)
    ]
    used = [
        [term for term in ("reconstruction", "clustering", "manifold") if h[term][-1] > 0] for h in histories
    ]
    assert used == [
        ["reconstruction", "clustering", "manifold"],
        ["reconstruction", "clustering"],
        ["clustering"],
    ]
    assert IDEC().preset == DEC().preset == "paper"


def test_stopping_rule_skips_the_first_refresh(blobs):
    model = IDEC(5, hidden_dims=(32,), pretrain_steps=100, update_interval=7, random_state=0).fit(blobs[0])
    assert model.n_iter_ == 7 and model.history_["label_change"] == [0]


def test_digits_are_clustered_well_and_training_loses_nothing(digits):
    _, y, model = digits
    assert clustering_accuracy(y, model.labels_) >= max(
        0.86, clustering_accuracy(y, model.start_labels_) - 0.003
    )


@pytest.mark.parametrize("stage", ["pretrain_steps", "max_iter"])
def test_each_stage_of_training_improves_a_network_too_narrow_to_be_solved_for(digits, stage):
    X, y, _ = digits
    idle = {"hidden_dims": (12,), "pretrain_steps": 0, "max_iter": 0, "tol": 0, "random_state": 0}
    untrained, trained = (MDEC(10, **steps).fit(X).labels_ for steps in (idle, idle | {stage: 200}))
    assert clustering_accuracy(y, trained) > clustering_accuracy(y, untrained) + 0.05


def test_a_row_does_not_depend_on_its_batch(digits):
    X, _, model = digits
    assert np.array_equal(model.predict(X), model.labels_)
    alone = np.vstack([model.transform(X[i : i + 1]) for i in range(30)])
    np.testing.assert_allclose(alone, model.embedding_[:30], atol=1e-4)


def test_confidence_ranks_errors(real_data):
    X, y, _ = real_data("usps")
    model = MDEC(10, random_state=0).fit(X[:4000])
    majority = np.array([np.bincount(y[:4000][model.labels_ == j]).argmax() for j in range(10)])
    probabilities = model.predict_proba(X[4000:])
    assert roc_auc_score(majority[probabilities.argmax(1)] == y[4000:], probabilities.max(1)) > 0.85


@pytest.mark.parametrize("n_clusters", [3, 100])
def test_confidence_means_the_same_at_any_k(n_clusters):
    X, _ = make_blobs(30 * n_clusters + 300, 32, centers=n_clusters, random_state=0)
    model = MDEC(n_clusters, random_state=0).fit(X)
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1, atol=1e-5)
    assert np.median(model.confidence_) > 0.99


@pytest.mark.parametrize("width", [8, 100])
def test_outlier_score_is_a_quantile_and_finds_strangers(width):
    X, _ = make_blobs(1000, width, centers=4, random_state=0)
    model = MDEC(4, random_state=0).fit(X)
    np.testing.assert_allclose(np.sort(model.outlier_score(X)), np.linspace(0, 1, 1000), atol=0.01)
    strangers = np.vstack([np.random.default_rng(0).uniform(-10, 10, (20, width)), X[:5] * 100])
    assert model.outlier_score(strangers).min() > 0.99


def test_typical_rows_are_sure_members(digits):
    _, _, model = digits
    for cluster, rows in enumerate(model.typical_rows_):
        assert (model.labels_[rows] == cluster).all()
        assert model.outlier_scores_[rows].mean() < model.outlier_scores_[model.labels_ == cluster].mean()


@pytest.mark.parametrize(("n_clusters", "width"), [(1, 2), (1, 32), (1, 200), (3, 4), (7, 16), (40, 32)])
def test_auto_finds_the_number_of_blobs(n_clusters, width):
    X, y = make_blobs(max(1000, 60 * n_clusters), width, centers=n_clusters, random_state=1)
    model = MDEC("auto", random_state=0).fit(X)
    assert model.n_clusters_ == n_clusters and clustering_accuracy(y, model.labels_) > 0.99
    assert n_clusters == 1 or n_clusters in model.selection_["n_clusters"]


def test_auto_on_digits(digits):
    """People write a few digits in two ways, so the best supported level may part those."""
    model = MDEC("auto", random_state=0).fit(digits[0])
    assert adjusted_rand_score(digits[1], model.labels_) > 0.78
    assert min(abs(count - 10) for count in model.levels_) <= 2


def test_recluster_reuses_the_graph_and_pretraining(blobs, monkeypatch):
    X = blobs[0]
    params = {"preset": "paper", "random_state": 0} | SHORT
    model, fresh = MDEC(5, **params).fit(X), MDEC(3, **params).fit(X)
    monkeypatch.setattr(stages, "knn_graph", None)
    monkeypatch.setattr("fastdc.mdec.autoencoder.squared_error", None)
    again = model.recluster(X, 3)
    assert np.array_equal(again.embedding_, fresh.embedding_) and model.n_clusters_ == 5


def test_recluster_under_the_defaults_matches_a_fresh_fit(digits, monkeypatch):
    X, _, model = digits
    fresh = MDEC(14, random_state=0).fit(X)
    monkeypatch.setattr(stages, "knn_graph", None)
    assert np.array_equal(fresh.labels_, model.recluster(X, 14).labels_)


def test_recluster_remembers_a_given_graph(blobs, tmp_path):
    X = blobs[0][:600]
    graph = np.random.default_rng(0).integers(600, size=(600, 10))
    model = MDEC(3, random_state=0).fit(X, neighbors=graph)
    fresh = MDEC(4, random_state=0).fit(X, neighbors=graph)
    assert np.array_equal(model.recluster(X, 3).recluster(X, 4).labels_, fresh.labels_)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="pass neighbors="):
        fastdc.load(tmp_path / "model").recluster(X, 4)
    assert np.array_equal(
        fastdc.load(tmp_path / "model").recluster(X, 4, neighbors=graph).labels_, fresh.labels_
    )


@pytest.mark.parametrize("estimator", [MDEC, IDEC, DEC, fastdc.EGAE])
def test_the_command_and_the_estimator_have_the_same_defaults(estimator):
    assert estimator().get_params() == default_parameters(estimator.__name__)


def test_recluster_on_other_rows_starts_afresh(blobs):
    X, y = blobs
    other = MDEC(3, random_state=0).fit(X[:700]).recluster(X[700:1400], 5)
    assert clustering_accuracy(y[700:1400], other.labels_) == 1


@pytest.mark.parametrize("form", ["pair", "indices", "sparse", "with self"])
def test_a_given_graph_is_used(form, monkeypatch):
    X, _ = make_blobs(400, 8, centers=4, random_state=0)
    pair = fastdc.knn_graph(X, 10)
    graph = {
        "pair": pair,
        "indices": pair[0],
        "sparse": kneighbors_graph(X, 10, mode="distance"),
        "with self": np.column_stack([np.arange(400), pair[0]]),
    }[form]
    expected = MDEC(4, scale="uniform", random_state=0).fit(X).embedding_
    monkeypatch.setattr(stages, "knn_graph", None)
    assert np.array_equal(
        MDEC(4, scale="uniform", random_state=0).fit(X, neighbors=graph).embedding_, expected
    )


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (np.zeros((3, 2), int), "in 2000 rows"),
        (np.full((2000, 2), 2000), r"\[0, 0\] is 2000"),
        (sparse.eye(5), "2000"),
    ],
)
def test_a_bad_graph_is_refused(blobs, graph, message):
    with pytest.raises(ValueError, match=message):
        MDEC(5).fit(blobs[0], neighbors=graph)


def test_bfloat16_reaches_the_same_clusters(blobs):
    X, y = blobs[0][:300], blobs[1][:300]
    for params in ({"hidden_dims": (64,)}, {"preset": "paper", **SHORT, "pretrain_steps": 100}):
        model = MDEC(5, precision="bfloat16", random_state=0, **params).fit(X)
        assert clustering_accuracy(y, model.labels_) == 1 and model.embedding_.dtype == np.float32


def test_a_seed_repeats_in_another_process(digits, tmp_path):
    script = (
        "import sys, numpy, fastdc; from sklearn.datasets import load_digits;"
        "numpy.save(sys.argv[1], fastdc.MDEC(10, random_state=0).fit(load_digits().data).embedding_)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "codes.npy"], check=True)
    assert np.array_equal(np.load(tmp_path / "codes.npy"), digits[2].embedding_)


def test_unseeded_fits_differ_and_leave_the_process_alone(blobs):
    def process_state():
        seeds = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002
        return seeds, torch.get_num_threads(), torch.get_default_dtype(), torch.is_grad_enabled()

    torch.set_default_dtype(torch.float64)
    try:
        before = process_state()
        first, second = (MDEC(5, n_jobs=1, **SHORT).fit(blobs[0]).embedding_ for _ in range(2))
        assert process_state() == before
    finally:
        torch.set_default_dtype(torch.float32)
    assert not np.array_equal(first, second)


def test_a_failed_fit_keeps_the_earlier_model(blobs):
    model = MDEC(5, **SHORT).fit(blobs[0])
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((20, 3), np.nan))
    assert np.array_equal(model.predict(blobs[0]), model.labels_)


def test_progress_goes_to_standard_error(blobs, capsys):
    MDEC(5, **SHORT).fit(blobs[0])
    assert capsys.readouterr() == ("", "")
    MDEC(5, verbose=True, **SHORT).fit(blobs[0])
    out, err = capsys.readouterr()
    assert out == "" and "pre-training" in err and "clustering" in err


@pytest.mark.parametrize(("library", "frame"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_pipeline_clone_pickle_and_set_output(blobs, library, frame):
    X, y = blobs[0][:300], blobs[1][:300]
    steps = clone(make_pipeline(StandardScaler(), MDEC(5, random_state=0))).set_output(transform=library)
    codes = steps.fit_transform(X)
    assert isinstance(codes, frame) and list(codes.columns)[:2] == ["mdec0", "mdec1"]
    assert clustering_accuracy(y, pickle.loads(pickle.dumps(steps)).predict(X)) == 1
