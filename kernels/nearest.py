"""Each code's nearest centre."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .distances import keep_nearest, squared_distances
from .launch import center_tiles, empty, launch
from .tiles import store_tile


@triton.jit(do_not_specialize=["n", "K"])
def nearest_center_kernel(
    z: tl.tensor, mu: tl.tensor, labels: tl.tensor, smallest: tl.tensor, n: tl.tensor,
    K: tl.tensor, SPAN: tl.constexpr, D: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_D: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64) * BLOCK_N
    nearest, label = tl.full((BLOCK_N,), float("inf"), tl.float32), tl.zeros((BLOCK_N,), tl.int32)
    for center in range(0, SPAN, BLOCK_K):
        distances = squared_distances(z, mu, row, center, n, K, D, BLOCK_N, BLOCK_K, BLOCK_D)
        nearest, label = keep_nearest(nearest, label, distances, center)
    store_tile(labels, row, 0, n, 1, label[:, None].to(tl.int64))
    store_tile(smallest, row, 0, n, 1, nearest[:, None])


def nearest_center(z: Tensor, mu: Tensor) -> tuple[Tensor, Tensor]:
    n, tiles = len(z), center_tiles(mu)
    labels, distances = empty(z, n, dtype=torch.int64), empty(z, n)
    launch(nearest_center_kernel, (triton.cdiv(n, tiles["BLOCK_N"]),), z, mu, labels, distances, n, **tiles)
    return labels, distances
