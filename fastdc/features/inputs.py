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

MAX_RESIDENT_NUMBERS = 1 << 28


class Inputs:
    """Kept on the device, unless they are dense and too many: those are scaled a batch at a time.

    With `whole` they are kept however many they are, and `unseen` has what the scaling lost of each.
    """

    def __init__(self, rows: Rows, scaling: Scaling, device: torch.device, whole: bool = False) -> None:
        self.rows, self.scaling, self.device = rows, scaling, device
        self.width, self.unseen = scaling.width(rows), torch.empty(len(rows) * whole)
        self.block: Block | None = None
        stays_sparse = sparse.issparse(scaling.apply(rows.take(slice(1)), rows.batch_codes(slice(1))))
        if not (whole or stays_sparse or len(rows) * self.width <= MAX_RESIDENT_NUMBERS):
            return
        dense, pieces = torch.empty(len(rows) * (not stays_sparse), self.width, device=device), []
        for span in rows.spans(self.width):
            block = on_device(rows.take(span), device)
            if whole:
                check_block(rows, span, block)
                block, self.unseen[span] = scaling.apply_with_loss(block, rows.batch_codes(span))
            else:
                block = scaling.apply(block, rows.batch_codes(span))
            if stays_sparse:
                pieces.append(block)
            else:
                dense[span] = block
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

    def spans(self, width: int, within: range) -> Iterator[slice]:
        return spans(within, max(width, self.width))

    def whole(self) -> Block:
        """Sparse rows stay sparse."""
        return self.take(slice(None)) if self.block is None else self.block

    @cached_property
    def _sparse(self) -> SparseMatrix:
        return SparseMatrix.from_scipy(self.block, self.device)


def on_device(block: Block, device: torch.device) -> Block:
    """A dense block moved to `device`, through pinned memory so that the host can read on."""
    if not isinstance(block, Tensor) or block.device == device:
        return block
    if device.type == "cuda" and not block.is_cuda:
        return block.pin_memory().to(device, non_blocking=True)
    return block.to(device)
