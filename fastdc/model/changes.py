"""What became of a previous model's clusters in a refit, and which numbers the new ones get."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastdc import _core
from fastdc.runtime.state_file import storable


@storable
@dataclass(frozen=True)
class Changes:
    new: list[int]
    split: list[list[int]]  # an old number, and then its parts
    merged: list[list[int]]  # a surviving number, and then those that it absorbed
    vanished: list[int]

    def as_dict(self) -> dict[str, Any]:
        return {
            "new": list(self.new),
            "split": {number: parts for number, *parts in self.split},
            "merged": {number: absorbed for number, *absorbed in self.merged},
            "vanished": list(self.vanished),
        }

    def lines(self, names: Mapping[int, str], old_names: Mapping[int, str]) -> list[str]:
        """A sentence for each change. The names go by cluster number, and a cluster need not have one."""

        def listed(numbers: list[int], known: Mapping[int, str]) -> str:
            *others, last = (f"{n} ({known[n]})" if known.get(n) else str(n) for n in numbers)
            return f"{', '.join(others)} and {last}" if others else last

        return [
            *(f"Cluster {listed([n], names)} is new." for n in self.new),
            *(f"Cluster {listed([n], old_names)} split into {listed(to, names)}." for n, *to in self.split),
            *(f"Cluster {listed([n], names)} absorbed {listed(of, old_names)}." for n, *of in self.merged),
            *(f"Cluster {listed([n], old_names)} vanished." for n in self.vanished),
        ] or ["No cluster is new, and none split, merged or vanished."]


def carry_over(
    old: np.ndarray, novelty: np.ndarray, new: np.ndarray, live: np.ndarray, next_number: int
) -> tuple[np.ndarray, Changes]:
    count, both = int(new.max()) + 1, (old >= 0) & (new >= 0)
    size = max(count, next_number)
    shared = sparse.coo_array((np.ones(both.sum()), (new[both], old[both])), (size, size)).toarray()
    numbers = _core.hungarian(-shared)[:count].astype(np.int64)
    is_fresh = shared[np.arange(count), numbers] == 0
    numbers[is_fresh] = next_number + np.arange(is_fresh.sum())
    return numbers, Changes(numbers[is_fresh].tolist(), [], [], np.setdiff1d(live, numbers).tolist())
