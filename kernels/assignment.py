"""Eq. 2: all of Q, or only its labels and column sums."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .distances import squared_distances
from .launch import center_tiles, empty, launch, summing_programs
from .student_t import scan_centers, similarity
from .tiles import add_to_tile, store_tile


@triton.jit(do_not_specialize=["n", "K"])
def soft_assign_kernel(
    z: tl.tensor, mu: tl.tensor, q: tl.tensor, n: tl.tensor, alpha: tl.tensor, CAUCHY: tl.constexpr,
    K: tl.tensor, SPAN: tl.constexpr, D: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_D: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * BLOCK_N
    scan = scan_centers(z, mu, None, row, n, alpha, CAUCHY, K, SPAN, D, BLOCK_N, BLOCK_K, BLOCK_D)
    nearest, _labels, total, _weighted = scan
    for center in range(0, SPAN, BLOCK_K):
        distances = squared_distances(z, mu, row, center, n, K, D, BLOCK_N, BLOCK_K, BLOCK_D)
        store_tile(q, row, center, n, K, similarity(distances, nearest, alpha, CAUCHY) * (1 / total))


def soft_assign(z: Tensor, mu: Tensor, alpha: float) -> Tensor:
    n, tiles = len(z), center_tiles(mu)
    q = empty(z, n, len(mu))
    grid = (triton.cdiv(n, tiles["BLOCK_N"]),)
    launch(soft_assign_kernel, grid, z, mu, q, n, float(alpha), CAUCHY=alpha == 1, **tiles)
    return q


@triton.jit(do_not_specialize=["n", "K"])
def assignment_summary_kernel(
    z: tl.tensor, mu: tl.tensor, labels: tl.tensor, frequencies: tl.tensor, n: tl.tensor, alpha: tl.tensor,
    CAUCHY: tl.constexpr, K: tl.tensor, SPAN: tl.constexpr, D: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_D: tl.constexpr,
) -> None:  # fmt: skip
    program = tl.program_id(0).to(tl.int64)
    frequency = frequencies + program * K
    held = tl.zeros((BLOCK_N, BLOCK_K), tl.float32)  # a single tile of centres is summed in registers
    row = program * BLOCK_N
    while row < n:
        scan = scan_centers(z, mu, None, row, n, alpha, CAUCHY, K, SPAN, D, BLOCK_N, BLOCK_K, BLOCK_D)
        nearest, label, total, _weighted = scan
        share = tl.where(row + tl.arange(0, BLOCK_N)[:, None] < n, 1 / total, 0.0)
        for center in range(0, SPAN, BLOCK_K):
            distances = squared_distances(z, mu, row, center, n, K, D, BLOCK_N, BLOCK_K, BLOCK_D)
            q = similarity(distances, nearest, alpha, CAUCHY) * share
            if SPAN <= BLOCK_K:
                held += q
            else:
                add_to_tile(frequency, 0, center, 1, K, tl.sum(q, 0)[None, :], row > program * BLOCK_N)
        store_tile(labels, row, 0, n, 1, label.to(tl.int64))
        row += tl.num_programs(0) * BLOCK_N
    if SPAN <= BLOCK_K:
        store_tile(frequency, 0, 0, 1, K, tl.sum(held, 0)[None, :])


def assignment_summary(z: Tensor, mu: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
    n, tiles = len(z), center_tiles(mu)
    programs = summing_programs(n, tiles["BLOCK_N"], len(mu))
    labels, frequencies = empty(z, n, dtype=torch.int64), empty(z, programs, len(mu))
    arguments = z, mu, labels, frequencies, n, float(alpha)
    launch(assignment_summary_kernel, (programs,), *arguments, CAUCHY=alpha == 1, **tiles)
    return labels, frequencies.sum(0)
