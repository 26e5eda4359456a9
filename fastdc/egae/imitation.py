"""An encoder whose code begins as the start's partition, one coordinate a cluster."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from fastdc.data.blocks import Block, multiply
from fastdc.egae.network import Anchors, Memberships
from fastdc.graph.smoothing import Graph
from fastdc.ops.components import principal_axes
from fastdc.ops.kmeans import cluster_means, lloyd
from fastdc.ops.ridge import ridge
from fastdc.start.edge_score import EdgeScore
from fastdc.start.partition import Partition
from fastdc.start.voting import one_hot

_KEPT_SHARE = 0.97  # of the start's quality, or else the features at that depth cannot express it
_RIDGE = 1e-5
_DEPTHS = (2, 4, 8, 16)
_MOST_ANCHORS, _ROWS_PER_ANCHOR, _FEWEST_ROWS = 512, 6, 2
_ANCHORED_ROWS, _SPARSE_WIDTH = 20_000, 128
_LLOYD_STEPS = 3
_REACH = 0.5  # of the mean square distance to the nearest anchor
_SHARPNESS = 10.0  # the log odds of a row that is fitted exactly


class FirstLayer(NamedTuple):
    n_hops: int
    keeps_own: bool
    gain: float  # gives the smoothed features a mean square length of 1
    inputs: Tensor  # those, a constant and, if they do not suffice, the start's own memberships
    weights: Tensor


def imitate(score: EdgeScore, start: Partition, n_hops: int | str) -> FirstLayer:
    """Fit the start by least squares, at the first depth from two hops up that keeps its quality."""
    labels, graph = start.labels.to(score.features.device), score.graph
    targets, wanted = one_hot(labels, start.n_clusters), _KEPT_SHARE * score(labels).quality(start.trust)
    depths = (n_hops,) if isinstance(n_hops, int) else (0,) if start.trust == "features" else _DEPTHS
    tried = {}
    for depth, keeps_own in product(depths, (False, True)):
        gain, inputs = with_constant(graph.smooth(score.features, depth, keeps_own))
        weights = least_squares(inputs, targets)
        tried[depth, keeps_own] = float(score((inputs @ weights).argmax(1)).quality(start.trust))
        if tried[depth, keeps_own] >= wanted:
            return FirstLayer(depth, keeps_own, gain, inputs, weights)
    return with_memberships(graph, score.features, start, *max(tried, key=tried.__getitem__))


def with_memberships(
    graph: Graph, features: Tensor, start: Partition, n_hops: int | str, keeps_own: bool = False
) -> FirstLayer:
    """For a start that no linear map of the features can express: its memberships join the input."""
    depth, count = _DEPTHS[0] if isinstance(n_hops, str) else n_hops, start.n_clusters
    members = one_hot(start.labels.to(features.device), count)
    gain, inputs = with_constant(graph.smooth(features if features.shape[1] else members, depth, keeps_own))
    weights = torch.cat([inputs.new_zeros(inputs.shape[1], count), torch.eye(count).to(inputs)])
    return FirstLayer(depth, keeps_own, gain, torch.cat([inputs, members], 1), weights)


def fit_memberships(rows: Block, labels: Tensor, n_clusters: int) -> Memberships:
    """By least squares, from the rows and their nearness to anchors."""
    axes = None if isinstance(rows, Tensor) else principal_axes(rows, _SPARSE_WIDTH)[1]
    rows = rows if axes is None else multiply(rows, axes)
    few = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:_ANCHORED_ROWS]
    rows, labels = rows[few], labels[few]
    found = lloyd(
        rows, rows[: min(_MOST_ANCHORS, len(rows) // _ROWS_PER_ANCHOR + 1)], _LLOYD_STEPS, rough=True
    )
    cells = (found.labels * len(rows) + labels).unique(return_inverse=True)[1]
    means, sizes = cluster_means(rows, cells, int(cells.max()) + 1)
    # An anchor of one row would give that row away in the model's file.
    kept = sizes.argsort(descending=True, stable=True)[
        : min(int((sizes >= _FEWEST_ROWS).sum()), 2 * _MOST_ANCHORS)
    ]
    anchors = Anchors(means[kept], _REACH * found.inertia / len(rows) or 1.0)
    weights, bias = ridge(anchors.widen(rows), one_hot(labels, n_clusters), _RIDGE)
    return Memberships(anchors, _SHARPNESS * weights, _SHARPNESS * bias, axes)


def least_squares(inputs: Tensor, targets: Tensor) -> Tensor:
    """For `inputs` whose last column is the constant."""
    weights, bias = ridge(inputs[:, :-1], targets, _RIDGE)
    return torch.cat([weights, bias[None]])


def as_layers(weights: Tensor, widths: Sequence[int]) -> list[Tensor]:
    """Layers of these widths whose code repeats the columns of `weights` in turn, with the same Z Zᵀ."""
    count = weights.shape[1]
    sources = [torch.arange(width, device=weights.device) % count for width in widths]
    copies = [torch.nn.functional.normalize(one_hot(source, count).T) for source in sources]
    return [before.T @ after for before, after in zip([weights.T, *copies], copies, strict=False)]


def with_constant(smoothed: Tensor) -> tuple[float, Tensor]:
    gain = len(smoothed) ** 0.5 / (float(torch.linalg.vector_norm(smoothed, dim=1).norm()) or 1)
    inputs = torch.nn.functional.pad(smoothed, (0, 1), value=1)
    inputs[:, :-1] *= gain
    return gain, inputs
