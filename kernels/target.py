"""Eq. 3."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import center_span, empty, launch
from .tiles import load_tile, store_tile

TILE_NUMBERS = 2048  # 16 a thread: enough loads in flight to fill the bus
TINY = tl.constexpr(torch.finfo(torch.float32).tiny)  # an empty cluster or a zero row gives zeros, not 0 / 0


@triton.jit(do_not_specialize=["n", "K"])
def target_distribution_kernel(
    q: tl.tensor, frequency: tl.tensor, p: tl.tensor, n: tl.tensor,
    K: tl.tensor, SPAN: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * BLOCK_N
    total = tl.zeros((BLOCK_N,), tl.float32)
    for center in range(0, SPAN, BLOCK_K):
        total += tl.sum(_sharpen(q, frequency, row, center, n, K, BLOCK_N, BLOCK_K), 1)
    share = 1 / tl.maximum(total, TINY)[:, None]
    for center in range(0, SPAN, BLOCK_K):  # with a single tile, the compiler reuses the first pass
        store_tile(p, row, center, n, K, _sharpen(q, frequency, row, center, n, K, BLOCK_N, BLOCK_K) * share)


@triton.jit
def _sharpen(
    q: tl.tensor, frequency: tl.tensor, row: tl.tensor, center: tl.tensor, n: tl.tensor,
    K: tl.tensor, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    tile = load_tile(q, row, center, n, K, BLOCK_N, BLOCK_K)
    return tile * (1 / tl.maximum(load_tile(frequency, 0, center, 1, K, 1, BLOCK_K), TINY)) * tile


def target_distribution(q: Tensor, frequency: Tensor | None) -> Tensor:
    n, K = q.shape
    if frequency is None:
        frequency = q.sum(0, dtype=torch.float32)
    block_k = min(triton.next_power_of_2(center_span(K)), TILE_NUMBERS)
    block_n = TILE_NUMBERS // block_k
    p = empty(q, n, K)
    grid = (triton.cdiv(n, block_n),)
    tiles = {"SPAN": center_span(K), "BLOCK_N": block_n, "BLOCK_K": block_k}
    launch(target_distribution_kernel, grid, q, frequency, p, n, K=K, **tiles)
    return p
