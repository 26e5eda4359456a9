"""The start of a refit: a previous model's clusters, and new ones for the groups that it never saw."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.graph.weights import coarsen
from fastdc.ops import nearest_center
from fastdc.ops.kmeans import cluster_means
from fastdc.start.communities import Communities
from fastdc.start.comparison import LIKELY, SURE, Comparison
from fastdc.start.partition import Partition
from fastdc.start.space import Geometry, Space
from fastdc.start.tree import Tree

_MOST_PIECES = 1000  # besides one for each of the free start's clusters
_ROUNDS = 10  # of votes among neighbours
_TREES = "links", "means"


def continued_labels(
    links: sparse.csr_array,
    points: Tensor,
    free: Partition,
    old: np.ndarray,
    comparison: Comparison,
    n_clusters: int | None,
    seed: int,
) -> np.ndarray:
    """Gapless labels for the rows of `comparison`, to which the previous model gave `old`, or -1 for noise.

    `free` is the start that knows nothing of that model. An old cluster is merged or split only to reach
    `n_clusters`: one that looks wrong to us may be the user's own correction.
    """
    points, fresh = points.cpu(), free.labels.numpy(force=True)
    space = Space(points, points - points.mean(0), 1.0, (links, links), Geometry(False), np.ones(len(old)))
    labels = _without_strays(links, old, comparison)
    if labels.max() < 0:
        return fresh
    labels = _completed(space, labels)
    n_old = int(labels.max()) + 1
    labels = _with_new_groups(space, labels, fresh, comparison, n_clusters, seed)
    if n_clusters is None:
        return _gapless(_divided(labels, fresh, is_open=np.arange(labels.max() + 1) >= n_old))
    labels = _gapless(labels)
    if labels.max() < n_clusters:
        return _split(labels, fresh, n_clusters)
    return Tree.build(Communities.of(space, labels), "links").cut(n_clusters)[labels]


def _without_strays(links: sparse.csr_array, old: np.ndarray, comparison: Comparison) -> np.ndarray:
    """A class that is gone still draws a few rows, which are linked mostly to other clusters. They get -1."""
    labels = np.unique(np.append(old, -1), return_inverse=True)[1][:-1] - 1
    graph = coarsen(links, labels + 1)
    is_loose = (2 * graph.diagonal() <= graph.sum(axis=1))[1:]
    is_stray = is_loose & comparison.has_dwindled(labels, len(is_loose))
    return np.where(np.append(is_stray, True)[labels], -1, labels)


def _completed(space: Space, labels: np.ndarray) -> np.ndarray:
    """Rows with -1 follow their neighbours, or else join the nearest mean."""
    for _ in range(_ROUNDS):
        known, unknown = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
        members = sparse.csr_array(
            (np.ones(len(known)), (known, labels[known])), (len(space), labels.max() + 1)
        )
        votes = space.graphs[0][unknown] @ members
        if votes.nnz == 0:
            break
        labels[unknown] = np.where(votes.sum(axis=1) > 0, votes.argmax(axis=1), -1)
    is_known = labels >= 0
    labels[is_known] = known = _gapless(labels[is_known])
    if not is_known.all():
        mask = torch.from_numpy(is_known)
        means = cluster_means(space.points[mask], torch.from_numpy(known), known.max() + 1)[0]
        labels[~is_known] = nearest_center(space.points[~mask], means)[0].numpy()
    return labels


def _with_new_groups(
    space: Space, labels: np.ndarray, fresh: np.ndarray, comparison: Comparison, most: int | None, seed: int
) -> np.ndarray:
    """The candidates are the nodes of trees that are built around the free start."""
    communities = Communities.find(space, 1, seed).labels
    _, parts, sizes = np.unique(fresh * len(space) + communities, return_inverse=True, return_counts=True)
    is_large = sizes > np.sort(sizes)[::-1][_MOST_PIECES:].max(initial=2)
    _, firsts, pieces = np.unique(
        np.where(is_large[parts], parts, -1 - fresh), return_index=True, return_inverse=True
    )
    found = Communities.of(space, pieces)
    candidates = sparse.vstack([_nodes(Tree.build(found, kind, fresh[firsts])) for kind in _TREES], "csr")

    links = space.graphs[0]
    halves = links.sum(axis=1) / 2
    groups = comparison.new_groups(pieces, candidates, SURE if most is None else LIKELY)
    for number, node in enumerate(groups, labels.max() + 1):
        is_member = candidates[[node]].toarray()[0, pieces] > 0
        for _ in range(_ROUNDS):  # the evidence favours a group's core
            is_member |= links @ is_member > halves
        trial = np.where(is_member, number, labels)
        if most is not None and np.count_nonzero(np.bincount(trial)) > most:
            break
        labels = trial
    return labels


def _nodes(tree: Tree) -> sparse.csr_array:
    """(nodes, leaves), with 1 where a leaf lies under a node."""
    under = [tree.leaves[start:stop] for start, stop in tree.extents]
    offsets = np.cumsum([0, *map(len, under)])
    return sparse.csr_array((np.ones(offsets[-1]), np.concatenate(under), offsets))


def _offshoots(
    labels: np.ndarray, fresh: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The free start cuts the clusters into cells. Each row's cell, and each cell's cluster, size and purity.

    The purity is the share that a cell has of its free cluster, and 0 for the largest cell of each cluster.
    """
    keys, cells, sizes = np.unique(labels * len(labels) + fresh, return_inverse=True, return_counts=True)
    owners, others = np.divmod(keys, len(labels))
    purities = sizes / np.bincount(fresh)[others]
    by_size = np.lexsort((-sizes, owners))
    purities[by_size[np.diff(owners, prepend=-1) > 0]] = 0
    return cells, owners, sizes, purities


def _divided(labels: np.ndarray, fresh: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """New groups that lie side by side are found as one. The free start tells them apart."""
    cells, owners, _, purities = _offshoots(labels, fresh)
    return np.where((is_open[owners] & (purities > 0.5))[cells], len(is_open) + cells, labels)


def _split(labels: np.ndarray, fresh: np.ndarray, n_clusters: int) -> np.ndarray:
    """The large cells that the free start also holds to be clusters break away."""
    cells, _, sizes, purities = _offshoots(labels, fresh)
    chosen = np.argsort(-sizes * purities**2, kind="stable")[: n_clusters - labels.max() - 1]
    return _gapless(np.where(np.isin(cells, chosen[purities[chosen] > 0]), n_clusters + cells, labels))


def _gapless(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]
