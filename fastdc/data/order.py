"""An order of the rows that follows from their values, so that a fit does not depend on how they came."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from fastdc.data.rows import Rows, check_block
from fastdc.runtime.ranks import ALONE, Ranks

_SLOTS = 1 << 22
_SLOTS_AT_ONCE = 1 << 16
_COPIES = 4  # of a block, in the cache at once


@dataclass(frozen=True)
class Census:
    keys: np.ndarray  # a fixed random projection of each row

    @cached_property
    def ordered(self) -> np.ndarray:
        return np.sort(self.keys)

    @property
    def n_distinct(self) -> int:
        return 1 + int(np.count_nonzero(self.ordered[1:] != self.ordered[:-1]))

    @cached_property
    def fingerprint(self) -> str:
        """It differs for other values, or another order."""
        return hashlib.sha256(self.keys.data).hexdigest()

    def in_order(self, index: np.ndarray) -> np.ndarray:
        return index[np.argsort(self.keys[index])]

    def spread(self, count: int) -> np.ndarray:
        """The numbers of at most `count` rows that are evenly spaced in the order."""
        if len(self.keys) <= count:
            return np.argsort(self.keys)
        places = np.linspace(0, len(self.keys) - 1, count).astype(np.int64)
        wanted, is_wanted = self.ordered[places], np.zeros(_SLOTS, bool)
        # argsort is several times slower than sort, so a hash first narrows the rows down.
        is_wanted[_slots(wanted)] = True
        blocks = np.array_split(self.keys, len(self.keys) // _SLOTS_AT_ONCE + 1)
        found = self.in_order(np.flatnonzero(np.concatenate([is_wanted[_slots(keys)] for keys in blocks])))
        return found[self.keys[found].searchsorted(wanted) + places - self.ordered.searchsorted(wanted)]


def take_census(rows: Rows, ranks: Ranks = ALONE) -> Census:
    """One pass that also checks every value. Each rank reads its shard."""
    generator = torch.Generator().manual_seed(0)
    direction = torch.randn(rows.n_columns, dtype=torch.float64, generator=generator)
    keys = torch.zeros(len(rows), dtype=torch.float64)
    for span in rows.spans(_COPIES * rows.numbers_per_row, ranks.shard(len(rows) * (rows.n_columns > 0))):
        block = rows.take(span)
        if isinstance(block, torch.Tensor):
            # Unlike a matrix product, this rounds equal rows alike wherever they lie in the block.
            keys[span] = block.to(torch.float64, copy=True).mul_(direction.to(block.device)).sum(1)
        else:
            keys[span] = torch.from_numpy(block @ direction.numpy())
    census = Census(ranks.share_shards(keys).numpy())
    for row in np.flatnonzero(~np.isfinite(census.keys)).tolist():
        check_block(rows, span := slice(row, row + 1), rows.take(span))
    return census


def _slots(keys: np.ndarray) -> np.ndarray:
    return keys.view(np.int64) & (_SLOTS - 1)
