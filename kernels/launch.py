"""Tile sizes, grids and the launch itself.

Sizes follow from shapes alone, not from the card or from autotuning, so the order of every sum is fixed.
"""

from typing import Any

import torch
import triton
from torch import Tensor

from .distances import DIRECT_DIMENSIONS

SPAN_STEP = 256
MAX_PROGRAMS = 8192  # several waves on the largest cards, so the last one wastes little
MAX_PARTIAL_NUMBERS = 1 << 25  # 128 MB of partial sums


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> None:
    """Run `kernel` on its first argument's device. Outputs must be contiguous; inputs are made so."""
    packed = [value.contiguous() if isinstance(value, Tensor) else value for value in arguments]
    with torch.cuda.device_of(arguments[0]):
        kernel[grid](*packed, **constants, enable_fp_fusion=True)


def empty(like: Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=like.device)


def center_span(K: int) -> int:
    """How far the kernels loop over centres. K itself is read at run time, so a new K seldom compiles."""
    return max(16, triton.next_power_of_2(K)) if K <= SPAN_STEP else triton.cdiv(K, SPAN_STEP) * SPAN_STEP


def center_tiles(mu: Tensor, gradients: bool = False) -> dict[str, int]:
    """Sizes for the kernels that compare codes with the centres `mu`.

    They were picked for few instructions and register spills in the compiled code. tl.dot needs sides of 16.
    """
    K, d = mu.shape
    if d <= DIRECT_DIMENSIONS.value:  # each thread gets whole rows, so sums over centres need no shuffles
        block_n, block_k, block_d, warps = 32 if gradients else 64, 16, 16, 1
    else:
        block_n, block_k, block_d, warps = 64, 16 if K <= 16 else 32, 32 if d <= 32 else 64, 4
    sizes = {
        "K": K,
        "SPAN": center_span(K),
        "D": d,
        "BLOCK_N": block_n,
        "BLOCK_K": block_k,
        "BLOCK_D": block_d,
    }
    return sizes | {"num_warps": warps, "num_stages": 1}


def summing_programs(n: int, block_n: int, numbers: int) -> int:
    """How many programs share n rows when each keeps `numbers` partial sums."""
    return max(1, min(triton.cdiv(n, block_n), MAX_PROGRAMS, MAX_PARTIAL_NUMBERS // numbers))
