"""Whether the rows fall into groups at all. Any method cuts even one cloud into pieces that look coherent."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fastdc.features.profile import valley_depths
from fastdc.ops.nearest import smallest
from fastdc.runtime.state_file import storable
from fastdc.start.space import Space

_ROWS = 600
_NEIGHBORS = 8
_LEADING = 6  # components in which valleys are looked for
_VALLEY_ROWS = 4000
_CLUMPED = 0.35  # nats; uniform and heavy-tailed clouds have up to 0.25
_PERSISTENT, _BY_CHANCE = 0.8, 3.3  # pieces of a cloud stay below the first + the second / its dimension
_MATCHING_ROUNDS = 4


@storable
@dataclass(frozen=True)
class Structure:
    """Signs of groups, each scaled so that a single cloud stays below 1."""

    clumping: float  # how much closer neighbours are than in a Gaussian cloud of the same covariance
    valley: float  # whether the density dips along a line between clusters
    persistence: float  # how much harder the clusters are to split than to part
    dependence: str  # see `Geometry`
    links: float = 0.0  # in a graph, how far the edges follow groups

    @property
    def is_found(self) -> bool:
        return (
            self.dependence != "lattice"
            and max(self.clumping, self.valley, self.persistence, self.links) >= 1
        )


def find_structure(space: Space, labels: np.ndarray, persistence: float, seed: int) -> Structure:
    """`labels` are the best supported partition's, and `persistence` is its own."""
    generator = torch.Generator().manual_seed(seed)
    order = torch.randperm(len(space), generator=generator)[:_VALLEY_ROWS]
    points = space.points[order] - space.points[order].mean(0)
    axes = torch.linalg.eigh((points[:_ROWS].T @ points[:_ROWS]).double())[1].flip(1).float()
    points = points @ axes
    clumping, dimension = _clumping(points[:_ROWS], space.geometry.cosine, generator)
    valley = _has_valley(points[:, :_LEADING].numpy(), labels[order.numpy()])
    return Structure(
        clumping / _CLUMPED,
        float(valley),
        persistence / (_PERSISTENT + _BY_CHANCE / dimension),
        space.geometry.dependence,
    )


def _clumping(points: Tensor, cosine: bool, generator: torch.Generator) -> tuple[float, float]:
    """A matching cloud's entropy over the points', from neighbours' distances, and its dimension."""
    points = points[:, : len(points) - 1] - points[:, : len(points) - 1].mean(0)
    spreads = points.std(0)
    cloud = torch.randn(points.shape, generator=generator)
    cloud = torch.linalg.qr(cloud - cloud.mean(0)).Q
    for _ in range(
        _MATCHING_ROUNDS if cosine else 0
    ):  # a cloud on the sphere, with the points' spreads there
        cloud = torch.nn.functional.normalize(cloud * (spreads / cloud.std(0).clamp_min(1e-12)))
    cloud *= spreads / cloud.std(0).clamp_min(1e-12)
    count, floor = min(_NEIGHBORS, len(points) - 1), 1e-4 * float(spreads.norm()) + 1e-30
    own, other = (
        smallest(torch.cdist(rows, rows).fill_diagonal_(torch.inf), count)[0].clamp_min(floor).log()
        for rows in (points, cloud)
    )
    dimension = 1 / max(float((other[:, -1:] - other[:, :-1]).mean().nan_to_num(1)), 0.01)
    return dimension * float(other.mean() - own.mean()), dimension


def _has_valley(points: np.ndarray, labels: np.ndarray) -> bool:
    """Along the components, and from the largest cluster toward each of the next."""
    largest = np.argsort(-np.bincount(labels), kind="stable")[: min(_LEADING, len(np.unique(labels)))]
    means = np.array([points[labels == cluster].mean(axis=0) for cluster in largest])
    places = np.vstack([np.eye(points.shape[1]), means[1:] - means[0]]) @ points.T
    low, high = np.quantile(places, [0.005, 0.995], axis=1)[..., None]
    return bool(valley_depths(((places - low) / np.maximum(high - low, 1e-30)).clip(0, 1)).any())
