"""EGAE's start: partitions at many smoothing depths, judged without labels, and the vote of the best."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from fastdc import _core
from fastdc.data.projection import principal_axes
from fastdc.ops import nearest_center
from fastdc.training.graph_evidence import Evidence, block_sums, one_hot
from fastdc.training.kmeans import kmeans

DEPTHS = (0, 1, 2, 4, 8, 16)
MAX_AUTO_CLUSTERS = 100
_SEARCH_DEPTHS = (0, 4)
_VOTING_SHARE = 0.9  # of the best partition's score
_SAMPLED_NODES = 8192
_KMEANS_STARTS = 3


def vote(evidence: Evidence, n_clusters: int, generator: torch.Generator) -> Tensor:
    """Each node's cluster in most of the partitions that score near the best."""
    partitions = list(_partitions(evidence, n_clusters, DEPTHS, generator))
    ranked = sorted(zip(map(evidence.score, partitions), partitions, strict=True), key=lambda pair: -pair[0])
    best_score, best = ranked[0]
    votes = 1.5 * one_hot(best, n_clusters)  # it breaks ties
    for score, labels in ranked[1:]:
        if score > _VOTING_SHARE * best_score:
            names = _core.hungarian(-block_sums(votes, labels).numpy(force=True))
            votes += one_hot(torch.from_numpy(names).to(labels.device)[labels], n_clusters)
    winners = votes.argmax(1)
    return winners if len(winners.unique()) == n_clusters else best


def count_clusters(evidence: Evidence, generator: torch.Generator) -> dict[int, float]:
    """For each number of clusters tried, the nats a node that its best partition saves. One cluster saves 0."""
    graph, savings = evidence.graph, {1: 0.0}
    limit = min(MAX_AUTO_CLUSTERS, len(graph) // 2)

    def best_count(*counts: int) -> int:
        for count in counts:
            if 1 <= count <= limit and count not in savings:
                partitions = _partitions(evidence, count, _SEARCH_DEPTHS, generator)
                savings[count] = max(map(evidence.saving, partitions)) / len(graph)
        return max(savings, key=savings.__getitem__)

    count = best = 1
    while count < limit and count < max(12, 2 * best):
        count = min(limit, math.ceil(1.3 * count))
        best = best_count(count)
    step = max(1, best // 8)
    while step:
        center, best = best, best_count(best - step, best + step)
        step = step // 2 if best == center else step
    return dict(sorted(savings.items()))


def unit_rows(points: Tensor) -> Tensor:
    return torch.nn.functional.normalize(points, eps=1e-30)


def sample_nodes(n_nodes: int, n_clusters: int, generator: torch.Generator) -> Tensor:
    return torch.randperm(n_nodes, generator=generator)[: max(_SAMPLED_NODES, 100 * n_clusters)]


def partition(
    points: Tensor, sample: Tensor, n_clusters: int, n_starts: int, generator: torch.Generator
) -> Tensor:
    """k-means on the sample, then each node to its nearest centre."""
    seed = int(torch.randint(2**31, (), generator=generator))
    return nearest_center(points, kmeans(points[sample], n_clusters, seed, n_starts).centers)[0]


def _partitions(
    evidence: Evidence, n_clusters: int, depths: Sequence[int], generator: torch.Generator
) -> Iterator[Tensor]:
    sample = sample_nodes(len(evidence.graph), n_clusters, generator)
    for view in _views(evidence, sample, n_clusters, depths, generator):
        yield partition(view, sample, n_clusters, _KMEANS_STARTS, generator)


def _views(
    evidence: Evidence,
    sample: Tensor,
    n_clusters: int,
    depths: Sequence[int],
    generator: torch.Generator,
) -> Iterator[Tensor]:
    """Points to run k-means on: the graph's alone, then the features' at each depth."""
    graph, features, white = evidence.graph, evidence.features, evidence.whitening
    if graph.n_edges:
        yield unit_rows(graph.spectral_embedding(n_clusters, generator))
    if features.shape[1] == 0:
        return
    for depth, smoothed in graph.at_depths(features, depths if graph.n_edges else (0,)):
        # Whitened features lead with the directions that neighbours share most, not the largest.
        for weights in [torch.ones_like(white), white][: 1 + (depth > 0)]:
            mean, axes, _ = principal_axes(smoothed[sample] * weights, 2 * n_clusters)
            scores = torch.addmm(-mean @ axes, smoothed, weights[:, None] * axes)
            # Distances can find a diffuse cluster at the centre; angles ignore how well linked a node is.
            yield scores[:, :n_clusters].contiguous()
            yield unit_rows(scores)
