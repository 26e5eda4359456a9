"""Tiles of a row-major matrix with `height` rows and `width` columns, from row `top` and column `left`."""

import triton
import triton.language as tl


@triton.jit
def locate(
    matrix: tl.tensor, top: tl.tensor, left: tl.tensor, height: tl.tensor,
    width: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:  # fmt: skip
    # The corner's offset is int64, as a matrix may pass 2³¹ numbers; those inside the tile stay cheap.
    corner = matrix + tl.cast(top, tl.int64) * width
    rows, columns = tl.arange(0, ROWS)[:, None], left + tl.arange(0, COLUMNS)[None, :]
    inside = (rows < tl.cast(tl.minimum(height - top, ROWS), tl.int32)) & (columns < width)
    return corner + (rows * width + columns), inside


@triton.jit
def load_tile(
    matrix: tl.tensor, top: tl.tensor, left: tl.tensor, height: tl.tensor,
    width: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """In float32, with zeros past the matrix's edges."""
    pointers, inside = locate(matrix, top, left, height, width, ROWS, COLUMNS)
    return tl.load(pointers, inside, other=0.0).to(tl.float32)


@triton.jit
def store_tile(
    matrix: tl.tensor,
    top: tl.tensor,
    left: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    tile: tl.tensor,
) -> None:
    pointers, inside = locate(matrix, top, left, height, width, tile.shape[0], tile.shape[1])
    tl.store(pointers, tile, inside)


@triton.jit
def add_to_tile(
    matrix: tl.tensor, top: tl.tensor, left: tl.tensor, height: tl.tensor,
    width: tl.tensor, tile: tl.tensor, written: tl.tensor,
) -> None:  # fmt: skip
    """Add to memory that only this program touches, and that counts as zero until `written`."""
    readable = tl.where(written, height, 0)
    total = tile + load_tile(matrix, top, left, readable, width, tile.shape[0], tile.shape[1])
    tl.debug_barrier()  # the threads that read a number need not be the one that writes it
    store_tile(matrix, top, left, height, width, total)
    tl.debug_barrier()
