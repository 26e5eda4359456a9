"""EGAE's encoder, Z = ReLU(Âʰ X W₁ W₂) (Eq. 5). Only its last layer is not linear."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, multiply
from fastdc.data.sparse_matrix import SparseMatrix
from fastdc.graph.smoothing import Graph
from fastdc.ops.sparse_product import sparse_product
from fastdc.runtime.state_file import storable

_BLOCK = 4096  # rows
_CELL_HOPS = 2


class SmoothedFeatures:
    """Âʰ X as a linear map. Dense rows are smoothed once; sparse ones would fill in, so stay as factors."""

    def __init__(self, features: Block, graph: Graph, n_hops: int) -> None:
        device = graph.degrees.device
        self.dense: Tensor | None = None
        self.factors: list[tuple[SparseMatrix, SparseMatrix]] = []  # each with its transpose
        if sparse.issparse(features):
            rows, columns = (SparseMatrix.from_scipy(matrix, device) for matrix in (features, features.T))
            self.factors = [(rows, columns), *[(graph.normalized, graph.normalized)] * n_hops]
        else:
            self.dense = graph.smooth(features.to(device), n_hops)

    def __matmul__(self, weights: Tensor) -> Tensor:
        product = weights if self.dense is None else self.dense @ weights
        for matrix, transposed in self.factors:
            product = sparse_product(matrix, transposed, product)
        return product


@storable
@dataclass(frozen=True)
class Anchors:
    """Means of small groups of rows. A row's nearness to them lets a linear map follow curved clusters."""

    means: Tensor
    reach: float  # a squared distance

    def widen(self, rows: Tensor) -> Tensor:
        closeness = torch.addmm(self.means.square().sum(1), rows, self.means.T, beta=-1, alpha=2)
        return torch.cat([rows, closeness.div_(self.reach).softmax(1)], 1)


@storable
@dataclass(frozen=True)
class Memberships:
    """A row's shares in the clusters, for rows that have no neighbours."""

    anchors: Anchors
    weights: Tensor
    bias: Tensor
    axes: Tensor | None  # for sparse rows

    def __call__(self, rows: Block) -> Tensor:
        rows = rows if self.axes is None else multiply(rows, self.axes)
        logits = [
            torch.addmm(self.bias, self.anchors.widen(block), self.weights) for block in rows.split(_BLOCK)
        ]
        return torch.cat(logits).softmax(1)


@storable
@dataclass(frozen=True)
class NodeEncoder:
    """The trained layers as one: Z = ReLU(Âʰ X W + b), with rows scaled to length 1."""

    n_hops: int
    weights: Tensor
    bias: Tensor
    keeps_own: bool = False  # see `Graph.smooth`
    memberships: Memberships | None = None  # if the fit had no graph, these take the place of X

    def __call__(self, features: Block, graph: Graph | None) -> Tensor:
        """With no graph, each row stands alone."""
        codes = multiply(features if self.memberships is None else self.memberships(features), self.weights)
        if graph is not None:
            codes = graph.smooth(codes.to(graph.degrees.device), self.n_hops, self.keeps_own).cpu()
        return torch.nn.functional.normalize(codes.add_(self.bias).relu_(), eps=1e-30)

    def surroundings(self, features: Tensor, graph: Graph | None) -> Tensor:
        """Each node's own features beside its neighbours', which place it in a cell of the finer levels."""
        if graph is None or self.n_hops == 0 or self.memberships is not None:
            return features
        smoothed = graph.smooth(features.to(graph.degrees.device), _CELL_HOPS, keeps_own=True)
        return torch.nn.functional.normalize(smoothed).cpu()


def encode(inputs: SmoothedFeatures | Tensor, layers: Sequence[Tensor]) -> Tensor:
    # Multiplying the layers first keeps every array with a row per node as narrow as the code.
    return (inputs @ reduce(torch.matmul, layers)).relu()


def random_layers(widths: Sequence[int], generator: torch.Generator) -> list[Tensor]:
    return [
        torch.nn.init.xavier_uniform_(torch.empty(shape), generator=generator) for shape in pairwise(widths)
    ]
