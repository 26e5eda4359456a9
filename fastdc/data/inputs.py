"""Scaled rows, ready for the network."""

from collections.abc import Iterator

import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, densify
from fastdc.data.rows import Rows, spans
from fastdc.data.scaling import Scaling

MAX_RESIDENT_NUMBERS = 1 << 28


class Inputs:
    """Kept on the device where they are dense and fit; otherwise scaled and densified a batch at a time."""

    def __init__(self, rows: Rows, scaling: Scaling, device: torch.device) -> None:
        self.rows, self.scaling, self.device = rows, scaling, device
        self.width = scaling.width(rows)
        self.resident: Tensor | None = None
        stays_sparse = sparse.issparse(scaling.apply(rows.take(slice(1))))
        if not stays_sparse and len(rows) * self.width <= MAX_RESIDENT_NUMBERS:
            resident = torch.empty(len(rows), self.width, device=device)
            for span in rows.spans(self.width):
                resident[span] = self.take(span)
            self.resident = resident

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: Tensor | slice) -> Tensor:
        if self.resident is not None:
            return self.resident[index] if isinstance(index, slice) else self.resident.index_select(0, index)
        block = self.rows.take(index if isinstance(index, slice) else index.numpy(force=True))
        return densify(self.scaling.apply(on_device(block, self.device))).to(self.device)

    def spans(self, width: int, within: range) -> Iterator[slice]:
        return spans(within, max(width, self.width))

    def whole(self) -> Block:
        return self.scaling.apply(self.rows.take()) if self.resident is None else self.resident


def on_device(block: Block, device: torch.device) -> Block:
    """A dense block moved to `device`, through pinned memory so that the host can read on."""
    if not isinstance(block, Tensor) or block.device == device:
        return block
    if device.type == "cuda" and not block.is_cuda:
        return block.pin_memory().to(device, non_blocking=True)
    return block.to(device)
