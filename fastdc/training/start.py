"""The start: partitions of the neighbour graph compete with k-means, and the best separated one wins."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.inputs import Inputs
from fastdc.graph.separation import separation
from fastdc.graph.weights import average_over_neighbors, symmetric_graph, wide_graph
from fastdc.ops import nearest_center
from fastdc.training.choose_k import choose_k
from fastdc.training.communities import Communities
from fastdc.training.kmeans import cluster_means, farthest_first, kmeans, lloyd

_FLOORS = (0.0, 0.1, 0.25, 0.5)  # the smallest group that counts as a cluster, as a share of n / K
_BORDER_FIRST = 0.06  # the share of a community's inner weight in its volume
_PLAIN_TREE_HANDICAP = 0.9
_CLEAN_CUT = 0.003
_HOPS = 3
_KMEANS_ROWS = 2500
_MANY_CLUSTERS = 200


def find_start(
    inputs: Inputs, neighbors: Tensor, n_clusters: Any, n_starts: int, seed: int
) -> dict[str, Any]:
    """Each row's cluster as "labels", and as "selection" the evidence if `n_clusters` is "auto"."""
    points, unseen = inputs.take(slice(None)), inputs.scaling.unseen_share
    wide, selection = wide_graph(points, seed), None
    contest = _Contest(points, noise=_CLEAN_CUT + 0.1 * unseen)
    if n_clusters == "auto" and len(points) > 1:
        graphs = [symmetric_graph(neighbors[:, : max(4, len(points) // 30)].numpy(force=True)), wide]
        found = Communities.find(points, graphs, 1, seed)
        clusters, selection = choose_k(points, found)
        n_clusters = int(clusters.max()) + 1
        contest.enter_communities(found, clusters, _PLAIN_TREE_HANDICAP)
    if n_clusters == 1 or len(points) == 1:
        return {"labels": np.zeros(len(points), np.int64), "selection": selection}

    mean_size = len(points) / n_clusters
    neighbors = neighbors[:, : max(4, int(mean_size / 8))].contiguous()
    graphs = [symmetric_graph(neighbors.numpy(force=True)), wide]
    for attempt in range(n_starts):
        found = Communities.find(points, graphs, n_clusters, seed * n_starts + attempt)
        # Any cut crosses a thin group cheaply. Measured mostly by its border, it does not fall apart first.
        tree = found.hierarchy(_BORDER_FIRST)
        for floor in _FLOORS:
            contest.enter_communities(found, tree.cut(n_clusters, floor * mean_size))
        if attempt == 0:  # that measure can lose a small group that hangs by a few edges
            contest.enter_communities(found, found.hierarchy().cut(n_clusters, 0), _PLAIN_TREE_HANDICAP)

    # The more of each row is noise, the less its own neighbours say, and the more the means do.
    n_tries = 1 if n_clusters > _MANY_CLUSTERS else max(2, n_starts) + round(10 * unseen * n_starts)
    for labels in _kmeans_partitions(points, neighbors, n_clusters, inputs.scaling.cosine, n_tries, seed):
        if np.bincount(labels, minlength=n_clusters).all():
            contest.enter(graphs, labels, labels, 1 + 0.3 * unseen**2)
    return {"labels": contest.winner, "selection": selection}


class _Contest:
    """Keeps the partition that is best separated in the graphs and most compact in space."""

    def __init__(self, points: Tensor, noise: float) -> None:
        self.points, self.noise = points, noise
        self.mean, self.variance = points.mean(0), float(points.var(0, correction=0).sum())
        self.winner, self.best = np.empty(0, np.int64), -math.inf

    def enter(
        self, graphs: list[sparse.csr_array], groups: np.ndarray, labels: np.ndarray, factor: float
    ) -> None:
        """`groups` partition the nodes of `graphs` as `labels` do the rows."""
        count = int(labels.max()) + 1
        means, sizes = cluster_means(self.points, torch.as_tensor(labels, device=self.points.device), count)
        explained = float((means - self.mean).square().sum(1) @ (sizes / len(labels))) / (self.variance or 1)
        compactness = -math.sqrt(count) * math.log(max(1 - explained, 0.05))
        near = separation(graphs[0], groups, self.noise, doubt=0.5 / len(labels))
        score = factor * (near + separation(graphs[1], groups, self.noise) + compactness)
        if score > self.best:
            self.winner, self.best = labels, score

    def enter_communities(self, found: Communities, clusters: np.ndarray | None, factor: float = 1.0) -> None:
        if clusters is not None:
            self.enter(found.graphs, clusters, clusters[found.labels], factor)


def _kmeans_partitions(
    points: Tensor, neighbors: Tensor, n_clusters: int, cosine: bool, count: int, seed: int
) -> Iterator[np.ndarray]:
    """k-means on the leading components and on all, after neighbours have averaged out the noise."""
    smooth = average_over_neighbors(points, neighbors, _HOPS)
    views = [smooth[:, : max(16, 2 * n_clusters)].contiguous(), smooth]
    if cosine:
        views = [torch.nn.functional.normalize(view) for view in views]
    sample = views[1][:: max(1, len(points) // max(_KMEANS_ROWS, 60 * n_clusters))].contiguous()
    centers = lloyd(sample, farthest_first(sample, n_clusters), max_iter=3).centers  # for very uneven groups
    yield nearest_center(views[1], centers)[0].numpy(force=True)
    stride = max(1, len(points) // max(_KMEANS_ROWS, min(250 * n_clusters, 20_000)))
    for attempt in range(count):
        view = views[attempt % 2]
        sample = view[attempt % stride :: stride].contiguous()
        centers = kmeans(sample, n_clusters, seed * count + attempt, max_iter=25).centers
        yield nearest_center(view, centers)[0].numpy(force=True)
