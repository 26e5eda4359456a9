"""Bags of words, and other wide tallies that nobody has weighted yet."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, sparsify, with_values
from fastdc.runtime.state_file import storable

_MAX_DENSITY = 0.5


@storable
@dataclass(frozen=True)
class Words:
    """Sublinear term frequency times inverse document frequency."""

    unit: float  # what one occurrence counts as
    idf: Tensor

    @classmethod
    def fit(cls, tallies: sparse.csr_array) -> "Words":
        present = tallies.data != 0
        frequencies = np.bincount(tallies.indices[present], minlength=tallies.shape[1])
        idf = 1 + np.log((1 + tallies.shape[0]) / (1 + frequencies))
        return cls(float(abs(tallies.data[present]).min()) if present.any() else 1.0, torch.from_numpy(idf))

    def apply(self, block: Block) -> sparse.csr_array:
        tallies = sparsify(block)
        damped = np.copysign(np.log1p(abs(tallies.data) / self.unit), tallies.data)
        return with_values(tallies, (damped * self.idf.numpy()[tallies.indices]).astype(np.float32))


def are_tallies(block: Block) -> bool:
    """Mostly zeros, and most of the other values equal the smallest."""
    count = int(block.count_nonzero())
    if not 0 < count < _MAX_DENSITY * block.shape[0] * block.shape[1]:
        return False
    values = sparsify(block).data
    values = values[values != 0]
    return bool(values.min() > 0 and np.mean(values == values.min()) >= 0.5)
