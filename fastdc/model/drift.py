"""Whether new rows fit a model as well as its own did."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import xlogy

from fastdc.data.blocks import Block, densify, multiply
from fastdc.model.outliers import noise_limits
from fastdc.runtime.state_file import storable
from fastdc.start.comparison import Comparison, group_sums

Inputs = Callable[[np.ndarray], Block]  # from row numbers to those rows, scaled as the model scales them

_ROWS, _ROWS_PER_CLUSTER = 8192, 100  # more would add little to the evidence
_ROWS_PER_QUANTILE = 2  # a guess, for a model that does not say how many rows it had
_WIDTH = 64
_RANKS = np.array([0.25, 0.5, 0.75, 0.9, 0.97])  # between a cluster's bands of strangeness
_FEWEST_ROWS = 5  # in a cluster whose mean is stored
_TINY = 1e-3  # a square that is mere rounding; the rows have a mean square of 1
_CLEAR = 2.0  # standard errors


@storable
@dataclass(frozen=True)
class Reference:
    """How a model's own rows lay in each of its clusters. `labels` are always the network's, before edits."""

    sizes: np.ndarray
    edges: np.ndarray  # (clusters, bands − 1) of strangeness
    scores: np.ndarray  # (clusters, bands)
    limits: np.ndarray  # the strangeness above which a row belongs nowhere
    whitening: np.ndarray  # (width, width); with no columns, only the strangeness is known
    means: np.ndarray  # (clusters, width) whitened
    leanings: np.ndarray  # (clusters, width) the mean of the rows' directions
    likeness: np.ndarray  # see `Comparison`

    @classmethod
    def of(
        cls, strangeness: np.ndarray, labels: np.ndarray, inputs: Inputs, flattery: float, halfway: float
    ) -> "Reference":
        """See `outliers` for `flattery` and `halfway`."""
        count = int(labels.max()) + 1
        rows = _sample(len(labels), count)
        strangeness, labels, points = strangeness[rows], labels[rows], _narrowed(inputs(rows))
        plain = cls._of_strangeness(strangeness, labels, count, flattery, halfway)
        is_known, width = plain.sizes >= _FEWEST_ROWS, points.shape[1]

        def averaged(values: np.ndarray) -> np.ndarray:
            factors = is_known / plain.sizes.clip(1)
            return group_sums(values, labels, count) * factors.astype(np.float32)[:, None]

        means = averaged(points)
        offsets = (points - means[labels])[is_known[labels]]
        scatter = offsets.T @ offsets / max(len(offsets), 1)
        # Half way to white, because the thinnest directions hold little but noise.
        values, axes = np.linalg.eigh(scatter + (scatter.trace() / max(width, 1) + _TINY) * np.eye(width))
        whitening = (axes / np.sqrt(values)).astype(np.float32)
        placed = replace(plain, whitening=whitening, means=means @ whitening, leanings=np.zeros_like(means))
        directions = placed._directions(points, labels)
        leanings = averaged(directions)
        by_cluster = (directions - leanings[labels])[np.argsort(labels, kind="stable")]
        likeness = [_likeness(own) for own in np.split(by_cluster, plain.sizes.cumsum()[:-1])]
        return replace(placed, leanings=leanings, likeness=np.array(likeness))

    @classmethod
    def from_quantiles(cls, table: np.ndarray) -> "Reference":
        """For a model file that holds no reference. It notices only gross changes."""
        rows = table.repeat(_ROWS_PER_QUANTILE)
        return cls._of_strangeness(rows, np.zeros(len(rows), np.int64), 1, 0.0, math.inf)

    def compare(
        self, strangeness: np.ndarray, labels: np.ndarray, inputs: Inputs, rows: np.ndarray
    ) -> Comparison:
        """Of those `rows`, in their order. `strangeness` and `labels` are given for all."""
        labels = self._clusters(labels[rows])
        points = _narrowed(inputs(rows)) if self.whitening.size else np.empty((len(rows), 0), np.float32)
        scores = self.scores[labels, _bands(strangeness[rows], labels, self.edges)]
        return Comparison(
            rows, labels, scores, self._directions(points, labels), self.sizes + 1, self.likeness
        )

    def n_nowhere(self, strangeness: np.ndarray, labels: np.ndarray) -> int:
        return int((strangeness > self.limits[self._clusters(labels)]).sum())

    @classmethod
    def _of_strangeness(
        cls, strangeness: np.ndarray, labels: np.ndarray, count: int, flattery: float, halfway: float
    ) -> "Reference":
        sizes = np.bincount(labels, minlength=count)
        places = (sizes.cumsum() - sizes)[:, None] + np.ceil(sizes[:, None] * _RANKS).astype(int) - 1
        edges = strangeness[np.lexsort((strangeness, labels))][places] + _TINY
        counts = group_sums(np.eye(len(_RANKS) + 1)[_bands(strangeness, labels, edges)], labels, count)
        counts[:, -1] += 1  # the chance that a new row is stranger than all
        # A band's score is the mean in it of −log(the share of stranger rows) − 1, which stresses the tail.
        above = counts[:, ::-1].cumsum(1)[:, ::-1] / (sizes[:, None] + 1)
        shares = counts / (sizes[:, None] + 1)
        areas = np.diff(xlogy(above, above), append=0)
        scores = np.divide(areas, shares, out=-np.log(above) - 1, where=counts > 0).astype(np.float32)
        limits = noise_limits(strangeness, labels, count, halfway) + max(flattery, _TINY)
        nothing = np.empty((count, 0), np.float32)
        return cls(sizes, edges + flattery, scores, limits, nothing[:0], nothing, nothing, np.ones(count))

    def _clusters(self, labels: np.ndarray) -> np.ndarray:
        """A reference made from quantiles has one for all rows."""
        return np.minimum(labels, len(self.sizes) - 1).astype(np.int64)

    def _directions(self, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Without the part along the line to the middle of all rows.

        Principal components stretch the rows that they were fitted on, so any others lean inwards.
        """
        outward = _unit(self.means - self.sizes @ self.means / self.sizes.sum()).astype(np.float32)[labels]
        offsets = points @ self.whitening - self.means[labels]
        offsets -= outward * (offsets * outward).sum(1, keepdims=True)
        return (_unit(offsets) - self.leanings[labels]) * (self.sizes >= _FEWEST_ROWS)[labels, None]


