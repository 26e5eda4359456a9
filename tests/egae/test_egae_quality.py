"""The defaults find the communities of many kinds of graph."""

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.datasets import make_blobs, make_moons
from torch.utils._python_dispatch import TorchDispatchMode

from bench import datasets
from bench.planted import planted_graph
from fastdc import EGAE
from fastdc.metrics import clustering_accuracy
from fastdc.start import edge_score as graph_evidence

EVEN = [150] * 4


def accuracy(X, y, adjacency=None, **params):
    model = EGAE(len(set(y)), random_state=0, **params).fit(X, adjacency=adjacency)
    assert np.isfinite(model.embedding_).all()
    return clustering_accuracy(y, model.labels_)


@pytest.mark.parametrize(
    ("graph", "least"),
    [
        pytest.param({"sizes": [600, 150, 60, 30], "inside": 0.75}, 0.97, id="uneven"),
        pytest.param({"sizes": EVEN, "separation": 0}, 0.97, id="noise for features"),
        pytest.param({"sizes": EVEN, "separation": 0.2, "n_features": 1}, 0.97, id="one weak feature"),
        pytest.param({"sizes": EVEN, "separation": 5, "inside": 0, "degree": 6}, 0.97, id="noise for edges"),
        pytest.param({"sizes": EVEN, "hubs": True}, 0.93, id="hubs"),
        pytest.param({"sizes": EVEN, "degree": 1, "inside": 1, "separation": 4}, 0.95, id="many components"),
        pytest.param({"sizes": EVEN, "degree": 0, "separation": 6}, 0.98, id="no edges"),
    ],
)
def test_planted_graphs(graph, least):
    assert accuracy(*planted_graph(**{"n_features": 16} | graph)) >= least


@pytest.mark.parametrize("params", [{}, {"preset": "paper", "max_iter": 100}], ids=["fast", "paper"])
def test_no_features(params):
    _, y, adjacency = planted_graph(EVEN)
    assert accuracy(None, y, adjacency, **params) >= 0.97


def test_only_the_weights_tell_the_communities():
    X, y, adjacency = planted_graph(EVEN, degree=40, inside=0, separation=0, n_features=16)
    edges = adjacency.tocoo()
    edges.data = np.where(y[edges.row] == y[edges.col], 10.0, 1.0)
    edges.data[0] = 1e8
    assert accuracy(X, y, edges) >= 0.95


@pytest.mark.parametrize(
    "params",
    [
        {"preset": "paper", "max_iter": 100},
        {"preset": "paper", "max_iter": 100, "n_components": 0, "loss": "squared_error"},
        {"preset": "paper", "max_iter": 100, "clustering_weight": 0, "cut_weight": 0},
        {"hidden_dims": (9,), "embedding_dim": 6, "n_hops": 3},
        {"max_samples": 200},
        {"max_iter": 300, "tol": 0},
    ],
    ids=str,
)
def test_other_settings_label_a_new_graph(params):
    X, y, adjacency = planted_graph([300] * 4, degree=30, inside=0.8, separation=3, n_features=48)
    X, old, new = sparse.csr_array(X), slice(600), slice(600, None)
    model = EGAE(4, random_state=0, **params).fit(X[old], adjacency=adjacency[old, old])
    both = np.concatenate([model.labels_, model.predict(X[new], adjacency=adjacency[new, new])])
    assert clustering_accuracy(y, both) >= 0.97


@pytest.mark.parametrize(("sizes", "inside"), [([400], 0), ([200, 120, 80], 0.8)])
def test_auto_counts_the_communities(sizes, inside):
    X, _, adjacency = planted_graph(sizes, degree=12, inside=inside, n_features=8)
    model = EGAE("auto", random_state=0).fit(X, adjacency=adjacency)
    assert model.n_clusters_ == model.params_["n_clusters"] == len(sizes)
    assert len({len(column) for column in model.selection_.values()}) == 1


def test_vectors_get_a_graph_of_neighbours():
    X, y = make_moons(2000, noise=0.05, random_state=0)
    model = EGAE(2, random_state=0).fit(X[:1000])
    assert np.array_equal(model.predict(X[:1000]), model.labels_)
    assert clustering_accuracy(y, model.predict(X)) >= 0.99
    X, y = make_blobs([500, 100, 30, 20], 32, random_state=0)
    for changed in (X * 1e-6, X * 1e6, X + 1e6):
        assert accuracy(changed, y) == 1
    assert EGAE("auto", random_state=0).fit(X).n_clusters_ == 4


class LargestTensor(TorchDispatchMode):
    numbers = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor) and result.layout == torch.strided:
            self.numbers = max(self.numbers, result.numel())
        return result


@pytest.mark.parametrize("params", [{}, {"preset": "paper", "loss": "squared_error"}], ids=["fast", "paper"])
def test_no_tensor_grows_with_the_square_of_the_nodes(params, monkeypatch):
    monkeypatch.setattr(graph_evidence, "SAMPLED_NODES", 1000)  # take a large graph's path
    monkeypatch.setattr(graph_evidence, "_SAMPLED_EDGES", 5000)
    X, y, adjacency = planted_graph([6000] * 2, inside=0.8, separation=4, n_features=8)
    with LargestTensor() as largest:
        assert accuracy(X, y, adjacency, max_iter=20, **params) >= 0.97
    assert len(y) < largest.numbers <= 256 * len(y)


@pytest.mark.skipif(not datasets.DEFAULT_FOLDER.exists(), reason="needs the real data")
def test_a_citation_graph():
    assert accuracy(*datasets.load("dblp")) >= 0.76
