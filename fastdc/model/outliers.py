"""How strange a row is, and when it is so strange that it belongs nowhere."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import densify
from fastdc.data.rows import Rows
from fastdc.features.scaling import Scaling
from fastdc.ops.blocks import Results, by_row_blocks
from fastdc.ops.kmeans import cluster_means, lloyd
from fastdc.ops.nearest import two_smallest
from fastdc.runtime.state_file import storable

_CELLS = 32
_MIN_CELL = 10
_RARE_SHARE, _RARE_SHARE_OF_MEAN = 0.02, 0.25  # a small cluster is below both
_TWIN_ROWS = 1000
_HELD_OUT = 5  # one row in so many
_SIGNIFICANT = 2.5  # in quartile ranges over the root of the rows: about 2.7 standard errors
_FADING = 0.75  # the flattery falls with this power of the rows
_FAR_OUT = 4.0  # robust standard deviations
_NULL_TAIL = 0.005


@storable
@dataclass(frozen=True)
class Prototypes:
    """Means of many scaled rows each."""

    means: Tensor
    n_sure: int  # the first so many are those of large clusters
    places: Tensor | None = None  # of each cluster's own mean

    @classmethod
    def fit(cls, rows: Tensor, labels: Tensor) -> "Prototypes":
        """The clusters' means, and the means of smaller cells, which follow a curved cluster's shape."""
        names, labels = labels.unique(return_inverse=True)
        means, sizes = cluster_means(rows, labels, len(names))
        is_large = sizes >= len(rows) * min(_RARE_SHARE, _RARE_SHARE_OF_MEAN / len(sizes))
        rows = rows[is_large[labels]]
        cells = lloyd(rows, rows[:: math.ceil(len(rows) / _CELLS)], max_iter=3, rough=True).labels
        cell_means, cell_sizes = cluster_means(rows, cells, _CELLS)
        # A cell of few rows would all but store a training row.
        cell_means = cell_means.where(cell_sizes[:, None] >= _MIN_CELL, means[sizes.argmax()])
        order = (~is_large).argsort(stable=True)
        return cls(torch.cat([means[order], cell_means]), int(is_large.sum()), order.argsort())

    def gaps(self, points: Tensor) -> Tensor:
        return self.measure(points, None)[0]

    def measure(self, points: Tensor, labels: Tensor | None) -> tuple[Tensor, Tensor]:
        """The mean square distance to the nearest prototype, and how contested each row's label is.

        A batch of like anomalies can have a cell or a small cluster to itself. So those count only together
        with the next nearest prototype. A label is wholly contested if another cluster's mean is as near.
        """
        norms, weights = self.means.square().sum(1), -2 * self.means.T

        def nearest(block: Tensor, labels: Tensor | None = None) -> Results:
            scores, lengths = torch.mm(block, weights).add_(norms), block.square().sum(1)
            (_, first, second), sure = two_smallest(scores), scores[:, : self.n_sure].amin(1)
            gaps = (torch.minimum((first + second) / 2, sure) + lengths).clamp_min_(0) / block.shape[1]
            if labels is None or self.places is None:
                return (gaps, torch.zeros_like(gaps)), ()
            places = self.places[labels, None]
            own = scores.gather(1, places)[:, 0] + lengths
            rival = scores.scatter_(1, places, torch.inf)[:, : len(self.places)].amin(1) + lengths
            return (gaps, (own / rival).nan_to_num_(1).clamp_(0, 1)), ()

        given = (points,) if labels is None else (points, labels)
        (gaps, contested), _ = by_row_blocks(nearest, max(self.means.shape) // 4 + 1, *given)
        return gaps, contested


def flattery(rows: Rows, labels: Tensor, scaling: Scaling, n_fitted: int) -> float:
    """How much less strange rows seem for having been fitted on: by a twin tried on unseen rows."""
    if not 2 * _HELD_OUT <= n_fitted <= 10 * _TWIN_ROWS:
        return 0.0
    chosen = np.arange(len(rows))[:: math.ceil(len(rows) / _TWIN_ROWS)]
    is_seen = np.arange(len(chosen)) % _HELD_OUT != _HELD_OUT // 2
    block = rows.subset(chosen).take()
    twin = scaling.with_axes_from(
        block[np.flatnonzero(is_seen)], scaling.width(rows) * (scaling.axes is not None)
    )
    points, unseen = twin.apply_with_loss(block)
    points = densify(points).cpu()
    strangeness = (
        Prototypes.fit(points[is_seen], labels[chosen[is_seen]]).gaps(points) + unseen.cpu()
    ).numpy()
    excess = np.median(strangeness[~is_seen]) - np.median(strangeness[is_seen])
    is_real = (
        abs(excess)
        > _SIGNIFICANT
        * np.subtract(*np.quantile(strangeness[is_seen], [0.75, 0.25]))
        / (~is_seen).sum() ** 0.5
    )
    return float(excess * is_real * (is_seen.sum() / n_fitted) ** _FADING)


def halfway_to_noise(points: Tensor, prototypes: Prototypes, seed: int) -> float:
    """What to add to a typical row's strangeness to get half way to rows whose components are shuffled.

    Angles cannot be far out, so there this is the limit.
    Where the two kinds of row overlap, it is all the way.
    """
    generator, (n, width) = torch.Generator().manual_seed(seed), points.shape
    order = (torch.arange(n)[:, None] + torch.randint(n, (width,), generator=generator)) % n
    points = points[torch.randperm(n, generator=generator)]  # so that shifting a column shuffles it
    own, shuffled = prototypes.gaps(points), prototypes.gaps(points.gather(0, order))
    limit = (own.median() + shuffled.median()) / 2
    if shuffled.quantile(_NULL_TAIL) <= limit:
        limit = torch.maximum(shuffled.median(), own.quantile(1 - _NULL_TAIL))
    return float(limit - own.median())


def noise_limits(strangeness: np.ndarray, labels: np.ndarray, n_clusters: int, halfway: float) -> np.ndarray:
    """For each cluster, the strangeness above which a row is noise: far out in it and overall."""

    def far_out(values: np.ndarray) -> float:
        lower, middle, upper = np.sqrt(np.quantile(values, [0.1587, 0.5, 0.8413]))  # a deviation apart
        return (
            float(middle + _FAR_OUT * min(upper - middle, 2 * (middle - lower))) ** 2
        )  # much noise inflates `upper`

    overall, ceiling = far_out(strangeness), float(np.median(strangeness)) + halfway
    groups = np.split(
        strangeness[np.argsort(labels, kind="stable")],
        np.bincount(labels, minlength=n_clusters).cumsum()[:-1],
    )
    return np.array(
        [max(min(max(far_out(own), overall), ceiling), own.min()) if len(own) else overall for own in groups]
    )
