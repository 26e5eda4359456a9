"""k-means, repeatable from a seed."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from fastdc.ops.nearest import nearest_center

_SEEDING_ROWS_PER_CLUSTER = 200


class Clustering(NamedTuple):
    labels: Tensor
    centers: Tensor
    inertia: float


def kmeans(points: Tensor, n_clusters: int, seed: int, n_starts: int = 1, max_iter: int = 100) -> Clustering:
    """The best of `n_starts` runs of Lloyd's algorithm, each from greedy k-means++ centres.

    It runs on the CPU: its steps are small, each waits for the last, and CUDA's running sums do not repeat.
    """
    generator, on_host = torch.Generator().manual_seed(seed), points.cpu()
    starts = _plus_plus(on_host, n_clusters, n_starts, generator)
    best = min((lloyd(on_host, centers, max_iter) for centers in starts), key=lambda run: run.inertia)
    return Clustering(best.labels.to(points.device), best.centers.to(points.device), best.inertia)


def lloyd(
    points: Tensor, centers: Tensor, max_iter: int = 100, tol: float = 1e-4, rough: bool = False
) -> Clustering:
    """Improve `centers` until the inertia falls by less than the share `tol`."""
    previous = math.inf
    for iteration in range(max_iter + 1):
        labels, distances = nearest_center(points, centers, rough or points.is_cuda)
        inertia = float(distances.sum())
        if iteration == max_iter or previous - inertia <= tol * inertia:
            break
        previous = inertia
        centers, sizes = cluster_means(points, labels, len(centers))
        if empty := int((sizes == 0).sum()):
            centers[sizes == 0] = points[distances.topk(empty).indices]
    return Clustering(labels, centers, inertia)


def cluster_means(points: Tensor, labels: Tensor, n_clusters: int) -> tuple[Tensor, Tensor]:
    """Each cluster's mean (zero if it is empty) and size."""
    sizes = cluster_sizes(labels, n_clusters)
    return cluster_sums(points, labels, n_clusters) / sizes.clamp_min(1)[:, None], sizes


def cluster_sizes(labels: Tensor, n_clusters: int) -> Tensor:
    if labels.is_cuda:  # bincount waits for the device
        return labels.new_zeros(n_clusters).index_add_(0, labels, torch.ones_like(labels))
    return torch.bincount(labels, minlength=n_clusters)


def cluster_sums(points: Tensor, labels: Tensor, n_clusters: int) -> Tensor:
    totals = points.new_zeros(n_clusters, points.shape[1])
    if points.is_cuda:  # index_add_ is quicker, but on CUDA it adds in no fixed order
        return totals.index_put_((labels,), points, accumulate=True)
    return totals.index_add_(0, labels, points)


def farthest_first(points: Tensor, count: int) -> Tensor:
    """Each centre is the point farthest from those before. Unlike k-means++, it ignores group sizes."""
    norms = points.square().sum(1)
    closest, chosen = torch.full_like(norms, torch.inf), [norms.argmin()]
    while len(chosen) < count:
        distances = torch.addmv(norms, points, points[chosen[-1]], alpha=-2).add_(norms[chosen[-1]])
        chosen.append(torch.minimum(closest, distances, out=closest).argmax())
    return points[torch.stack(chosen)]


def _plus_plus(points: Tensor, n_clusters: int, n_starts: int, generator: torch.Generator) -> Tensor:
    """Centres for all starts at once, (n_starts, n_clusters, d), chosen among a sample of the points."""
    size = min(max(4096, _SEEDING_ROWS_PER_CLUSTER * n_clusters), max(20_000, 20 * n_clusters))
    pool = points[torch.randperm(len(points), generator=generator)[:size]]
    centered = pool - pool.mean(0)
    norms = centered.square().sum(1)
    n_trials = 2 + int(math.log(n_clusters))
    draws = torch.rand(n_clusters, n_starts, n_trials, generator=generator).to(pool)
    each = torch.arange(n_starts, device=pool.device)
    closest = pool.new_full((n_starts, len(pool)), torch.inf)
    odds = torch.ones_like(closest)
    chosen = []
    for draw in draws:
        cumulative = odds.cumsum(1)
        trials = torch.searchsorted(cumulative, draw * cumulative[:, -1:]).clamp_max(len(pool) - 1)
        distances = torch.addmm(norms, centered[trials.flatten()], centered.T, alpha=-2)
        distances = distances.view(n_starts, n_trials, -1).add_(norms[trials][..., None])
        distances = torch.minimum(distances.clamp_min_(0), closest[:, None])
        best = distances.sum(2).argmin(1)
        odds = closest = distances[each, best]
        chosen.append(trials[each, best])
    return pool[torch.stack(chosen, 1)]
