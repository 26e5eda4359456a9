"""How many clusters there are."""

from typing import Any

import numpy as np
from torch import Tensor

from fastdc.graph.partition import modularity
from fastdc.start.communities import Communities
from fastdc.start.separation import valley_depth

_REAL_VALLEY = 3.5  # standard errors
_LOPSIDED = 0.25
_ROWS_PER_SIDE = 2000
_ISLAND = 30  # rows; a smaller component may be a clump of near-copies
_PATIENCE = 10


def choose_k(points: Tensor, found: Communities) -> tuple[np.ndarray, dict[str, list[Any]]]:
    """Each community's cluster, and the evidence for each number of clusters that was weighed.

    From the root down, a split is real if no edge crosses it or the density dips along it. Among the
    partitions that real splits give, the one of highest modularity wins, on the near and wide graphs' mean.
    """
    hierarchy, near = found.hierarchy(), found.graphs[0]
    m = len(hierarchy.leaves)
    clusters = [2 * m - 2]
    leftovers: list[int] = []
    best, best_score = np.zeros(m, np.int64), 0.0
    evidence: dict[str, list[Any]] = {"n_clusters": [1], "modularity": [0.0], "valley_depth": [0.0]}
    for node in range(2 * m - 2, m - 1, -1):
        if node not in clusters:
            continue
        small, large = sorted(hierarchy.children[node - m].tolist(), key=lambda child: hierarchy.sizes[child])
        stride = 1 + hierarchy.sizes[small] // _ROWS_PER_SIDE
        sides = [np.flatnonzero(np.isin(found.labels, hierarchy.under(side))) for side in (small, large)]
        is_apart = near[hierarchy.under(small)][:, hierarchy.under(large)].nnz == 0
        depth = None if is_apart else valley_depth(*(points[rows[::stride]] for rows in sides))
        if depth is None or depth >= _REAL_VALLEY:
            clusters[clusters.index(node)] = large
            clusters.append(small)
            partition = hierarchy.partition(clusters, leftovers)
            score = float(np.mean([modularity(graph, partition) for graph in found.graphs]))
            # The wide graph has too few landmarks to see many islands, so those count whatever it says.
            is_island = is_apart and hierarchy.sizes[small] >= _ISLAND and len(clusters) == best.max() + 2
            if score > best_score or is_island:
                best, best_score = partition, score
            for entries, value in zip(evidence.values(), (len(clusters), score, depth), strict=True):
                entries.append(value)
            if len(clusters) > best.max() + _PATIENCE:
                break
        elif hierarchy.sizes[small] < _LOPSIDED * hierarchy.sizes[node]:  # a fringe: look on inside the rest
            clusters[clusters.index(node)] = large
            leftovers.append(small)
    return best, evidence
