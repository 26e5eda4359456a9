"""The methods that people use today, each given the true K and nothing else. Only benchmarks need them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture

Method = Callable[[Any, int, int], np.ndarray]  # rows, K and a seed, to labels


def dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float32)


def k_means(X: Any, n_clusters: int, seed: int) -> np.ndarray:
    return KMeans(n_clusters, n_init=10 if X.shape[0] < 50_000 else 1, random_state=seed).fit_predict(
        dense(X)
    )


def umap_gmm(X: Any, n_clusters: int, seed: int) -> np.ndarray:
    from umap import UMAP

    # A seed would make UMAP run on one thread.
    codes = UMAP(n_components=10, min_dist=0.0, compatibility_layout=False).fit_transform(dense(X))
    return GaussianMixture(n_clusters, n_init=3, random_state=seed).fit_predict(codes.astype(np.float64))


def evoc(X: Any, n_clusters: int, seed: int) -> np.ndarray:
    """Its noise points count as one more cluster."""
    from evoc import EVoC

    return EVoC(approx_n_clusters=n_clusters).fit_predict(dense(X))


def leiden(X: Any, n_clusters: int, seed: int) -> np.ndarray:
    return graph_leiden(neighbor_links(X, seed), n_clusters)


def neighbor_links(X: Any, seed: int) -> sparse.coo_array:
    """PCA to 50, and 15 neighbours from hnswlib."""
    points = dense(X)
    if points.shape[1] > 50:
        points = PCA(50, random_state=seed).fit_transform(points)
    neighbors = hnswlib_neighbors(points, 15, seed).ravel()
    sources = np.arange(len(points)).repeat(15)
    return sparse.coo_array((np.ones(len(sources)), (sources, neighbors)), (len(points), len(points)))


def hnswlib_neighbors(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    import hnswlib

    index = hnswlib.Index("l2", points.shape[1])
    index.init_index(len(points), M=12, ef_construction=40, random_seed=seed)
    index.add_items(points)
    index.set_ef(30)
    return index.knn_query(points, count + 1)[0][:, 1:].astype(np.int64)


def leiden_at(adjacency: Any, resolution: float) -> np.ndarray:
    return _leiden_of(adjacency)(resolution)


def _leiden_of(adjacency: Any) -> Callable[[float], np.ndarray]:
    import igraph

    graph = igraph.Graph(adjacency.shape[0], np.column_stack(adjacency.tocoo().coords))
    return lambda value: np.array(graph.community_leiden("modularity", resolution=value).membership)


def graph_leiden(adjacency: Any, n_clusters: int) -> np.ndarray:
    """igraph's Leiden, with its resolution bisected toward K."""
    low, high, runs, at_resolution = 1e-3, 30.0, [], _leiden_of(adjacency)
    for _ in range(8):
        resolution = (low * high) ** 0.5
        runs.append(at_resolution(resolution))
        if runs[-1].max() + 1 == n_clusters:
            break
        low, high = (resolution, high) if runs[-1].max() + 1 < n_clusters else (low, resolution)
    return min(runs, key=lambda labels: abs(labels.max() + 1 - n_clusters))


PEERS: dict[str, Method] = {"k-means": k_means, "UMAP + GMM": umap_gmm, "EVoC": evoc, "Leiden": leiden}
