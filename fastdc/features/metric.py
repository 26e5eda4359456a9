"""Whether to compare rows by angles or by distances."""

import numpy as np
import torch

from fastdc.data.blocks import Block, densify, row_lengths
from fastdc.features.profile import Profile
from fastdc.ops.components import principal_axes

_ROWS = 256
_DENSE_ENOUGH = 30  # columns for each stored value, up to which a dense product is quicker
MANY_DIRECTIONS = 7.0
_DOMINANT = 3.0  # times the next direction's variance
_SAME_THING = 0.8  # a correlation
_DEEP_VALLEY = 0.5
_VOCABULARY_SHARE = 0.1  # a document uses less of the columns than this; yes/no answers use more
_UNEVEN_LENGTHS = 0.05  # their spread, as a share of their mean


def suits_angles(block: Block, content: str) -> bool:
    """Where variance spreads over many directions, a row's length is mostly noise, and angles say more.

    But angles lose groups that differ in level. Those show as groups of lengths, or as one dominant direction
    along which the length changes. Counts of equal depth and categories have no levels, and a text's
    length is none.
    """
    lengths = row_lengths(block).cpu()
    ordinary = np.flatnonzero((lengths <= lengths.quantile(0.95)).numpy())  # a wild row would be a direction
    chosen = ordinary[:: max(1, len(ordinary) // _ROWS)]
    few, own = block[chosen], lengths[chosen].double()
    is_text = content == "tfidf" and float((few != 0).sum()) < _VOCABULARY_SHARE * len(own) * few.shape[1]
    has_levels = content not in ("counts", "categories") and not is_text
    is_uneven = has_levels and len(own) > 1 and own.std() > _UNEVEN_LENGTHS * own.mean()
    if is_uneven and Profile.of(lengths.numpy()[:, None]).valleys()[0] > _DEEP_VALLEY:
        return False
    if not isinstance(few, torch.Tensor) and few.shape[1] <= _DENSE_ENOUGH * few.nnz / len(own):
        few = densify(few)
    gram = densify(few @ few.T).cpu().double()
    if content == "tfidf":
        gram /= own.outer(own).clamp_min(1e-30)
    gram = gram - gram.mean(0) - gram.mean(1, keepdim=True) + gram.mean()
    if not gram.trace().square() > MANY_DIRECTIONS * gram.square().sum():
        return False
    _, axes, variances = principal_axes(gram, 2)  # a Gram matrix's variances are the squares of the rows'
    likeness = torch.corrcoef(torch.stack([own, axes[:, 0], axes[:, 0].abs()]))[0, 1:].abs().max()
    is_level = variances[0] > _DOMINANT**2 * variances[1] and likeness > _SAME_THING
    return content in ("counts", "tfidf") or not is_level
