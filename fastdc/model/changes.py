"""What became of a previous model's clusters in a refit, and which numbers the new ones get."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fastdc import _core
from fastdc.runtime.state_file import storable
from fastdc.start.comparison import LIKELY, Comparison
from fastdc.start.voting import cross_table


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
    old: np.ndarray, comparison: Comparison, new: np.ndarray, live: np.ndarray, next_number: int
) -> tuple[np.ndarray, Changes]:
    """Each new cluster's number, and the account of what changed.

    `old` and `new` label all rows, with -1 for noise. `old` uses the `live` numbers, and `new` has no gaps.
    A cluster that succeeds no old one is numbered from `next_number` up.
    """
    count, live = int(new.max()) + 1, np.sort(live)
    places = np.where(old < 0, -1, live.searchsorted(old))
    table = cross_table(new + 1, places + 1, max(count, len(live)) + 1)[1 : count + 1, : len(live) + 1]
    shared, sizes = table[:, 1:], table.sum(1)
    is_unseen = 2 * table[:, 0] > sizes
    clusters = sparse.eye_array(count, count + 1, k=1, format="csr")
    is_unseen[list(comparison.new_groups(new[comparison.rows] + 1, clusters, LIKELY))] = True

    # An heir has most of the old cluster's rows, or has most of its own from there. An unseen group may
    # well outnumber the cluster that it fell into, so it needs both, and inherits only if nothing else can.
    has_most, is_mostly = 2 * shared > shared.sum(0), 2 * shared > sizes[:, None]
    claims = np.where(is_unseen[:, None], (has_most & is_mostly) / 2, (has_most | is_mostly) * shared)
    matched = _core.hungarian(-claims)
    is_heir = (matched >= 0) & (claims[np.arange(count), matched] > 0)
    numbers = np.where(is_heir, live[matched], next_number - 1 + (~is_heir).cumsum())

    is_part, parents = ~is_heir & ~is_unseen, live[shared.argmax(1)]
    split = [
        [parent, *numbers[numbers == parent].tolist(), *numbers[is_part & (parents == parent)].tolist()]
        for parent in np.unique(parents[is_part]).tolist()
    ]
    is_gone = ~np.isin(live, numbers)
    absorbed = (
        has_most & is_heir[:, None] & is_gone & ~comparison.has_dwindled(places[comparison.rows], len(live))
    )
    merged = sorted(
        [int(numbers[heir]), *live[absorbed[heir]].tolist()] for heir in np.flatnonzero(absorbed.any(1))
    )
    vanished = live[is_gone & ~absorbed.any(0)].tolist()
    return numbers, Changes(numbers[~is_heir & is_unseen].tolist(), split, merged, vanished)
