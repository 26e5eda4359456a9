"""The start: partitions of the neighbour graph compete with k-means, and the best separated one wins."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fastdc.graph.weights import average_over_neighbors, symmetric_graph, wide_graph
from fastdc.ops import nearest_center
from fastdc.start.choose_k import choose_k
from fastdc.start.communities import Communities
from fastdc.start.kmeans import cluster_means, farthest_first, kmeans, lloyd
from fastdc.start.score import Contest
from fastdc.start.voting import majority, near_the_best

_FLOORS = (0.0, 0.1, 0.25, 0.5)  # the smallest group that counts as a cluster, as a share of n / K
_BORDER_FIRST = 0.06  # the share of a community's inner weight in its volume
_PLAIN_TREE_HANDICAP = 0.9
CLEAN_CUT = 0.003  # a share of the edges
_FEW_ROWS = 5000
_HOPS = 3
_KMEANS_ROWS = 2500
_MANY_CLUSTERS = 64
_VOTING_SHARE = 0.9  # of the best score


class Geometry(NamedTuple):
    cosine: bool  # the points lie on a sphere
    unseen_share: float = 0.0  # of the rows' variance, outside the points' components


class Start(NamedTuple):
    labels: Tensor
    selection: dict[str, list[Any]] | None  # the evidence, if the number of clusters was "auto"
    score: Callable[[Tensor], float]  # of any partition into as many clusters, on the same graphs


def find_start(points: Tensor, geometry: Geometry, neighbors: Tensor, n_clusters: Any, seed: int) -> Start:
    """`points` are the rows' principal components."""
    wide, selection, unseen = wide_graph(points, seed), None, geometry.unseen_share
    contest = Contest(points, noise=CLEAN_CUT + 0.1 * unseen)
    if n_clusters == "auto" and len(points) > 1:
        graphs = [symmetric_graph(neighbors[:, : max(4, len(points) // 30)].numpy(force=True)), wide]
        found = Communities.find(points, graphs, 1, seed)
        clusters, selection = choose_k(points, found)
        n_clusters = int(clusters.max()) + 1
        contest.enter_communities(found, clusters, _PLAIN_TREE_HANDICAP)
    if n_clusters == 1 or len(points) == 1:
        return Start(torch.zeros_like(points[:, 0], dtype=torch.int64), selection, lambda labels: 0.0)

    mean_size = len(points) / n_clusters
    neighbors = neighbors[:, : max(4, int(mean_size / 8))].contiguous()
    graphs = [symmetric_graph(neighbors.numpy(force=True)), wide]
    # A community that straddles a gap hides it from the tree. In few rows, that can decide a whole cluster.
    for attempt in range(1 + (len(points) <= _FEW_ROWS)):
        found = Communities.find(points, graphs, n_clusters, 2 * seed + attempt)
        # Any cut crosses a thin group cheaply. Measured mostly by its border, it does not fall apart first.
        tree = found.hierarchy(_BORDER_FIRST)
        for floor in _FLOORS:
            contest.enter_communities(found, tree.cut(n_clusters, floor * mean_size))
    # That measure can lose a small group that hangs by a few edges.
    contest.enter_communities(found, found.hierarchy().cut(n_clusters, 0), _PLAIN_TREE_HANDICAP)

    # The more of each row is noise, the less its own neighbours say, and the more the means do.
    favour, score = 1 + 0.3 * unseen**2, partial(contest.score_rows, graphs, n_clusters)
    views = _views(points, neighbors, n_clusters, geometry.cosine)
    if n_clusters > _MANY_CLUSTERS and len(contest.winner):  # k-means++ would take longer than all the rest
        means = cluster_means(views[1], contest.winner, n_clusters)[0]
        tries = [lloyd(views[1], means, max_iter=2, rough=True).labels]
    else:
        tries = list(_kmeans_tries(views, n_clusters, 2 + round(14 * unseen), seed))
    # Noisy rows have many partitions that score alike, and their vote is better than any one of them.
    best, finalists = near_the_best([(score(labels), labels) for labels in tries], _VOTING_SHARE)
    contest.offer(majority(finalists, n_clusters), favour * best)
    uneven = _from_farthest_rows(views[1], n_clusters)
    contest.offer(uneven, favour * score(uneven))
    if _rests_on_copies(points, contest.winner, n_clusters):
        return Start(_from_farthest_rows(points, n_clusters), selection, score)
    return Start(contest.winner, selection, score)


def _rests_on_copies(points: Tensor, labels: Tensor, n_clusters: int) -> bool:
    """Whether a cluster holds only copies of rows in others, which a graph can part but no model can."""
    keys = torch.linalg.vecdot(points, torch.linspace(1, 2, points.shape[1]).to(points).sqrt())
    kinds = keys.unique(return_inverse=True)[1]
    lowest, highest = (
        torch.empty_like(labels).scatter_reduce_(0, kinds, labels, end, include_self=False)[kinds]
        for end in ("amin", "amax")
    )
    return not labels[lowest == highest].bincount(minlength=n_clusters).all()


def _views(points: Tensor, neighbors: Tensor, n_clusters: int, cosine: bool) -> list[Tensor]:
    """The leading components, all, and very few, after neighbours have averaged out the noise."""
    smooth = average_over_neighbors(points, neighbors, _HOPS)
    views = [smooth[:, : max(16, 2 * n_clusters)], smooth, smooth[:, : 2 * n_clusters]]
    return [torch.nn.functional.normalize(view) if cosine else view for view in views]


def _kmeans_tries(views: list[Tensor], n_clusters: int, count: int, seed: int) -> Iterator[Tensor]:
    stride = max(1, len(views[0]) // max(_KMEANS_ROWS, 150 * n_clusters))
    for attempt in range(count):
        view = views[attempt % len(views)]
        sample = view[attempt % stride :: stride].contiguous()
        yield nearest_center(view, kmeans(sample, n_clusters, seed * count + attempt, max_iter=25).centers)[0]


def _from_farthest_rows(view: Tensor, n_clusters: int) -> Tensor:
    """k-means for groups of very uneven size."""
    sample = view[:: max(1, len(view) // max(_KMEANS_ROWS, 60 * n_clusters))].contiguous()
    found = lloyd(sample, farthest_first(sample, n_clusters), max_iter=3, rough=True)
    return found.labels if len(sample) == len(view) else nearest_center(view, found.centers)[0]
