"""Levels, stability, noise and the verdict on structure, for every kind of graph."""

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse

import fastdc
from bench.planted import planted_graph
from fastdc import EGAE
from fastdc.graph.partition import communities
from fastdc.graph.smoothing import Graph
from fastdc.metrics import clustering_accuracy
from fastdc.start.edge_score import EdgeScore
from fastdc.start.edge_views import edge_views

PAPER = {"n_clusters": 8, "preset": "paper", "max_iter": 60}
X, Y, FINE = planted_graph([80] * 8, degree=10, inside=0.95, n_features=16, separation=5)
PAIRS = np.random.default_rng(0).integers(len(Y), size=(2, 6000))
PAIRS = PAIRS[:, Y[PAIRS[0]] // 4 == Y[PAIRS[1]] // 4][:, :800]
A = FINE + sparse.csr_array((np.ones(800), tuple(PAIRS)), FINE.shape) > 0  # eight groups in two halves
FORMS = {"both": (X, A), "edges": (None, A), "vectors": (X, None), "no edges": (X, np.empty((2, 0), int))}


@pytest.mark.parametrize("params", [{}, {"n_clusters": 8}, {"noise": True}, PAPER], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_levels_nest_and_come_back_from_the_file(form, params, tmp_path):
    features, edges = FORMS[form]
    model = EGAE(random_state=0, **params).fit(features, adjacency=edges)
    table = model.level_labels_[model.labels_ >= 0]
    assert len(table) > 0.95 * len(Y)
    assert [len(set(level)) for level in table.T] == model.levels_ == (table.max(axis=0) + 1).tolist()
    assert len(np.unique(table, axis=0)) == model.levels_[-1]
    assert np.array_equal(model.level_labels_[:, model.levels_.index(model.n_clusters_)], model.labels_)
    assert model.stability_.shape == (model.n_clusters_,)
    model.save(tmp_path / "model")
    loaded = fastdc.load(tmp_path / "model")
    assert loaded.levels_ == model.levels_
    for level, labels in enumerate(model.level_labels_.T if features is not None else ()):
        assert np.mean(loaded.predict(features, edges, level=level) == labels) >= 0.99


def test_coarser_levels_follow_the_edges():
    model = EGAE(8, random_state=0).fit(adjacency=A)
    assert clustering_accuracy(Y, model.labels_) > 0.97
    assert clustering_accuracy(Y // 4, model.level_labels_[:, 0]) > 0.97


@pytest.mark.parametrize("degree", [2, 12])
@pytest.mark.parametrize("has_features", [True, False])
def test_a_random_graph_has_no_structure(degree, has_features):
    features, _, edges = planted_graph([600], degree, inside=0, n_features=16)
    features = features if has_features else None
    assert EGAE(random_state=0).fit(features, adjacency=edges).n_clusters_ == 1
    for params in ({"n_clusters": 4}, PAPER):
        model = EGAE(random_state=0, **params).fit(features, adjacency=edges)
        assert not model._model.structure.is_found
        assert model.stability_.mean() < 0.4


def test_real_communities_are_found():
    for features, edges in (FORMS["both"], FORMS["edges"], (None, nx.karate_club_graph())):
        model = EGAE(random_state=0).fit(features, adjacency=edges)
        assert model._model.structure.is_found
        assert model.stability_.mean() > 0.55


def test_dense_edges_do_not_drown_the_features():
    features, y, edges = planted_graph([200] * 3, degree=8, inside=0.8, n_features=16, separation=4)
    cliques = planted_graph([20] * 30, degree=30, inside=1, seed=1).adjacency
    assert (
        clustering_accuracy(y, EGAE(3, random_state=0).fit_predict(features, adjacency=edges + cliques > 0))
        > 0.95
    )


def test_nodes_with_no_edges_and_no_features_are_noise():
    ids = 2 * np.arange(len(Y))
    model = EGAE(8, random_state=0).fit(adjacency=ids[np.array(A.nonzero())])
    assert clustering_accuracy(Y, model.labels_[ids]) > 0.97
    assert model.confidence_[1::2].max() < 0.2
    noisy = EGAE(8, noise=True, random_state=0).fit(adjacency=sparse.block_diag([A, np.zeros((5, 5))]))
    assert noisy.labels_[-5:].tolist() == [-1] * 5


def test_typical_nodes_are_central():
    features, _, edges = planted_graph([150] * 4, hubs=True, inside=0.8)
    model = EGAE(4, random_state=0).fit(features, adjacency=edges)
    for cluster, rows in enumerate(model.typical_rows_):
        inner = (edges @ (model.labels_ == cluster) - edges.diagonal()) * (model.labels_ == cluster)
        assert inner[rows].tolist() == sorted(inner, reverse=True)[:10]


def test_a_trees_cuts_score_as_they_do_one_by_one():
    score = EdgeScore(Graph(FINE), torch.from_numpy(X - X.mean(0)), torch.Generator())
    view = next(edge_views(score, 1, seed=0))
    tree = view.search.trees[0]
    cuts = score(view.groups, tree)
    for count in (1, 3, len(tree.leaves)):
        one = score(torch.from_numpy(tree.cut(count))[view.groups])
        np.testing.assert_allclose([part[count - 1] for part in cuts[:4]], one[:4], atol=1e-4)
    labels = communities(FINE)
    evidence = score(torch.from_numpy(labels))
    assert evidence.inside - evidence.chance == pytest.approx(fastdc.graph.partition.modularity(FINE, labels))
