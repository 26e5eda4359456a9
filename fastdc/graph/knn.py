"""The k-nearest-neighbour graph of a set of rows: checks, the metric, and the choice of a back end."""

import math
from numbers import Integral
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, densify
from fastdc.data.rows import as_rows, check_block
from fastdc.graph.knn_exact import exact_neighbors
from fastdc.graph.knn_hnsw import hnsw_neighbors
from fastdc.runtime.device import own_torch_state

METRICS = ("euclidean", "cosine")
MAX_EXACT_ROWS = 2048
EXACT_ROWS_PER_NEIGHBOR = 64  # HNSW's work grows with the number of neighbours; exact search's hardly does


def knn_graph(
    X: Any,
    n_neighbors: int,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    *,
    quick: bool = False,
) -> tuple[Any, Any]:
    """Find each row's nearest other rows.

    Small, sparse and CUDA input is searched exactly. The rest goes to HNSW, which aims to find 98% of the
    true neighbours, or about 90% with `quick`. The graph depends on `random_state` but not on `n_jobs`,
    whose default is torch's thread count.

    Returns `indices` (int64) and `distances` (float32), both (rows, n_neighbors), nearest first. They are
    tensors on X's device if X is a tensor, and NumPy arrays otherwise. The cosine distance is 1 − cos.
    """
    rows = as_rows(X)
    n = len(rows)
    if rows.categories:
        raise ValueError(f"X must hold numbers only, but these columns do not: {list(rows.categories)}")
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {METRICS}, got {metric!r}")
    if not _is_whole(n_neighbors) or not 0 < n_neighbors < n:
        raise ValueError(
            f"n_neighbors must be a whole number from 1 to rows − 1, got {n_neighbors!r} for {n} rows"
        )
    if n_jobs is not None and not (_is_whole(n_jobs) and n_jobs != 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, got {n_jobs!r}")
    random = (
        random_state
        if isinstance(random_state, np.random.RandomState)
        else np.random.RandomState(random_state)
    )
    k = int(n_neighbors)

    with own_torch_state(n_jobs):
        points = rows.take()
        largest = _largest_magnitude(points)
        if not math.isfinite(largest):
            check_block(rows, slice(0, n), points)
        unit = _safe_unit(largest)
        points = _compact(points if unit == 1 else points / unit)
        if metric == "cosine":
            points = _on_unit_sphere(points)
        if (
            isinstance(points, Tensor)
            and points.is_cpu
            and n > max(MAX_EXACT_ROWS, EXACT_ROWS_PER_NEIGHBOR * k)
        ):
            indices, distances = hnsw_neighbors(points, k, int(random.randint(2**31 - 1)), quick)
        else:
            indices, distances = exact_neighbors(points, k)
        distances = distances.square_().div_(2) if metric == "cosine" else distances.mul_(unit)
    return (
        (indices, distances)
        if isinstance(X, Tensor)
        else (indices.numpy(force=True), distances.numpy(force=True))
    )


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _largest_magnitude(points: Block) -> float:
    """NaN if any value is."""
    values = points if isinstance(points, Tensor) else torch.from_numpy(points.data)
    return float(torch.stack(values.aminmax()).abs().max()) if values.numel() else 0.0


def _safe_unit(largest: float) -> float:
    """A power of two to divide by, which is exact, so that squares neither overflow nor vanish in float32."""
    if largest > torch.finfo(torch.float32).max:
        raise ValueError(f"X has a value of size {largest:.3g}, which is too large for float32 distances")
    exponent = math.frexp(largest)[1]
    return 1.0 if -12 <= exponent <= 40 else 2.0 ** max(exponent - 40, -126)


def _compact(points: Block) -> Block:
    """Sparse rows without their empty columns, and dense if that takes little more memory."""
    if isinstance(points, Tensor):
        return points
    points = points[:, np.flatnonzero(np.bincount(points.indices)) if points.nnz else [0]]
    n, width = points.shape
    return densify(points) if width <= max(256, 8 * points.nnz / n) else points


def _on_unit_sphere(points: Block) -> Block:
    """Rows whose squared distances are 2 (1 − cos). Zero rows get an axis of their own."""
    if isinstance(points, Tensor):
        lengths = torch.linalg.vector_norm(points, dim=1, keepdim=True)
        empty = lengths == 0
        units = points / lengths.masked_fill(empty, 1)
        return torch.cat([units, empty], dim=1) if empty.any() else units
    norms = np.sqrt(points.power(2, dtype=np.float64).sum(axis=1))
    scaled = sparse.diags_array(1 / np.where(norms == 0, 1, norms), dtype=points.dtype) @ points
    return sparse.hstack([scaled, sparse.csr_array(norms[:, None] == 0)], format="csr")
