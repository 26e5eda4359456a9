"""The rows in small, pure groups. All that follows works on these few groups, and not on the rows."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.graph.partition import communities
from fastdc.graph.weights import coarsen
from fastdc.ops.kmeans import cluster_sums
from fastdc.start.space import Space

_RESOLUTIONS = (8, 60)  # a higher one grinds large groups into thousands of crumbs
_RESOLUTION_PER_ROOT_ROW = 0.5


@dataclass(frozen=True)
class Communities:
    labels: np.ndarray  # each row's community
    graphs: list[sparse.csr_array]  # the near and the wide graph between them, each with a total of 1
    means: Tensor  # of the smoothed points
    sizes: np.ndarray

    @classmethod
    def find(cls, space: Space, n_clusters: int, seed: int) -> "Communities":
        """Leiden communities of the near graph, well more than `n_clusters`."""
        wanted = min(2 * n_clusters, len(space))
        resolution = float(np.clip(_RESOLUTION_PER_ROOT_ROW * len(space) ** 0.5, *_RESOLUTIONS))
        labels = communities(space.graphs[0], resolution, seed)
        while labels.max() + 1 < wanted and resolution < 100 * len(space):
            resolution *= 3
            labels = communities(space.graphs[0], resolution, seed)
        return cls.of(space, labels)

    @classmethod
    def of(cls, space: Space, labels: np.ndarray) -> "Communities":
        """Any groups of rows, numbered without gaps."""
        return cls(labels, list(space.graphs), space.smooth, space.copies)._merged(labels, labels)

    def merged(self, groups: np.ndarray) -> "Communities":
        return self._merged(groups, groups[self.labels])

    def __len__(self) -> int:
        return len(self.sizes)

    def _merged(self, groups: np.ndarray, labels: np.ndarray) -> "Communities":
        graphs = [coarsen(graph, groups).astype(np.float64, copy=False) for graph in self.graphs]
        for graph in graphs:
            graph.data /= graph.data.sum() or 1
        sizes = np.bincount(groups, self.sizes)
        totals = cluster_sums(
            self.means * torch.from_numpy(self.sizes).float()[:, None], torch.from_numpy(groups), len(sizes)
        )
        return Communities(labels, graphs, totals / torch.from_numpy(sizes).float()[:, None], sizes)
