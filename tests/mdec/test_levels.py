"""Fits without K: the number of clusters, the levels, and the trees that they come from."""

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.cluster import hierarchy
from sklearn.datasets import load_digits, make_blobs, make_moons

import fastdc
from fastdc import IDEC, MDEC
from fastdc.cli import main
from fastdc.metrics import clustering_accuracy
from fastdc.start.communities import Communities
from fastdc.start.tree import KINDS, Tree


def nested_blobs(n=1800):
    """Three far groups, of four nearer ones each."""
    rng, fine = np.random.default_rng(0), np.arange(n) % 12
    centers = 25 * np.eye(3, 20).repeat(4, axis=0) + 5 * np.eye(12, 20, 3)
    return centers[fine] + rng.normal(size=(n, 20)), fine // 4, fine


@pytest.fixture(scope="module")
def nested():
    X, *classes = nested_blobs()
    return X, classes, MDEC(random_state=0).fit(X)


def check_levels(model):
    labels, levels = model.level_labels_, model.levels_
    assert len(levels) <= 5 and levels == sorted(set(levels)) and labels.shape[1] == len(levels)
    assert np.array_equal(labels[:, levels.index(model.n_clusters_)], model.labels_)
    for level, count in enumerate(levels):
        assert set(labels[:, level]) == set(range(count))
        assert len(np.unique(labels[:, : level + 1], axis=0)) == count  # each lies inside one coarser cluster
    assert model.stability_.shape == (model.n_clusters_,)
    assert 0 <= model.stability_.min() <= model.stability_.max() <= 1


def test_structure_at_two_scales_gives_both(nested):
    _, classes, model = nested
    check_levels(model)
    for y in classes:
        assert clustering_accuracy(y, model.level_labels_[:, model.levels_.index(y.max() + 1)]) > 0.98


def test_levels_reach_predict_and_the_model_file(nested, tmp_path):
    X, _, model = nested
    model.save(tmp_path / "model")
    loaded = fastdc.load(tmp_path / "model")
    assert loaded.levels_ == model.levels_ and np.array_equal(loaded.stability_, model.stability_)
    for level in range(len(model.levels_)):
        assert np.array_equal(loaded.predict(X, level=level), model.level_labels_[:, level])
    with pytest.raises(ValueError, match="level must be from 0 to"):
        model.predict(X, level=5)


def test_levels_reach_the_command_and_anndata(nested, tmp_path):
    X, _, model = nested
    names = [f"level_{level}" for level in range(len(model.levels_))]
    np.save(tmp_path / "X.npy", X)
    files = {name: str(tmp_path / name) for name in ("X.npy", "fit.csv", "again.csv", "model")}
    assert main(["fit", files["X.npy"], "-o", files["fit.csv"], "--model", files["model"]]) == 0
    assert main(["predict", files["model"], files["X.npy"], "-o", files["again.csv"]]) == 0
    for output in ("fit.csv", "again.csv"):
        assert np.array_equal(pd.read_csv(files[output])[names], model.level_labels_)
    data = anndata.AnnData(X)
    fastdc.cluster_anndata(data, model=model)
    assert np.array_equal(data.obs[[f"fastdc_{name}" for name in names]].astype(int), model.level_labels_)
    fastdc.cluster_anndata(data, 2)
    assert not [name for name in data.obs if "level" in name]


@pytest.mark.parametrize("model", [MDEC(12), IDEC(12, hidden_dims=(64,), pretrain_steps=300, max_iter=10)])
def test_with_k_the_levels_end_at_k(nested, model):
    check_levels(model.set_params(random_state=0).fit(nested[0]))
    assert model.levels_[-1] == 12 and 3 in model.levels_


