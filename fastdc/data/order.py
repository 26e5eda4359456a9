"""An order of the rows that follows from their values, so that a fit does not depend on how they came."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from fastdc.data.rows import Rows, check_block, spans
from fastdc.runtime.ranks import ALONE, Ranks
from fastdc.runtime.threads import for_blocks

_GLANCE = 200
_KEYS_A_SLOT = 8
_COPIES = 4  # of a block, in the cache at once


@dataclass(frozen=True)
class Census:
    keys: np.ndarray  # a fixed random projection of each row

    def n_distinct(self, enough: int) -> int:
        """It may stop counting at `enough`."""
        found = len(np.unique(self.keys[:: len(self.keys) // (_GLANCE * enough) + 1]))
        return found if found >= enough else len(np.unique(self.keys))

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
        # Sorting all the keys would be slow. So they are counted into slots, and only some slots are sorted.
        slots = _slots(self.keys)
        sizes = np.bincount(slots)
        wanted, is_wanted = sizes.cumsum().searchsorted(places, "right"), np.zeros(len(sizes), bool)
        is_wanted[wanted] = True
        skipped = np.where(is_wanted, 0, sizes).cumsum()
        return self.in_order(np.flatnonzero(is_wanted[slots]))[places - skipped[wanted]]


def take_census(rows: Rows, ranks: Ranks = ALONE) -> Census:
    """One pass that also checks every value. Each rank reads its shard."""
    generator = torch.Generator().manual_seed(0)
    direction = torch.randn(rows.n_columns, dtype=torch.float64, generator=generator)
    keys = torch.zeros(len(rows), dtype=torch.float64)

    def project(span: slice) -> None:
        block = rows.take(span)
        if isinstance(block, torch.Tensor):
            # Unlike a matrix product, this rounds equal rows alike wherever they lie in the block.
            keys[span] = block.to(torch.float64, copy=True).mul_(direction.to(block.device)).sum(1)
        else:
            keys[span] = torch.from_numpy(block @ direction.numpy())

    own = ranks.shard(len(rows) * (rows.n_columns > 0))
    for_blocks(project, rows.spans(_COPIES * rows.numbers_per_row, own), rows.on_cpu)
    census = Census(ranks.share_shards(keys).numpy())
    for row in np.flatnonzero(~np.isfinite(census.keys)).tolist():
        check_block(rows, span := slice(row, row + 1), rows.take(span))
    return census


def _slots(keys: np.ndarray) -> np.ndarray:
    """Whole numbers that never fall where the keys rise, about one for every few keys."""
    glance = np.sort(keys[:: len(keys) // _GLANCE**2 + 1])
    low, high = glance[[len(glance) // _GLANCE, -1 - len(glance) // _GLANCE]]
    slots = np.empty(len(keys), np.intp)
    with np.errstate(all="ignore"):
        factor = len(keys) / _KEYS_A_SLOT / (high - low)
        for span in spans(range(len(keys)), _KEYS_A_SLOT):
            slots[span] = np.nan_to_num((keys[span].clip(low, high) - low) * factor, posinf=0)
    return slots
