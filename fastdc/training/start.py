"""The start: partitions of the neighbour graph compete with k-means, and the best separated one wins."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastdc.data.inputs import Inputs
from fastdc.graph.separation import separation
from fastdc.graph.weights import average_over_neighbors, symmetric_graph, wide_graph
from fastdc.ops import nearest_center
from fastdc.training.choose_k import choose_k
from fastdc.training.kmeans import kmeans
from fastdc.training.tree import Tree

_FLOORS = (0.0, 0.1, 0.25, 0.5)  # the smallest group that counts as a cluster, as a share of n / K
_HOPS = 3
_KMEANS_ROWS = 2500


def find_start(inputs: Inputs, neighbors: Tensor, n_clusters: Any, n_starts: int, seed: int) -> dict[str, Any]:
    """Each row's cluster as "labels", and as "selection" the evidence if `n_clusters` is "auto"."""
    points, unseen = inputs.take(slice(None)), inputs.scaling.unseen_share
    n, selection = len(points), None
    noise = 0.003 + 0.1 * unseen
    wide = wide_graph(points, seed)
    candidates = []
    if n_clusters == "auto":
        graphs = [symmetric_graph(neighbors[:, : max(4, n // 30)].numpy(force=True)), wide]
        labels, selection = choose_k(points, Tree.grow(points, graphs, 10, seed))
        n_clusters = int(labels.max()) + 1
        candidates.append((separation(graphs, labels, noise), labels))
    if n_clusters == 1:
        return {"labels": np.zeros(n, np.int64), "selection": selection}
    neighbors = neighbors[:, : max(4, n // n_clusters // 8)].contiguous()
    graphs = [symmetric_graph(neighbors.numpy(force=True)), wide]
    for attempt in range(n_starts):
        tree = Tree.grow(points, graphs, n_clusters, seed + attempt)
        for floor in _FLOORS:
            if (clusters := tree.hierarchy.cut(n_clusters, floor * n / n_clusters)) is not None:
                candidates.append((separation(tree.graphs, clusters, noise), clusters[tree.labels]))
    n_tries = n_starts * (1 if n_clusters > 200 else 2 + round(10 * unseen))
    for labels in _kmeans_partitions(points, neighbors, n_clusters, inputs.scaling.cosine, n_tries, seed):
        if len(np.unique(labels)) == n_clusters:
            candidates.append((separation(graphs, labels, noise) * (1 + 0.3 * unseen**2), labels))
    return {"labels": max(candidates, key=lambda candidate: candidate[0])[1], "selection": selection}


def _kmeans_partitions(
    points: Tensor, neighbors: Tensor, n_clusters: int, cosine: bool, count: int, seed: int
) -> Iterator[np.ndarray]:
    """k-means on the leading components and on all, after neighbours have averaged out each row's own noise."""
    smooth = average_over_neighbors(points, neighbors, _HOPS)
    views = [smooth[:, : max(16, 2 * n_clusters)].contiguous(), smooth]
    if cosine:
        views = [torch.nn.functional.normalize(view) for view in views]
    stride = max(1, len(points) // max(_KMEANS_ROWS, 20 * n_clusters))
    for attempt in range(count):
        view = views[attempt % 2]
        centers = kmeans(view[attempt % stride :: stride].contiguous(), n_clusters, seed + attempt, max_iter=20).centers
        yield nearest_center(view, centers)[0].numpy(force=True)
