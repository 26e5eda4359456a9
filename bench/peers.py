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
    """PCA to 50, 15 neighbours from hnswlib, and `graph_leiden`."""
    points = dense(X)
    if points.shape[1] > 50:
        points = PCA(50, random_state=seed).fit_transform(points)
    neighbors = hnswlib_neighbors(points, 15, seed).ravel()
    sources = np.arange(len(points)).repeat(15)
    return graph_leiden(sparse.coo_array((np.ones(len(sources)), (sources, neighbors))), n_clusters)


def hnswlib_neighbors(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    import hnswlib

    index = hnswlib.Index("l2", points.shape[1])
    index.init_index(len(points), M=12, ef_construction=40, random_seed=seed)
    index.add_items(points)
    index.set_ef(30)
    return index.knn_query(points, count + 1)[0][:, 1:].astype(np.int64)


def graph_leiden(adjacency: Any, n_clusters: int) -> np.ndarray:
    """igraph's Leiden, with its resolution bisected toward K."""
    import igraph

    graph = igraph.Graph(adjacency.shape[0], np.column_stack(adjacency.tocoo().coords))
    low, high, runs = 1e-3, 30.0, []
    for _ in range(8):
        resolution = (low * high) ** 0.5
        runs.append(np.array(graph.community_leiden("modularity", resolution=resolution).membership))
        if runs[-1].max() + 1 == n_clusters:
            break
        low, high = (resolution, high) if runs[-1].max() + 1 < n_clusters else (low, resolution)
    return min(runs, key=lambda labels: abs(labels.max() + 1 - n_clusters))


PEERS: dict[str, Method] = {"k-means": k_means, "UMAP + GMM": umap_gmm, "EVoC": evoc, "Leiden": leiden}
