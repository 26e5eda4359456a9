"""A user's graph, or Eq. 27's, in one form: symmetric CSR, no self-loops, float32 weights in (0, 1]."""

import warnings
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

MAX_NODES = 2**31 - 1
_CAP_QUANTILE = 0.75


def optional_adjacency(adjacency: Any, edge_weight: Any, n_nodes: int | None) -> sparse.csr_array | None:
    """`as_adjacency`, where a graph is optional."""
    if adjacency is None and edge_weight is not None:
        raise ValueError("edge_weight needs an edge_index in adjacency=")
    return None if adjacency is None else as_adjacency(adjacency, edge_weight, n_nodes)


def as_adjacency(adjacency: Any, edge_weight: Any = None, n_nodes: int | None = None) -> sparse.csr_array:
    """Read a square matrix, a NetworkX or igraph graph, or an `edge_index` with optional weights.

    An edge counts in both directions and once, with its largest weight. Equal weights all become 1.
    """
    adjacency = _from_graph(_from_tensor(adjacency), n_nodes)
    if not sparse.issparse(adjacency):
        adjacency = np.asarray(adjacency)
    if _is_edge_index(adjacency):
        sources, targets, weights, n = _read_edge_index(adjacency, edge_weight, n_nodes)
    else:
        sources, targets, weights, n = _read_matrix(adjacency, edge_weight, n_nodes)
    if weights.dtype.kind not in "biuf":
        raise ValueError(f"edge weights must be real numbers, got {weights.dtype}")
    if (bad := np.flatnonzero(~((weights >= 0) & np.isfinite(weights)))).size:
        at = bad[0]
        raise ValueError(
            f"edge ({sources[at]}, {targets[at]}) has weight {weights[at]}; "
            "weights must be finite and not negative"
        )
    real = (sources != targets) & (weights > 0)
    sources, targets, weights = sources[real], targets[real], weights[real]
    low, high = np.minimum(sources, targets).astype(np.int32), np.maximum(sources, targets).astype(np.int32)
    if weights.size == 0 or weights.min() == weights.max():
        upper = sparse.csr_array((np.ones(len(low), bool), (low, high)), (n, n)).astype(np.float32)
    else:
        upper = _heaviest_of_repeats(
            low, high, np.divide(weights, weights.max(), dtype=np.float64).astype(np.float32), n
        )
    return upper + upper.T


def adaptive_adjacency(indices: np.ndarray, distances: np.ndarray) -> sparse.csr_array:
    """Eq. 27's graph of k neighbours a row, from each row's k + 1 nearest, sorted."""
    n, k = len(indices), indices.shape[1] - 1
    squares = np.square(distances, dtype=np.float64)
    margins = squares[:, k:] - squares[:, :k]
    margins[margins.sum(axis=1) == 0] = 1  # all tied: the weights are 1/k
    weights = margins / margins.sum(axis=1, keepdims=True)
    directed = sparse.csr_array((weights.ravel(), indices[:, :k].ravel(), np.arange(n + 1) * k), (n, n))
    return as_adjacency(directed + directed.T)


def tempered(adjacency: sparse.csr_array) -> sparse.csr_array:
    """Cap the weights at a high quantile of the nodes' heaviest edges, so a few cannot make the rest ≈ 0."""
    if not is_weighted(adjacency):
        return adjacency
    heaviest = np.maximum.reduceat(adjacency.data, adjacency.indptr[:-1][np.diff(adjacency.indptr) > 0])
    cap = np.quantile(heaviest, _CAP_QUANTILE, method="lower")
    weights = np.minimum(adjacency.data, cap) / cap
    return sparse.csr_array((weights, adjacency.indices, adjacency.indptr), adjacency.shape)


def is_weighted(adjacency: sparse.csr_array) -> bool:
    return bool(adjacency.data.min(initial=1) < 1)


def _from_tensor(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    value = value.detach().cpu()
    if value.dtype == torch.bfloat16:
        value = value.float()
    if value.layout == torch.strided:
        return value.numpy()
    entries = value.to_sparse_coo().coalesce()
    return sparse.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), value.shape)


def _from_graph(graph: Any, n_nodes: int | None) -> Any:
    """Graphs are known by their methods, so that neither library is imported."""
    if hasattr(graph, "get_edgelist"):  # igraph
        n, ends = graph.vcount(), graph.get_edgelist()
        weights = graph.es["weight"] if "weight" in graph.es.attributes() else [1] * len(ends)
    elif hasattr(graph, "is_multigraph"):  # NetworkX
        row = {node: position for position, node in enumerate(graph)}
        n, edges = len(row), list(graph.edges(data="weight"))
        # A graph built from pairs of row numbers lists its nodes as they came, and lacks the isolated ones.
        if set(row) <= set(range(max(n, n_nodes or 0))) and list(row) != list(range(n_nodes or n)):
            warnings.warn("the graph's nodes are taken as row numbers, not in its own order", stacklevel=2)
            n, row = max(n, n_nodes or 0), {node: int(node) for node in row}
        ends, weights = [(row[edge[0]], row[edge[1]]) for edge in edges], [edge[2] for edge in edges]
    else:
        return graph
    values = np.array([1 if weight is None else weight for weight in weights], np.float64)
    return sparse.coo_array((values, tuple(np.array(ends, np.int64).reshape(-1, 2).T)), (n, n))


def _is_edge_index(adjacency: Any) -> bool:
    if sparse.issparse(adjacency) or adjacency.ndim != 2 or len(adjacency) != 2:
        return False
    return adjacency.shape[1] != 2 or adjacency.dtype.kind in "iu"


def _read_edge_index(
    edges: np.ndarray, edge_weight: Any, n_nodes: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    if edges.size == 0:
        edges = edges.astype(np.int64)
    if edges.dtype.kind not in "iu":
        raise ValueError(
            f"an edge_index holds row numbers, but its first edge is {tuple(edges[:, 0].tolist())} "
            f"({edges.dtype}); map ids to whole numbers first"
        )
    n = min(int(edges.max(initial=0)) + 1, MAX_NODES) if n_nodes is None else n_nodes
    if (unknown := edges[(edges < 0) | (edges >= n)]).size:
        raise ValueError(f"the edge_index names node {unknown[0]}, but the nodes are 0 to {n - 1}")
    weights = np.ones(edges.shape[1], bool) if edge_weight is None else np.asarray(_from_tensor(edge_weight))
    if weights.shape != edges.shape[1:]:
        raise ValueError(f"edge_weight has shape {weights.shape}, but there are {edges.shape[1]} edges")
    return edges[0], edges[1], weights, n


def _read_matrix(
    matrix: Any, edge_weight: Any, n_nodes: int | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"adjacency must be square, or an edge_index of shape (2, edges); got shape {matrix.shape}"
        )
    if edge_weight is not None:
        raise ValueError("edge_weight goes with an edge_index; a matrix holds its own weights")
    n = matrix.shape[0]
    if n_nodes not in (None, n):
        raise ValueError(f"the adjacency has {n} nodes, but X has {n_nodes} rows")
    if sparse.issparse(matrix):
        entries = matrix.tocoo(copy=False)
        return entries.row, entries.col, entries.data, n
    sources, targets = matrix.nonzero()
    return sources, targets, matrix[sources, targets], n


def _heaviest_of_repeats(low: np.ndarray, high: np.ndarray, weights: np.ndarray, n: int) -> sparse.csr_array:
    pairs = low.astype(np.int64) * n + high
    order = np.argsort(pairs)
    firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    kept = order[firsts]
    return sparse.csr_array((np.maximum.reduceat(weights[order], firsts), (low[kept], high[kept])), (n, n))
