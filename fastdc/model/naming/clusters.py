"""The clusters to be named, as unions of cells: the clusters of the finest level."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastdc.data.tags import count_each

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
        cells = level_labels[:, -1]
        cell_sizes, levels = count_each(cells + 1)[1:], []
        some_row = np.zeros(len(cell_sizes) + 1, np.int32)  # of each cell; the last one gathers the noise
        some_row[cells] = np.arange(len(cells), dtype=np.int32)
        for owners in np.where(cell_sizes > 0, level_labels[some_row[:-1]].T.astype(np.intp), -1):
            levels.append(Level(np.bincount(owners + 1, cell_sizes)[1:].astype(np.intp), owners))
        return cls(cells, cell_sizes, levels)

    def sample(self, budget: int) -> Sample:
        """About `budget` rows. Small cells are taken whole, and the others share the rest equally."""
        ordered = np.sort(self.cell_sizes)
        quotas = (budget - np.cumsum(ordered) + ordered) / np.arange(len(ordered), 0, -1)
        chances = np.append(max(quotas.max(), _FEWEST_SAMPLED) / np.maximum(self.cell_sizes, 1), 0)
        rows = np.flatnonzero(np.random.default_rng(0).random(len(self.cells)) < chances[self.cells])
        cells = self.cells[rows].astype(np.intp)
        taken = np.bincount(cells, minlength=len(ordered))
        return Sample(rows, cells, self.cell_sizes / np.maximum(taken, 1))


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
