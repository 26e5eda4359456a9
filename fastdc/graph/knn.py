"""The k-nearest-neighbour graph of a set of rows."""

import math
from numbers import Integral
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.graph.knn_exact import exact_neighbors

METRICS = ("euclidean", "cosine")

Points = Tensor | sparse.csr_array


def knn_graph(
    X: Any,
    n_neighbors: int,
    metric: str = "euclidean",
    n_jobs: int | None = None,
    random_state: int | np.random.RandomState | None = None,
) -> tuple[Any, Any]:
    """Find each row's nearest other rows.

    Returns `indices` (int64) and `distances` (float32), both (rows, n_neighbors), nearest first. They are
    tensors on X's device if X is a tensor, and NumPy arrays otherwise. The cosine distance is 1 − cos.
    """
    if metric not in METRICS:
        raise ValueError(f"metric must be one of {METRICS}, got {metric!r}")
    points = _as_points(X)
    n = points.shape[0]
    if isinstance(n_neighbors, bool) or not isinstance(n_neighbors, Integral) or not 0 < n_neighbors < n:
        raise ValueError(
            f"n_neighbors must be a whole number from 1 to rows − 1, got {n_neighbors!r} for {n} rows"
        )

    points, unit = _within_float32_range(points)
    if metric == "cosine":
        points = _on_unit_sphere(points)
    indices, distances = exact_neighbors(points, int(n_neighbors))
    distances = distances.square_().div_(2) if metric == "cosine" else distances.mul_(unit)
    return (indices, distances) if isinstance(X, Tensor) else (indices.numpy(), distances.numpy())


def _as_points(X: Any) -> Points:
    if isinstance(X, Tensor):
        return X.detach() if X.dtype == torch.float64 else X.detach().float()
    from sklearn.utils import check_array

    X = check_array(X, accept_sparse="csr", dtype=[np.float32, np.float64], order="C", force_writeable=True)
    return sparse.csr_array(X) if sparse.issparse(X) else torch.from_numpy(X)


def _within_float32_range(points: Points) -> tuple[Points, float]:
    """Rescale exactly, by a power of two, if squares could overflow or vanish. Also returns the unit."""
    values = points if isinstance(points, Tensor) else points.data
    largest = max(float(values.max()), -float(values.min())) if 0 not in values.shape else 0.0
    exponent = max(math.frexp(largest)[1] - 1, -126)
    if abs(exponent) < 24:
        return points, 1.0
    return points / 2.0**exponent, 2.0**exponent


def _on_unit_sphere(points: Points) -> Points:
    """Rows whose squared distances are 2 (1 − cos). Zero rows get an axis of their own."""
    if isinstance(points, Tensor):
        lengths = torch.linalg.vector_norm(points, dim=1, keepdim=True)
        empty = lengths == 0
        units = points / lengths.masked_fill(empty, 1)
        return torch.cat([units, empty], dim=1) if empty.any() else units
    norms = np.sqrt(points.power(2, dtype=np.float64).sum(axis=1))
    scaled = sparse.diags_array(1 / np.where(norms == 0, 1, norms), dtype=points.dtype) @ points
    return sparse.hstack([scaled, sparse.csr_array(norms[:, None] == 0)], format="csr")
