"""A start that several searches agree on, some of which give the minor components more weight."""

from typing import Any

import torch
from torch import Tensor

from fastdc.graph.knn import knn_graph
from fastdc.start.partition import Partition
from fastdc.start.search import CLEAN_CUT, Geometry, find_start
from fastdc.start.voting import agreement, majority, near_the_best

_VOTING_SHARE = 0.7  # of the best score


def agree_on_start(
    points: Tensor,
    geometry: Geometry,
    neighbors: Tensor,
    n_clusters: Any,
    whitenings: tuple[float, ...],
    seed: int,
) -> Partition:
    """One search, and one more for each of `whitenings`: the power of its spread that divides a component."""
    first = find_start(points, geometry, neighbors, n_clusters, seed)
    count, found = int(first.labels.max()) + 1, [first.labels]
    if not whitenings or _is_clean(first.labels, neighbors):
        return Partition(first.labels, first.selection)
    for power in whitenings:
        # Where rows are mostly noise, so are their minor components.
        view = _whitened(points, power * (1 - geometry.unseen_share), geometry.cosine)
        graph = knn_graph(view, neighbors.shape[1], random_state=seed, quick=True)[0] if power else neighbors
        found.append(find_start(view, geometry, graph, count, seed + len(found)).labels)
    # Whitening can drown a group in noise, so each partition must also hold up on the rows as they are.
    voters = near_the_best([(first.score(labels), labels) for labels in found], _VOTING_SHARE)[1]
    if _is_clean(voters[0], neighbors):
        return Partition(voters[0], first.selection)
    typical_first = sorted(
        voters, key=lambda labels: -sum(agreement(labels, other, count) for other in voters)
    )
    return Partition(majority(typical_first, count), first.selection)


def _is_clean(labels: Tensor, neighbors: Tensor) -> bool:
    """A partition that hardly any edge crosses needs no second opinion."""
    return int((labels[neighbors] != labels[:, None]).sum()) <= CLEAN_CUT * neighbors.numel()


def _whitened(points: Tensor, power: float, cosine: bool) -> Tensor:
    spreads = points.std(0)
    points = points / (spreads + 0.05 * spreads.max()) ** power
    return torch.nn.functional.normalize(points) if cosine else points
