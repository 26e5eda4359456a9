"""The training rows in small, pure groups, from which the start builds its clusters."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.graph.partition import communities
from fastdc.graph.weights import coarsen
from fastdc.start.kmeans import cluster_means
from fastdc.start.tree import Hierarchy

_RESOLUTIONS = (10, 100)  # a higher one grinds large groups into thousands of crumbs


@dataclass(frozen=True)
class Communities:
    labels: np.ndarray  # each row's community
    graphs: list[sparse.csr_array]  # the near and the wide graph, between communities
    centroids: Tensor
    sizes: np.ndarray

    @classmethod
    def find(
        cls, points: Tensor, graphs: list[sparse.csr_array], n_clusters: int, seed: int
    ) -> "Communities":
        """Leiden communities of the near graph, well more than `n_clusters`."""
        wanted = min(2 * n_clusters, n_clusters + 100, len(points))
        resolution = float(np.clip(n_clusters, *_RESOLUTIONS))
        labels = communities(graphs[0], resolution, seed)
        while labels.max() + 1 < wanted and resolution < 100 * len(points):
            resolution *= 3
            labels = communities(graphs[0], resolution, seed)
        labels = labels.astype(np.int64)
        centroids = cluster_means(points, torch.as_tensor(labels, device=points.device), labels.max() + 1)[0]
        return cls(labels, [coarsen(graph, labels) for graph in graphs], centroids, np.bincount(labels))

    def hierarchy(self, inner_share: float = 1.0) -> Hierarchy:
        """The tree of merges, with only `inner_share` of the weight inside a community in its volume."""
        near, wide = self.graphs
        links = near.toarray()
        np.fill_diagonal(links, inner_share * links.diagonal())
        return Hierarchy.build(links, wide.toarray(), self.centroids, self.sizes)
