"""Eq. 6: the cosine neighbour loss, with Eq. 10 as its gradient."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.linalg import vector_norm

from fastdc.ops.backend import result_dtype, triton_kernels
from fastdc.ops.blocks import Results, by_row_blocks
from fastdc.ops.checks import check_tensors, reduction_scale

# Eq. 10 grows as 1 / ‖z‖, so a shorter code is divided by this in place of its length.
NORM_FLOOR = 1e-3


def manifold_loss(z: Tensor, neighbors: Tensor, reduction: str = "mean") -> Tensor:
    """1 − cosine between codes `z` (n, d) and their `neighbors` (n, k, d), averaged over the k.

    `reduction` is "mean" or "sum", over rows. The neighbours get a gradient if they require one.
    """
    check_tensors(z=(z, "n d"), neighbors=(neighbors, "n k d"))
    through_neighbors = neighbors.requires_grad and torch.is_grad_enabled()
    return ManifoldLoss.apply(z, neighbors, reduction_scale(reduction, len(z)), through_neighbors)


def manifold_gradients(
    z: Tensor, neighbors: Tensor, scale: float, through_neighbors: bool = False
) -> tuple[Tensor, Tensor, Tensor | None]:
    """`scale` times the summed Eq. 6, and its gradients for `z` and, on request, `neighbors`."""
    if kernels := triton_kernels(z, neighbors, embedding_dim=z.shape[1]):
        return kernels.manifold_gradients(z, neighbors, scale, through_neighbors, NORM_FLOOR)
    dtype, (_, k, d) = result_dtype(z, neighbors), neighbors.shape

    def gradients(z: Tensor, neighbors: Tensor) -> Results:
        own, own_length = _directions(z.to(dtype))
        others, other_lengths = _directions(neighbors.to(dtype))
        summed = others.sum(1)
        cosines = (own * summed).sum(1, keepdim=True)
        loss = (k - cosines).sum()
        dz = _turn(own, own_length, summed, cosines, scale / k)
        if not through_neighbors:
            return (dz,), (loss,)
        own = own.unsqueeze(1)
        return (dz, _turn(others, other_lengths, own, (own * others).sum(2, keepdim=True), scale / k)), (
            loss,
        )

    rows, (loss,) = by_row_blocks(gradients, k * d, z, neighbors)
    return loss.mul_(scale / k), rows[0], rows[1] if through_neighbors else None


def _directions(codes: Tensor) -> tuple[Tensor, Tensor]:
    lengths = vector_norm(codes, dim=-1, keepdim=True).clamp_min_(NORM_FLOOR)
    return codes / lengths, lengths


def _turn(direction: Tensor, length: Tensor, toward: Tensor, cosine: Tensor, scale: float) -> Tensor:
    """Eq. 10. A floored length is a constant, which takes away the second term."""
    cosine.mul_(length > NORM_FLOOR)
    return torch.addcmul(toward, direction, cosine, value=-1).div_(length).mul_(-scale)


class ManifoldLoss(torch.autograd.Function):
    """Works out the gradients with the loss, so the neighbours are read once."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, neighbors: Tensor, scale: float, through_neighbors: bool) -> Tensor:
        loss, dz, dneighbors = manifold_gradients(z, neighbors, scale, through_neighbors)
        ctx.save_for_backward(dz, dneighbors)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dloss: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        dz, dneighbors = ctx.saved_tensors
        return dz * dloss, None if dneighbors is None else dneighbors * dloss, None, None
