"""The rows as the start sees them: as points, and as the nodes of two graphs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.features.scaling import Scaling
from fastdc.graph.weights import average_over_neighbors, symmetric_graph, wide_graph

LATTICE = 0.1  # the coarse columns' share of the variance
_ROWS = 2000
_HOPS = 3
CLEAN_CUT = 0.003  # a conductance below this is as good as none
_UNSEEN_DOUBT, _COARSE_DOUBT = 0.1, 0.3


class Geometry(NamedTuple):
    cosine: bool  # the points lie on a sphere
    unseen_share: float = 0.0  # of the rows' variance, outside the points' components
    coarse_share: float = 0.0  # of it, in columns of a few values
    dependence: str = (
        "shared"  # or, if no column says anything of another: "none", or "lattice" if some are coarse
    )
    has_given_graph: bool = False

    @classmethod
    def of(cls, scaling: Scaling, has_given_graph: bool) -> "Geometry":
        dependence = (
            "shared" if scaling.is_shared else "lattice" if scaling.coarse_share > LATTICE else "none"
        )
        return cls(
            scaling.metric == "cosine",
            scaling.unseen_share,
            scaling.coarse_share,
            dependence,
            has_given_graph,
        )

    @property
    def clean_cut(self) -> float:
        """Noisy rows have stray neighbours, and any border between two values of a flag cuts no edge."""
        return CLEAN_CUT + _UNSEEN_DOUBT * self.unseen_share + _COARSE_DOUBT * self.coarse_share

    @property
    def distrust(self) -> float:
        """From 0 to 1, how much less a row's own neighbours say than the clusters' means do."""
        return min(1.0, self.unseen_share + self.coarse_share)


@dataclass(frozen=True)
class Space:
    points: Tensor
    smooth: Tensor  # each point averaged over its neighbours, less the mean of all
    variance: float  # of `smooth`
    graphs: tuple[sparse.csr_array, sparse.csr_array]  # the near and the wide one
    geometry: Geometry
    copies: np.ndarray  # how many rows each point stands for, with a mean of 1

    @classmethod
    def of(
        cls, points: Tensor, neighbors: Tensor, geometry: Geometry, copies: np.ndarray, seed: int
    ) -> "Space":
        smooth = average_over_neighbors(points, neighbors, _HOPS)
        smooth = torch.nn.functional.normalize(smooth) if geometry.cosine else smooth
        weights = torch.from_numpy(copies).float()
        smooth = smooth - weights @ smooth / len(smooth)
        near, wide = symmetric_graph(neighbors.numpy()), wide_graph(points, seed)
        if copies.min() < copies.max():
            roots = sparse.diags_array(np.sqrt(copies, dtype=np.float32))
            near, wide = roots @ near @ roots, roots @ wide @ roots
        variance = float(weights @ smooth.square().sum(1)) / len(smooth)
        return cls(points, smooth, variance or 1.0, (near, wide), geometry, copies)

    @cached_property
    def dimension(self) -> float:
        """How many directions the variance spreads over."""
        few = self.points[:: -(-len(self) // _ROWS)]
        few = few - few.mean(0)
        scatter = (few.T @ few).double()
        return max(float(scatter.trace().square() / scatter.square().sum().clamp_min(1e-300)), 1.0)

    def __len__(self) -> int:
        return len(self.points)