@settings(max_examples=25)
@given(
    st.integers(1, 300), st.integers(1, 20), st.integers(1, 9), st.sampled_from([0, 3]), st.integers(0, 99)
)
def test_any_table_gives_sound_levels(n, width, n_groups, digits, seed):
    X = make_blobs(n, width, centers=n_groups, cluster_std=2, random_state=seed)[0].round(digits)
    check_levels(model := MDEC(random_state=seed).fit(X))
    assert np.array_equal(model.predict(X, level=-1), model.level_labels_[:, -1])


def separated(n, width, count, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n) % count
    centers = rng.normal(size=(count, width))
    gap = np.sort(np.linalg.norm(centers[:, None] - centers, axis=2))[:, 1].min()
    return centers[y] * (12 / gap) + rng.normal(size=(n, width)), y


@pytest.mark.parametrize(
    ("X", "y"),
    [
        pytest.param(*separated(3000, 12, 120), id="many small groups"),
        pytest.param(*separated(80, 2, 4), id="few rows"),
        pytest.param(separated(2000, 2, 4)[0].round(), np.arange(2000) % 4, id="rounded"),
        pytest.param(np.eye(6).repeat(50, axis=0), np.arange(6).repeat(50), id="copies of a few rows"),
        pytest.param(*make_blobs([3000, 150, 40, 20], 30, random_state=0), id="rare groups"),
    ],
)
def test_auto_finds_clear_groups_exactly(X, y):
    assert clustering_accuracy(y, MDEC(random_state=0).fit_predict(X)) > 0.995


@pytest.mark.parametrize("seed", range(3))
def test_two_moons_are_a_level(seed):
    X, y = make_moons(800, noise=0.06, random_state=seed)
    assert clustering_accuracy(y, MDEC(random_state=0).fit(X).level_labels_[:, 0]) == 1


def test_copies_of_every_row_change_little():
    X = load_digits().data[:900]
    once, thrice = (MDEC(random_state=0).fit(rows) for rows in (X, X.repeat(3, axis=0)))
    assert abs(once.n_clusters_ - thrice.n_clusters_) <= 2
    assert all(len(np.unique(rows // 3)) == len(rows) for rows in thrice.typical_rows_)


@pytest.mark.parametrize("width", [1, 2, 10, 150])
@pytest.mark.parametrize("n", [100, 1500])
def test_one_cloud_is_one_cluster(n, width):
    rng = np.random.default_rng(0)
    X = (
        rng.normal(size=(n, width))
        / np.arange(1, width + 1) ** 0.5
        @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    )
    assert MDEC(random_state=0).fit(X).levels_ == [1]


def random_communities(m, seed):
    rng = np.random.default_rng(seed)
    links = sparse.random_array((m, m), density=0.3, rng=rng).tocsr()
    means = torch.from_numpy(rng.normal(size=(m, 3))).float()
    return Communities(np.arange(m), [links + links.T] * 2, means, np.ones(m))


@given(st.integers(2, 30), st.integers(0, 99))
def test_the_tree_of_means_is_wards(m, seed):
    found = random_communities(m, seed)
    expected, tree = hierarchy.ward(found.means.numpy()), Tree.build(found, "means")
    for count in range(1, m + 1):
        assert clustering_accuracy(hierarchy.cut_tree(expected, count)[:, 0], tree.cut(count)) == 1


@given(st.integers(2, 30), st.sampled_from(KINDS), st.integers(1, 5), st.integers(0, 99))
def test_a_tree_keeps_given_clusters_whole_and_counts_each_cuts_edges(m, kind, n_clusters, seed):
    found, within = random_communities(m, seed), np.arange(m) % n_clusters
    tree, links = Tree.build(found, kind, within), found.graphs[0].toarray()
    assert clustering_accuracy(within, tree.cut(within.max() + 1)) == 1
    crossing = [links[tree.cut(count)[:, None] != tree.cut(count)].sum() / 2 for count in range(2, m + 1)]
    np.testing.assert_allclose(tree.joins(found.graphs[0])[::-1].cumsum(), crossing, atol=1e-9)
