"""The operators that EGAE takes from a graph: Eq. 3's smoothing, the Laplacian and a spectral embedding."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.sparse_matrix import SparseMatrix
from fastdc.graph.eigensolver import leading_eigenvectors


class Graph:
    """An adjacency from `fastdc.graph.adjacency`, on a device."""

    def __init__(self, adjacency: sparse.csr_array, device: torch.device | str = "cpu") -> None:
        self.stored = adjacency
        self.adjacency = SparseMatrix.from_scipy(adjacency, device)
        self.degrees = self.adjacency.row_sums  # (n, 1)
        self.mean_degree = float(self.degrees.mean())
        self.n_edges = adjacency.nnz // 2
        looped = adjacency + sparse.eye_array(adjacency.shape[0], dtype=adjacency.dtype, format="csr")
        scale = looped.sum(axis=1) ** -0.5
        looped.data *= scale[looped.indices]
        looped.data *= scale.repeat(looped.indptr[1:] - looped.indptr[:-1])
        self.normalized = SparseMatrix.from_scipy(looped, device)  # Â

    def __len__(self) -> int:
        return len(self.adjacency)

    def sample_nodes(self, count: int, generator: torch.Generator) -> Tensor:
        """At most `count` different nodes, in order."""
        return torch.randperm(len(self), generator=generator)[:count].sort().values

    def sample_edges(
        self, count: int, generator: torch.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sources, targets and weights of all the edges in both directions, or of `count` of them."""
        stored = self.stored
        if stored.nnz <= count:
            places = np.arange(stored.nnz)
        else:
            places = np.sort(torch.randint(stored.nnz, (count,), generator=generator).numpy())
        return stored.indptr.searchsorted(places, "right") - 1, stored.indices[places], stored.data[places]

    def sample(self, count: int, generator: torch.Generator) -> tuple[np.ndarray, "Graph"]:
        """At most `count` nodes and the graph among them. They are drawn in linked pairs, so it has edges."""
        sources, targets, _ = self.sample_edges(count // 2, generator)
        nodes = np.union1d(sources, targets)
        return nodes, Graph(self.stored[nodes][:, nodes], self.degrees.device)

    def smooth(self, signal: Tensor, n_hops: int, keeps_own: bool = False) -> Tensor:
        """Âʰ signal, or with `keeps_own` the sum of the neighbours' means over 0 to h hops."""
        return next(self.at_depths(signal, [n_hops], keeps_own))

    def at_depths(self, signal: Tensor, depths: Sequence[int], keeps_own: bool) -> Iterator[Tensor]:
        """The smoothed signal after each of these rising numbers of hops."""
        smoothed = signal
        for done, depth in pairwise([0, *depths]):
            for _ in range(depth - done):
                if keeps_own:
                    smoothed = (self.adjacency @ smoothed).add_(smoothed).div_(self.degrees + 1).add_(signal)
                else:
                    smoothed = self.normalized @ smoothed
            yield smoothed

    def inner_degrees(self, labels: Tensor) -> np.ndarray:
        """The weight of each node's edges into its own cluster. A trace of its number parts ties."""
        stored, names = self.stored, labels.numpy().astype(np.int16)
        weights = stored.data * (names.repeat(np.diff(stored.indptr)) == names[stored.indices])
        degrees = sparse.csr_array((weights, stored.indices, stored.indptr), stored.shape).sum(axis=1)
        return degrees - (degrees > 0) * np.linspace(0, 1e-6, len(self))

    def laplacian(self, signal: Tensor) -> Tensor:
        """(D − A) signal."""
        return (self.adjacency @ signal).neg_().addcmul_(self.degrees, signal)

    def spectral_embedding(self, count: int, generator: torch.Generator) -> Tensor:
        """Leading eigenvectors of the adjacency, normalised by degree + the mean degree.

        Without that addition, every small component and dangling chain would claim an eigenvector.
        """
        scale = (self.degrees + (self.mean_degree or 1)).rsqrt()
        start = torch.randn(len(self), count, generator=generator).to(scale)
        return leading_eigenvectors(lambda v: (self.adjacency @ (v * scale)).mul_(scale), start, tol=3e-3)[1]
