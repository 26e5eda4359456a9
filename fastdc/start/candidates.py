"""Partitions into a known number of clusters, and the best of them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from fastdc.ops import nearest_center
from fastdc.ops.components import principal_axes
from fastdc.ops.kmeans import cluster_means, farthest_first, kmeans, lloyd
from fastdc.start.communities import Communities
from fastdc.start.score import quality
from fastdc.start.space import Space
from fastdc.start.tree import KINDS, Tree
from fastdc.start.voting import adjusted_rand

_CRUMB_FLOORS = (0.0, 0.25)  # the smallest group that counts as a cluster, as a share of the mean size
_LLOYD_STEPS = 5
_ROWS_PER_CENTER = 60  # in the sample that centres are picked from
_SAMPLED_ROWS = 2500
_HEAD_START = 2.0
_KMEANS_STARTS = 6


class Candidate(NamedTuple):
    kind: str  # of the tree that suits it
    labels: np.ndarray
    quality: float


class Search(NamedTuple):
    """One view of the rows, with a tree of each kind."""

    space: Space
    found: Communities
    trees: list[Tree]

    @classmethod
    def of(cls, space: Space, n_clusters: int, seed: int) -> "Search":
        found = Communities.find(space, n_clusters, seed)
        return cls(space, found, [Tree.build(found, kind) for kind in KINDS])


def candidates(search: Search, n_clusters: int) -> list[Candidate]:
    space, found = search.space, []
    offers = [(*offer, 0.0) for offer in _partitions(search, n_clusters)]
    for kind, clusters, head_start in [*offers, *_on_leading_components(space, n_clusters)]:
        if isinstance(clusters, Tensor):
            if np.count_nonzero(np.bincount(clusters.numpy())) < n_clusters:
                continue
            clusters = Communities.of(space, clusters.numpy())
        found.append(Candidate(kind, clusters.labels, quality(space, clusters) + head_start))
    return found


def _on_leading_components(space: Space, n_clusters: int) -> list[tuple[str, Communities | Tensor, float]]:
    """For rows that are mostly noise, as bags of words are.

    Their neighbours share single words, and the graph's score rewards clusters of one word each.
    So k-means on the few broadest directions gets a head start, which grows with the noise.
    """
    head_start = _HEAD_START * (space.geometry.unseen_share - 0.5)
    if head_start <= 0 or not space.geometry.cosine or n_clusters >= space.smooth.shape[1]:
        return []
    points = normalize(space.smooth @ principal_axes(_sampled(space.smooth, n_clusters), n_clusters)[1])
    centers = kmeans(_sampled(points, n_clusters), n_clusters, 0, _KMEANS_STARTS, _LLOYD_STEPS).centers
    return [("means", lloyd(points, centers, _LLOYD_STEPS, rough=True).labels, head_start)]


def choose(search: Search, entries: list[Candidate], natural: np.ndarray) -> Candidate:
    """The best in quality and in likeness to the `natural` partition, the best supported one of any size.

    Where more clusters are asked for than the data shows, that favours small extra ones over the halving
    of a large group.
    """
    trust = 1 - search.space.geometry.distrust
    return max(entries, key=lambda entry: entry.quality + trust * adjusted_rand(entry.labels, natural) ** 2)


def _partitions(search: Search, n_clusters: int) -> Iterator[tuple[str, Communities | Tensor]]:
    space, found, (*by_edges, by_means) = search
    for tree in by_edges:
        for floor in _CRUMB_FLOORS:
            if (
                groups := tree.cut_without_crumbs(found, n_clusters, floor * len(space) / n_clusters)
            ) is not None:
                yield tree.kind, found.merged(groups)
    # Ward's borders follow whole communities. A few steps of k-means put each row on its own side.
    labels = lloyd(
        space.smooth, found.merged(by_means.cut(n_clusters)).means, _LLOYD_STEPS, rough=True
    ).labels
    yield by_means.kind, labels
    # Smoothing draws a diffuse group into a dense one beside it, so the points also get a turn as they are.
    centers = cluster_means(space.points, labels, n_clusters)[0]
    yield by_means.kind, lloyd(space.points, centers, _LLOYD_STEPS, rough=True).labels
    # Centres that lie far apart suit groups of very uneven size.
    few = _sampled(space.smooth, n_clusters)
    centers = lloyd(few, farthest_first(few, n_clusters), _LLOYD_STEPS, rough=True).centers
    yield by_means.kind, nearest_center(space.smooth, centers, rough=True)[0]


def _sampled(points: Tensor, n_clusters: int) -> Tensor:
    return points[:: max(1, len(points) // max(_SAMPLED_ROWS, _ROWS_PER_CENTER * n_clusters))].contiguous()