class Drift(NamedTuple):
    is_clear: bool  # the rows fit clearly worse than the model's own did
    n_rows: int
    n_nowhere: int
    misfit: float  # the evidence for `is_clear`, in standard errors

    def message(self) -> str:
        verb = "belongs" if self.n_nowhere == 1 else "belong"
        nowhere = f"{self.n_nowhere:,} of {self.n_rows:,} {verb} nowhere"
        if not self.is_clear:
            return f"These rows show no clear drift from the model's own, and {nowhere}."
        return (
            f"These rows fit the model clearly worse than its own did, and {nowhere}. "
            "They may hold a new group, which a refit would find."
        )


def drift(strangeness: np.ndarray, labels: np.ndarray, inputs: Inputs, reference: Reference) -> Drift:
    n = len(labels)
    rows = _sample(n, len(reference.sizes))
    misfit = reference.compare(strangeness, labels, inputs, rows).misfit() if n >= _FEWEST_ROWS else 0.0
    return Drift(misfit > _CLEAR, n, reference.n_nowhere(strangeness, labels), misfit)


def _sample(n_rows: int, n_clusters: int) -> np.ndarray:
    size = min(n_rows, max(_ROWS, _ROWS_PER_CLUSTER * n_clusters))
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def _narrowed(block: Block) -> np.ndarray:
    """Wide rows are projected at random, by a generator whose numbers NumPy has promised never to change."""
    if block.shape[1] <= _WIDTH:
        return densify(block).float().numpy(force=True)
    axes = np.random.RandomState(0).standard_normal((block.shape[1], _WIDTH)) / block.shape[1] ** 0.5
    return multiply(block, torch.from_numpy(axes).float()).numpy()


def _bands(strangeness: np.ndarray, labels: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return (strangeness[:, None] > edges[labels]).sum(1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    squares = np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)  # a wild row's would overflow
    return vectors * ((squares[:, None] + _TINY) ** -0.5).astype(np.float32)


def _likeness(directions: np.ndarray) -> float:
    """The root mean square product of two of them, and at least that of directions drawn evenly."""
    n, width = directions.shape
    if n < _FEWEST_ROWS or width == 0:
        return 1.0
    total = np.square(directions.T @ directions).sum() - np.square(np.square(directions).sum(1)).sum()
    return float(max(total / (n * (n - 1)), 1 / width) ** 0.5)
