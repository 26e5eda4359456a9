"""The start on vectors: build trees, let their partitions compete, and search again on a better metric."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fastdc.graph.knn import knn_graph
from fastdc.ops.components import principal_axes
from fastdc.start import metric
from fastdc.start.candidates import Candidate, Search, candidates, choose
from fastdc.start.communities import Communities
from fastdc.start.count import natural_partition
from fastdc.start.levels import Outline, outline
from fastdc.start.partition import Partition
from fastdc.start.space import CLEAN_CUT, Geometry, Space
from fastdc.start.structure import find_structure
from fastdc.start.voting import majority

N_NEIGHBORS = 10
_SURVEYED_WIDTH = 128  # a survey's cost grows with the cube of the columns
_HARMLESS_COPIES = 0.02  # a share of the rows, if there are many


def start_on_vectors(
    points: Tensor,
    neighbors: Tensor,
    geometry: Geometry,
    n_clusters: int | str,
    n_searches: int,
    seed: int,
    plain: Tensor | None = None,
) -> Partition:
    """`plain` are the points without any learnt metric, which draws neighbours together even in noise."""
    distinct, originals, copies = _distinct(points)
    if len(distinct) <= N_NEIGHBORS and n_clusters == "auto" and copies.mean() >= N_NEIGHBORS:
        n_clusters = len(distinct)  # a few rows, each repeated often
    if len(distinct) == 1 or n_clusters == 1:
        return Partition.single(len(points))
    if len(distinct) == n_clusters:
        return Partition(
            torch.from_numpy(originals), outline=Outline.flat(originals, float(copies.mean() > 1))
        )
    has_copies = len(points) - len(distinct) > (len(points) > 5000) * _HARMLESS_COPIES * len(points)
    if has_copies and not geometry.has_given_graph:
        # Copies would fill each other's lists of neighbours, so each is one point that weighs more.
        space = space_of(points[distinct], geometry, copies / copies.mean(), seed)
    else:
        space, originals = (
            Space.of(points, neighbors, geometry, np.ones(len(points)), seed),
            np.arange(len(points)),
        )

    is_auto = isinstance(n_clusters, str)
    search = Search.of(space, 1 if is_auto else int(n_clusters), seed)
    natural = natural_partition(search)
    unlearnt = (
        space
        if plain is None
        else replace(space, points=plain[distinct] if len(space) < len(plain) else plain)
    )
    structure = find_structure(unlearnt, natural.labels, natural.persistence, seed)
    count = int(n_clusters) if not is_auto else natural.n_clusters if structure.is_found else 1
    selection = natural.selection if is_auto else None
    if count == 1:
        return replace(Partition.single(len(points)), selection=selection, structure=structure)
    best = _best(search, count, natural.labels, n_searches, seed)
    found = outline(search, best.labels, best.kind, with_finer=is_auto)
    found = replace(found, cells=found.cells[originals])
    return Partition(torch.from_numpy(best.labels[originals]), selection, found, structure)


def survey(points: Tensor, labels: Tensor, geometry: Geometry, seed: int) -> Partition:
    """The levels, stability and structure of clusters that were found in another way."""
    if labels.max() == 0 or labels.max() + 1 == len(points):
        return Partition(labels, outline=Outline.flat(labels.numpy(), float(labels.max() == 0)))
    if points.shape[1] > _SURVEYED_WIDTH:
        points = points @ principal_axes(points, _SURVEYED_WIDTH)[1]
    space = space_of(points, geometry, np.ones(len(points)), seed)
    search = Search.of(space, 1, seed)
    natural = natural_partition(search)
    structure = find_structure(space, natural.labels, natural.persistence, seed)
    return Partition(labels, None, outline(search, labels.numpy(), "means", with_finer=False), structure)


def outline_around(
    points: Tensor, neighbors: Tensor, labels: np.ndarray, geometry: Geometry, with_finer: bool, seed: int
) -> Outline:
    """For clusters that the user steered."""
    if labels.max() == 0 or labels.max() + 1 == len(points):
        return Outline.flat(labels, float(labels.max() == 0))
    space = Space.of(points, neighbors, geometry, np.ones(len(points)), seed)
    return outline(Search(space, Communities.find(space, 1, seed), []), labels, "links", with_finer)


def _best(search: Search, count: int, natural: np.ndarray, n_searches: int, seed: int) -> Candidate:
    """Later searches learn their metric in turn from the neighbours and from the best partition so far."""
    space, winners = search.space, [choose(search, candidates(search, count), natural)]
    near = space.graphs[0].tocoo()
    if (
        near.data @ (winners[0].labels[near.row] != winners[0].labels[near.col])
        <= CLEAN_CUT * near.data.sum()
    ):
        return winners[0]  # a partition that hardly any edge crosses needs no second opinion
    for turn in range(1, n_searches):
        if turn % 2:
            points = metric.from_neighbors(space.points, space.geometry, offset=turn // 2)
        else:
            points = metric.from_clusters(space.points, torch.from_numpy(winners[0].labels), space.geometry)
        again = Search.of(space_of(points, space.geometry, space.copies, seed + turn), count, seed + turn)
        winners.append(choose(again, candidates(again, count), natural))
        winners.sort(key=lambda winner: -winner.quality)
    if len(winners) <= 3:
        return winners[0]
    voters = [torch.from_numpy(winner.labels) for winner in winners[: len(winners) * 2 // 3]]
    return winners[0]._replace(labels=majority(voters, count).numpy())


def space_of(points: Tensor, geometry: Geometry, copies: np.ndarray, seed: int) -> Space:
    neighbors = knn_graph(points, min(N_NEIGHBORS, len(points) - 1), random_state=seed % 2**32, quick=True)[0]
    return Space.of(points, neighbors, geometry, copies, seed)


def _distinct(points: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One row of each kind, each row's kind, and how many there are of each."""
    direction = torch.linspace(1, 2, points.shape[1], dtype=torch.float64).sqrt()
    keys = torch.cat([(block * direction).sum(1) for block in points.split(4096)])
    return np.unique(keys.numpy(), return_index=True, return_inverse=True, return_counts=True)[1:]
