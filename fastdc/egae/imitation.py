"""An encoder whose code begins as the start's partition, one coordinate a cluster."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fastdc.ops.ridge import ridge
from fastdc.start.edge_score import EdgeScore
from fastdc.start.voting import one_hot

_KEPT_SHARE = 0.97  # of the start's score, or else the features at that depth cannot express it
_RIDGE = 1e-5
_DEEPER = (2, 4, 8, 16)


class FirstLayer(NamedTuple):
    n_hops: int
    gain: float  # gives the smoothed features a mean square length of 1
    inputs: Tensor  # those, a constant and, if they do not suffice, the start's own memberships
    weights: Tensor


def imitate(scorer: EdgeScore, start: Tensor, n_clusters: int, n_hops: int | str) -> FirstLayer:
    """Fit the start by least squares at the paper's two hops, or at the first depth that keeps its score."""
    targets, wanted = one_hot(start, n_clusters), _KEPT_SHARE * scorer.score(start, n_clusters)
    scores = {}
    for ladder in [_DEEPER, (0,)] if isinstance(n_hops, str) else [(n_hops,)]:
        for depth, smoothed in scorer.graph.at_depths(scorer.features, ladder):
            gain, inputs = with_constant(smoothed)
            weights = least_squares(inputs, targets)
            scores[depth] = scorer.score((inputs @ weights).argmax(1), n_clusters)
            if scores[depth] >= wanted:
                return FirstLayer(depth, gain, inputs, weights)
    return with_memberships(scorer, start, n_clusters, max(scores, key=scores.__getitem__))


def with_memberships(scorer: EdgeScore, start: Tensor, n_clusters: int, n_hops: int | str) -> FirstLayer:
    """For a start that no linear map of the features can express: its memberships join the input."""
    depth = _DEEPER[0] if isinstance(n_hops, str) else n_hops
    gain, inputs = with_constant(scorer.graph.smooth(scorer.features, depth))
    weights = torch.cat([inputs.new_zeros(inputs.shape[1], n_clusters), torch.eye(n_clusters).to(inputs)])
    return FirstLayer(depth, gain, torch.cat([inputs, one_hot(start, n_clusters)], 1), weights)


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
