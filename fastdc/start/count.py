"""How many clusters there are, where the user does not say."""

from typing import Any, NamedTuple

import numpy as np

from fastdc.start.candidates import Search
from fastdc.start.score import persistence, support
from fastdc.start.voting import likeness

FEWEST_ROWS = 6  # in a cluster, on average
TEMPERATURE = 0.35  # a cut whose support is lower by this much is e times less likely
_DRAWS = 16


class Natural(NamedTuple):
    """The best supported partition, of two clusters or more."""

    labels: np.ndarray
    persistence: float  # the mean of its clusters', on the wide graph
    selection: dict[str, list[Any]]  # the best support for each number of clusters

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1


def natural_partition(search: Search) -> Natural:
    """Several cuts often have nearly the same support. The one most like all the likely ones is the safest."""
    space, found, trees = search
    counts = np.arange(2, np.clip(len(space) // FEWEST_ROWS, 2, len(found)) + 1)
    supports = np.array([support(space, found, tree)[counts - 1] for tree in trees])
    odds = (
        np.exp((supports - supports.max()) / TEMPERATURE) / counts
    ).ravel()  # each scale is equally likely
    draws = np.searchsorted(odds.cumsum(), (np.arange(_DRAWS) + 0.5) / _DRAWS * odds.sum())
    picks, repeats = np.unique([*draws, supports.argmax()], return_counts=True)
    picked = [
        (trees[tree], counts[place]) for tree, place in zip(*np.divmod(picks, len(counts)), strict=True)
    ]
    safest = int((likeness([tree.cut(count) for tree, count in picked], found.sizes) @ repeats).argmax())
    tree, count = picked[safest]
    volumes, _, lives = persistence(space, found.graphs[1], tree)
    shown = counts <= max(2 * count, 20)
    selection = {"n_clusters": counts[shown].tolist(), "support": supports.max(axis=0)[shown].tolist()}
    return Natural(
        tree.cut(count)[found.labels], float(tree.over_cuts(volumes * lives)[count - 1]), selection
    )
