"""Eqs. 4, 11 and 12 in one kernel.

The gradients hold for any loss of Q, with −∂loss/∂log q in place of p. So the same kernel is the backward
pass of the soft assignment.
"""

import triton
import triton.language as tl
from torch import Tensor

from .distances import load_shifted, squared_distances
from .launch import center_tiles, empty, launch, summing_programs
from .student_t import log_similarity, scan_centers, similarity
from .tiles import add_to_tile, load_tile, store_tile

TINY = tl.constexpr(1e-37)  # makes 0 log 0 = 0; it is added, since tl.maximum would swallow a NaN


@triton.jit(do_not_specialize=["n", "K"])
def clustering_gradients_kernel(
    z: tl.tensor, mu: tl.tensor, p: tl.tensor, dq: tl.tensor, losses: tl.tensor, dz: tl.tensor,
    dmus: tl.tensor, n: tl.tensor, alpha: tl.tensor, scale: tl.tensor, CAUCHY: tl.constexpr,
    K: tl.tensor, SPAN: tl.constexpr, D: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_D: tl.constexpr,
) -> None:  # fmt: skip
    """Takes either `p` and `losses`, or `dq`. A program works out BLOCK_D features of the gradients."""
    program = tl.program_id(0).to(tl.int64)
    feature = tl.program_id(1) * BLOCK_D if D > BLOCK_D else 0
    dmu = dmus + program * K * D
    # A single tile of centres is summed in registers, and across threads only once, at the end.
    held_weights, held_codes = (
        tl.zeros((BLOCK_N, BLOCK_K), tl.float32),
        tl.zeros((BLOCK_K, BLOCK_D), tl.float32),
    )
    loss = tl.zeros((BLOCK_N,), tl.float32)
    row = program * BLOCK_N
    while row < n:
        scan = scan_centers(z, mu, dq, row, n, alpha, CAUCHY, K, SPAN, D, BLOCK_N, BLOCK_K, BLOCK_D)
        nearest, _labels, total, mean_dq = scan
        if p is not None:
            mass = tl.zeros((BLOCK_N, 1), tl.float32)
            for center in range(0, SPAN, BLOCK_K):
                mass += tl.sum(load_tile(p, row, center, n, K, BLOCK_N, BLOCK_K), 1)[:, None]

        codes = load_shifted(z, mu, row, feature, n, D, BLOCK_N, BLOCK_D)
        row_weights, weighted_centers = (
            tl.zeros((BLOCK_N,), tl.float32),
            tl.zeros((BLOCK_N, BLOCK_D), tl.float32),
        )
        for center in range(0, SPAN, BLOCK_K):
            distances = squared_distances(z, mu, row, center, n, K, D, BLOCK_N, BLOCK_K, BLOCK_D)
            similarities = similarity(distances, nearest, alpha, CAUCHY)
            q = similarities * (1 / total)
            # Past the edges p and dq load as zeros, which makes the weights zero there.
            if p is not None:
                targets = load_tile(p, row, center, n, K, BLOCK_N, BLOCK_K)
                loss += tl.sum(_divergence(targets, distances, nearest, total, alpha, CAUCHY), 1)
                excess = targets - q * mass
            else:
                excess = q * (mean_dq - load_tile(dq, row, center, n, K, BLOCK_N, BLOCK_K))
            weights = scale * (alpha + 1) * excess * (similarities if CAUCHY else 1 / (alpha + distances))

            centers = load_shifted(mu, mu, center, feature, K, D, BLOCK_K, BLOCK_D)
            row_weights += tl.sum(weights, 1)
            weighted_centers += tl.dot(weights, centers, input_precision="tf32x3")
            weighted_codes = tl.dot(tl.trans(weights), codes, input_precision="tf32x3")
            if SPAN <= BLOCK_K:
                held_weights += weights
                held_codes += weighted_codes
            else:
                dcenters = centers * tl.sum(weights, 0)[:, None] - weighted_codes
                add_to_tile(dmu, center, feature, K, D, dcenters, row > program * BLOCK_N)
        store_tile(dz, row, feature, n, D, codes * row_weights[:, None] - weighted_centers)
        row += tl.num_programs(0) * BLOCK_N

    if SPAN <= BLOCK_K:
        centers = load_shifted(mu, mu, 0, feature, K, D, BLOCK_K, BLOCK_D)
        store_tile(dmu, 0, feature, K, D, centers * tl.sum(held_weights, 0)[:, None] - held_codes)
    if p is not None:
        tl.store(losses + program, scale * tl.sum(loss), tl.program_id(1) == 0)


@triton.jit
def _divergence(
    p: tl.tensor, distances: tl.tensor, nearest: tl.tensor, total: tl.tensor, alpha: tl.tensor,
    CAUCHY: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """p log(p / q), without q itself, which may underflow."""
    distances = tl.where(p == 0, nearest if not CAUCHY else 0.0, distances)  # keeps 0 × inf out
    if CAUCHY:
        log_ratio = tl.log(p * (total * (1 + distances)) + TINY)
    else:
        log_ratio = tl.log(p * total + TINY) - log_similarity(distances, nearest, alpha)
    return p * log_ratio


def clustering_gradients(
    z: Tensor, mu: Tensor, p: Tensor, alpha: float, scale: float
) -> tuple[Tensor, Tensor, Tensor]:
    losses, dz, dmu = _gradients(z, mu, p, None, alpha, scale)
    return losses.sum(), dz, dmu


def soft_assign_backward(z: Tensor, mu: Tensor, dq: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
    return _gradients(z, mu, None, dq, alpha, 1.0)[1:]


def _gradients(
    z: Tensor, mu: Tensor, p: Tensor | None, dq: Tensor | None, alpha: float, scale: float
) -> tuple[Tensor, Tensor, Tensor]:
    (n, d), tiles = z.shape, center_tiles(mu, gradients=True)
    programs = summing_programs(n, tiles["BLOCK_N"], mu.numel())
    losses, dz, dmus = empty(z, programs), empty(z, n, d), empty(z, programs, *mu.shape)
    grid = programs, triton.cdiv(d, tiles["BLOCK_D"])
    arguments = z, mu, p, dq, losses, dz, dmus, n, float(alpha), float(scale)
    launch(clustering_gradients_kernel, grid, *arguments, CAUCHY=alpha == 1, **tiles)
    return losses, dz, dmus.sum(0)
