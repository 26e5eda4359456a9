"""Eq. 2 in two passes over tiles of centres: the first finds each row's total, the second divides by it.

With a single tile the compiler merges the passes, as long as nothing is stored between them.
"""

import triton
import triton.language as tl

from .distances import keep_nearest, squared_distances
from .tiles import load_tile


@triton.jit
def log_similarity(distances: tl.tensor, nearest: tl.tensor, alpha: tl.tensor) -> tl.tensor:
    """The log of the Student-t kernel over that of the nearest centre, so that no whole row underflows."""
    x = (distances - nearest) / (alpha + nearest)
    small = tl.minimum(x, 1.0)
    log1p = tl.log(1 + x) + (small - ((1 + small) - 1)) / (1 + x)  # puts back what 1 + x rounded away
    return -0.5 * (alpha + 1) * log1p


@triton.jit
def similarity(distances: tl.tensor, nearest: tl.tensor, alpha: tl.tensor, CAUCHY: tl.constexpr) -> tl.tensor:
    """q up to a factor for each row. `CAUCHY` is α = 1, which needs no logarithm."""
    return 1 / (1 + distances) if CAUCHY else tl.exp(log_similarity(distances, nearest, alpha))


@triton.jit
def scan_centers(
    z: tl.tensor, mu: tl.tensor, values: tl.tensor, row: tl.tensor, n: tl.tensor, alpha: tl.tensor,
    CAUCHY: tl.constexpr, K: tl.tensor, SPAN: tl.constexpr, D: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_D: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:  # fmt: skip
    """For each row: the smallest distance, its centre, the similarities' total, and Σ_j q_ij values_ij.

    `values` may be None. The compiler drops the results that a caller ignores.
    """
    nearest = tl.full((BLOCK_N,), float("inf"), tl.float32)
    labels = tl.zeros((BLOCK_N,), tl.int32)
    total, weighted = tl.zeros((BLOCK_N,), tl.float32), tl.zeros((BLOCK_N,), tl.float32)
    for center in range(0, SPAN, BLOCK_K):
        distances = squared_distances(z, mu, row, center, n, K, D, BLOCK_N, BLOCK_K, BLOCK_D)
        previous = nearest
        nearest, labels = keep_nearest(nearest, labels, distances, center)
        if not CAUCHY:
            rescale = similarity(previous, nearest, alpha, CAUCHY)
            total *= rescale
            weighted *= rescale
        similarities = similarity(distances, nearest[:, None], alpha, CAUCHY)
        total += tl.sum(similarities, 1)
        if values is not None:
            weighted += tl.sum(similarities * load_tile(values, row, center, n, K, BLOCK_N, BLOCK_K), 1)
    return nearest[:, None], labels[:, None], total[:, None], (weighted / total)[:, None]
