"""From rows as given to the network's input: units, row lengths, and principal components."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, densify, multiply, row_lengths, scale_rows_, with_values
from fastdc.data.columns import Group
from fastdc.data.rows import Rows, check_block
from fastdc.data.tags import Tags, spread_within
from fastdc.features.batches import Batches
from fastdc.features.counts import Counts
from fastdc.features.metric import suits_angles
from fastdc.features.numbers import fit_units
from fastdc.features.skew import Skews
from fastdc.features.words import Words, are_tallies
from fastdc.ops.components import principal_axes
from fastdc.runtime.state_file import storable

_ROWS_FOR_UNITS = 2000
_ROWS_FOR_AXES = 10_000
_NUMBERS_FOR_AXES = 1 << 25
_DENSE_ENOUGH = 0.1  # sparse rows with this share of their values filled are scaled as dense ones are
_LONG_ROW = 3.0  # times the 99th percentile of the lengths
_FEWEST_AXES = 8
_ROWS_FOR_BATCHES = 100_000
_TINY, _HUGE = 1e-20, 1e30


@dataclass(frozen=True)
class FeatureConfig:
    scale: str
    metric: str
    n_components: int  # 0 keeps the columns, uncentred
    column_weights: tuple[tuple[str | int, float], ...] = ()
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
    skews: Skews | None = None  # before the shift
    coarse_share: float = 0.0  # of the variance, in columns of a few values
    is_shared: bool = True  # False if no column says anything about another
    used: Tensor | None = None  # the columns that `mean` and `axes` cover, if sparse rows leave many empty
    ranges: Tensor | None = None  # of a table's columns that have no weight, and infinite for the others
    batches: Batches | None = None  # the last step

    @classmethod
    def fit(cls, rows: Rows, config: FeatureConfig, groups: Sequence[Group] = ()) -> Self:
        """Learn from an even sample of `rows`."""
        if rows.n_columns == 0:
            return cls.of_nothing()
        count = max(_ROWS_FOR_UNITS, min(_ROWS_FOR_AXES, _NUMBERS_FOR_AXES // rows.numbers_per_row))
        rows, scale, weights = rows.spread(count), config.scale, _placed(config.column_weights, rows, groups)
        few = rows.spread(_ROWS_FOR_UNITS).take()
        if scale == "auto" and not (groups or weights) and are_tallies(few):
            scale = "tfidf"
        if weights and scale not in ("auto", "columns"):
            raise ValueError(f"column_weights need scale='auto' or 'columns', not {scale!r}")
        counts = Counts.fit(rows.as_sparse()) if scale == "counts" else None
        words = Words.fit(rows.as_sparse()) if scale == "tfidf" else None
        if weighting := counts or words:
            few = weighting.apply(few)
        elif (
            groups
            or weights
            or scale in ("columns", "range")
            or rows.numbers_per_row > _DENSE_ENOUGH * rows.n_columns
        ):
            few = densify(few)
        units = fit_units(few, scale, groups, weights, rows.fill)
        scaling = cls(None, None, units.shift, units.factor, False, np.inf, skews=units.skews)
        few, lengths = scaling._measured(few)
        content = (
            "categories"
            if any(
                group.kind == "category" and units.factor[group.start]
                for group in groups
                if units.factor.ndim
            )
            else scale
        )
        by_angle = config.metric == "cosine" or (config.metric == "auto" and suits_angles(few, content))
        # Without a common origin, the only angles that mean anything are those seen from the mean.
        cosine = by_angle and (units.has_origin or config.metric == "cosine" or not config.n_components)
        long_length = _LONG_ROW * float(lengths.quantile(0.99, interpolation="lower")) or np.inf
        scaling = replace(scaling, counts=counts, words=words, cosine=cosine, long_length=long_length)
        scaling = replace(
            scaling, coarse_share=units.coarse_share, is_shared=units.is_shared, ranges=units.ranges
        )

        unit_scores = bool(by_angle and config.n_components and not (words and config.keeps_texts_short))
        return replace(scaling, unit_scores=unit_scores).with_axes_from(rows.take(), config.n_components)

    def with_axes_from(self, block: Block, n_components: int) -> Self:
        """The steps after the units, fitted to these rows."""
        scaling = replace(self, gain=1.0, used=None, batches=None)
        block, lengths = scaling._measured(block)
        block = scale_rows_(block, scaling._length_factors(lengths))
        (n, width), variance = block.shape, float(row_lengths(block).square().mean())
        if n_components:
            if not isinstance(block, Tensor) and 0 < len(used := np.unique(block.indices)) < width / 2:
                scaling = replace(scaling, used=torch.from_numpy(used))
            # As many axes as rows would span the rows exactly, and so give them away in the model's file.
            count = min(n_components, max(n // 2, _FEWEST_AXES) if width >= n - 1 else width)
            mean, axes, seen = principal_axes(scaling._covered(block), count)
            variance -= float(mean.square().sum())
            unseen_share = max(0.0, 1 - float(seen.sum()) / max(variance, _TINY))
            scaling = replace(scaling, mean=mean.cpu(), axes=axes.cpu(), unseen_share=unseen_share)
        outputs = scaling._finished(scaling._projected(scaling._covered(block), torch.ones_like(lengths)))
        mean_square = float(row_lengths(outputs).square().mean()) / outputs.shape[1]
        return replace(scaling, gain=(mean_square or 1.0) ** -0.5, variance=max(variance, _TINY))

    def with_batches_from(self, rows: Rows, seed: int) -> Self:
        if rows.batches is None:
            return self
        points, codes = self._sampled_points(rows)
        on_sphere = self.unit_scores or (self.cosine and self.axes is None)
        return replace(self, batches=Batches.fit(points, codes, rows.batches.names, on_sphere, seed))

    def meeting(self, rows: Rows) -> tuple[Self, Rows]:
        """A scaling that also knows the new batches of `rows`, and the rows with its codes for them."""
        if (self.batches is None) != (rows.batches is None):
            raise ValueError(
                "this model was fitted with batches: give each row's batch, or one name for all the rows"
                if self.batches
                else "this model was fitted without batches, so it takes none"
            )
        if self.batches is None or rows.batches is None:
            return self, rows
        given, known = rows.batches, set(self.batches.names)
        new = [name for name in given.names if name not in known]
        codes = {name: code for code, name in enumerate([*self.batches.names, *new])}
        recoded = np.array([codes[name] for name in given.names], np.int32)[given.codes]
        rows = replace(rows, batches=Tags([*codes], recoded))
        if not new:
            return self, rows
        points, theirs = self._sampled_points(rows.subset(np.asarray(rows.batch_codes()) >= len(known)))
        return replace(self, batches=self.batches.extended(points, theirs - len(known), new)), rows

    def _sampled_points(self, rows: Rows) -> tuple[Tensor, np.ndarray]:
        """Before any correction, and their batches. Small batches are sampled more densely."""
        codes, width = np.asarray(rows.batch_codes()), self.width(rows)
        sizes, most = np.bincount(codes), min(_ROWS_FOR_BATCHES, _NUMBERS_FOR_AXES // width)
        index = spread_within(codes, np.maximum(sizes * most // len(codes), max(most // (4 * len(sizes)), 1)))
        return densify(replace(self, batches=None).rows_at(rows, index)), codes[index]

    @classmethod
    def of_nothing(cls) -> Self:
        """For a graph without features."""
        return cls(None, None, None, torch.ones(()), False, np.inf)

    @property
    def kind(self) -> str:
        if self.counts or self.words:
            return "counts" if self.counts else "tfidf"
        return "columns" if self.factor.ndim else "uniform"

    @property
    def metric(self) -> str:
        return "cosine" if self.cosine or self.unit_scores else "euclidean"

    def width(self, rows: Rows) -> int:
        if self.axes is not None:
            return self.axes.shape[1]
        return len(self.counts.genes) if self.counts else rows.n_columns

    def apply(self, block: Block, batches: np.ndarray | None = None) -> Block:
        """The network's input in float32. It is sparse if `block` is and nothing shifts or projects it."""
        block, lengths = self._measured(block)
        return self._finished(self._projected(self._covered(block), self._length_factors(lengths)), batches)

    def rows_at(self, rows: Rows, index: np.ndarray) -> Block:
        """Some of the rows, scaled a block at a time."""
        rows, width = rows.subset(index), self.width(rows)
        if rows.n_columns == 0:
            return torch.empty(len(rows), 0)
        blocks = []
        for span in rows.spans(width):
            check_block(rows, span, block := rows.take(span))
            blocks.append(self.apply(block, rows.batch_codes(span)))
        return (
            torch.cat(blocks).cpu() if isinstance(blocks[0], Tensor) else sparse.vstack(blocks, format="csr")
        )

    def apply_with_loss(self, block: Block, batches: np.ndarray | None = None) -> tuple[Block, Tensor]:
        """Also how much of each row the input does not show, as a share of the data's variance."""
        overshoot = self._overshoot(block)
        block, lengths = self._measured(block)
        block, factors = self._covered(block), self._length_factors(lengths)
        excess = (lengths / self.long_length).clamp_min(1).log().square() + overshoot
        scores = self._projected(block, factors)
        if self.mean is not None:
            toward_mean = multiply(block, self.mean.to(excess.device)[:, None])[:, 0] * factors
            squares = (lengths * factors).square() - 2 * toward_mean + float(self.mean.square().sum())
            excess += (squares - row_lengths(scores).square()).clamp_min(0) / self.variance
        return self._finished(scores, batches), excess

    def _in_units(self, block: Block) -> Block:
        if weighting := self.counts or self.words:
            block = weighting.apply(block)
        if self.shift is not None:  # in the block's own type, before float32 can round a large offset
            block = self.skews.apply(densify(block)) if self.skews else densify(block)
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

    def _overshoot(self, block: Block) -> Tensor | float:
        """A column without weight cannot change a row's cluster, but a wild value there is still strange."""
        if self.ranges is None or self.shift is None:
            return 0.0
        block = densify(block)
        offsets = (block - self.shift.to(block.device)).abs_() / self.ranges.to(block.device)
        return offsets.amax(1).clamp(1, _HUGE).log().square().float()

    def _covered(self, block: Block) -> Block:
        return block if self.used is None else block[:, self.used.numpy()]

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

    def _finished(self, block: Block, batches: np.ndarray | None = None) -> Block:
        if self.unit_scores:
            block = scale_rows_(block, self.gain / row_lengths(block).clamp_min_(1e-6))
        else:
            block = block * self.gain
        return (
            block if self.batches is None or batches is None else self.batches.apply(densify(block), batches)
        )


def _placed(
    weights: Sequence[tuple[str | int, float]], rows: Rows, groups: Sequence[Group]
) -> dict[int, float]:
    """Each of the user's weights, under the first place of its column in the matrix."""
    if not weights:
        return {}
    places: dict[str | int, int] = {name: place for place, name in enumerate(rows.names or ())}
    places |= {group.name: group.start for group in groups} | {at: at for at in range(rows.n_columns)}
    if unknown := [name for name, _ in weights if name not in places]:
        raise ValueError(f"column_weights names {unknown[0]!r}, but the fit uses no such column")
    return {places[name]: weight for name, weight in weights}
