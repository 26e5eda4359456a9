"""Eq. 2 and its derivative on one block of rows, in torch's own ops.

Distances are expanded into matrix products, so nothing is n × K × d. The expansion cancels badly for a point
near a centre, so it runs in float64, which also keeps autocast and TF32 away from it.
"""

from collections.abc import Callable

import torch
from torch import Tensor

_LANES = 16


def squared_distances(z: Tensor, mu: Tensor, dtype: torch.dtype) -> Tensor:
    """(n, K) from float64 codes and centres."""
    distances = torch.addmm((mu * mu).sum(1), z, mu.T, alpha=-2).add_((z * z).sum(1, keepdim=True))
    return distances.to(dtype).clamp_min_(0)


def log_kernel(distances: Tensor, alpha: float) -> Tensor:
    return (distances / alpha).log1p_().mul_(-(alpha + 1) / 2)


def over_clusters(normalize: Callable[[Tensor, int], Tensor], logits: Tensor) -> Tensor:
    """`torch.softmax` or its log, which are slow along a last axis that is shorter than a CPU's vector."""
    if logits.shape[1] >= _LANES or not logits.is_cpu:
        return normalize(logits, 1)
    return normalize(logits.T, 0).T.contiguous()


def assign(distances: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
    """q, and 1 / (α + distances) written over `distances`."""
    if alpha == 1:
        inverse = distances.add_(1).reciprocal_()
        return inverse / inverse.sum(1, keepdim=True), inverse
    q = over_clusters(torch.softmax, log_kernel(distances, alpha))  # the plain power can underflow
    return q, distances.add_(alpha).reciprocal_()


def pull(weights: Tensor, z: Tensor, mu: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """`scale` times Σ_j w_ij (z_i − μ_j) and Σ_i w_ij (μ_j − z_i): the form of Eqs. 11 and 12."""
    w = weights.double()
    # Both products are taken transposed: BLAS is up to twice as fast when the short side, d, comes first.
    dz = (z * w.sum(1, keepdim=True)).sub_(torch.mm(mu.T, w.T).T)
    dmu = (mu * w.sum(0).unsqueeze(1)).sub_(torch.mm(z.T, w).T)
    return dz.to(weights.dtype).mul_(scale), dmu.to(weights.dtype).mul_(scale)
