"""The training rows as the start sees them: points, two graphs, and a tree of communities."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.graph.hierarchy import Hierarchy
from fastdc.graph.partition import communities
from fastdc.graph.weights import coarsen
from fastdc.training.kmeans import cluster_means

_MAX_COMMUNITIES = 12_000  # the tree's matrices are dense


@dataclass(frozen=True)
class Tree:
    labels: np.ndarray  # each row's community
    graphs: list[sparse.csr_array]  # the near and the wide graph, between communities
    hierarchy: Hierarchy

    @classmethod
    def grow(cls, points: Tensor, graphs: list[sparse.csr_array], n_clusters: int, seed: int) -> "Tree":
        """Over Leiden communities several times finer than `n_clusters`."""
        resolution = max(10.0, n_clusters)
        labels = communities(graphs[0], resolution, seed)
        while labels.max() + 1 < min(2 * n_clusters, len(points)) and resolution < 4 * len(points):
            resolution *= 3
            labels = communities(graphs[0], resolution, seed)
        labels = labels.astype(np.int64)
        centroids, sizes = cluster_means(points, torch.as_tensor(labels, device=points.device), labels.max() + 1)
        near, wide = (coarsen(graph, labels) for graph in graphs)
        return cls(labels, [near, wide], Hierarchy.build(near, wide, centroids, sizes.numpy(force=True)))
