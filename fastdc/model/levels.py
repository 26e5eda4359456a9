"""A model's nested levels. The network labels one of them, and the others follow from it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fastdc.features.inputs import Inputs
from fastdc.ops.kmeans import cluster_means
from fastdc.runtime.state_file import storable
from fastdc.start.levels import Outline

_FEWEST_ROWS = 5  # in a cell whose mean is stored


@storable
@dataclass(frozen=True)
class Levels:
    """A row goes to the nearest cell of its own cluster. Without finer levels, a cluster is one cell."""

    table: np.ndarray  # (cells, levels) each cell's cluster, from coarse to fine
    chosen: int  # the network's level
    means: Tensor | None = None  # the cells', if there are finer levels

    @classmethod
    def single(cls, n_clusters: int) -> "Levels":
        return cls(np.arange(n_clusters)[:, None], 0)

    @classmethod
    def of(cls, outline: Outline, inputs: Inputs, kept: np.ndarray) -> "Levels":
        """`inputs` are the outline's rows, and `kept` lists the clusters that training left."""
        clusters = outline.levels[:, outline.chosen]
        if outline.chosen == outline.levels.shape[1] - 1:
            return cls(outline.levels[np.argsort(clusters)], outline.chosen).keeping(kept)
        cells = torch.from_numpy(outline.cells).to(inputs.device)
        means, counts = cluster_means(inputs.take(slice(None)), cells, len(clusters))
        sizes = counts.numpy(force=True)
        largest = np.zeros(clusters.max() + 1, np.int64)
        np.maximum.at(largest, clusters, sizes)
        is_kept = np.isin(clusters, kept) & (sizes >= np.minimum(largest[clusters], _FEWEST_ROWS))
        return cls(outline.levels, outline.chosen, means.cpu()).keeping(np.flatnonzero(is_kept))

    def clusters(self, cells: np.ndarray) -> np.ndarray:
        return self.table[:, self.chosen].astype(np.int16)[cells]

    def numbered(self, numbers: np.ndarray) -> np.ndarray:
        """The table, with these numbers for the network's clusters."""
        table = self.table.copy()
        table[:, self.chosen] = numbers[table[:, self.chosen]]
        return table

    def keeping(self, cells: np.ndarray) -> "Levels":
        """With only these cells. Clusters are numbered anew, and a level that repeats another goes."""
        table = np.column_stack([np.unique(level, return_inverse=True)[1] for level in self.table[cells].T])
        counts = table.max(axis=0)
        is_new = (counts != counts[self.chosen]) & (np.diff(counts, prepend=0) > 0)
        is_new[self.chosen] = True
        means = None if self.means is None else self.means[cells]
        return replace(self, table=table[:, is_new], chosen=int(is_new[: self.chosen].sum()), means=means)

    def cells(self, labels: Tensor, products: Tensor) -> Tensor:
        """`products` (n, cells) are those of the rows' points and the `means`."""
        assert self.means is not None
        owners = torch.from_numpy(self.table[:, self.chosen]).to(labels.device, non_blocking=True)
        closeness = products - self.means.square().sum(1) / 2
        return closeness.masked_fill_(owners != labels[:, None], -torch.inf).argmax(1)
