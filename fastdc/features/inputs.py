"""Scaled rows, ready for the network."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, densify
from fastdc.data.rows import Rows, check_block, spans
from fastdc.data.sparse_matrix import SparseMatrix
from fastdc.features.scaling import Scaling
from fastdc.runtime.device import CPU
from fastdc.runtime.threads import for_blocks

MAX_RESIDENT_NUMBERS = 1 << 28


class Inputs:
    """Kept on the device, unless they are dense and too many: those are scaled a batch at a time.

    With `whole` they are kept however many they are. `unseen` has what the scaling lost of each kept row.
    """

    def __init__(self, rows: Rows, scaling: Scaling, device: torch.device, whole: bool = False) -> None:
        self.rows, self.scaling, self.device, self.width = rows, scaling, device, scaling.width(rows)
        self.block: Block | None = None
        stays_sparse = sparse.issparse(scaling.apply(rows.take(slice(1)), rows.batch_codes(slice(1))))
        if not (whole or stays_sparse or len(rows) * self.width <= MAX_RESIDENT_NUMBERS):
            return
        dense = torch.empty(len(rows) * (not stays_sparse), self.width, device=device)
        self.unseen = torch.empty(len(rows), device=device)

        def scale(span: slice) -> Block:
            block, self.unseen[span] = scaled(rows, span, scaling, device, with_unseen=True)
            return block if stays_sparse else dense[span].copy_(block)

        pieces = for_blocks(scale, rows.spans(self.width), device == CPU)
        self.block = sparse.vstack(pieces, format="csr", dtype=np.float32) if stays_sparse else dense

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: Tensor | slice) -> Tensor:
        if isinstance(self.block, Tensor):
            return self.block[index] if isinstance(index, slice) else self.block.index_select(0, index)
        if self.block is not None:
            return self._sparse.dense_rows(index)
        places = index if isinstance(index, slice) else index.numpy(force=True)
        block = on_device(self.rows.take(places), self.device)
        return densify(self.scaling.apply(block, self.rows.batch_codes(places))).to(self.device)

    def take_with_unseen(self, index: np.ndarray) -> tuple[Block, Tensor]:
        """Sparse rows stay sparse."""
        if self.block is None:
            return scaled(self.rows.subset(index), slice(0, len(index)), self.scaling, self.device, True)
        return self.block[index], self.unseen[index]

    def spans(self, width: int, within: range) -> Iterator[slice]:
        return spans(within, max(width, self.width))

    def whole(self) -> Block:
        """Sparse rows stay sparse."""
        return self.take(slice(None)) if self.block is None else self.block

    @cached_property
    def _sparse(self) -> SparseMatrix:
        return SparseMatrix.from_scipy(self.block, self.device)


def scaled(
    rows: Rows, span: slice, scaling: Scaling, device: torch.device, with_unseen: bool
) -> tuple[Block, Tensor]:
    """A checked block of rows, and on request how much of each the result does not show."""
    check_block(rows, span, block := rows.take(span))
    block, batches = on_device(block, device), rows.batch_codes(span)
    if with_unseen:
        return scaling.apply_with_loss(block, batches)
    return scaling.apply(block, batches), torch.empty(0)


def on_device(block: Block, device: torch.device) -> Block:
    """A dense block moved to `device`, through pinned memory so that the host can read on."""
    if not isinstance(block, Tensor) or block.device == device:
        return block
    if device.type == "cuda" and not block.is_cuda:
        return block.pin_memory().to(device, non_blocking=True)
    return block.to(device)
