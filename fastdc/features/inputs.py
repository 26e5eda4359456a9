"""Scaled rows, ready for the network."""

from collections.abc import Iterator

import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, densify
from fastdc.data.rows import Rows, spans
from fastdc.data.sparse_matrix import SparseMatrix
from fastdc.features.scaling import Scaling

MAX_RESIDENT_NUMBERS = 1 << 28


class Inputs:
    """Kept on the device, unless they are dense and too many: those are scaled a batch at a time."""

    def __init__(self, rows: Rows, scaling: Scaling, device: torch.device) -> None:
        self.rows, self.scaling, self.device = rows, scaling, device
        self.width = scaling.width(rows)
        self.dense: Tensor | None = None
        self.sparse: SparseMatrix | None = None
        if sparse.issparse(scaling.apply(rows.take(slice(1)))):
            self.sparse = SparseMatrix.from_scipy(self.whole(), device)
        elif len(rows) * self.width <= MAX_RESIDENT_NUMBERS:
            dense = torch.empty(len(rows), self.width, device=device)
            for span in rows.spans(self.width):
                dense[span] = self.take(span)
            self.dense = dense

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_resident(self) -> bool:
        return self.dense is not None or self.sparse is not None

    def take(self, index: Tensor | slice) -> Tensor:
        if self.dense is not None:
            return self.dense[index] if isinstance(index, slice) else self.dense.index_select(0, index)
        if self.sparse is not None:
            return self.sparse.dense_rows(index)
        block = self.rows.take(index if isinstance(index, slice) else index.numpy(force=True))
        return densify(self.scaling.apply(on_device(block, self.device))).to(self.device)

    def spans(self, width: int, within: range) -> Iterator[slice]:
        return spans(within, max(width, self.width))

    def whole(self) -> Block:
        if self.dense is not None:
            return self.dense
        blocks = [self.scaling.apply(self.rows.take(span)) for span in self.rows.spans()]
        return torch.cat(blocks) if isinstance(blocks[0], Tensor) else sparse.vstack(blocks, format="csr")


def on_device(block: Block, device: torch.device) -> Block:
    """A dense block moved to `device`, through pinned memory so that the host can read on."""
    if not isinstance(block, Tensor) or block.device == device:
        return block
    if device.type == "cuda" and not block.is_cuda:
        return block.pin_memory().to(device, non_blocking=True)
    return block.to(device)
