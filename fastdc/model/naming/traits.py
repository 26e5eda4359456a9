"""Plain words for a table. A name is a short rule that picks out its cluster: "high income, few visits"."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastdc.data.blocks import densify
from fastdc.data.rows import Rows
from fastdc.model.naming.clusters import (
    FEWEST_FOR_FIGURES,
    FEWEST_HOLDERS,
    Clusters,
    Description,
    Level,
    Sample,
    best_columns,
    inside_and_outside,
    summing,
)
from fastdc.model.naming.columns import Column

_SAMPLED_VALUES = 200_000
_TAIL = 0.01  # the share of values at each end that cannot move a cut
_MIN_SHARE = 0.5  # of a cluster's rows, that have a trait of its name
_MIN_GAP = 0.2  # between that share and the other rows'
_THIRD_TRAIT_GAIN = 0.1  # in the rule's F1 score
_TRAITS_IN_NAME = 3
_TRAITS_IN_MARKS = 5
_PLURAL = re.compile(r"[^\W\d_]{2}[^\W\d_aisu]s$")
_MAX_LOWEST_COUNT = 10  # whole numbers that start higher are measurements


class Band(NamedTuple):
    """The values between two of a column's cuts, of which 0 is -inf, 3 the mean and 6 inf."""

    low: int
    high: int
    word: str
    for_counts: str
    appeal: float  # a plainer word wins a near tie


_BANDS = (
    Band(3, 6, "high", "many", 1.0),
    Band(0, 3, "low", "few", 1.0),
    Band(4, 6, "high", "many", 1.0),
    Band(0, 2, "low", "few", 1.0),
    Band(5, 6, "very high", "very many", 0.9),
    Band(0, 1, "very low", "very few", 0.9),
    Band(2, 4, "medium", "medium", 0.8),
)
_DENIAL_APPEAL = 0.7  # of "plan: not free"


class Table(NamedTuple):
    """What wording needs to know of each column."""

    columns: list[Column]
    is_flag: list[bool]
    is_tally: list[bool]
    means: list[float]
    ranges: list[float]

    def words(self, trait: int, mean: float) -> str:
        band, at = divmod(trait, len(self.columns))
        _, name, value = self.columns[at]
        name = " ".join(name.replace("_", " ").split())
        if value is not None:
            return f"{name}: {'not ' * band}{_shown(value)}"
        if self.is_flag[at]:
            return f"{name}: {1 - band}"
        if self.is_tally[at] and _PLURAL.search(name):
            return f"{_BANDS[band].for_counts if mean else 'no'} {name}"
        return f"{_BANDS[band].word} {name}"

    def figures(self, trait: int, mean: float) -> str:
        at = trait % len(self.columns)
        (_, name, value), overall, extent = self.columns[at], self.means[at], self.ranges[at]
        if self.is_flag[at]:
            return f"{name}: {1 if value is None else _shown(value)} in {mean:.0%} (overall {overall:.0%})"
        return f"{name} {_rounded(mean, extent)} (overall {_rounded(overall, extent)})"


