"""The unit of each column: one for all where they are alike, and otherwise its own size and its weight."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import Block
from fastdc.data.columns import Group
from fastdc.features.profile import Profile, inverse
from fastdc.features.sharing import binned, sharing
from fastdc.features.skew import Skews, is_skewed

_UNIT_GAP = 2.5  # ranges this far apart are different units
_WIDEST_GAP = 64.0  # the same for a few odd columns, and for those that are mostly at their minimum
_DEAD = 1e-5  # a range this far below the largest is a dead unit of an embedding
_COMMON = 0.05  # a share below which rows or columns are exceptions
_ROWS_FOR_A_GLANCE = 250
_FAR_ORIGIN = 30.0  # an origin this many variances from the data says nothing about it
_SPREADS_IN_A_RANGE = 4.0
_STEPS_IN_A_SPREAD = 4.0  # with fewer, a column's values lie so far apart that they cut the neighbour graph
_UNSHARED_WEIGHT = 0.5
_VECTOR_WITNESSES = 32  # the columns of a vector that other columns are compared with


class Units(NamedTuple):
    """A column becomes (value − shift) × factor, after `skews`."""

    shift: Tensor | None
    factor: Tensor  # one number, or one for each column
    skews: Skews | None = None
    has_origin: bool = True  # the columns share a unit, so a row's length means something
    coarse_share: float = 0.0  # of the variance, in columns of a few values
    is_shared: bool = True  # False if no column says anything about another
    ranges: Tensor | None = None  # see `Scaling`


def fit_units(
    block: Block, scale: str, groups: Sequence[Group], weights: Mapping[int, float], fills: np.ndarray | None
) -> Units:
    """`weights` are the user's, each under the first of its column's places."""
    if not isinstance(block, Tensor):
        peaks = abs(block).max(axis=1).data  # of the rows that are not empty
        return Units(None, torch.tensor(inverse(np.median(peaks) if len(peaks) else np.zeros(()))))
    values = block.numpy(force=True)
    if scale == "range":
        profile = Profile.of(values)
        return Units(torch.from_numpy(profile.middle), torch.from_numpy(inverse(profile.range)), None, False)
    glance = values[:: max(1, len(values) // _ROWS_FOR_A_GLANCE)]  # sorting all of many columns is slow
    profile = Profile.of(glance)
    if not profile.range.any():
        profile = Profile.of(glance := values)
    is_coarse, is_varied = _is_coarse(profile), profile.range > 0
    if scale == "auto":
        is_mixed = any(
            group.stop - group.start < values.shape[1] or group.kind != "vector" for group in groups
        )
        finest = profile.step[is_varied].min(initial=np.inf)
        is_mixed |= bool(weights) or bool((profile.step[is_coarse] > _UNIT_GAP * finest).any())
        is_mixed |= not groups and is_coarse.sum() > is_varied.sum() / 2
        scale = (
            "uniform" if not is_mixed and (groups or _are_alike(glance, profile, is_varied)) else "columns"
        )
    if scale == "columns":
        return _table_units(values, groups, weights, fills)
    shift = torch.from_numpy(profile.middle) if _is_far_off(glance, profile, slice(None)) else None
    is_narrow = 1 < is_varied.sum() <= _VECTOR_WITNESSES
    is_shared = not is_narrow or bool(sharing([binned(column) for column in values.T[is_varied]]).any())
    coarse_share = float(is_coarse.sum() / max(is_varied.sum(), 1))
    return Units(shift, torch.tensor(inverse(profile.range.max())), None, True, coarse_share, is_shared)


def _table_units(
    values: np.ndarray, groups: Sequence[Group], given: Mapping[int, float], fills: np.ndarray | None
) -> Units:
    """Each of the user's columns gets a variance near 1, times the square of its weight."""
    profile, is_plain = Profile.of(values), np.ones(values.shape[1], bool)
    vectors: list[np.ndarray] = []
    categories: list[np.ndarray] = []
    for group in groups:
        (vectors if group.kind == "vector" else categories).append(np.arange(group.start, group.stop))
        is_plain[group.start : group.stop] = False
    # Measurements that are alike keep their geometry, whatever stands beside them.
    is_measured = is_plain & (profile.range > 0) & ~_is_coarse(profile)
    is_measured[[column for column in given if is_plain[column]]] = False
    keeps_geometry = is_measured.sum() > 1 and _are_alike(values, profile, is_measured)
    if keeps_geometry:
        vectors.append(np.flatnonzero(is_measured))
        is_plain &= ~is_measured
    if skews := Skews.fit(profile, is_plain, fills):
        values = skews.apply(torch.from_numpy(values)).numpy()
        profile = Profile.of(values)

    numbers = np.flatnonzero(is_plain & (profile.range > 0))
    spreads = profile.relative().std(axis=1) * profile.range
    spreads = np.where(spreads > 0, spreads, profile.range / _SPREADS_IN_A_RANGE)
    sizes = np.maximum(spreads * _is_coarse(profile), profile.range / _SPREADS_IN_A_RANGE)
    fineness = (1 - _STEPS_IN_A_SPREAD * profile.step * inverse(spreads)).clip(0)
    weights, is_shared = _weights(values, profile, fineness, numbers, categories, vectors)
    shift = profile.middle.copy()
    for columns in categories:
        sizes[columns] = np.sqrt(np.maximum(np.square(spreads[columns]).sum(), _SPREADS_IN_A_RANGE**-2))
    for columns in vectors:
        sizes[columns] = sizes[columns].max()
        shift[columns] *= _is_far_off(values, profile, columns)
    for column, weight in given.items():
        weights[next((list(range(g.start, g.stop)) for g in groups if g.start == column), column)] = weight
    factor = weights * inverse(sizes)
    variances = np.square(factor * spreads)
    coarse_share = float(variances @ _is_coarse(profile) / (variances.sum() or 1))
    whole = np.maximum(
        abs(profile.ordered[:, [0, -1]] - shift[:, None]).max(axis=1), 1e-3 * abs(shift) + 1e-3
    )
    ranges = np.where(factor == 0, whole, np.inf)
    ranges[skews.columns.numpy() if skews else []] = np.inf
    has_origin = bool(vectors) and not factor[is_plain].any() and not any(factor[c].any() for c in categories)
    return Units(
        torch.from_numpy(shift),
        torch.from_numpy(factor),
        skews,
        has_origin,
        coarse_share,
        is_shared,
        torch.from_numpy(ranges) if (factor == 0).any() else None,
    )


