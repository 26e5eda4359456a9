"""The peers on the suite, each on the features that a careful user would give it."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from evoc import EVoC
from scipy import sparse
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize, scale
from umap import UMAP

from bench import peers
from bench.datasets import Dataset
from bench.suite.sets import GRAPH_KINDS, Entry

_COUNTS_TRIED = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192)


def run_peers(
    entry: Entry, data: Dataset, n_clusters: int | None, seed: int
) -> Iterator[tuple[str, float, np.ndarray]]:
    """Each peer's name, seconds and labels. Noise counts as one cluster."""
    for name, method in _methods(entry, data, n_clusters, seed).items():
        began = time.perf_counter()
        labels = method()
        yield name, time.perf_counter() - began, labels


def _methods(
    entry: Entry, data: Dataset, n_clusters: int | None, seed: int
) -> dict[str, Callable[[], np.ndarray]]:
    X = None if entry.kind in GRAPH_KINDS else prepared(entry, data)

    def links() -> sparse.sparray:
        return data.adjacency if X is None else peers.neighbor_links(X, seed)

    if n_clusters and X is None:
        return {"Leiden": lambda: peers.graph_leiden(links(), n_clusters)}
    if n_clusters:
        return {name: partial(method, X, n_clusters, seed) for name, method in peers.PEERS.items()}
    methods = {f"Leiden at {r}": partial(lambda r: peers.leiden_at(links(), r), r) for r in (0.5, 1)}
    if X is None:
        return {**methods}
    return {
        **methods,
        "EVoC": lambda: EVoC().fit_predict(X),
        "HDBSCAN": lambda: HDBSCAN(max(5, len(X) // 200), copy=True).fit_predict(
            X if entry.kind == "shapes" else UMAP(n_components=5, min_dist=0.0).fit_transform(X)
        ),
        "k-means by silhouette": partial(_by_silhouette, X, seed),
    }


def prepared(entry: Entry, data: Dataset) -> np.ndarray:
    if entry.kind == "mixed":
        numbers = data.X.select_dtypes("number")
        flags = pd.get_dummies(data.X.drop(columns=numbers.columns))
        return np.c_[((numbers - numbers.mean()) / numbers.std()).fillna(0), flags].astype(np.float32)
    X = peers.dense(data.X)
    if entry.kind in ("cells", "batches"):
        totals = X.sum(axis=1, keepdims=True).clip(1)
        return PCA(50, random_state=0).fit_transform(np.log1p(X * (np.median(totals) / totals)))
    if entry.kind in ("text", "words"):
        return normalize(X)
    return scale(X.astype(np.float64)).astype(np.float32) if entry.kind == "tables" else X


def _by_silhouette(X: np.ndarray, seed: int) -> np.ndarray:
    points = PCA(50, random_state=seed).fit_transform(X) if X.shape[1] > 50 else X
    runs = [
        KMeans(count, random_state=seed).fit_predict(points) for count in _COUNTS_TRIED if 5 * count < len(X)
    ]
    return max(runs, key=lambda labels: silhouette_score(points, labels, sample_size=3000, random_state=0))
