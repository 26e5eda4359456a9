"""How many clusters there are, where the user does not say."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from fastdc.start.candidates import Search
from fastdc.start.score import persistence, support
from fastdc.start.space import LATTICE
from fastdc.start.voting import likeness

FEWEST_ROWS = 6  # in a cluster, on average
_TEMPERATURE = 0.35  # a cut whose support is lower by this much is e times less likely
_DRAWS = 16
_SHOWN = 20  # numbers of clusters in the evidence, at least
_ISLAND_ROWS = 12
_MOST_ISLANDS = 2000
_LINE = 1.1  # a dimension


class Natural(NamedTuple):
    """The best supported partition, of two clusters or more."""

    labels: np.ndarray
    persistence: float  # the mean of its clusters', on the wide graph
    selection: dict[str, list[Any]]  # the best support for each number of clusters

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1


def natural_partition(search: Search) -> Natural:
    """Several cuts often have nearly the same support. The one most like the others is the safest."""
    space, found, trees = search
    counts = np.arange(2, np.clip(len(space) // FEWEST_ROWS, 2, len(found)) + 1)
    supports = np.array([support(space, found, tree)[counts - 1] for tree in trees])
    # Dividing by the number of clusters makes each scale equally likely beforehand.
    odds = (np.exp((supports - supports.max()) / _TEMPERATURE) / counts).ravel()
    draws = np.searchsorted(odds.cumsum(), (np.arange(_DRAWS) + 0.5) / _DRAWS * odds.sum())
    picks, repeats = np.unique([*draws, supports.argmax()], return_counts=True)
    picked = [
        (trees[tree], counts[place]) for tree, place in zip(*np.divmod(picks, len(counts)), strict=True)
    ]
    safest = int((likeness([tree.cut(count) for tree, count in picked], found.sizes) @ repeats).argmax())
    tree, count = picked[safest]
    volumes, _, lives = persistence(space, found.graphs[1], tree)
    shown = counts <= max(2 * count, _SHOWN)
    selection = {"n_clusters": counts[shown].tolist(), "support": supports.max(axis=0)[shown].tolist()}
    return Natural(
        _with_islands(search, tree.cut(count))[found.labels],
        float(tree.over_cuts(volumes * lives)[count - 1]),
        selection,
    )


def _with_islands(search: Search, groups: np.ndarray) -> np.ndarray:
    """A group that no edge leaves is a cluster however small, though it adds next to nothing to the support.

    That does not hold along a line, which chance alone breaks, nor between the values of flags.
    """
    space, found, _ = search
    n_islands, islands = connected_components(found.graphs[0], directed=False)
    if space.dimension < _LINE or space.geometry.coarse_share > LATTICE or n_islands > _MOST_ISLANDS:
        return groups
    keys, parts = np.unique(groups * len(groups) + islands, return_inverse=True)
    sizes, owners = np.bincount(parts, found.sizes), keys // len(groups)
    largest = np.lexsort((sizes, owners))[np.bincount(owners).cumsum() - 1]
    return np.unique(np.where(sizes[parts] >= _ISLAND_ROWS, parts, largest[groups]), return_inverse=True)[1]
