"""The tree rebuilt around the winning partition: its nested levels, and how stable each cluster is."""

from dataclasses import dataclass

import numpy as np
import torch

from fastdc.runtime.state_file import storable
from fastdc.start.candidates import Search
from fastdc.start.communities import Communities
from fastdc.start.count import FEWEST_ROWS
from fastdc.start.score import explained, persistence, support
from fastdc.start.space import CLEAN_CUT, Space
from fastdc.start.tree import Tree

MAX_LEVELS = 5
_LEVEL_RATIO = 1.5  # between the numbers of clusters of any two levels
_LEVEL_SHORTFALL = 2.0  # of a level's support below the partition's
_SHARP = 3.0
# The log odds that a cluster comes back in another sample, from 1, its persistence, the square of that,
# and the log of its conductance in the wide graph.
# `python -m bench.suite.checks stability` compares the result with real refits.
_STABILITY = np.array([0.3, 0.6, 0.25, -0.17])
_SLIVER = 3  # rows


@storable
@dataclass(frozen=True)
class Outline:
    """Cells are groups of rows that no level divides."""

    cells: np.ndarray  # each row's cell
    levels: np.ndarray  # (cells, levels) each cell's cluster, from coarse to fine
    chosen: int  # the level that holds the partition
    stability: np.ndarray  # of that level's clusters

    @classmethod
    def flat(cls, labels: np.ndarray, stability: float) -> "Outline":
        count = labels.max() + 1
        return cls(labels, np.arange(count)[:, None], 0, np.full(count, stability))


def outline(search: Search, labels: np.ndarray, kind: str, with_finer: bool) -> Outline:
    """`labels` have no gaps, and `kind` is the kind of tree that suits them."""
    space, count = search.space, int(labels.max()) + 1
    pieces, clusters = _pieces(search, labels)
    tree = Tree.build(pieces, kind, within=clusters)
    most = int(np.clip(len(space) // FEWEST_ROWS, count, len(pieces))) if with_finer else count
    counts = _level_counts(space, pieces, tree, count, most)
    cells = tree.cut(count if counts[-1] == count else min(most, counts[-1] * (1 if kind == "means" else 2)))
    one_piece = np.unique(cells, return_index=True)[1]
    levels = np.column_stack([clusters if n == count else tree.cut(n) for n in counts])[one_piece]

    nodes = np.setdiff1d(np.arange(2 * len(pieces) - count), tree.children[: len(pieces) - count])
    nodes = nodes[np.argsort(clusters[tree.leaves[tree.extents[nodes, 0]]])]
    lives = persistence(space, pieces.graphs[0], tree)[2][nodes]
    volumes, insides, _ = persistence(space, pieces.graphs[1], tree)
    leaks = (1 - insides / np.maximum(volumes, 1e-12))[nodes].clip(0, 1) + CLEAN_CUT
    odds = _STABILITY @ [np.ones(count), lives, lives.clip(0) ** 2, np.log(leaks)]
    return Outline(cells[pieces.labels], levels, counts.index(count), 1 / (1 + np.exp(-odds)))


def _pieces(search: Search, labels: np.ndarray) -> tuple[Communities, np.ndarray]:
    """The communities cut along cluster borders, and each piece's cluster. Slivers join a piece nearby."""
    space, found = search.space, search.found
    keys, pieces, sizes = np.unique(
        labels * len(found) + found.labels, return_inverse=True, return_counts=True
    )
    clusters = keys // len(found)
    largest = np.maximum.reduceat(sizes, np.flatnonzero(np.diff(clusters, prepend=-1)))
    is_kept = sizes >= np.minimum(largest[clusters], _SLIVER)
    everything = Communities.of(space, pieces)
    distances = torch.cdist(everything.means[~is_kept], everything.means[is_kept]).numpy()
    homes = is_kept.cumsum() - 1
    homes[~is_kept] = np.where(clusters[~is_kept, None] == clusters[is_kept], distances, np.inf).argmin(
        axis=1
    )
    return everything.merged(homes), clusters[is_kept]


def _level_counts(space: Space, pieces: Communities, tree: Tree, count: int, most: int) -> list[int]:
    """`count`, and numbers that are not near it or each other: first the sharp ones, then the best supported.

    A level is sharp if no further split explains nearly as much as its own last one,
    or if only it cuts no edge.
    """
    supports, numbers = support(space, pieces, tree)[:most], np.arange(1, most + 1)
    gains = np.diff(explained(space, pieces, tree), prepend=0, append=0).clip(0)
    is_whole = np.append(tree.joins(pieces.graphs[0])[::-1], 1).cumsum() == 0
    is_sharp = gains[:-1] > _SHARP * np.maximum.accumulate(gains[::-1])[::-1][1:]
    is_sharp = (is_sharp | (np.arange(len(is_whole)) == is_whole.sum()))[:most] & (2 * numbers <= len(pieces))
    is_open = (numbers > 1) & (count > 1) & (is_sharp | (supports > supports[count - 1] - _LEVEL_SHORTFALL))
    chosen = [count]
    while len(chosen) < MAX_LEVELS:
        is_open &= np.maximum(numbers / chosen[-1], chosen[-1] / numbers) >= _LEVEL_RATIO
        if not is_open.any():
            break
        best = np.lexsort((supports, is_sharp, is_open))[-1]
        chosen.append(int(numbers[best]))
    return sorted(chosen)
