"""The operators that EGAE takes from a graph: Eq. 3's smoothing, the Laplacian and a spectral embedding."""

from collections.abc import Iterator, Sequence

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

    def smooth(self, signal: Tensor, n_hops: int) -> Tensor:
        for _ in range(n_hops):
            signal = self.normalized @ signal
        return signal

    def at_depths(self, signal: Tensor, depths: Sequence[int]) -> Iterator[tuple[int, Tensor]]:
        """The signal after each of these rising numbers of hops."""
        done = 0
        for depth in depths:
            signal, done = self.smooth(signal, depth - done), depth
            yield depth, signal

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