def describe_table(rows: Rows, columns: list[Column], clusters: Clusters) -> list[list[Description]]:
    sample = clusters.sample(_SAMPLED_VALUES // len(columns))
    blocks = (rows.take(sample.rows[span]) for span in rows.spans(within=range(len(sample.rows))))
    places = [column.place for column in columns]
    values = np.vstack([densify(block[:, places]).numpy(force=True) for block in blocks], dtype=np.float64)
    values[~np.isfinite(values)] = 0
    ordered, weights = np.sort(values.T), sample.weights[sample.cells] / clusters.cell_sizes.sum()
    is_tally = (ordered == ordered.round()).all(axis=1) & (ordered[:, 0] >= 0)
    is_flag = is_tally & (ordered[:, -1] <= 1)
    is_tally &= ordered[:, 0] <= _MAX_LOWEST_COUNT
    low, high = ordered[:, [tail := math.ceil(_TAIL * (len(values) - 2)), -1 - tail]].T
    cuts = np.where(is_flag, 0.5, _cuts(values.clip(low, high), weights))
    facts = is_flag, is_tally, weights @ values, high - low
    table = Table(columns, *(fact.tolist() for fact in facts))

    by_cell = summing(sample.cells, len(sample.weights), np.ones(len(values)))
    sizes = np.repeat(np.diff(by_cell.indptr)[:, None], len(columns), axis=1)
    above = [sizes, *(by_cell @ (values > cut) for cut in cuts), 0]
    holders = np.hstack([above[band.low] - above[band.high] for band in _BANDS])

    sources = np.unique([column.name for column in columns], return_inverse=True)[1]
    appeal = np.outer([band.appeal for band in _BANDS], ~is_flag)
    appeal[:2] = ~is_flag | (above[3].sum(axis=0) >= FEWEST_HOLDERS)
    appeal[1, np.bincount(sources)[sources] > 1] *= _DENIAL_APPEAL
    traits = Traits(holders, appeal.ravel(), np.tile(sources, len(_BANDS)), by_cell @ values)
    return [list(_describe(table, traits, level, sample)) for level in clusters.levels]


class Traits(NamedTuple):
    """A trait is a band of a column. They are numbered band by band."""

    holders: np.ndarray  # (cells, traits) sampled rows
    appeal: np.ndarray
    sources: np.ndarray  # the user's column, of which a name has at most one trait
    sums: np.ndarray  # (cells, columns)


def _describe(table: Table, traits: Traits, level: Level, sample: Sample) -> Iterator[Description]:
    merging = level.merging(sample.weights)
    means = merging @ traits.sums / np.maximum(level.sizes, 1)[:, None]
    shares, elsewhere = inside_and_outside(merging @ traits.holders, level.sizes)
    is_true = (shares > _MIN_SHARE) & (shares - elsewhere >= _MIN_GAP) & (np.count_nonzero(level.sizes) > 1)
    chosen, fits = _rules(shares, is_true * traits.appeal, (shares - elsewhere), traits.sources, level.sizes)
    for cluster, (found, fit) in enumerate(zip(chosen.tolist(), fits.tolist(), strict=True)):
        pairs = [(trait, float(means[cluster, trait % means.shape[1]])) for trait in found if trait >= 0]
        words = [table.words(*pair) for pair in pairs]
        marks = [table.figures(*p) for p in pairs] if level.sizes[cluster] >= FEWEST_FOR_FIGURES else words
        yield Description(_names(words, fit[2] - fit[1] >= _THIRD_TRAIT_GAIN, cluster), "; ".join(marks))


def _rules(
    shares: np.ndarray, appeal: np.ndarray, gaps: np.ndarray, sources: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's traits in order (or -1), and the F1 score of the rule up to each of a name's traits.

    A trait is chosen for the rivals that the earlier ones let through, so that it does not repeat them.
    Traits count as independent within a cluster. Those that only the marks show are the strongest left.
    """
    own, chosen, fits = np.arange(len(sizes)), [], []
    passing = np.tile(sizes.astype(np.float64), (len(sizes), 1))  # rows of each cluster, by each rule
    for step in range(_TRAITS_IN_MARKS):
        scores = gaps
        if step < _TRAITS_IN_NAME:
            scores = (
                2 * passing.diagonal()[:, None] * shares / (passing @ shares + np.maximum(sizes, 1)[:, None])
            )
        best = (scores * appeal).argmax(axis=1)
        chosen.append(np.where(appeal[own, best] > 0, best, -1))
        fits.append(scores[own, best])
        passing *= shares.T[best]
        appeal = appeal * (sources != sources[best, None])
    return np.transpose(chosen), np.transpose(fits)


def _names(words: list[str], needs_third: bool, cluster: int) -> Iterator[str]:
    first = ", ".join(words[: 2 + needs_third])
    yield first
    yield from (", ".join([*words[:2], other]) for other in words[2:])
    yield first and f"{first} (cluster {cluster})"


def _cuts(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shape (5, columns): the mean, the means of the values on each side of it, and of those beyond these.

    Unlike quantiles, these fall between groups of any sizes. Unlike standard deviations, they follow a skew.
    """
    cuts = [weights @ values]
    for _ in range(2):
        sides = values <= cuts[0], values >= cuts[-1]
        lower, upper = (weights @ (values * side) / np.maximum(weights @ side, 1e-300) for side in sides)
        cuts = [lower, *cuts, upper]
    return np.sort(cuts, axis=0)


def _shown(value: str) -> str:
    return "empty" if value in ("", "nan", "<NA>") else " ".join(value.split())


def _rounded(value: float, extent: float) -> str:
    """Three digits, or more where the column varies little beside its size, as years do."""
    scale = min(abs(value), 10 * extent) or abs(value)
    if not 1e-4 < scale < 1e15:
        return f"{value:.3g}"
    decimals = 2 - math.floor(math.log10(scale))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"
