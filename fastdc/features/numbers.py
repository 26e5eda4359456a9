"""Whether columns share a unit, judged without labels, and the shift and factors that follow."""

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import Block

_NARROW_TABLE = 48  # columns; below this, data is a table and not an image or an embedding
_UNIT_GAP = 8.0  # ranges this far apart are different units
_TAIL = 0.005
_NUMBERS_FOR_A_GLANCE, _ROWS_FOR_A_GLANCE = 100_000, 250
_FAR_ORIGIN = 30.0  # an origin this many variances from the data says nothing about it


def shift_and_factor(block: Block, scale: str) -> tuple[Tensor | None, Tensor, bool]:
    """The shift (or None) and factor that bring `block` near unit size, and whether columns differ in it."""
    if not isinstance(block, Tensor):
        if scale == "columns":
            return None, _inverse(torch.from_numpy(abs(block).max(axis=0).toarray().ravel()).double()), True
        peaks = abs(block).max(axis=1).data  # of the rows that are not empty
        return None, _inverse(torch.tensor(np.median(peaks) if len(peaks) else 0, dtype=torch.float64)), False

    # Wide data seldom needs each column's range exactly, and sorting all its columns is slow.
    stride = min(block.numel() // _NUMBERS_FOR_A_GLANCE, len(block) // _ROWS_FOR_A_GLANCE)
    if stride > 1:
        shift, size, is_table = _from_ranges(block[::stride], scale)
        if size.ndim == 0 and size > 0:
            return shift, size, is_table
    return _from_ranges(block, scale)


def _from_ranges(block: Tensor, scale: str) -> tuple[Tensor | None, Tensor, bool]:
    ordered = torch.from_numpy(np.sort(block.T.numpy(force=True), axis=1))  # (columns, rows)
    tail = max(int(_TAIL * len(block)), int(len(block) >= 50))
    low, middle, high = ordered[:, [tail, len(block) // 2, -1 - tail]].double().T
    ranges = torch.where(high > low, high - low, (ordered[:, -1] - ordered[:, 0]).double())
    size = _inverse(ranges.max())
    if scale == "columns" or (scale == "auto" and _has_mixed_units(block, ordered, ranges)):
        rounding = 4 * torch.finfo(block.dtype).eps * middle.abs()
        return middle, _inverse(ranges.where(ranges > rounding, 0)), True
    spread = ((block.cpu() - middle.to(block.dtype)) * size).square().sum(1).median()
    is_far = bool((middle * size).square().sum() > _FAR_ORIGIN * spread)
    return middle if is_far else None, size, False


def _has_mixed_units(block: Tensor, ordered: Tensor, ranges: Tensor) -> bool:
    varying = ranges > 0
    if varying.sum() < 2 or _are_principal_scores(block[:, varying][:, :_NARROW_TABLE].double()):
        return False
    if len(ranges) < _NARROW_TABLE:
        return True
    # Columns that are mostly at their minimum, as an image's border or a rare word is, say nothing of units.
    filled = ranges[varying & (ordered[:, len(block) // 2] > ordered[:, 0])]
    typical = filled.median() if len(filled) >= len(ranges) / 4 else ranges[varying].median() * _UNIT_GAP
    return bool(ranges.max() > _UNIT_GAP * typical)


def _are_principal_scores(block: Tensor) -> bool:
    """Centred, uncorrelated columns of falling variance come from PCA, and their sizes are meant."""
    spreads = block.std(0)
    chance = 5 / len(block) ** 0.5
    correlations = torch.corrcoef(block.T).fill_diagonal_(0)
    return bool(
        (block.mean(0).abs() < chance * spreads).all()
        and (spreads[1:] < (1 + chance) * spreads[:-1]).all()
        and correlations.abs().mean() < chance / 3
    )


def _inverse(sizes: Tensor) -> Tensor:
    return torch.where(sizes > 0, 1 / sizes, 0)
