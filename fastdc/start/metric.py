"""Better distances, learnt without labels: a direction in which like rows differ much counts for little."""

import torch
from torch import Tensor

from fastdc.features.metric import MANY_DIRECTIONS
from fastdc.ops.kmeans import cluster_means
from fastdc.ops.nearest import smallest, squared_gaps
from fastdc.start.space import Geometry

_SHRINKAGE = 0.3  # toward plain distances
_ROWS = 1500
_NEIGHBORS = 5
_DOMINANT = 4.0  # times the next component's variance


def from_neighbors(points: Tensor, geometry: Geometry, offset: int = 0) -> Tensor:
    """Whitened by the differences between neighbours, which is the linear form of MDEC's Eq. 6."""
    sums = points.sum(1)  # rows come sorted, so copies are adjacent
    distinct = torch.cat([torch.ones(1, dtype=torch.bool), sums[1:] != sums[:-1]]).nonzero()[:, 0]
    stride = -(-len(distinct) // _ROWS)
    few = points[distinct[offset % stride :: stride]]
    if len(few) <= _NEIGHBORS:
        return points
    scores = squared_gaps(few, few).fill_diagonal_(torch.inf)
    return whitened(points, (few[:, None] - few[smallest(scores, _NEIGHBORS)[1]]).flatten(0, 1), geometry)


def with_even_noise(points: Tensor) -> Tensor:
    """Where one component dominates and many small ones follow, those are scaled to one length in every row.

    Groups that differ in level differ in noise too, and the quietest rows would be everyone's neighbours.
    """
    variances = points.var(0, correction=0)
    rest = variances[1:]
    if (
        len(rest) == 0
        or variances[0] < _DOMINANT * rest.max()
        or rest.sum() ** 2 <= MANY_DIRECTIONS * rest.square().sum()
    ):
        return points
    return torch.cat([points[:, :1], torch.nn.functional.normalize(points[:, 1:]) * rest.sum().sqrt()], 1)


def from_clusters(points: Tensor, labels: Tensor, geometry: Geometry) -> Tensor:
    """Whitened by the spread inside the clusters, as in discriminant analysis."""
    stride, means = (
        -(-len(points) // (_NEIGHBORS * _ROWS)),
        cluster_means(points, labels, int(labels.max()) + 1)[0],
    )
    return whitened(points, points[::stride] - means[labels[::stride]], geometry)


def whitened(points: Tensor, differences: Tensor, geometry: Geometry) -> Tensor:
    """Neighbours seldom differ in a flag, which says nothing for it. So coarse columns are whitened less."""
    variances, axes = torch.linalg.eigh((differences.T @ differences).double())
    kept = _SHRINKAGE + (1 - _SHRINKAGE) * geometry.coarse_share
    factors = (variances / variances.mean().clamp_min(1e-30) * (1 - kept) + kept).rsqrt()
    points = points @ (axes * factors).float()
    return torch.nn.functional.normalize(points) if geometry.cosine else points
