"""An encoder whose code begins as the start's partition, one coordinate a cluster."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fastdc.data.rows import NUMBERS_PER_CHUNK
from fastdc.start.edge_score import Evidence
from fastdc.start.voting import one_hot

_KEPT_SHARE = 0.97  # of the start's score, or else the features at that depth cannot express it
_RIDGE = 1e-5
_DEEPER = (2, 4, 8, 16)


class Imitation(NamedTuple):
    n_hops: int
    gain: float  # gives the smoothed features a mean square length of 1
    inputs: Tensor  # those, a constant and, if they do not suffice, the start's own memberships
    weights: Tensor


def imitate(evidence: Evidence, start: Tensor, n_clusters: int, n_hops: int | str) -> Imitation:
    """Fit the start by least squares at the paper's two hops, or at the first depth that keeps its score."""
    targets, wanted = one_hot(start, n_clusters), _KEPT_SHARE * evidence.score(start, n_clusters)
    scores = {}
    for ladder in [_DEEPER, (0,)] if isinstance(n_hops, str) else [(n_hops,)]:
        for depth, smoothed in evidence.graph.at_depths(evidence.features, ladder):
            gain, inputs = with_constant(smoothed)
            weights = least_squares(inputs, targets)
            scores[depth] = evidence.score((inputs @ weights).argmax(1), n_clusters)
            if scores[depth] >= wanted:
                return Imitation(depth, gain, inputs, weights)
    return with_memberships(evidence, start, n_clusters, max(scores, key=scores.__getitem__))


def with_memberships(evidence: Evidence, start: Tensor, n_clusters: int, n_hops: int | str) -> Imitation:
    """For a start that no linear map of the features can express: its memberships join the input."""
    depth = _DEEPER[0] if isinstance(n_hops, str) else n_hops
    gain, inputs = with_constant(evidence.graph.smooth(evidence.features, depth))
    weights = torch.cat([inputs.new_zeros(inputs.shape[1], n_clusters), torch.eye(n_clusters).to(inputs)])
    return Imitation(depth, gain, torch.cat([inputs, one_hot(start, n_clusters)], 1), weights)


def least_squares(inputs: Tensor, targets: Tensor) -> Tensor:
    size = max(256, NUMBERS_PER_CHUNK // inputs.shape[1])
    products = inputs.new_zeros(inputs.shape[1], inputs.shape[1] + targets.shape[1], dtype=torch.float64)
    for x, y in zip(inputs.split(size), targets.split(size), strict=True):
        products.addmm_(x.T.double(), torch.cat([x, y], 1).double())
    gram, right = products.split([inputs.shape[1], targets.shape[1]], 1)
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean())
    return torch.linalg.solve(gram, right).float()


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
