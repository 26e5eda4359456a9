"""How many clusters there are."""

from typing import Any

import numpy as np
from torch import Tensor

from fastdc.graph.separation import separation, valley_depth
from fastdc.training.landscape import Tree

_REAL_VALLEY = 3.5  # standard errors
_LOPSIDED = 0.25
_ROWS_PER_SIDE = 2000


def choose_k(points: Tensor, tree: Tree, noise: float) -> tuple[np.ndarray, dict[str, list[Any]]]:
    """Each row's cluster, and the evidence for each number of clusters that was weighed.

    From the root down, a split counts if no edge crosses it or the density dips along it. Among the
    partitions that these splits give, the best separated one wins.
    """
    hierarchy, near = tree.hierarchy, tree.graphs[0]
    m = len(hierarchy.leaves)

    def rows_under(node: int) -> Tensor:
        rows = np.flatnonzero(np.isin(tree.labels, hierarchy.under(node), kind="table"))
        return points[rows[:: 1 + len(rows) // (_ROWS_PER_SIDE * len(points) // hierarchy.sizes[node])]]

    clusters, leftovers = [2 * m - 2], []
    best, best_score = np.zeros(m, np.int64), 0.0
    evidence: dict[str, list[Any]] = {"n_clusters": [1], "separation": [0.0], "valley_depth": [0.0]}
    for node in range(2 * m - 2, m - 1, -1):
        if node not in clusters or len(clusters) > 2 * best.max() + 12:
            continue
        small, large = sorted(hierarchy.children[node - m].tolist(), key=lambda child: hierarchy.sizes[child])
        stride = 1 + hierarchy.sizes[small] // _ROWS_PER_SIDE
        sides = [np.flatnonzero(np.isin(tree.labels, hierarchy.under(c)))[::stride] for c in (small, large)]
        depth = valley_depth(points[sides[0]], points[sides[1]])
        is_apart = near[hierarchy.under(small)][:, hierarchy.under(large)].nnz == 0
        if is_apart or depth >= _REAL_VALLEY:
            clusters[clusters.index(node)] = large
            clusters.append(small)
            partition = hierarchy.partition(clusters, leftovers)
            score = separation(tree.graphs[:NG], partition, noise)
            if score > best_score:
                best, best_score = partition, score
            for entries, value in zip(evidence.values(), (len(clusters), score, depth), strict=True):
                entries.append(value)
        elif hierarchy.sizes[small] < _LOPSIDED * hierarchy.sizes[node]:  # a fringe: look on inside the rest
            clusters[clusters.index(node)] = large
            leftovers.append(small)
    return best[tree.labels], evidence
NG=2
