"""What seeds say of other rows: through the graph, through the unseeded clusters, and through the features.

Each kind of evidence is a score for every class, and they add up like log odds.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fastdc.data.sparse_matrix import SparseMatrix
from fastdc.data.tags import spread_within
from fastdc.ops.blocks import by_row_blocks
from fastdc.ops.kmeans import cluster_means, cluster_sums
from fastdc.start.voting import one_hot

_HOPS = 10
_FLOOR = 0.04  # added to a class's share, so that no one kind of evidence can rule it out
_LANDMARKS = 256
_KERNEL_WIDTH, _KERNEL_WEIGHT = 3.0, 15.0
_PENALTY = 0.1


class Seeds(NamedTuple):
    rows: Tensor
    classes: Tensor
    weights: Tensor  # how far each is believed

    @property
    def n_classes(self) -> int:
        return int(self.classes.max()) + 1

    @property
    def votes(self) -> Tensor:
        return one_hot(self.classes, self.n_classes) * self.weights[:, None]


class Evidence(NamedTuple):
    of_rows: Tensor
    of_seeds: Tensor  # each as the other seeds see it


def by_graph(walk: SparseMatrix, seeds: Seeds) -> Tensor:
    """Label spreading. Where only a trace of the seeds arrives, it favours no class."""
    votes = seeds.votes
    votes /= votes.sum(0).sqrt()
    spread = torch.zeros(len(walk), seeds.n_classes).index_add_(0, seeds.rows, votes)
    for _ in range(_HOPS):
        spread = (walk @ spread).index_add_(0, seeds.rows, votes)
    return _log_shares(spread.add_(spread.mean() / 3))


def by_clusters(clusters: Tensor, seeds: Seeds) -> Evidence:
    """The classes of the seeds in a row's own cluster."""
    homes, votes = clusters[seeds.rows], seeds.votes
    tally = cluster_sums(votes, homes, int(clusters.max()) + 1)
    return Evidence(_log_shares(tally)[clusters], _log_shares(tally[homes] - votes))


def by_features(points: Tensor, clusters: Tensor, seeds: Seeds) -> Evidence:
    """Kernel ridge regression on the seeds. The kernel is wide beside the spread inside a cluster."""
    count, weights = seeds.n_classes, seeds.weights[:, None]
    means = cluster_means(points, clusters, int(clusters.max()) + 1)[0]
    radius = torch.linalg.vector_norm(points - means[clusters], dim=1).square().mean().sqrt()
    width = _KERNEL_WIDTH * radius + 1e-2 * points.std() + 1e-12  # a cluster may be copies of one row
    chosen = spread_within(seeds.classes.numpy(), np.full(count, max(_LANDMARKS // count, 2)))
    landmarks = points[seeds.rows[chosen]]

    def nearness(rows: Tensor) -> Tensor:
        return torch.cdist(rows, landmarks).div_(-width).exp_()

    near = nearness(points[seeds.rows]).double()
    penalty = _PENALTY * (near[chosen] + 1e-3 * torch.eye(len(chosen)))  # landmarks may be copies
    solver = torch.linalg.solve((near * weights).T @ near + penalty, (near * weights).T)
    targets = _KERNEL_WEIGHT * (one_hot(seeds.classes, count) - 1 / count)
    coefficients, leverage = solver.float() @ targets, (near * solver.T).sum(1, keepdim=True).float()
    (scores,), _ = by_row_blocks(lambda rows: ([nearness(rows) @ coefficients], []), len(chosen), points)
    return Evidence(scores, (scores[seeds.rows] - leverage * targets) / (1 - leverage))


def _log_shares(votes: Tensor) -> Tensor:
    return normalize(votes + 1e-9, p=1).add_(_FLOOR).log_()
