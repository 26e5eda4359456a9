"""Whether the clusters are real, without labels: ours beside k-means, and both beside pure noise."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import silhouette_score

from fastdc.graph.knn import knn_graph
from fastdc.metrics import clustering_accuracy
from fastdc.start.kmeans import kmeans
from fastdc.start.search import Geometry, find_start

N_NEIGHBORS = 10
MAX_ROWS = 4000
_SILHOUETTE_ROWS = 2000
# A clustering's stray neighbours, as a share of those in noise cut the same number of ways.
_CLEAR, _WEAK = 0.5, 0.8


class Scores(NamedTuple):
    agreement: float  # of rows with their neighbours: 0 by chance, 1 if every neighbour shares the cluster
    silhouette: float | None


class Verdict(NamedTuple):
    verdict: str  # "clear", "weak", "none", or "missed" where k-means finds structure that we did not
    ours: Scores
    kmeans: Scores | None  # None for a graph without features
    noise: Scores
    overlap: float | None  # the share of rows on which we and k-means agree


def nearest(points: np.ndarray, most: int = N_NEIGHBORS) -> np.ndarray:
    return knn_graph(points, min(most, len(points) - 1), random_state=0)[0]


def weigh(points: np.ndarray, labels: np.ndarray, on_sphere: bool = False) -> Verdict | None:
    """Compare `labels` with k-means on `points`, which are in random order. None if nothing can be said.

    Any method cuts even a single cloud into pieces that look coherent. So single clouds shaped like the
    data are cut too, and there is structure only if the data's cuts are cleaner than theirs.
    """
    points, labels = points[:MAX_ROWS], labels[:MAX_ROWS]
    n_clusters = len(np.unique(labels))
    if n_clusters < 2 or len(points) < max(3 * n_clusters, 20):
        return None
    k = int(np.clip(len(points) // (4 * n_clusters), 2, N_NEIGHBORS))
    neighbors = nearest(points, k)
    theirs = _kmeans(points, n_clusters)
    ours, baseline = _scores(points, neighbors, labels), _scores(points, neighbors, theirs)

    def cut(make_cloud: Callable[[np.ndarray, np.random.Generator], np.ndarray]) -> Scores:
        runs = []
        for seed in range(min(max(2000 // len(points), 1), 8)):  # small clouds differ by chance
            cloud = make_cloud(points, np.random.default_rng(seed)).astype(np.float32)
            if on_sphere:
                cloud /= np.linalg.norm(cloud, axis=1, keepdims=True).clip(1e-30)
            near = nearest(cloud, k)
            ends = np.stack([np.arange(len(cloud)).repeat(k), near.ravel()])
            # Our own search finds cleaner cuts than k-means does, in noise too.
            own = find_start(
                torch.from_numpy(cloud), Geometry(on_sphere), torch.from_numpy(near), n_clusters, seed
            )
            cuts = (_kmeans(cloud, n_clusters), own.labels.numpy())
            runs.append(_scores(cloud, near, max(cuts, key=lambda cut: _agreement(*cut[ends]))))
        return Scores(*np.array(runs).mean(axis=0).tolist())

    noise = max(cut(_gaussian_cloud), cut(_one_peak_cloud))
    overlap = clustering_accuracy(labels, theirs)
    return Verdict(_verdict(ours, baseline, noise, len(points)), ours, baseline, noise, overlap)


def weigh_graph(
    adjacency: sparse.csr_array, labels: np.ndarray, features: np.ndarray | None
) -> Verdict | None:
    """The same for a graph: neighbours are linked nodes, and noise is the graph with its links shuffled."""
    n, n_clusters = len(labels), len(np.unique(labels))
    ends = np.stack(sparse.triu(adjacency, 1).nonzero())
    if n_clusters < 2 or ends.shape[1] < max(3 * n_clusters, 20):
        return None

    def score(ends: np.ndarray, labels: np.ndarray) -> Scores:
        return Scores(_agreement(labels[ends[0]], labels[ends[1]]), None)

    shuffled = np.random.default_rng(0).permutation(ends.ravel()).reshape(2, -1)
    ours, noise = score(ends, labels), score(shuffled, _spectral_cut(shuffled, n, n_clusters))
    if features is None:
        return Verdict(_verdict(ours, ours, noise, n), ours, None, noise, None)
    theirs = _kmeans(features, n_clusters)
    baseline = score(ends, theirs)
    return Verdict(
        _verdict(ours, baseline, noise, n), ours, baseline, noise, clustering_accuracy(labels, theirs)
    )


def _verdict(ours: Scores, baseline: Scores, noise: Scores, n_rows: int) -> str:
    expected = max(1 - noise.agreement, 0.5 / n_rows)
    doubt = 0.5 * (expected / n_rows) ** 0.5  # half a standard error, so that a few rows prove little
    strays, theirs = ((1 - scores.agreement + doubt) / expected for scores in (ours, baseline))
    if strays >= _WEAK and theirs < _CLEAR:
        return "missed"
    return "clear" if strays < _CLEAR else "weak" if min(strays, theirs) < _WEAK else "none"


def _spectral_cut(ends: np.ndarray, n: int, n_clusters: int) -> np.ndarray:
    links = sparse.csr_array((np.ones(ends.size, np.float32), (ends.ravel(), ends[::-1].ravel())), (n, n))
    degrees = links.sum(axis=1)[:, None]
    signal = np.random.default_rng(0).standard_normal((n, min(n_clusters, 16)), np.float32)
    for _ in range(30):
        signal = signal + links @ signal / (degrees + 1)
        signal -= signal.mean(axis=0)
        signal /= np.linalg.norm(signal, axis=1, keepdims=True).clip(1e-30)
    return _kmeans(signal, n_clusters)


def _kmeans(points: np.ndarray, n_clusters: int) -> np.ndarray:
    return kmeans(torch.from_numpy(points), n_clusters, seed=0, n_starts=3, max_iter=50).labels.numpy()


def _gaussian_cloud(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
    return points.mean(axis=0) + random.normal(size=points.shape) * variances.clip(0) ** 0.5 @ axes.T


def _one_peak_cloud(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Independent columns as skewed or flat as those of `points`, but with any dips moved to the tails."""
    n = len(points)
    ranks = np.unique(np.round((n - 1) * expit(np.linspace(-np.log(n), np.log(n), 25)))).astype(int)
    columns = []
    for values in np.sort(points, axis=0).T:
        slopes = np.diff(values[ranks]) / np.diff(ranks)
        peak = ranks[slopes.argmin()]
        gaps = slopes.repeat(np.diff(ranks))
        gaps = np.r_[0, np.sort(gaps[: peak - ranks[0]])[::-1], np.sort(gaps[peak - ranks[0] :])]
        columns.append(random.choice(values[ranks[0]] + gaps.cumsum(), n))
    return np.stack(columns, axis=1)


def _agreement(here: np.ndarray, there: np.ndarray) -> float:
    """Of the labels at the two ends of each link."""
    chance = np.sum((np.bincount(np.r_[here, there]) / (2 * len(here))) ** 2)
    return float((np.mean(here == there) - chance) / max(1 - chance, 1e-9))


def _scores(points: np.ndarray, neighbors: np.ndarray, labels: np.ndarray) -> Scores:
    agreement = _agreement(labels.repeat(neighbors.shape[1]), labels[neighbors].ravel())
    few = labels[:_SILHOUETTE_ROWS]
    is_defined = 1 < len(np.unique(few)) < len(few)
    return Scores(agreement, float(silhouette_score(points[: len(few)], few)) if is_defined else 0.0)
