"""Merges and splits. A model keeps them in order, and repeats them on the labels that its network gives."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from fastdc.model.catalog import Catalog
from fastdc.model.labeller import Labeller
from fastdc.model.scores import N_TYPICAL_ROWS
from fastdc.runtime.state_file import storable


@storable
@dataclass(frozen=True)
class Merge:
    numbers: list[int]
    path: np.ndarray  # the merged cluster at each level, down to its own

    def applied(self, level_labels: np.ndarray) -> np.ndarray:
        merged = level_labels.copy()
        merged[np.isin(merged[:, len(self.path) - 1], self.numbers), : len(self.path)] = self.path
        return merged


@storable
@dataclass(frozen=True)
class Split:
    number: int
    labeller: Labeller  # fitted on the cluster's own rows; its clusters are the parts
    paths: np.ndarray  # (parts, levels)
    shares: np.ndarray  # of the cluster's rows, in each part


def merged(catalog: Catalog, clusters: Iterable[Any]) -> tuple[Catalog, Merge]:
    """The lowest number and its name survive. At coarser levels, the rows follow the largest cluster."""
    if not isinstance(clusters, Iterable):
        raise TypeError(f"merge takes a list of cluster numbers, got {clusters!r}")
    numbers = sorted({catalog.checked(cluster) for cluster in clusters})
    if len(numbers) < 2:
        raise ValueError(f"merge needs two or more different clusters, got {numbers}")
    labels = catalog.paths[:, catalog.chosen]
    weights = np.bincount(labels, np.nan_to_num(catalog.sizes, nan=1).clip(1))[numbers]
    largest = (labels == numbers[weights.argmax()]).argmax()
    merge = Merge(numbers, np.append(catalog.paths[largest, : catalog.chosen], numbers[0]))
    shares, turns = weights / weights.sum(), zip_longest(*(catalog.typical_rows[n] for n in numbers))
    typical = np.array([row for turn in turns for row in turn if row is not None][:N_TYPICAL_ROWS], np.int64)
    marks = f"merged from {'; '.join(catalog.names[number] for number in numbers)}"
    result = catalog.with_paths(merge.applied(catalog.paths), catalog.sizes).named({}, {numbers[0]: marks})
    stability, center = shares @ catalog.stability[numbers], shares @ catalog.centers[numbers]
    return result.described(numbers[:1], stability, center, [typical]), merge


def divided(catalog: Catalog, number: int, labeller: Labeller, sizes: np.ndarray) -> tuple[Catalog, Split]:
    """The largest part keeps the number. Each part is one new cluster at every finer level."""
    is_inside, chosen = catalog.paths[:, catalog.chosen] == number, catalog.chosen
    paths = np.tile(catalog.paths[is_inside.argmax()].astype(np.int64), (len(sizes), 1))
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    paths[:, chosen] = np.where(ranks == 0, number, len(catalog.names) + ranks - 1)
    for level in range(chosen + 1, paths.shape[1]):
        paths[:, level] = len(catalog.namings[level].names) + ranks
    total = catalog.sizes[is_inside].sum()
    shares = sizes / sizes.sum()
    all_sizes = np.append(catalog.sizes[~is_inside], (shares * total).round().astype(catalog.sizes.dtype))
    result = catalog.with_paths(np.vstack([catalog.paths[~is_inside], paths]), all_sizes)
    return result, Split(number, labeller, paths, shares)


def renamed(catalog: Catalog, names: Mapping[Any, Any], level: int | None) -> Catalog:
    if not isinstance(names, Mapping):
        raise TypeError(f"rename takes a dict from cluster numbers to names, got {type(names).__name__}")
    for cluster, name in names.items():
        if not (isinstance(name, str) and name.strip()):
            raise ValueError(f"the name of cluster {cluster!r} must be some text, got {name!r}")
    return catalog.named(
        {catalog.checked(cluster, level): name for cluster, name in names.items()}, None, level
    )
