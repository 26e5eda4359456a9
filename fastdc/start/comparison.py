"""New rows beside those that a model was fitted on, cluster by cluster.

A group that the model never saw still lands in some clusters. It shows there in three ways: they hold more
than their share of rows, those rows are stranger, and they lean to one side.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

_COMMON_FLATTERY = 0.02, 250  # doubt about the mean score: a floor, and so much over the fitted rows
_OWN_FLATTERY = 0.02, 4  # the same for one cluster
_SLIGHT_LEAN = 0.001  # a squared lean that means nothing, however many rows show it
_MIXED_LEAN = 0.1  # and what is added to that if the mix of clusters has wholly changed
_EVEN_WEIGHT = 0.1  # of a cluster that did not grow, beside the share by which one did
_GROWTH = 0.2  # by how much a cluster's share may well change with no new group in it
_GUTTED = 0.05  # the share of a new group's rows that may come from the last half of an old cluster
_STRANGE = 1.0  # a score that about one row in ten exceeds
_MOST_NEW = 0.75  # of all rows, in one new group
_DWINDLED = 0.25  # of a cluster's former share
SURE = 6.0  # the evidence for a new group that is enough to add a cluster
LIKELY = 2.0  # and to fill one that was asked for


@dataclass(frozen=True)
class Comparison:
    """Where nothing has changed, `scores` and `directions` have a mean of 0 in each cluster."""

    rows: np.ndarray  # the numbers of the rows that are compared
    labels: np.ndarray  # their clusters in the model
    scores: np.ndarray  # how strange each is for its cluster, with a variance of about 1
    directions: np.ndarray  # (rows, width) in which each lies from its cluster's mean
    old_sizes: np.ndarray
    likeness: np.ndarray  # for each cluster, the root mean square product of two rows' directions

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.old_sizes))

    def misfit(self) -> float:
        """In standard errors, how much stranger and more lopsided the clusters are, above all the grown ones.

        Growth only weighs the evidence, since more rows of a known kind fit no worse.
        """
        sizes, old_sizes = np.maximum(self.sizes, 1), self.old_sizes
        weights = (1 - self._expected(len(self.rows)) / sizes).clip(0) + _EVEN_WEIGHT
        # Generalised least squares, as the clusters share one error: how much the fit flattered its own rows.
        precisions = (self.sizes > 0) / self._score_variances()
        common = precisions @ weights / (precisions.sum() + self._common_flattery() ** -2)
        contrast = precisions * (weights - common)
        stranger = contrast @ (self._sums(self.scores) / sizes) / np.sqrt(contrast @ weights)

        # The mean product of two different rows' directions estimates the squared lean without bias.
        products = np.square(self._sums(self.directions)).sum(1) - self._sums(
            np.square(self.directions).sum(1)
        )
        pairs = sizes * np.maximum(sizes - 1, 1)
        errors = 2**0.5 * self.likeness * (sizes / pairs + 1 / old_sizes) + self._slight_lean()
        contrast = (sizes > 1) * (weights / errors) ** 2
        if not (contrast.any() and self.directions.size):
            return float(stranger)
        leaning = contrast @ (products / pairs - 1 / old_sizes) / np.linalg.norm(contrast * errors)
        return float(stranger + leaning) / 2**0.5

    def new_groups(self, pieces: np.ndarray, candidates: sparse.csr_array, enough: float) -> Iterator[int]:
        """Disjoint candidates that the model seems not to have seen, surest first, on `enough` evidence.

        `pieces` labels the rows, and `candidates` (candidates, pieces) marks the pieces of each.
        The evidence is how far the clusters' sums come back to their past when the group is taken out,
        in squared standard errors. Taking out an old group moves them further away.
        """
        traces, departure = self._traces(pieces, candidates.shape[1])
        lengths = candidates.multiply(candidates @ (traces @ traces.T).toarray()).sum(axis=1)
        shape = candidates.shape[1], len(self.sizes)
        counts = candidates @ sparse.csr_array((np.ones(len(pieces)), (pieces, self.labels)), shape)
        # A group of nothing but strange rows can take a cluster's place.
        is_ordinary = self.scores <= max(np.median(self.scores), _STRANGE)
        is_strange = candidates @ np.bincount(pieces, is_ordinary - _GUTTED, shape[0]) < 0
        present, is_open = self.sizes, counts.sum(axis=1) < _MOST_NEW * len(pieces)
        while True:
            gains = 2 * (candidates @ (traces @ departure)) - lengths
            gains *= is_open & (is_strange | self._can_spare(counts, present))
            if gains[best := int(gains.argmax())] <= enough:
                return
            yield best
            taken = candidates[[best]].toarray()[0]
            departure, present = departure - taken @ traces, present - counts[[best]].toarray()[0]
            is_open &= candidates @ taken == 0

    def has_dwindled(self, groups: np.ndarray, count: int) -> np.ndarray:
        """Whether each group's rows are what is left of far larger clusters. Group -1 is left out."""
        before = (self._expected(len(self.rows)) / self.sizes.clip(1))[self.labels]
        return (np.bincount(groups + 1, _DWINDLED * before - 1, count + 1) >= 0)[1:]

    def _traces(self, pieces: np.ndarray, count: int) -> tuple[sparse.csr_array, np.ndarray]:
        """What each piece adds to the clusters' sums, and how far those have moved, in standard errors."""
        sizes, n_clusters = self.sizes.clip(1), len(self.sizes)
        noise = 1 / sizes + 1 / self.old_sizes
        variances = [
            noise + _GROWTH**2,
            self._score_variances() + self._common_flattery() ** 2,
            *[self.likeness * (noise + self._slight_lean())] * self.directions.shape[1],
        ]
        errors = (sizes * np.sqrt(variances)).T
        values = np.column_stack([np.ones_like(self.scores), self.scores, self.directions])
        keys, pairs = np.unique(pieces.astype(np.int64) * n_clusters + self.labels, return_inverse=True)
        owners, clusters = np.divmod(keys, n_clusters)
        blocks = group_sums(values, pairs, len(keys)) / errors[clusters]
        departure = group_sums(blocks, clusters, n_clusters)
        departure[:, 0] -= self._expected(len(pieces)) / errors[:, 0]
        entries = blocks[:, None], clusters, owners.searchsorted(np.arange(count + 1))
        return sparse.bsr_array(entries, (count, departure.size)).tocsr(), departure.ravel()

    def _can_spare(self, counts: sparse.csr_array, present: np.ndarray) -> np.ndarray:
        """Whether each group leaves the old clusters standing. `counts` are its rows in each of them."""
        sizes, taken = counts.sum(axis=1), counts.tocoo()
        halves = (present.sum() - sizes)[taken.row] * self._expected(1)[taken.col] / 2
        lacking = (halves - present[taken.col] + taken.data).clip(0, taken.data)
        return np.bincount(taken.row, lacking, len(sizes)) < _GUTTED * sizes

    def _expected(self, n_rows: int) -> np.ndarray:
        return n_rows * self.old_sizes / self.old_sizes.sum()

    def _slight_lean(self) -> float:
        """A cluster may hold several known classes, and then it leans when their mix changes.

        Clusters that shrank by more than chance show that it has.
        """
        shares, expected = self._expected(1), self._expected(len(self.rows))
        shortfalls = (1 - (self.sizes + np.sqrt(expected)) / expected).clip(0)
        return float(_SLIGHT_LEAN + _MIXED_LEAN * (shares @ shortfalls**2))

    def _score_variances(self) -> np.ndarray:
        floor, per_row = _OWN_FLATTERY
        return 1 / np.maximum(self.sizes, 1) + per_row / self.old_sizes + floor**2

    def _common_flattery(self) -> float:
        floor, per_row = _COMMON_FLATTERY
        return float(floor + per_row / self.old_sizes.sum())

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return group_sums(values, self.labels, len(self.old_sizes))


def group_sums(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    members = np.ones(len(groups), values.dtype), groups, np.arange(len(groups) + 1)
    return sparse.csc_array(members, (count, len(groups))) @ values
