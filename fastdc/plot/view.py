"""The map: which of the fitted rows it shows, and where."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastdc.graph.knn import knn_graph
from fastdc.plot.layout import layout
from fastdc.runtime.device import own_torch_state

MAP_ROWS = 20_000
N_TYPICAL = 5
_N_STRANGE = 8
_ROWS_FOR_SMALL_CLUSTERS = 20
_EXTRA_ROWS = 5000  # that small clusters share, and as many typical rows


class Map(NamedTuple):
    rows: np.ndarray  # their numbers, rising
    points: np.ndarray  # what the layout saw
    places: np.ndarray  # (rows, 2), in the unit square


def coordinates(model: Any, X: Any = None, *, max_rows: int | None = MAP_ROWS) -> dict[str, np.ndarray]:
    """The report's map as a dict of columns: `row`, `x`, `y` and `cluster`.

    `X` is the data that `model` was fitted on. Without it the map shows `embedding_`, as for a graph.
    Of more than `max_rows` rows, the map shows a sample; None places them all.
    """
    if max_rows is not None and not (isinstance(max_rows, Integral) and max_rows > 0):
        raise ValueError(f"max_rows must be a positive integer or None; got {max_rows!r}")
    rows, _, places = map_of(model, X, max_rows or len(fitted_labels(model)))
    return {"row": rows, "x": places[:, 0], "y": places[:, 1], "cluster": model.labels_[rows]}


def map_of(model: Any, X: Any, max_rows: int = MAP_ROWS) -> Map:
    fitted_labels(model)
    chosen = sample(model.level_labels_[:, -1], max_rows)
    rows = np.unique(np.concatenate([chosen, strangest_rows(model), *typical_rows(model)]))
    with own_torch_state(model.n_jobs):
        points = model.embedding_[rows] if X is None else model._points(X, rows)
        return Map(rows, points, places_of(points, is_embedding=X is None))


def fitted_labels(model: Any) -> np.ndarray:
    check_is_fitted(model)
    if not hasattr(model, "labels_"):
        raise ValueError("a loaded model does not keep its rows; draw from the model that was fitted")
    return model.labels_


def sample(labels: np.ndarray, count: int = MAP_ROWS) -> np.ndarray:
    """`count` random row numbers, followed by a few more of any cluster that chance would hide."""
    labels = labels.astype(np.int32) + 1  # noise counts as a cluster here
    chosen = np.random.default_rng(0).choice(len(labels), min(len(labels), count), replace=False)
    shown = np.bincount(labels[chosen], minlength=labels.max() + 1)
    fewest = np.clip(_EXTRA_ROWS // len(shown), 1, _ROWS_FOR_SMALL_CLUSTERS)
    is_left = (shown < fewest)[labels]
    is_left[chosen] = False
    left = np.flatnonzero(is_left)
    left = left[np.argsort(labels[left], kind="stable")]
    rank = np.arange(len(left)) - np.searchsorted(labels[left], labels[left])
    return np.r_[chosen, left[rank + shown[labels[left]] < fewest]]


def typical_rows(model: Any) -> list[np.ndarray]:
    """Those of `typical_rows_` that the map holds: fewer of each cluster, the more clusters there are."""
    count = min(_EXTRA_ROWS // model.n_clusters_, N_TYPICAL)
    return [np.asarray(rows[:count], np.int64) for rows in model.typical_rows_]


def strangest_rows(model: Any) -> np.ndarray:
    scores = -model.outlier_scores_
    rows = np.argpartition(scores, min(_N_STRANGE, len(scores) - 1))[:_N_STRANGE]
    return rows[np.lexsort((rows, scores[rows]))]


def largest_clusters(labels: np.ndarray, count: int) -> np.ndarray:
    sizes = np.bincount(labels[labels >= 0])
    return np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(sizes))]


def nearest(points: np.ndarray, most: int = 10) -> np.ndarray:
    return knn_graph(points, min(most, len(points) - 1), random_state=0)[0]


def places_of(points: np.ndarray, is_embedding: bool = False) -> np.ndarray:
    if len(points) == 1:
        return np.zeros((1, 2))
    # Training draws an embedding out into strands, which a few neighbours would trace as thin lines.
    return layout(
        points, nearest(points, min(60, max(len(points) // 30, 10))) if is_embedding else nearest(points)
    )
