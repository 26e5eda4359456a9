"""EGAE's loss(A, R) with R = 1 − exp(−Z Zᵀ) (Eq. 7), in time and memory linear in nodes + edges.

Edges and non-edges weigh the same as classes: the loss is a mean over each, summed.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fastdc.data.sparse_matrix import SparseMatrix
from fastdc.ops.blocks import Results, by_row_blocks

LOSSES = ("cross_entropy", "squared_error")
EPSILON = 1e-3  # keeps an edge between orthogonal codes finite
EXACT_NODES = 1024  # up to here, squared error visits every pair
SAMPLED_PARTNERS = 128


def adjacency_loss(
    z: Tensor, adjacency: SparseMatrix, loss: str, generator: torch.Generator | None = None
) -> Tensor:
    """How badly codes `z` ≥ 0 rebuild a symmetric, loop-free adjacency with weights in (0, 1].

    Cross-entropy is exact. Past `EXACT_NODES`, squared error estimates its non-edge term without bias, from
    partners that `generator`, which is on their device, draws.
    """
    if loss not in LOSSES:
        raise ValueError(f"loss must be one of {LOSSES}, got {loss!r}")
    return _AdjacencyLoss.apply(z, adjacency, loss, generator)


class _AdjacencyLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, z: Tensor, adjacency: SparseMatrix, loss: str, generator: torch.Generator | None
    ) -> Tensor:
        n, n_edges = len(z), len(adjacency.values)
        n_non_edges = n * (n - 1) - n_edges
        per_edge, per_non_edge = 1 / max(n_edges, 1), 1 / n_non_edges if n_non_edges else 0.0
        on_edges, on_all_pairs = (
            (_cross_entropy_on_edges, _cross_entropy_on_all_pairs(z))
            if loss == "cross_entropy"
            else (_squared_error_on_edges, _squared_error_on_all_pairs(z, generator))
        )
        # Every pair is first charged as a non-edge; each edge then gets that back and pays its own cost.
        total, gradient = on_all_pairs

        def correct(s: Tensor, weights: Tensor) -> Results:
            cost, slope = on_edges(s, weights, per_edge, per_non_edge)
            return (slope,), (cost.sum(),)

        (slopes,), (correction,) = by_row_blocks(correct, 1, adjacency.inner_products(z), adjacency.values)
        gradient = gradient.mul_(per_non_edge).add_(adjacency.with_values(slopes) @ z, alpha=2)
        ctx.save_for_backward(gradient)
        return total * per_non_edge + correction

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.saved_tensors[0] * upstream, None, None, None


def _cross_entropy_on_edges(s: Tensor, a: Tensor, own: float, refund: float) -> tuple[Tensor, Tensor]:
    """Each edge's share of the loss, and its derivative in s."""
    r = -torch.expm1(-EPSILON - s)
    return s * (own - refund) - own * a * (r.log() + s), (own - refund) - own * a / r


def _squared_error_on_edges(s: Tensor, a: Tensor, own: float, refund: float) -> tuple[Tensor, Tensor]:
    r = -torch.expm1(-s)
    return own * (r - a).square() - refund * r.square(), 2 * (1 - r) * (own * (r - a) - refund * r)


def _cross_entropy_on_all_pairs(z: Tensor) -> tuple[Tensor, Tensor]:
    """Σ_{i≠j} −log(1 − R_ij), which is Σ_{i≠j} z_i · z_j, and its gradient."""
    others = z.sum(0) - z
    return (z * others).sum(), others.mul_(2)


def _squared_error_on_all_pairs(z: Tensor, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
    """Σ_{i≠j} R_ij² and its gradient."""
    n = len(z)
    exact = n <= EXACT_NODES
    nodes = torch.arange(n, device=z.device)
    chosen = nodes if exact else torch.randint(n, (SAMPLED_PARTNERS,), generator=generator, device=z.device)
    partners = z[chosen]

    def against_partners(block: Tensor, nodes: Tensor) -> Results:
        r = (block @ partners.T).neg_().expm1_().neg_().masked_fill_(nodes[:, None] == chosen, 0)
        squares = r.square()
        return (r.sub_(squares) @ partners,), (squares.sum(),)

    (pull,), (total,) = by_row_blocks(against_partners, len(chosen), z, nodes)
    stands_for = n / len(chosen)
    return total * stands_for, pull.mul_(4 * stands_for)  # 2 from the square, 2 as (i, j) and (j, i)
