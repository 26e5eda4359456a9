"""Communities of a weighted graph by the Leiden method, and their modularity."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from fastdc import _core


def communities(
    adjacency: sparse.sparray | sparse.spmatrix,
    resolution: float = 1.0,
    seed: int = 0,
    initial: ArrayLike | None = None,
    n_iterations: int = 2,
) -> NDArray[np.int64]:
    """Label the nodes of a symmetric graph with connected communities of high modularity.

    A higher `resolution` gives more communities. Each iteration starts from the one before, the first from
    `initial` or from single nodes. Labels run from 0 in order of first use; an isolated node is alone.
    """
    graph = _checked(adjacency, resolution)
    if n_iterations < 1:
        raise ValueError(f"n_iterations must be at least 1, got {n_iterations}")
    n = graph.shape[0]
    start = np.arange(n) if initial is None else _numbered(initial, n, "initial")
    largest = graph.data.max(initial=0) or 1  # the native code keeps weights in float32
    labels = _core.leiden(
        graph.indptr, graph.indices, graph.data / largest, start, resolution, n_iterations, int(seed) % 2**64
    )
    return labels.astype(np.int64)


def modularity(
    adjacency: sparse.sparray | sparse.spmatrix, labels: ArrayLike, resolution: float = 1.0
) -> float:
    """The share of weight inside communities − resolution × Σ (share of volume)². With no edges it is 0."""
    graph = _checked(adjacency, resolution)
    numbers = _numbered(labels, graph.shape[0], "labels").astype(np.int32)
    total = graph.data.sum(dtype=np.float64)
    if total == 0:
        return 0.0
    inside = np.repeat(numbers, np.diff(graph.indptr)) == numbers.take(graph.indices)
    shares = np.bincount(numbers, graph.sum(axis=1)) / total
    return float((graph.data * inside).sum(dtype=np.float64) / total - resolution * np.square(shares).sum())


def _checked(adjacency: sparse.sparray | sparse.spmatrix, resolution: float) -> sparse.csr_array:
    if not 0 <= resolution < np.inf:
        raise ValueError(f"resolution must be finite and at least 0, got {resolution}")
    graph = sparse.csr_array(adjacency)
    if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
        raise ValueError(f"the adjacency must be square, got shape {graph.shape}")
    graph = graph.astype(np.result_type(graph.dtype, np.float32), copy=False)
    if not (graph.data.min(initial=0) >= 0 and graph.data.max(initial=0) < np.inf):
        at = np.flatnonzero((graph.data < 0) | ~np.isfinite(graph.data))[0]
        row = np.searchsorted(graph.indptr, at, side="right") - 1
        raise ValueError(
            f"weights must be finite and ≥ 0, but edge ({row}, {graph.indices[at]}) has {graph.data[at]}"
        )
    # Two products with a fixed random vector cost far less than a transpose.
    probe = np.random.default_rng(0).random(graph.shape[0]).astype(graph.dtype)
    if not np.allclose(graph @ probe, probe @ graph, rtol=1e-3, atol=0):
        raise ValueError("the adjacency must be symmetric: pass A + A.T")
    return graph


def _numbered(labels: ArrayLike, n_nodes: int, name: str) -> NDArray[np.intp]:
    if np.shape(labels) != (n_nodes,):
        raise ValueError(
            f"{name} must have one value for each of {n_nodes} nodes, got shape {np.shape(labels)}"
        )
    return np.unique(np.asarray(labels), return_inverse=True)[1]