def _weights(
    values: np.ndarray,
    profile: Profile,
    fineness: np.ndarray,
    numbers: np.ndarray,
    categories: list[np.ndarray],
    vectors: list[np.ndarray],
) -> tuple[np.ndarray, bool]:
    """The weights, and whether any column shares anything.

    A column counts for as much as it shares with the others, or shows groups by itself.

    One that does neither keeps a little weight if it is continuous. If it has only a few values it gets
    none, since at any weight they would cut the rows into as many groups.
    """
    weights = np.ones(values.shape[1])
    witnesses = [column for part in vectors for column in part[:: -(-len(part) // _VECTOR_WITNESSES)]]
    singles = np.array([*numbers, *witnesses], np.int64)
    codes = [binned(values[:, column]) for column in singles] + [values[:, c].argmax(1) for c in categories]
    worth = sharing(codes) if codes else np.zeros(0)
    is_shared = len(codes) < 2 or bool(worth.any())
    worth[: len(singles)] = np.maximum(worth[: len(singles)], profile.valleys()[singles])
    if not worth.any():  # nothing tells the columns apart
        return weights, is_shared
    worth /= worth.max()
    # However many unshared columns there are, together they stay well below the shared ones.
    floor = _UNSHARED_WEIGHT * np.sqrt(
        min(1, worth.sum() / max((worth[: len(numbers)] < _UNSHARED_WEIGHT**2).sum(), 1))
    )
    weights[numbers] = np.maximum(np.sqrt(worth[: len(numbers)]), floor * fineness[numbers])
    for columns, share in zip(categories, worth[len(singles) :], strict=True):
        weights[columns] = np.sqrt(share)
    return weights, is_shared


def _is_coarse(profile: Profile) -> np.ndarray:
    """Flags, ratings and small counts. An image's border, which is nearly always at one value, is none."""
    few_steps = profile.step * _STEPS_IN_A_SPREAD * _SPREADS_IN_A_RANGE > profile.range
    ends = profile.ordered[:, (np.array([_COMMON, 1 - _COMMON]) * (profile.ordered.shape[1] - 1)).astype(int)]
    repeats = (profile.ordered[:, 1:] == profile.ordered[:, :-1]).sum(axis=1) > profile.ordered.shape[1] / 2
    return few_steps & repeats & (ends[:, 0] < ends[:, 1])


def _is_filled(profile: Profile) -> np.ndarray:
    """Columns mostly at their minimum, like an image's border or a rare word, say little of units."""
    return profile.middle > profile.ordered[:, 0]


def _are_alike(values: np.ndarray, profile: Profile, columns: np.ndarray) -> bool:
    """Whether these columns seem to be one vector in one unit, as pixels and embeddings are."""
    ranges, filled = profile.range[columns], columns & _is_filled(profile)
    if len(ranges) == 0 or _are_principal_scores(values[:, columns][:, :_VECTOR_WITNESSES]):
        return True
    live = profile.range[filled & (profile.range > _DEAD * ranges.max())]
    if ranges.max() > _WIDEST_GAP * live.min(initial=np.median(ranges)):
        return False
    if not filled.any():
        return True
    small = np.quantile(profile.range[filled], _COMMON, method="lower")
    gap = _UNIT_GAP / max(filled.sum() / len(ranges), 1 / _UNIT_GAP)  # a few filled columns say less
    return bool(ranges.max() <= gap * small and is_skewed(profile)[filled].mean() < 0.5)


def _is_far_off(values: np.ndarray, profile: Profile, columns: np.ndarray | slice) -> bool:
    size, middle = inverse(profile.range[columns].max()), profile.middle[columns]
    with np.errstate(over="ignore"):
        spread = np.median(np.square((values[:, columns] - middle) * size).sum(axis=1))
    return bool(np.square(middle * size).sum() > _FAR_ORIGIN * spread)


def _are_principal_scores(values: np.ndarray) -> bool:
    """Centred, uncorrelated columns of falling variance come from PCA, and their sizes are meant."""
    values = values.astype(np.float64) / abs(values).max()
    spreads, chance = values.std(axis=0), 5 / len(values) ** 0.5
    if values.shape[1] < 2 or not (abs(values.mean(axis=0)) < chance * spreads).all():
        return False
    correlations = np.corrcoef(values.T) - np.eye(len(spreads))
    return bool((spreads[1:] < (1 + chance) * spreads[:-1]).all() and abs(correlations).mean() < chance / 3)
