"""EGAE's start: partitions at many smoothing depths, judged without labels, and the vote of the best."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from fastdc.graph.smoothing import Graph
from fastdc.ops import nearest_center
from fastdc.ops.components import principal_axes
from fastdc.start.edge_score import EdgeScore
from fastdc.start.kmeans import kmeans
from fastdc.start.levels import Outline
from fastdc.start.partition import Partition
from fastdc.start.voting import agreement, majority, near_the_best

DEPTHS = (0, 1, 2, 4, 8, 16)
MAX_AUTO_CLUSTERS = 100
_SEARCH_DEPTHS = (0, 4)
_VOTING_SHARE = 0.9  # of the best partition's score
_SETTLED = 0.99  # the share of nodes that keep their cluster from one depth to the next
_SAMPLED_NODES = 8192
_SPECTRAL_STARTS = 5

Scored = tuple[float, Tensor]


def start_on_edges(graph: Graph, features: Tensor, n_clusters: int | str, seed: int) -> Partition:
    """`features` may have no columns. The partition then brings stand-ins for them."""
    generator = torch.Generator().manual_seed(seed)
    scorer, stand_ins = EdgeScore(graph, features, generator), None
    selection: dict[str, list[Any]] | None = None
    if isinstance(n_clusters, str):
        worths = count_clusters(scorer, generator)
        selection = {"n_clusters": list(worths), "worth": list(worths.values())}
        n_clusters = max(worths, key=worths.__getitem__)
    if features.shape[1] == 0:
        stand_ins = spectral_features(graph, n_clusters, generator)
        scorer, stand_ins = EdgeScore(graph, stand_ins, generator), stand_ins.cpu()
    return Partition(vote(scorer, n_clusters, generator), selection, stand_ins=stand_ins)


def survey_on_edges(graph: Graph, codes: Tensor, labels: Tensor, seed: int) -> Partition:
    return Partition(labels, outline=Outline.flat(labels.numpy(), 1.0))


def vote(scorer: EdgeScore, n_clusters: int, generator: torch.Generator) -> Tensor:
    """Each node's cluster in most of the partitions that score near the best."""
    judge = partial(scorer.score, n_clusters=n_clusters)
    ranked = _ranked_partitions(scorer, judge, n_clusters, DEPTHS, generator)
    return majority(near_the_best(ranked, _VOTING_SHARE)[1], n_clusters, scorer.nodes)


def count_clusters(scorer: EdgeScore, generator: torch.Generator) -> dict[int, float]:
    """For each number of clusters tried, the worth of its best partition. One cluster is worth 0."""
    worths, limit = {1: 0.0}, min(MAX_AUTO_CLUSTERS, len(scorer.graph) // 2)

    def best_count(*counts: int) -> int:
        for count in counts:
            if 1 <= count <= limit and count not in worths:
                judge = partial(scorer.worth, n_clusters=count)
                worths[count] = _ranked_partitions(scorer, judge, count, _SEARCH_DEPTHS, generator)[0][0]
        return max(worths, key=worths.__getitem__)

    count = best = 1
    while count < min(limit, max(12, 1.5 * best)):
        count = min(limit, math.ceil(1.3 * count))
        best = best_count(count)
    step = max(1, best // 8)
    while step:
        center, best = best, best_count(best - step, best + step)
        step = step // 2 if best == center else step
    return dict(sorted(worths.items()))


def spectral_features(graph: Graph, n_clusters: int, generator: torch.Generator) -> Tensor:
    """Principal components that stand in for the features of a graph that has none."""
    points = unit_rows(graph.spectral_embedding(min(2 * n_clusters, len(graph)), generator))
    mean, axes, _ = principal_axes(points, points.shape[1])
    return (points - mean) @ axes


def unit_rows(points: Tensor) -> Tensor:
    return torch.nn.functional.normalize(points, eps=1e-30)


def kmeans_sample_size(n_clusters: int) -> int:
    return max(_SAMPLED_NODES, 100 * n_clusters)


def partition(
    points: Tensor, sample: Tensor, n_clusters: int, n_starts: int, generator: torch.Generator
) -> Tensor:
    """k-means on the sample, then each node to its nearest centre."""
    seed = int(torch.randint(2**31, (), generator=generator))
    centers = kmeans(
        points[sample.to(points.device, non_blocking=True)].cpu(), n_clusters, seed, n_starts
    ).centers
    return nearest_center(points, centers.to(points, non_blocking=True), rough=points.is_cuda)[0]


def _ranked_partitions(
    scorer: EdgeScore,
    judge: Callable[[Tensor], float],
    n_clusters: int,
    depths: Sequence[int],
    generator: torch.Generator,
) -> list[Scored]:
    """k-means on the features at each depth, then on the graph alone. A large graph may stop early."""
    graph, nodes = scorer.graph, scorer.nodes
    is_large = len(nodes) < len(graph)
    sample = graph.sample_nodes(kmeans_sample_size(n_clusters), generator)

    def scored(points: Tensor, n_starts: int) -> Scored:
        labels = partition(points, sample, n_clusters, n_starts, generator).cpu()
        return judge(labels), labels

    found: list[Scored] = []
    before = None
    depths = () if scorer.features.shape[1] == 0 else depths if graph.n_edges else (0,)
    for depth, smoothed in graph.at_depths(scorer.features, depths):
        # Smoothed, whitened features lead with the directions that neighbours share most, not the largest.
        weightings = [torch.ones_like(scorer.whitening), scorer.whitening][: 1 + (depth > 0)]
        level: list[Scored] = []
        for view in (v for weights in weightings for v in _views(smoothed, weights, sample, n_clusters)):
            # A vote gains from varied errors, so a promising view gets a second run, not the better of two.
            level.append(scored(view, 1))
            if not is_large and level[-1][0] > _VOTING_SHARE * _ranked(found + level)[0][0]:
                level.append(scored(view, 1))
        found += level
        if is_large and depth >= 2:
            best = _ranked(level)[0][1][nodes]
            if before is not None and agreement(best, before, n_clusters) > _SETTLED:
                return _ranked(found)
            before = best
    if graph.n_edges:
        found.append(scored(unit_rows(graph.spectral_embedding(n_clusters, generator)), _SPECTRAL_STARTS))
    return _ranked(found)


def _views(features: Tensor, weights: Tensor, sample: Tensor, n_clusters: int) -> Iterator[Tensor]:
    """Distances can find a diffuse cluster at the centre; angles ignore how well linked a node is."""
    mean, axes, _ = principal_axes(features[sample] * weights, 2 * n_clusters)
    scores = torch.addmm(-mean @ axes, features, weights[:, None] * axes)
    yield scores[:, :n_clusters]
    yield scores
    yield scores.div_(torch.linalg.vector_norm(scores, dim=1, keepdim=True).clamp_min_(1e-30))


def _ranked(partitions: list[Scored]) -> list[Scored]:
    return sorted(partitions, key=lambda scored: -scored[0])
