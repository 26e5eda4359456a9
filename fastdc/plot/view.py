"""The map: which of the fitted rows it shows, and where."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastdc.data.blocks import densify, multiply
from fastdc.graph.knn import knn_graph
from fastdc.model.reading import Reading
from fastdc.ops.components import principal_axes
from fastdc.plot.layout import layout
from fastdc.runtime.device import own_torch_state

MAP_ROWS = 20_000
N_TYPICAL = 5
_N_STRANGE = 8
_ROWS_FOR_SMALL_CLUSTERS = 20
_EXTRA_ROWS = 5000  # that small clusters share, and as many typical rows
_MAX_WIDTH = 128  # of the points that are laid out


class Map(NamedTuple):
    rows: np.ndarray  # their numbers, rising
    points: np.ndarray  # what the layout saw
    places: np.ndarray  # (rows, 2), in the unit square


def coordinates(model: Any, X: Any = None, *, max_rows: int | None = MAP_ROWS) -> dict[str, np.ndarray]:
    """The report's map as a dict of columns: `row`, `x`, `y` and `cluster`.

    `X` is the data that `model` was fitted on. Without it, and for a graph, the map shows `embedding_`.
    Of more than `max_rows` rows, the map shows a sample; None places them all.
    Empty texts and unreadable pictures have no place.
    """
    if max_rows is not None and not (isinstance(max_rows, Integral) and max_rows > 0):
        raise ValueError(f"max_rows must be a positive integer or None; got {max_rows!r}")
    rows, _, places = map_of(model, reading_of(model, X), max_rows or len(model.labels_))
    return {"row": rows, "x": places[:, 0], "y": places[:, 1], "cluster": model.labels_[rows]}


def reading_of(model: Any, X: Any) -> Reading | None:
    """The fitted rows as the model reads them, if they are given."""
    check_is_fitted(model)
    if not hasattr(model, "labels_"):
        raise ValueError("a loaded model does not keep its rows; draw from the model that was fitted")
    return None if X is None else model._own_reading(X)


def map_of(model: Any, reading: Reading | None, max_rows: int = MAP_ROWS) -> Map:
    chosen = [sample(model.level_labels_[:, -1], max_rows), strangest_rows(model), *typical_rows(model)]
    rows = np.setdiff1d(np.concatenate(chosen), unusable_rows(model))
    with own_torch_state(model.n_jobs):
        if reading is None or is_graph(model):
            return Map(rows, model.embedding_[rows], places_of(model.embedding_[rows], is_embedding=True))
        points = _scaled(model, reading, among_usable(model, rows))
        return Map(rows, points, places_of(points))


def _scaled(model: Any, reading: Reading, index: np.ndarray) -> np.ndarray:
    """As the network saw them, and so corrected for batches."""
    scaling, rows = model._model.labeller.scaling.meeting(reading.rows)
    block = scaling.rows_at(rows, index)
    if block.shape[1] > _MAX_WIDTH:
        block = multiply(block, principal_axes(block, min(_MAX_WIDTH, len(index)))[1])
    return densify(block).numpy()


def is_graph(model: Any) -> bool:
    return model._groundwork.edges is not None


def unusable_rows(model: Any) -> np.ndarray:
    """The empty texts and unreadable pictures."""
    embedding = model._groundwork.embedding
    return np.flatnonzero(~embedding.result.is_usable) if embedding else np.empty(0, np.int64)


def among_usable(model: Any, rows: np.ndarray) -> np.ndarray:
    """These rows' numbers in the fit, which saw only the usable ones."""
    return rows - np.searchsorted(unusable_rows(model), rows)


def count_noise(model: Any) -> int:
    """How many usable rows belong nowhere."""
    return int(np.count_nonzero(model.labels_ < 0)) - len(unusable_rows(model))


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
    # After a split of other rows than the fit's, the clusters that it left alone still list the fit's.
    present = (rows[rows < len(model.labels_)] for rows in model.typical_rows_)
    return [rows[model.labels_[rows] == number][:count] for number, rows in enumerate(present)]


def strangest_rows(model: Any) -> np.ndarray:
    scores, unusable = -model.outlier_scores_, unusable_rows(model)
    scores[unusable] = np.inf
    count = min(_N_STRANGE, len(scores) - len(unusable))
    rows = np.argpartition(scores, count - 1)[:count]
    return rows[np.lexsort((rows, scores[rows]))]


def largest_clusters(labels: np.ndarray, count: int) -> dict[int, int]:
    """Their numbers and sizes, the largest first."""
    sizes = np.bincount(labels[labels >= 0])
    numbers = np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(sizes))]
    return dict(zip(numbers.tolist(), sizes[numbers].tolist(), strict=True))


def places_of(points: np.ndarray, is_embedding: bool = False) -> np.ndarray:
    if len(points) == 1:
        return np.zeros((1, 2))
    # Training draws an embedding out into strands, which a few neighbours would trace as thin lines.
    n_neighbors = min(60, max(len(points) // 30, 10)) if is_embedding else 10
    return layout(points, knn_graph(points, min(n_neighbors, len(points) - 1), random_state=0)[0])
