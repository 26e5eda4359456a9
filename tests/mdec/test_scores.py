"""Confidence, stability, outlier scores and noise say true things, and the model gives no row away."""

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from sklearn.datasets import load_wine, make_blobs
from sklearn.metrics import f1_score, roc_auc_score

import fastdc
from fastdc import MDEC


def test_only_the_clusters_that_cut_a_group_are_unstable(blobs):
    X, y = blobs
    model = MDEC(6, random_state=0).fit(X)
    groups = np.array([np.bincount(y[model.labels_ == cluster]).argmax() for cluster in range(6)])
    is_whole = np.bincount(groups)[groups] == 1
    assert model.stability_[is_whole].min() > 0.95 and model.stability_[~is_whole].max() < 0.85


@pytest.mark.parametrize("kind", ["2 columns", "50 columns", "shuffled table", "flags"])
def test_structureless_data_gets_low_confidence(kind):
    rng = np.random.default_rng(0)
    X = {
        "2 columns": rng.normal(size=(1500, 2)),
        "50 columns": rng.normal(size=(1500, 50)),
        "shuffled table": rng.permuted(load_wine().data.repeat(5, axis=0), axis=0),
        "flags": rng.integers(2, size=(1500, 5)),
    }[kind]
    model = MDEC(4, random_state=0).fit(X)
    assert np.median(model.confidence_) < 0.6 and model.stability_.max() < 0.5
    assert MDEC(random_state=0).fit(X).n_clusters_ == 1


def test_rows_far_from_every_cluster_get_low_confidence(blobs):
    model, far = MDEC(5, random_state=0).fit(blobs[0]), np.random.default_rng(0).uniform(-30, 30, (50, 32))
    assert model.describe(far).confidence.max() < 0.3
    np.testing.assert_allclose(model.predict_proba(far).max(1), model.describe(far).confidence, atol=1e-5)


@pytest.mark.parametrize("n_clusters", [5, "auto"])
def test_a_batch_of_like_anomalies_scores_high(blobs, n_clusters):
    X = np.r_[blobs[0], 12 + np.random.default_rng(0).normal(size=(20, 32))]
    scores = MDEC(n_clusters, random_state=0).fit(X).outlier_scores_
    assert roc_auc_score(np.arange(len(X)) >= 2000, scores) > 0.99


@pytest.mark.parametrize(("n", "width"), [(200, 500), (1000, 300), (600, 20)])
def test_fresh_rows_are_ordinary_and_seldom_noise(n, width):
    X = make_blobs(2 * n, width, centers=4, cluster_std=4, random_state=0)[0]
    found = MDEC(4, noise=True, random_state=0).fit(X[:n]).describe(X[n:])
    assert 0.3 < np.median(found.outlier_scores) < 0.7 and np.mean(found.labels == -1) <= 0.02


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_constant_column_that_moves_is_strange(blobs, unit):
    X = np.c_[np.full(2000, 3.0), blobs[0][:, :6] * [unit, 1, 1, 1, 1, 1]]
    assert MDEC(5, random_state=0).fit(X).outlier_score(X + 100 * np.eye(7)[0]).min() > 0.99


@pytest.mark.parametrize("width", [2, 32, 200])
def test_noise_is_the_strays_and_not_a_rare_or_loose_group(width, tmp_path):
    centers = 40 * (np.eye(3, width) if width > 2 else np.array([[0, 0], [1, 0], [0, 1]]))
    X, y = make_blobs([1500, 400, 25], width, centers=centers, cluster_std=[1, 2, 1], random_state=0)
    strays = np.random.default_rng(0).normal(size=(10, width))
    X = np.r_[X, 150 * strays / np.linalg.norm(strays, axis=1, keepdims=True)]
    model = MDEC(3, noise=True, random_state=0).fit(X)
    assert (model.labels_[len(y) :] == -1).all() and (model.level_labels_[len(y) :] == -1).all()
    assert all(np.mean(model.labels_[: len(y)][y == group] == -1) <= 0.01 for group in range(3))
    model.save(tmp_path / "model")
    assert np.array_equal(fastdc.load(tmp_path / "model").predict(X), model.labels_)


def test_noise_finds_off_topic_questions(real_data):
    X, y, _ = real_data("clinc150")
    assert f1_score(y == -1, MDEC(noise=True, random_state=0).fit_predict(X) == -1) > 0.55


@pytest.mark.parametrize("n", [40, 200])
@pytest.mark.parametrize("n_clusters", [3, "auto"])
def test_a_small_models_file_holds_no_row_and_no_difference_of_two(n, n_clusters, tmp_path):
    X = make_blobs(n, 300, centers=3, cluster_std=8, random_state=0)[0]
    model = MDEC(n_clusters, random_state=0).fit(pd.DataFrame(X))
    model.save(tmp_path / "model")
    scaling = model._model.labeller.scaling
    scaled, unseen = (part.numpy() for part in scaling.apply_with_loss(fastdc.data.rows.as_rows(X).take()))
    assert unseen.min() > 0.01

    def unit(vectors):
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)

    secrets = unit(np.r_[scaled, (scaled[:, None] - scaled)[np.triu_indices(n, 1)]])
    arrays = load_file(tmp_path / "model").values()
    stored = np.vstack(
        [array for array in arrays if array.shape[1:] == scaled.shape[1:] and len(array) != 300]
    )
    assert len(stored) > 256 and abs(unit(stored) @ secrets.T).max() < 0.999
