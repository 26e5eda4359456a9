"""A neighbour graph that the user computed."""

from typing import Any

import numpy as np
from scipy import sparse
from torch import Tensor


def read_neighbors(graph: Any, n_rows: int, count: int) -> np.ndarray:
    """At most `count` neighbours for each row, nearest first.

    `graph` is what `knn_graph` returns, its indices alone, or a sparse matrix of distances. An index of
    -1 is padding. A row is not its own neighbour unless it has no other, and a row with fewer than the rest
    repeats those it has.
    """
    if isinstance(graph, tuple) and len(graph) == 2:
        graph = graph[0]
    if sparse.issparse(graph):
        if graph.shape != (n_rows, n_rows):
            raise ValueError(
                f"neighbors must be {n_rows} × {n_rows}, as X has {n_rows} rows; got {graph.shape}"
            )
        entries = sparse.coo_array(graph)
        order = np.lexsort((entries.data, entries.row))
        sources, targets = entries.row[order], entries.col[order]
    else:
        indices = graph.numpy(force=True) if isinstance(graph, Tensor) else np.asarray(graph)
        if indices.ndim != 2 or len(indices) != n_rows or indices.dtype.kind not in "iu":
            raise ValueError(
                f"neighbors must be row numbers in {n_rows} rows; got {indices.dtype}, {indices.shape}"
            )
        if len(wrong := np.argwhere((indices < -1) | (indices >= n_rows))):
            row, column = wrong[0]
            raise ValueError(f"neighbors[{row}, {column}] is {indices[row, column]}, but X has {n_rows} rows")
        sources, targets = np.repeat(np.arange(n_rows), indices.shape[1]), indices.ravel()
    is_other = (sources != targets) & (targets >= 0)
    counts = np.bincount(sources[is_other], minlength=n_rows)[:, None]
    if not is_other.any():
        raise ValueError("neighbors links no row to another")
    places = counts.cumsum()[:, None] - counts + np.arange(min(count, counts.max())) % np.maximum(counts, 1)
    found = targets[is_other].take(places, mode="clip").astype(np.int64)
    return np.where(counts > 0, found, np.arange(n_rows)[:, None])
