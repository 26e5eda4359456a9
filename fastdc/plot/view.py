"""A sample of the fitted rows, as the pictures see them."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastdc.data.rows import Rows
from fastdc.features.inputs import Inputs
from fastdc.graph.knn import knn_graph
from fastdc.plot.layout import layout
from fastdc.runtime.device import CPU

MAP_ROWS = 20_000
_ROWS_FOR_SMALL_CLUSTERS = 20
_MOST_COMPONENTS = 128
_ROWS_FOR_AXES = 5000


def fitted_labels(model: Any) -> np.ndarray:
    check_is_fitted(model)
    if not hasattr(model, "labels_"):
        raise ValueError("a loaded model does not keep its rows; draw from the model that was fitted")
    return model.labels_


def fitted_rows(model: Any, X: Any) -> Rows:
    """`X` with the model's columns, text encoded and gaps filled, in its own units."""
    rows = model._model.columns.align(X)
    if len(rows) != len(model.labels_):
        raise ValueError(f"X has {len(rows):,} rows, but the model was fitted on {len(model.labels_):,}")
    return rows


def sample(labels: np.ndarray) -> np.ndarray:
    """Row numbers in random order, followed by a few more of any cluster that chance would hide."""
    labels = labels + 1  # noise counts as a cluster here
    chosen = np.random.default_rng(0).choice(len(labels), min(len(labels), MAP_ROWS), replace=False)
    shown = np.bincount(labels[chosen], minlength=labels.max() + 1)
    is_left = (shown < _ROWS_FOR_SMALL_CLUSTERS)[labels]
    is_left[chosen] = False
    left = np.flatnonzero(is_left)
    left = left[np.argsort(labels[left], kind="stable")]
    rank = np.arange(len(left)) - np.searchsorted(labels[left], labels[left])
    return np.r_[chosen, left[rank + shown[labels[left]] < _ROWS_FOR_SMALL_CLUSTERS]]


def largest_clusters(labels: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")[:count]


def scaled(model: Any, rows: Rows) -> np.ndarray:
    """`rows` as the model scales them, untouched by training, and projected if the model does not."""
    scaling = model._model.labeller.scaling
    if scaling.width(rows) > _MOST_COMPONENTS:
        scaling = scaling.with_axes_from(rows.spread(_ROWS_FOR_AXES).take(), _MOST_COMPONENTS)
    return Inputs(rows, scaling, CPU).take(slice(None)).numpy()


def nearest(points: np.ndarray, most: int = 10) -> np.ndarray:
    return knn_graph(points, min(most, len(points) - 1), random_state=0)[0]


def places_of(points: np.ndarray, is_embedding: bool = False) -> np.ndarray:
    if len(points) == 1:
        return np.zeros((1, 2))
    # Training draws an embedding out into strands, which a few neighbours would trace as thin lines.
    return layout(
        points, nearest(points, min(60, max(len(points) // 30, 10))) if is_embedding else nearest(points)
    )
