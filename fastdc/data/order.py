"""An order of the rows that follows from their values, so that a fit does not depend on how they came."""

import hashlib
from typing import NamedTuple

import numpy as np
import torch

from fastdc.data.rows import Rows, check_block


class Census(NamedTuple):
    order: np.ndarray
    n_distinct: int
    fingerprint: str  # differs for other values, or another order


def take_census(rows: Rows) -> Census:
    """One pass that checks every value, and sorts the rows by a fixed random projection."""
    if rows.n_columns == 0:
        return Census(np.arange(len(rows)), 1, "")
    generator = torch.Generator().manual_seed(0)
    direction = torch.randn(rows.n_columns, 1, dtype=torch.float64, generator=generator)
    keys = np.empty(len(rows))
    for span in rows.spans():
        block = rows.take(span)
        if isinstance(block, torch.Tensor):
            # Unlike a matrix product, this rounds equal rows alike wherever they lie in the block.
            sums = block.to(torch.float64, copy=True).mul_(direction.T.to(block.device)).sum(1)
        else:
            sums = torch.from_numpy(block @ direction.numpy()[:, 0])
        keys[span] = sums.numpy(force=True)
        if not np.isfinite(keys[span]).all():
            check_block(rows, span, block)
    order = np.argsort(keys)
    n_distinct = 1 + np.count_nonzero(np.diff(keys[order]))
    return Census(order, int(n_distinct), hashlib.sha256(keys.data).hexdigest())
