"""From rows as given to the network's input: units, row lengths, and principal components."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import Block, densify, multiply, row_lengths, scale_rows_, with_values
from fastdc.data.rows import Rows
from fastdc.features.counts import Counts
from fastdc.features.numbers import shift_and_factor
from fastdc.features.words import Words, are_tallies
from fastdc.ops.components import principal_axes
from fastdc.runtime.state_file import storable

_ROWS_FOR_UNITS = 2000
_ROWS_FOR_AXES = 10_000
_NUMBERS_FOR_AXES = 1 << 25
_WIDE = 48  # columns
_MANY_DIRECTIONS = 5.0
_LONG_ROW = 3.0  # times the 99th percentile of the lengths
_TINY, _HUGE = 1e-20, 1e30


@dataclass(frozen=True)
class FeatureConfig:
    scale: str
    metric: str
    n_components: int  # 0 keeps the columns, uncentred
    keeps_texts_short: bool = False  # a text that the components barely capture gives way to linked texts


@storable
@dataclass(frozen=True)
class Scaling:
    """The steps, in the order of the fields. The result has a mean square near 1."""

    counts: Counts | None
    words: Words | None
    shift: Tensor | None
    factor: Tensor  # one number, or one for each column
    cosine: bool  # rows get length 1
    long_length: float  # rows beyond it are drawn in, so that no single row outweighs the rest
    mean: Tensor | None = None
    axes: Tensor | None = None
    gain: float = 1.0
    variance: float = 1.0  # of whole rows, before the projection
    unseen_share: float = 0.0  # of that variance, outside the axes
    unit_scores: bool = False  # rows get length 1 after the projection too

    @classmethod
    def fit(cls, rows: Rows, config: FeatureConfig) -> Self:
        """Learn from an even sample of `rows`."""
        if rows.n_columns == 0:
            return cls.of_nothing()
        scale, metric, n_components = config.scale, config.metric, config.n_components
        rows = rows.spread(
            max(_ROWS_FOR_UNITS, min(_ROWS_FOR_AXES, _NUMBERS_FOR_AXES // rows.numbers_per_row))
        )
        few = rows.spread(_ROWS_FOR_UNITS).take()
        if scale == "auto" and rows.n_columns >= _WIDE and are_tallies(few[:: max(1, few.shape[0] // 256)]):
            scale = "tfidf"
        counts = Counts.fit(rows.as_sparse()) if scale == "counts" else None
        words = Words.fit(rows.as_sparse()) if scale == "tfidf" else None
        if weighting := counts or words:
            few = weighting.apply(few)
        elif rows.n_columns < _WIDE:
            few = densify(few)
        shift, factor, is_table = shift_and_factor(few, scale)
        scaling = cls(None, None, shift, factor, False, np.inf)
        few, lengths = scaling._measured(few)
        cosine = metric == "cosine" or (metric == "auto" and not is_table and _has_many_directions(few))
        long_length = _LONG_ROW * float(lengths.quantile(0.99, interpolation="lower")) or np.inf
        scaling = replace(scaling, counts=counts, words=words, cosine=cosine, long_length=long_length)

        block, lengths = scaling._measured(rows.take())
        block = scale_rows_(block, scaling._length_factors(lengths))
        variance = float(row_lengths(block).square().mean())
        if n_components:
            mean, axes, seen = principal_axes(block, n_components)
            variance -= float(mean.square().sum())
            unseen_share = max(0.0, 1 - float(seen.sum()) / max(variance, _TINY))
            scaling = replace(scaling, mean=mean.cpu(), axes=axes.cpu(), unseen_share=unseen_share)
            scaling = replace(scaling, unit_scores=cosine and not (words and config.keeps_texts_short))
        outputs = scaling._finished(scaling._projected(block, torch.ones_like(lengths)))
        mean_square = float(row_lengths(outputs).square().mean()) / outputs.shape[1]
        return replace(scaling, gain=(mean_square or 1.0) ** -0.5, variance=max(variance, _TINY))

    @classmethod
    def of_nothing(cls) -> Self:
        """For a graph without features."""
        return cls(None, None, None, torch.ones(()), False, np.inf)

    @property
    def kind(self) -> str:
        if self.counts or self.words:
            return "counts" if self.counts else "tfidf"
        return "columns" if self.factor.ndim else "uniform"

    def width(self, rows: Rows) -> int:
        if self.axes is not None:
            return self.axes.shape[1]
        return len(self.counts.genes) if self.counts else rows.n_columns

    def apply(self, block: Block) -> Block:
        """The network's input in float32. It is sparse if `block` is and nothing shifts or projects it."""
        block, lengths = self._measured(block)
        return self._finished(self._projected(block, self._length_factors(lengths)))

    def apply_with_loss(self, block: Block) -> tuple[Block, Tensor]:
        """Also how much of each row the input does not show, as a share of the data's variance."""
        block, lengths = self._measured(block)
        factors = self._length_factors(lengths)
        excess = (lengths / self.long_length).clamp_min(1).log().square()
        scores = self._projected(block, factors)
        if self.mean is not None:
            toward_mean = multiply(block, self.mean.to(excess.device)[:, None])[:, 0] * factors
            squares = (lengths * factors).square() - 2 * toward_mean + float(self.mean.square().sum())
            excess += (squares - row_lengths(scores).square()).clamp_min(0) / self.variance
        return self._finished(scores), excess

    def _in_units(self, block: Block) -> Block:
        if weighting := self.counts or self.words:
            block = weighting.apply(block)
        if self.shift is not None:  # in the block's own type, before float32 can round a large offset
            block = densify(block)
            return (block - self.shift.to(block)).mul_(self.factor.to(block)).float()
        if isinstance(block, Tensor):
            return (block * self.factor.to(block)).float()
        factors = self.factor[block.indices] if self.factor.ndim else self.factor
        return with_values(block, (torch.from_numpy(block.data) * factors).float().numpy())

    def _measured(self, block: Block) -> tuple[Block, Tensor]:
        """A copy in the model's units, and its rows' lengths."""
        block = self._in_units(block)
        lengths = row_lengths(block)
        if lengths.is_cuda or lengths.max() > _HUGE:  # such as the largest float standing for "no data"
            (block if isinstance(block, Tensor) else torch.from_numpy(block.data)).clamp_(-_HUGE, _HUGE)
            lengths = row_lengths(block)
        return block, lengths

    def _length_factors(self, lengths: Tensor) -> Tensor:
        if self.cosine:
            return 1 / lengths.clamp_min(_TINY)
        ratios = (lengths / self.long_length).clamp_min_(1)
        return (1 + ratios.log()) / ratios

    def _projected(self, block: Block, factors: Tensor) -> Block:
        """The rows times `factors`, on the axes. The factors go last, when there are fewer columns."""
        if self.mean is None or self.axes is None:
            return scale_rows_(block, factors)
        axes, offset = self.axes.to(factors.device), (self.mean @ self.axes).to(factors.device)
        return multiply(block, axes).mul_(factors[:, None]).sub_(offset)

    def _finished(self, block: Block) -> Block:
        if self.unit_scores:
            return scale_rows_(block, self.gain / row_lengths(block).clamp_min_(1e-6))
        return block * self.gain


def _has_many_directions(block: Block) -> bool:
    """Whether variance is spread over many directions. There, angles say more than distances."""
    if block.shape[1] < _WIDE:
        return False
    block = block[:: max(1, block.shape[0] // 256)]
    block = block[(row_lengths(block) <= row_lengths(block).quantile(0.95)).numpy(force=True)]
    gram = densify(block @ block.T).double()
    gram = gram - gram.mean(0) - gram.mean(1, keepdim=True) + gram.mean()
    return bool(gram.trace().square() > _MANY_DIRECTIONS * gram.square().sum())
