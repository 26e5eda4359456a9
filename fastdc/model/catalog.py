"""The clusters as users see them: their numbers, names and figures."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from fastdc.model.naming import Naming
from fastdc.runtime.state_file import storable


@storable
@dataclass(frozen=True)
class Catalog:
    """All that follows `chosen` is indexed by cluster number, and is blank for a number that was retired."""

    paths: np.ndarray  # (groups of rows, levels) the group's cluster at each level
    sizes: np.ndarray  # of those groups; NaN in a model of format 1
    chosen: int  # the level of `labels_`
    namings: list[Naming]  # one for each level
    stability: np.ndarray
    centers: np.ndarray
    typical_rows: list[np.ndarray]

    @classmethod
    def unnamed(
        cls, paths: np.ndarray, sizes: np.ndarray, chosen: int, n_numbers: int, width: int
    ) -> "Catalog":
        """With no figures yet, and names such as "cluster 3"."""
        counts = [
            n_numbers if level == chosen else count + 1 for level, count in enumerate(paths.max(axis=0))
        ]
        blank = cls(
            paths,
            sizes,
            chosen,
            [Naming([""] * count, [""] * count) for count in counts],
            np.full(n_numbers, np.nan, np.float32),
            np.full((n_numbers, width), np.nan, np.float32),
            [np.empty(0, np.int64)] * n_numbers,
        )
        for level in range(paths.shape[1]):
            blank = blank.named(dict.fromkeys(blank.numbers(level).tolist(), ""), level=level)
        return blank

    @property
    def counts(self) -> list[int]:
        return [len(self.numbers(level)) for level in range(len(self.namings))]

    @property
    def names(self) -> list[str]:
        return self.namings[self.chosen].names

    @property
    def label_type(self) -> np.dtype:
        most = max(len(naming.names) for naming in self.namings)
        return np.result_type(np.int16, np.min_scalar_type(-most))

    def numbers(self, level: int | None = None) -> np.ndarray:
        return np.unique(self.paths[:, self.level(level)])

    def level(self, level: int | None) -> int:
        count = len(self.namings)
        if level is not None and not (isinstance(level, Integral) and -count <= level < count):
            raise ValueError(
                f"level must be from 0 to {count - 1}, as levels_ has {count} entries; got {level!r}"
            )
        return self.chosen if level is None else level % count

    def checked(self, cluster: Any, level: int | None = None) -> int:
        numbers = self.numbers(level).tolist()
        if isinstance(cluster, bool) or not isinstance(cluster, Integral) or cluster not in numbers:
            gaps = ", except those that were retired" if len(numbers) <= numbers[-1] - numbers[0] else ""
            raise ValueError(
                f"there is no cluster {cluster!r}; the numbers run from {numbers[0]} to {numbers[-1]}{gaps}"
            )
        return int(cluster)

    def summary(self, level: int | None = None) -> dict[str, Any]:
        level, numbers = self.level(level), self.numbers(level)
        naming = self.namings[level]
        return {
            "cluster": numbers,
            "name": [naming.names[number] for number in numbers],
            "size": np.bincount(self.paths[:, level], self.sizes)[numbers].astype(self.sizes.dtype),
            "stability": self.stability[numbers] if level == self.chosen else np.full(len(numbers), np.nan),
            "marks": [naming.marks[number] for number in numbers],
        }

    def named(
        self, names: Mapping[int, str], marks: Mapping[int, str] | None = None, level: int | None = None
    ) -> "Catalog":
        """An empty name becomes "cluster 3". Another cluster of the same name gets its number added."""
        level, namings, taken = self.level(level), list(self.namings), set(names.values()) - {""}
        old, marks = namings[level], marks or {}
        kept = [f"{name} ({number})" if name in taken else name for number, name in enumerate(old.names)]
        namings[level] = Naming(
            [names[at] or f"cluster {at}" if at in names else name for at, name in enumerate(kept)],
            [marks.get(at, line) for at, line in enumerate(old.marks)],
        )
        return replace(self, namings=namings)

    def described(
        self, numbers: Any, stability: Any, centers: Any, typical_rows: list[np.ndarray]
    ) -> "Catalog":
        """With these figures for the clusters of these numbers."""
        result = replace(self, stability=self.stability.copy(), centers=self.centers.copy())
        result.stability[numbers], result.centers[numbers] = stability, centers
        given = dict(zip(numbers, typical_rows, strict=True))
        return replace(
            result, typical_rows=[given.get(at, rows) for at, rows in enumerate(self.typical_rows)]
        )

    def with_paths(self, paths: np.ndarray, sizes: np.ndarray) -> "Catalog":
        """Clusters that are on no path any more go blank, and those that are new are unnamed."""
        n_numbers = max(len(self.stability), paths[:, self.chosen].max() + 1)
        result = Catalog.unnamed(paths, sizes, self.chosen, n_numbers, self.centers.shape[1])
        for level, naming in enumerate(self.namings):
            kept = np.intersect1d(self.numbers(level), paths[:, level]).tolist()
            result = result.named(
                {n: naming.names[n] for n in kept}, {n: naming.marks[n] for n in kept}, level
            )
            if level == self.chosen:
                typical = [self.typical_rows[number] for number in kept]
                result = result.described(kept, self.stability[kept], self.centers[kept], typical)
        return result
