"""The clusters to be named, as unions of cells: the clusters of the finest level."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

FEWEST_HOLDERS = 2  # a word, gene or category that fewer rows hold would give a row away
FEWEST_FOR_FIGURES = 5  # so would the mean of fewer rows
_FEWEST_SAMPLED = 30  # rows of a cell, whatever the budget


class Description(NamedTuple):
    names: Iterable[str]  # best first, since another cluster may have taken one
    marks: str


class Level(NamedTuple):
    sizes: np.ndarray
    owners: np.ndarray  # each cell's cluster, or -1

    def merging(self, weights: np.ndarray) -> sparse.csr_array:
        """Shape (clusters, cells). It turns the cells' sums into the clusters'."""
        return summing(self.owners, len(self.sizes), weights)


class Sample(NamedTuple):
    rows: np.ndarray
    cells: np.ndarray  # of those rows
    weights: np.ndarray  # for each cell, how many rows a sampled one stands for


class Clusters(NamedTuple):
    cells: np.ndarray  # of every row, or -1
    cell_sizes: np.ndarray
    levels: list[Level]

    @classmethod
    def of(cls, level_labels: np.ndarray) -> "Clusters":
        cells = level_labels[:, -1].astype(np.intp)
        cell_sizes, levels = np.bincount(cells + 1)[1:], []
        for labels in level_labels.T.astype(np.intp):
            owners = np.full(len(cell_sizes) + 1, -1)  # the last one gathers the noise
            np.maximum.at(owners, cells, labels)
            levels.append(Level(np.bincount(labels + 1)[1:], owners[:-1]))
        return cls(cells, cell_sizes, levels)

    def sample(self, budget: int) -> Sample:
        """About `budget` rows. Small cells are taken whole, and the others share the rest equally."""
        ordered = np.sort(self.cell_sizes)
        quotas = (budget - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
        chances = np.append(max(quotas.max(), _FEWEST_SAMPLED) / np.maximum(self.cell_sizes, 1), 0)
        rows = np.flatnonzero(np.random.default_rng(0).random(len(self.cells)) < chances[self.cells])
        taken = np.bincount(self.cells[rows], minlength=len(ordered))
        return Sample(rows, self.cells[rows], self.cell_sizes / np.maximum(taken, 1))


def summing(groups: np.ndarray, count: int, weights: np.ndarray) -> sparse.csr_array:
    """The matrix that adds up weighted rows by their group. Group -1 is left out."""
    order = np.argsort(groups, kind="stable")
    ends = np.cumsum(np.bincount(groups + 1, minlength=count + 1))
    members = order[ends[0] :]
    return sparse.csr_array((weights[members], members, ends - ends[0]), (count, len(groups)))


def inside_and_outside(sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From each cluster's sums, its means and those of all other rows."""
    others = np.maximum(sizes.sum() - sizes, 1)
    return sums / np.maximum(sizes, 1)[:, None], (sums.sum(axis=0) - sums) / others[:, None]
