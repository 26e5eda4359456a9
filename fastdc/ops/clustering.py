"""Eqs. 2 and 4 fused: the KL clustering loss, with Eqs. 11 and 12 as its gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fastdc.ops.backend import result_dtype, triton_kernels
from fastdc.ops.blocks import Results, by_row_blocks
from fastdc.ops.checks import check_alpha, check_tensors, reduction_scale
from fastdc.ops.student_t import assign, log_kernel, over_clusters, pull, squared_distances


def clustering_loss(z: Tensor, mu: Tensor, p: Tensor, alpha: float = 1.0, reduction: str = "mean") -> Tensor:
    """KL(P ‖ Q) for codes `z` (n, d), centres `mu` (K, d) and constant targets `p` (n, K).

    `reduction` is "mean" or "sum", over rows. The rows of `p` need not sum to 1.
    """
    check_tensors(z=(z, "n d"), mu=(mu, "K d"), p=(p, "n K"))
    check_alpha(alpha)
    return ClusteringLoss.apply(z, mu, p.detach(), float(alpha), reduction_scale(reduction, len(z)))


def clustering_gradients(
    z: Tensor, mu: Tensor, p: Tensor, alpha: float, scale: float
) -> tuple[Tensor, Tensor, Tensor]:
    """`scale` times the summed Eq. 4, and its gradients for `z` and `mu`."""
    if kernels := triton_kernels(z, mu, embedding_dim=z.shape[1]):
        return kernels.clustering_gradients(z, mu, p, alpha, scale)
    dtype, centers = result_dtype(z, mu), mu.double()
    tiny = torch.finfo(dtype).tiny  # makes 0 log 0 = 0, and is much faster than xlogy

    def gradients(z: Tensor, p: Tensor) -> Results:
        z, p = z.double(), p.to(dtype)
        distances = squared_distances(z, centers, dtype)
        if alpha == 1:
            q, inverse = assign(distances, alpha)
            log_ratio = (p / q).clamp_min_(tiny).log_()
        else:  # q itself may underflow
            log_q = over_clusters(torch.log_softmax, log_kernel(distances, alpha))
            log_ratio = p.clamp_min(tiny).log_().sub_(log_q)
            q, inverse = log_q.exp_(), distances.add_(alpha).reciprocal_()
        weights = torch.addcmul(p, q, p.sum(1, keepdim=True), value=-1).mul_(inverse)
        dz, dmu = pull(weights, z, centers, scale * (alpha + 1))
        return (dz,), (log_ratio.mul_(p).sum(), dmu)

    (dz,), (loss, dmu) = by_row_blocks(gradients, max(mu.shape), z, p)
    return loss.mul_(scale), dz, dmu


class ClusteringLoss(torch.autograd.Function):
    """Works out the gradients with the loss, so P is read once and nothing n × K is kept."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, mu: Tensor, p: Tensor, alpha: float, scale: float) -> Tensor:
        loss, dz, dmu = clustering_gradients(z, mu, p, alpha, scale)
        ctx.save_for_backward(dz, dmu)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dloss: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        dz, dmu = ctx.saved_tensors
        return dz * dloss, dmu * dloss, None, None, None
