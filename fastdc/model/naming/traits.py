"""A table's clusters, each named by a short rule that picks it out: "high income, few visits"."""

import math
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
    inside_and_outside,
    summing,
)
from fastdc.model.naming.columns import Column
from fastdc.model.naming.wording import BANDS, Wording

_SAMPLED_VALUES = 200_000
_READ_VALUES = 2_000_000  # with the vectors beside them
_TAIL = 0.01  # the share of values at each end that cannot move a cut
_MIN_SHARE = 0.5  # of a cluster's rows that have a trait
_MIN_GAP = 0.2  # between that share and the other rows'
_THIRD_TRAIT_GAIN = 0.1  # in the rule's F1 score
_DENIAL_APPEAL = 0.7  # of "plan: not free"
_TRAITS_IN_NAME = 3
_TRAITS_IN_MARKS = 4


class Traits(NamedTuple):
    """A trait is a band of a column. They are numbered band by band."""

    holders: np.ndarray  # (cells, traits) sampled rows
    appeal: np.ndarray
    sources: np.ndarray  # the user's column, of which a name has at most one trait
    sums: np.ndarray  # (cells, columns)
    wordings: list[Wording]  # of the columns

    @classmethod
    def of(cls, values: np.ndarray, columns: list[Column], sample: Sample) -> "Traits":
        weights = sample.weights[sample.cells] / sample.weights[sample.cells].sum()
        ordered, tail = np.sort(values.T), math.ceil(_TAIL * (len(values) - 2))
        low, high = ordered[:, tail], ordered[:, -1 - tail]
        is_whole = (values == values.round()).all(axis=0)
        is_flag = is_whole & (ordered[:, 0] >= 0) & (ordered[:, -1] <= 1)
        cuts = np.full((5, len(columns)), 0.5)
        cuts[:, ~is_flag] = _cuts(values.clip(low, high)[:, ~is_flag], weights)

        by_cell = summing(sample.cells, len(sample.weights), np.ones(len(values)))
        above = [np.diff(by_cell.indptr)[:, None], *(by_cell @ (values > cut) for cut in cuts), 0]
        holders = np.hstack([above[band.low] - above[band.high] for band in BANDS])

        sources = np.unique([column.name for column in columns], return_inverse=True)[1]
        appeal = np.outer([band.appeal for band in BANDS], ~is_flag)
        appeal[:2, is_flag] = values[:, is_flag].sum(axis=0) >= FEWEST_HOLDERS
        appeal[1, np.bincount(sources)[sources] > 1] *= _DENIAL_APPEAL
        facts = (fact.tolist() for fact in (is_flag, weights @ values, low, high, is_whole))
        wordings = [
            Wording.of_flag(column, mean) if flag else Wording.of_number(column, mean, *others)
            for column, flag, mean, *others in zip(columns, *facts, strict=True)
        ]
        return cls(holders, appeal.ravel(), np.tile(sources, len(BANDS)), by_cell @ values, wordings)


def describe_table(rows: Rows, columns: list[Column], clusters: Clusters) -> list[list[Description]]:
    sample = clusters.sample(min(_SAMPLED_VALUES // len(columns), _READ_VALUES // rows.numbers_per_row))
    places = [column.place for column in columns]
    values = densify(rows.take(sample.rows)[:, places]).numpy(force=True).astype(np.float64)
    values[~np.isfinite(values)] = 0
    traits = Traits.of(values, columns, sample)
    return [list(_describe(traits, level, sample)) for level in clusters.levels]


def _describe(traits: Traits, level: Level, sample: Sample) -> Iterator[Description]:
    merging, sizes = level.merging(sample.weights), level.sizes
    means = merging @ traits.sums / np.maximum(sizes, 1)[:, None]
    shares, elsewhere = inside_and_outside(merging @ traits.holders, sizes)
    gaps = shares - elsewhere
    is_true = (shares > _MIN_SHARE) & (gaps >= _MIN_GAP) & (np.count_nonzero(sizes) > 1)
    chosen, fits = _rules(shares, gaps, is_true * traits.appeal, traits.sources, sizes)
    bands, places = np.divmod(chosen, len(traits.wordings))
    facts = (fact.tolist() for fact in (bands, places, np.take_along_axis(means, places, 1)))
    lengths = (2 + (fits[2] - fits[1] >= _THIRD_TRAIT_GAIN)).tolist()
    for cluster, fact in enumerate(zip(*facts, strict=True)):
        found = [(traits.wordings[at], band, mean) for band, at, mean in zip(*fact, strict=True) if band >= 0]
        marks = words = list(dict.fromkeys(wording.trait(band, mean) for wording, band, mean in found))
        if sizes[cluster] >= FEWEST_FOR_FIGURES:
            marks = [wording.figures(mean) for wording, _, mean in found]
        yield Description(_names(words, lengths[cluster], cluster), "; ".join(marks))


def _rules(
    shares: np.ndarray, gaps: np.ndarray, appeal: np.ndarray, sources: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each cluster's traits in order (or -1), and the F1 score of the rule up to each of a name's traits.

    A trait is chosen for the rivals that the earlier ones let through, so that it does not repeat them.
    Traits count as independent within a cluster. Those that only the marks show are the strongest left.
    """
    own, chosen, fits, floor = np.arange(len(sizes)), [], [], np.maximum(sizes, 1)[:, None]
    passing = np.tile(sizes.astype(np.float64), (len(sizes), 1))  # for each rule, the rows of each cluster
    for step in range(_TRAITS_IN_MARKS):
        is_for_name = step < _TRAITS_IN_NAME
        scores = (
            2 * passing.diagonal()[:, None] * shares / (passing @ shares + floor) if is_for_name else gaps
        )
        best = (scores * appeal).argmax(axis=1)
        chosen.append(np.where(appeal[own, best] > 0, best, -1))
        fits.append(scores[own, best])
        passing *= shares.T[best]
        appeal = appeal * (sources != sources[best, None])
    return np.transpose(chosen), fits


def _names(words: list[str], length: int, cluster: int) -> Iterator[str]:
    yield (first := ", ".join(words[:length]))
    yield from (", ".join([*words[:2], other]) for other in words[2:])
    yield first and f"{first} (cluster {cluster})"


def _cuts(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shape (5, columns): the mean, the means of the values on each side of it, and of those beyond these.

    Unlike quantiles, these fall between groups of any sizes. Unlike standard deviations, they follow a skew.
    """
    lowest, highest = values.min(axis=0), values.max(axis=0)
    cuts = [(weights @ values).clip(lowest, highest)]  # rounding must not leave a side empty
    for _ in range(2):
        sides = values <= cuts[0], values >= cuts[-1]
        lower, upper = (weights @ (values * side) / (weights @ side) for side in sides)
        cuts = [lower.clip(lowest, cuts[0]), *cuts, upper.clip(cuts[-1], highest)]
    # A value on an outer cut belongs to the outer band, as the 5 of a rating may.
    return np.vstack([*cuts[:3], np.maximum(np.nextafter(cuts[3:], -np.inf), cuts[2])])
