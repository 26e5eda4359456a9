"""Bags of words, and other tallies that nobody has weighted yet."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, sparsify, with_values
from fastdc.runtime.state_file import storable

_MAX_DENSITY = 0.5
_ROWS = 256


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
        unit = np.quantile(abs(tallies.data[present]), 0.25, method="lower") if present.any() else 1.0
        return cls(float(unit), torch.from_numpy(idf))

    def apply(self, block: Block) -> sparse.csr_array:
        tallies = sparsify(block)
        damped = np.copysign(np.log1p(abs(tallies.data) / self.unit), tallies.data)
        return with_values(tallies, (damped * self.idf.numpy()[tallies.indices]).astype(np.float32))


def are_tallies(block: Block) -> bool:
    """Mostly zeros, most other values equal to one unit, and no column of measurements among them."""
    block = block[:: max(1, block.shape[0] // _ROWS)]
    if not 0 < int(block.count_nonzero()) < _MAX_DENSITY * block.shape[0] * block.shape[1]:
        return False
    tallies = sparsify(block)
    columns, values = tallies.indices[tallies.data != 0], tallies.data[tallies.data != 0]
    is_single = values == np.quantile(values, 0.5, method="lower")
    common = np.flatnonzero(np.bincount(columns) > block.shape[0] / 2)
    return bool(values.min() > 0 and is_single.mean() >= 0.5 and np.isin(common, columns[is_single]).all())
