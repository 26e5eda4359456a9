"""Eq. 2: the Student-t soft assignment."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fastdc.ops.backend import result_dtype, triton_kernels
from fastdc.ops.blocks import Results, by_row_blocks
from fastdc.ops.checks import check_alpha, check_tensors
from fastdc.ops.nearest import row_argmin
from fastdc.ops.student_t import assign, pull, squared_distances

_FEW_DIFFERENCES = 1 << 15  # up to here, autograd's calls cost less than our own backward pass


def soft_assign(z: Tensor, mu: Tensor, alpha: float = 1.0) -> Tensor:
    """Q (n, K) for codes `z` (n, d) and centres `mu` (K, d), differentiable in both."""
    check_tensors(z=(z, "n d"), mu=(mu, "K d"))
    check_alpha(alpha)
    if z.is_cpu and len(z) * mu.numel() <= _FEW_DIFFERENCES and not triton_kernels(z, mu):
        differences = z.to(result_dtype(z, mu))[:, None] - mu
        return assign(differences.square().sum(2), alpha)[0]
    return SoftAssign.apply(z, mu, float(alpha))


def assignment_summary(z: Tensor, mu: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
    """Each row's likeliest cluster (n,) and Q's column sums (K,), without storing Q."""
    z, mu = z.detach(), mu.detach()
    if kernels := triton_kernels(z, mu, embedding_dim=z.shape[1]):
        return kernels.assignment_summary(z, mu, alpha)
    dtype, centers = result_dtype(z, mu), mu.double()

    def summarize(z: Tensor) -> Results:
        distances = squared_distances(z.double(), centers, dtype)
        labels = row_argmin(distances)
        return (labels,), (assign(distances, alpha)[0].sum(0),)

    (labels,), (frequency,) = by_row_blocks(summarize, max(mu.shape), z)
    return labels, frequency


class SoftAssign(torch.autograd.Function):
    """Keeps only z and mu for the backward pass, which works Q out again."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, mu: Tensor, alpha: float) -> Tensor:
        ctx.save_for_backward(z, mu)
        ctx.alpha = alpha
        if kernels := triton_kernels(z, mu, embedding_dim=z.shape[1]):
            return kernels.soft_assign(z, mu, alpha)
        dtype, centers = result_dtype(z, mu), mu.double()

        def assignments(z: Tensor) -> Results:
            return (assign(squared_distances(z.double(), centers, dtype), alpha)[0],), ()

        (q,), _ = by_row_blocks(assignments, max(mu.shape), z)
        return q

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dq: Tensor) -> tuple[Tensor, Tensor, None]:
        (z, mu), alpha = ctx.saved_tensors, ctx.alpha
        if kernels := triton_kernels(z, mu, embedding_dim=z.shape[1]):
            dz, dmu = kernels.soft_assign_backward(z, mu, dq, alpha)
            return dz, dmu, None
        centers = mu.double()

        def gradients(z: Tensor, dq: Tensor) -> Results:
            z = z.double()
            q, inverse = assign(squared_distances(z, centers, dq.dtype), alpha)
            # Eqs. 11 and 12 hold for any loss, with −∂loss/∂log q = −q dq in place of p.
            p = q * dq
            weights = p.addcmul_(q, p.sum(1, keepdim=True), value=-1).mul_(inverse)
            dz, dmu = pull(weights, z, centers, -(alpha + 1))
            return (dz,), (dmu,)

        (dz,), (dmu,) = by_row_blocks(gradients, max(mu.shape), z, dq)
        return dz, dmu, None
