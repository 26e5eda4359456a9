"""The neighbour graph and its communities beside hnswlib, pynndescent and igraph, on torch's thread count."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from fastdc import knn_graph
from fastdc.graph.knn_hnsw import FULL
from fastdc.graph.partition import communities, modularity

K = 10
PIXELS, SCORES, EMBEDDINGS = "MNIST", "MNIST's 50 unit PCA scores", "news20_minilm, unit rows"
# M, ef_construction and ef. Of (12, 40), (8, 48) and (16, 28), each with the least ef that reaches
# a recall of 0.98, these were the fastest.
HNSWLIB_SETTINGS = {PIXELS: (12, 40, 32), SCORES: (16, 28, 28)}


class Problem:
    """Rows, and the exact distance to the k-th neighbour for a sample of them."""

    def __init__(self, X: np.ndarray) -> None:
        self.X = np.ascontiguousarray(X, np.float32)
        self.sample = np.random.default_rng(0).choice(len(X), 1000, replace=False)
        exact = NearestNeighbors(n_neighbors=K + 1, algorithm="brute").fit(self.X)
        self.radii = exact.kneighbors(self.X[self.sample])[0][:, -1:]

    def recall(self, indices: np.ndarray) -> str:
        return f"recall {self.share_found(indices):.3f}"

    def share_found(self, indices: np.ndarray) -> float:
        found, own = indices[self.sample].astype(np.int64), self.sample[:, None]
        distances = np.linalg.norm(self.X[found] - self.X[own], axis=2)
        hits = ((distances <= self.radii * (1 + 1e-5)) & (found != own)).sum(axis=1)
        return float(hits.clip(max=K).mean() / K)


@pytest.fixture(scope="module")
def problem(dataset: Callable) -> Callable[[str], Problem]:
    @cache
    def make(name: str) -> Problem:
        if name == EMBEDDINGS:
            return Problem(normalize(dataset("news20_minilm").X))
        X = dataset("mnist").X.astype(np.float32)
        return Problem(X if name == PIXELS else normalize(PCA(50, random_state=0).fit(X[::4]).transform(X)))

    return make


@pytest.mark.parametrize("name", [PIXELS, SCORES, EMBEDDINGS])
@pytest.mark.parametrize("variant", ["fastdc", "fastdc, quick"])
def test_knn_graph(measure: Callable, problem: Callable, name: str, variant: str) -> None:
    task, quick = problem(name), variant != "fastdc"

    def search() -> np.ndarray:
        return knn_graph(task.X, K, random_state=0, quick=quick)[0]

    measure(f"kNN, k = {K}, {name}", variant, search, rounds=1 if quick else 2, warmup=0, note=task.recall)


@pytest.mark.parametrize("name", list(HNSWLIB_SETTINGS))
def test_knn_hnswlib(measure: Callable, problem: Callable, name: str) -> None:
    hnswlib = pytest.importorskip("hnswlib")
    task, (n_links, ef_construction, ef) = problem(name), HNSWLIB_SETTINGS[name]

    def search() -> np.ndarray:
        index = hnswlib.Index("l2", task.X.shape[1])
        index.init_index(len(task.X), n_links, ef_construction)
        index.set_num_threads(torch.get_num_threads())
        index.add_items(task.X)
        index.set_ef(ef)
        return index.knn_query(task.X, K + 1)[0]

    measure(f"kNN, k = {K}, {name}", "hnswlib", search, rounds=1, warmup=0, note=task.recall)


@pytest.mark.parametrize("name", [PIXELS, SCORES, EMBEDDINGS])
def test_knn_pynndescent(measure: Callable, problem: Callable, name: str) -> None:
    pynndescent = pytest.importorskip("pynndescent")
    task = problem(name)

    def search(count: int) -> np.ndarray:
        index = pynndescent.NNDescent(
            task.X, n_neighbors=count, n_jobs=torch.get_num_threads(), random_state=0
        )
        return index.neighbor_graph[0]

    # Longer lists raise its recall. These trials also compile it.
    count = next(count for count in range(K + 1, 99, 2) if task.share_found(search(count)) >= FULL.recall)
    title = f"kNN, k = {K}, {name}"
    measure(title, "pynndescent, warm", partial(search, count), rounds=2, warmup=0, note=task.recall)


@pytest.mark.parametrize("variant", ["fastdc", "igraph"])
def test_communities(measure: Callable, problem: Callable, variant: str) -> None:
    indices, _ = knn_graph(problem(SCORES).X, K, random_state=0)
    n = len(indices)
    one_way = sparse.csr_array((np.ones(n * K, np.float32), indices.ravel(), np.arange(n + 1) * K))
    adjacency = one_way + one_way.T
    if variant == "igraph":
        upper = sparse.triu(adjacency, format="coo")
        graph = pytest.importorskip("igraph").Graph(n, np.column_stack(upper.coords))
        graph.es["weight"] = upper.data.tolist()

    def partition() -> object:
        if variant == "fastdc":
            return communities(adjacency)
        return graph.community_leiden("modularity", "weight", n_iterations=2).membership

    def note(labels: np.ndarray) -> str:
        return f"modularity {modularity(adjacency, labels):.4f}"

    measure("Leiden on MNIST's neighbour graph", variant, partition, rounds=2, warmup=0, note=note)
