"""Trees that merge communities two at a time, and the partitions read from them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse

from fastdc import _core
from fastdc.start.communities import Communities

KINDS = ("links", "borders", "means")
_INNER_SHARE = 0.06  # of the weight inside a community, in its volume in the tree of borders
_WIDE_SHARE = 1e-3  # where the near links are silent the wide ones decide, and then the distances
_DISTANCE_SHARE = 1e-6


@dataclass(frozen=True)
class Tree:
    """Nodes 0 to m − 1 are the communities, and node m + i is the result of merge i."""

    kind: str
    children: np.ndarray  # (m − 1, 2), in the order of the merges
    leaves: np.ndarray  # the communities, ordered so that those under a node are adjacent
    extents: np.ndarray  # (2m − 1, 2) where each node starts and stops in `leaves`
    seams: np.ndarray  # (m − 1,) the merge that joins each of `leaves` to the next

    @classmethod
    def build(cls, found: Communities, kind: str, within: np.ndarray | None = None) -> "Tree":
        """With `within`, each community's cluster, every cluster is whole before any two merge.

        "links" merges by cut weight / (volume × volume). "borders" counts mostly border edges in a volume,
        because otherwise long, thin clusters are cut first. "means" is Ward's method on the smoothed points.
        """
        squares = torch.cdist(found.means, found.means).square_().numpy()
        if kind == "means":
            weights = found.sizes.astype(np.float32)
            affinity = -squares / np.add.outer(1 / weights, 1 / weights)
        else:
            near, wide = found.graphs
            inner = near.diagonal() * (1 - _INNER_SHARE if kind == "borders" else 0)
            weights = (near.sum(axis=1) - inner + _DISTANCE_SHARE * found.sizes / found.sizes.sum()).astype(
                np.float32
            )
            affinity = (near + _WIDE_SHARE * wide).astype(np.float32).toarray() / np.outer(weights, weights)
            affinity += _DISTANCE_SHARE / (1e-3 + squares / (squares.mean() or 1))
        groups = np.zeros(len(found)) if within is None else within
        children = _core.agglomerate(affinity, weights, groups, ward=kind == "means").astype(np.int64)

        m, merges = len(found), children.tolist()
        n_leaves, starts = [1] * m, [0] * (2 * m - 1)
        for left, right in merges:
            n_leaves.append(n_leaves[left] + n_leaves[right])
        for node, (left, right) in reversed(list(enumerate(merges, m))):
            starts[left], starts[right] = starts[node], starts[node] + n_leaves[left]
        extents = np.cumsum([starts, n_leaves], axis=0).T
        return cls(kind, children, np.argsort(starts[:m]), extents, np.argsort(extents[children[:, 0], 1]))

    def cut(self, n_clusters: int) -> np.ndarray:
        """Each community's cluster when `n_clusters` are left."""
        groups = np.empty_like(self.leaves)
        groups[self.leaves] = np.cumsum(np.append(False, self.seams >= len(groups) - n_clusters))
        return groups

    def cut_without_crumbs(self, found: Communities, n_clusters: int, floor: float) -> np.ndarray | None:
        """The last cut with `n_clusters` groups of `floor` rows or more. The rest join the best linked."""
        m, is_large = len(self.leaves), self.totals(found.sizes) >= floor
        changes = is_large[m:] - is_large[self.children].sum(axis=1)
        moments = np.flatnonzero(np.cumsum([is_large[:m].sum(), *changes]) == n_clusters)
        if len(moments) == 0:
            return None
        groups = self.cut(m - moments[-1])
        if groups.max() < n_clusters:
            return groups
        parts = found.merged(groups)
        large = np.sort(np.argsort(-parts.sizes, kind="stable")[:n_clusters])
        pull = (parts.graphs[0] + _WIDE_SHARE * parts.graphs[1])[:, large].toarray()
        distances = torch.cdist(parts.means, parts.means[large]).numpy()
        homes = np.where(pull.any(axis=1), pull.argmax(axis=1), distances.argmin(axis=1))
        homes[large] = np.arange(n_clusters)
        return homes[groups]

    def totals(self, values: np.ndarray) -> np.ndarray:
        """For each node, the sum of its communities' `values`."""
        running = np.cumsum(values[self.leaves], axis=0, dtype=np.float64)
        running = np.concatenate([np.zeros_like(running[:1]), running])
        return running[self.extents[:, 1]] - running[self.extents[:, 0]]

    def joins(self, graph: sparse.csr_array) -> np.ndarray:
        """For each merge, the weight of the edges between its two sides, in one direction."""
        edges, places = graph.tocoo(), self.extents[: len(self.leaves), 0]
        ends = np.column_stack([places[edges.row], places[edges.col]])
        forward = np.flatnonzero(ends[:, 0] < ends[:, 1])
        # An edge falls inside a node with the last of the merges that lie between its ends.
        merges = np.maximum.reduceat(np.append(self.seams, 0), ends[forward].ravel())[::2]
        return np.bincount(merges, edges.data[forward], len(self.seams))

    def over_cuts(self, values: np.ndarray) -> np.ndarray:
        """The sum of the nodes' `values` in each cut: into 1, 2, ... m clusters."""
        gains = values[self.children].sum(axis=1) - values[len(self.leaves) :]
        return values[-1] + np.cumsum(np.append(0, gains[::-1]))
