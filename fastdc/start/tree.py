"""A tree over a graph's communities, and partitions read from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_WIDE_SHARE = 1e-3
_GEOMETRY_SHARE = 1e-6


@dataclass(frozen=True)
class Hierarchy:
    """m communities, merged two at a time by the largest cut weight / (volume × volume).

    Nodes 0 to m − 1 are the communities, and node m + i is the result of merge i.
    """

    links: np.ndarray  # (m, m) weights between communities
    children: np.ndarray  # (m − 1, 2), the strongest merge first
    sizes: np.ndarray  # the rows under each node
    leaves: np.ndarray  # the communities, ordered so that those under a node are adjacent
    extents: np.ndarray  # (2m − 1, 2) where each node starts and stops in `leaves`

    @classmethod
    def build(cls, near: np.ndarray, wide: np.ndarray, centroids: Tensor, sizes: np.ndarray) -> "Hierarchy":
        """Where the `near` links are silent the `wide` ones decide, and then the centroids."""
        links = near / near.sum()
        volumes = links.sum(axis=1)
        links += wide * (_WIDE_SHARE / max(wide.sum(), 1e-9))
        squares = torch.cdist(centroids, centroids).square_().numpy(force=True)
        links += _GEOMETRY_SHARE * np.outer(volumes, volumes) / (1e-3 + squares / (squares.mean() or 1))
        children = _average_linkage(links, volumes)

        m, merges = len(sizes), children.tolist()
        n_rows, n_leaves = sizes.tolist(), [1] * m
        for left, right in merges:
            n_rows.append(n_rows[left] + n_rows[right])
            n_leaves.append(n_leaves[left] + n_leaves[right])
        starts = [0] * (2 * m - 1)
        for node, (left, right) in reversed(list(enumerate(merges, m))):
            starts[left], starts[right] = starts[node], starts[node] + n_leaves[left]
        extents = np.cumsum([starts, n_leaves], axis=0).T
        return cls(links, children, np.array(n_rows), np.argsort(starts[:m]), extents)

    def under(self, node: int) -> np.ndarray:
        return self.leaves[slice(*self.extents[node])]

    def cut(self, n_clusters: int, floor: float) -> np.ndarray | None:
        """Each community's cluster at the last moment when `n_clusters` groups have `floor` rows or more."""
        m, is_large = len(self.leaves), self.sizes >= floor
        changes = is_large[m:] - is_large[self.children].sum(axis=1)
        moments = np.flatnonzero(np.cumsum([is_large[:m].sum(), *changes]) == n_clusters)
        if len(moments) == 0:
            return None
        groups = np.setdiff1d(np.arange(m + moments[-1]), self.children[: moments[-1]])
        return self.partition(groups[is_large[groups]].tolist(), groups[~is_large[groups]].tolist())

    def partition(self, clusters: Sequence[int], leftovers: Sequence[int]) -> np.ndarray:
        """Each community's place in `clusters`. A leftover node joins the one that it has most links to."""
        groups = np.empty(len(self.leaves), np.int64)
        for group, node in enumerate([*clusters, *leftovers]):
            groups[self.under(node)] = group
        if not leftovers:
            return groups
        members = sparse.csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))
        pull = members[: len(clusters)] @ (members[len(clusters) :] @ self.links).T  # (clusters, leftovers)
        return np.concatenate([np.arange(len(clusters)), pull.argmax(axis=0)])[groups]


def _average_linkage(links: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """By the nearest-neighbour chain, which is exact here and takes m² steps."""
    m, volumes = len(volumes), volumes.astype(np.float32)
    affinity = links / np.outer(volumes, volumes)
    affinity = np.maximum(affinity, affinity.T)
    np.fill_diagonal(affinity, -np.inf)
    nodes, strengths = list(range(m)), [np.inf] * m
    merges: list[tuple[int, int]] = []
    chain = [0]
    while len(merges) < m - 1:
        a = chain[-1]
        b = int(affinity[a].argmax())
        if len(chain) < 2 or affinity[a, b] > affinity[a, chain[-2]]:
            chain.append(b)
            continue
        b = chain[-2]
        merges.append((nodes[a], nodes[b]))
        strengths.append(min(affinity[a, b], strengths[nodes[a]], strengths[nodes[b]]))  # despite rounding
        affinity[a] = affinity[:, a] = (volumes[a] * affinity[a] + volumes[b] * affinity[b]) / (
            volumes[a] + volumes[b]
        )
        affinity[b] = affinity[:, b] = -np.inf
        volumes[a] += volumes[b]
        nodes[a] = len(strengths) - 1
        chain = chain[:-2] or [a]
    order = np.argsort(-np.array(strengths), kind="stable")
    return order.argsort()[np.array(merges, np.int64).reshape(-1, 2)][order[m:] - m]
