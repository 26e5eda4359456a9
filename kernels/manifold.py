"""Eqs. 6 and 10 in one kernel, which reads each neighbour once."""

import triton
import triton.language as tl
from torch import Tensor

from .launch import empty, launch
from .tiles import load_tile, locate, store_tile

TILE_NUMBERS = 1024  # 8 a thread, for each of the 4 neighbours that are read at once


@triton.jit(do_not_specialize=["n"])
def manifold_gradients_kernel(
    z: tl.tensor, neighbors: tl.tensor, losses: tl.tensor, dz: tl.tensor, dneighbors: tl.tensor,
    n: tl.tensor, scale: tl.tensor, floor: tl.tensor,
    K: tl.constexpr, D: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr,
) -> None:  # fmt: skip
    """K counts a row's neighbours. `dneighbors` may be None."""
    row = tl.program_id(0).to(tl.int64) * BLOCK_N
    own, own_inverse, own_free = _directions(load_tile(z, row, 0, n, D, BLOCK_N, BLOCK_D), floor)

    offsets, inside = locate(0, row, 0, n, K * D, BLOCK_N, BLOCK_D)
    inside &= tl.arange(0, BLOCK_D)[None, :] < D
    summed = tl.zeros((BLOCK_N, BLOCK_D), tl.float32)
    for slot in tl.range(0, K * D, D, loop_unroll_factor=min(K, 4)):
        other, inverse, free = _directions(tl.load(neighbors + offsets + slot, inside, other=0.0), floor)
        summed += other
        if dneighbors is not None:
            turn = other * tl.where(free, tl.sum(own * other, 1)[:, None], 0.0) - own
            tl.store(dneighbors + offsets + slot, turn * (inverse * (scale / K)), inside)

    cosines = tl.sum(own * summed, 1)[:, None]
    store_tile(
        dz, row, 0, n, D, (own * tl.where(own_free, cosines, 0.0) - summed) * (own_inverse * (scale / K))
    )
    loss = tl.where(row + tl.arange(0, BLOCK_N)[:, None] < n, K - cosines, 0.0)
    tl.store(losses + tl.program_id(0), tl.sum(loss) * (scale / K))


@triton.jit
def _directions(codes: tl.tensor, floor: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Codes over their floored lengths, one over those, and where the floor did not apply."""
    codes = codes.to(tl.float32)
    squares = tl.sum(codes * codes, 1)[:, None]
    inverses = tl.rsqrt(tl.maximum(squares, floor * floor))
    return codes * inverses, inverses, squares > floor * floor


def manifold_gradients(
    z: Tensor, neighbors: Tensor, scale: float, through_neighbors: bool, floor: float
) -> tuple[Tensor, Tensor, Tensor | None]:
    n, k, d = neighbors.shape
    block_d = triton.next_power_of_2(d)
    block_n = TILE_NUMBERS // block_d
    programs = triton.cdiv(n, block_n)
    losses, dz = empty(z, programs), empty(z, n, d)
    dneighbors = empty(z, n, k, d) if through_neighbors else None
    arguments = z, neighbors, losses, dz, dneighbors, n, float(scale), floor
    launch(manifold_gradients_kernel, (programs,), *arguments, K=k, D=d, BLOCK_N=block_n, BLOCK_D=block_d)
    return losses.sum(), dz, dneighbors
