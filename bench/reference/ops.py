"""MDEC's equations as they are usually written in PyTorch, with gradients left to autograd."""

import torch
from torch import Tensor
from torch.nn import functional as F

NORM_FLOOR = 1e-3


def squared_distances(z: Tensor, mu: Tensor) -> Tensor:
    return (z.unsqueeze(1) - mu).square().sum(2)  # (n, K)


def student_t(distances: Tensor, alpha: float = 1.0) -> Tensor:
    kernel = (1 + distances / alpha) ** (-(alpha + 1) / 2)
    return kernel / kernel.sum(1, keepdim=True)


def soft_assign(z: Tensor, mu: Tensor, alpha: float = 1.0) -> Tensor:
    """Eq. 2."""
    return student_t(squared_distances(z, mu), alpha)


def target_distribution(q: Tensor, frequency: Tensor | None = None) -> Tensor:
    """Eq. 3."""
    weight = q.square() / (q.sum(0) if frequency is None else frequency)
    return (weight / weight.sum(1, keepdim=True)).detach()


def kl_divergence(q: Tensor, p: Tensor, reduction: str = "mean") -> Tensor:
    """Eq. 4."""
    return _reduce(F.kl_div(q.log(), p, reduction="sum"), len(q), reduction)


def clustering_loss(z: Tensor, mu: Tensor, p: Tensor, alpha: float = 1.0, reduction: str = "mean") -> Tensor:
    return kl_divergence(soft_assign(z, mu, alpha), p, reduction)


def manifold_loss(z: Tensor, neighbors: Tensor, reduction: str = "mean") -> Tensor:
    """Eq. 6."""
    own, others = F.normalize(z, dim=1, eps=NORM_FLOOR), F.normalize(neighbors, dim=2, eps=NORM_FLOOR)
    cosines = (own.unsqueeze(1) * others).sum(2)  # (n, k)
    return _reduce((1 - cosines).mean(1).sum(), len(z), reduction)


def assignment_summary(z: Tensor, mu: Tensor, alpha: float = 1.0) -> tuple[Tensor, Tensor]:
    q = soft_assign(z, mu, alpha)
    return q.argmax(1), q.sum(0)


def nearest_center(z: Tensor, mu: Tensor) -> tuple[Tensor, Tensor]:
    distances, labels = torch.cdist(z, mu).min(1)
    return labels, distances.square()


def _reduce(total: Tensor, n: int, reduction: str) -> Tensor:
    return total / {"mean": max(n, 1), "sum": 1}[reduction]
