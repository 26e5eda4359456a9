"""How strange a row is, and when it is so strange that it belongs nowhere."""

import math

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import densify
from fastdc.data.rows import Rows
from fastdc.features.scaling import Scaling
from fastdc.ops.blocks import Results, by_row_blocks
from fastdc.start.kmeans import cluster_means, lloyd

_CELLS = 32
_MIN_CELL = 10
_TWIN_ROWS = 1000
_HELD_OUT = 5  # one row in so many
_FADING = 0.75  # the flattery falls with this power of the rows
_FAR_OUT = 3.5  # robust standard deviations
_NULL_TAIL = 0.005


def fit_prototypes(rows: Tensor, labels: Tensor) -> Tensor:
    """The clusters' means, and then the means of smaller cells, which follow a curved cluster's shape."""
    names, labels = labels.unique(return_inverse=True)
    means = cluster_means(rows, labels, len(names))[0]
    cells = lloyd(rows, rows[:: math.ceil(len(rows) / _CELLS)], max_iter=3, rough=True).labels
    cell_means, sizes = cluster_means(rows, cells, _CELLS)
    # A cell of few rows would vouch for outliers, and would all but store a training row.
    return torch.cat([means, cell_means.where(sizes[:, None] >= _MIN_CELL, means[labels.mode().values])])


def gaps(points: Tensor, prototypes: Tensor, needs_two: bool = True) -> Tensor:
    """The mean square distance to the nearest prototype.

    A batch of like anomalies can have a cell to itself, so a cell counts only together with the next prototype.
    """
    norms, n_means = prototypes.square().sum(1), len(prototypes) - _CELLS

    def nearest(block: Tensor) -> Results:
        scores = torch.addmm(norms, block, prototypes.T, alpha=-2)
        best = scores.amin(1)
        if needs_two:
            second = scores.masked_fill(scores == best[:, None], torch.inf).amin(1)
            best = torch.minimum((best + second) / 2, scores[:, :n_means].amin(1))
        return ((best + block.square().sum(1)).clamp_min_(0) / block.shape[1],), ()

    return by_row_blocks(nearest, max(prototypes.shape), points)[0][0]


def flattery(rows: Rows, labels: Tensor, scaling: Scaling, n_fitted: int) -> float:
    """How much less strange rows seem for having been fitted on: a twin is fitted without some, and tried on them."""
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
        gaps(points, fit_prototypes(points[is_seen], labels[chosen[is_seen]])) + unseen.cpu()
    ).numpy()
    excess = np.median(strangeness[~is_seen]) - np.median(strangeness[is_seen])
    is_real = (
        abs(excess)
        > 2.5 * np.subtract(*np.quantile(strangeness[is_seen], [0.75, 0.25])) / (~is_seen).sum() ** 0.5
    )
    return float(excess * is_real * (is_seen.sum() / n_fitted) ** _FADING)


def halfway_to_noise(points: Tensor, prototypes: Tensor, seed: int) -> float:
    """What to add to a typical row's strangeness to get half way to rows whose components are shuffled.

    Angles cannot be far out, so there this is the limit. It is infinite unless those rows are all beyond it.
    """
    order = torch.rand(points.shape, generator=torch.Generator().manual_seed(seed)).argsort(0)
    own, shuffled = gaps(points, prototypes).median(), gaps(points.gather(0, order), prototypes)
    halfway = (own + shuffled.median()) / 2
    return float(halfway - own) if shuffled.quantile(_NULL_TAIL) > halfway else math.inf


def noise_limits(strangeness: np.ndarray, labels: np.ndarray, n_clusters: int, halfway: float) -> np.ndarray:
    """For each cluster, the strangeness above which a row is noise: far out both in the cluster and overall."""

    def far_out(values: np.ndarray) -> float:
        middle, upper = np.sqrt(np.quantile(values, [0.5, 0.8413]))  # one standard deviation apart
        return float(middle + _FAR_OUT * (upper - middle)) ** 2

    overall, ceiling = far_out(strangeness), float(np.median(strangeness)) + halfway
    groups = np.split(
        strangeness[np.argsort(labels, kind="stable")],
        np.bincount(labels, minlength=n_clusters).cumsum()[:-1],
    )
    return np.array(
        [max(min(max(far_out(own), overall), ceiling), own.min()) if len(own) else overall for own in groups]
    )
