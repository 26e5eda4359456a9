"""Each level's clusters as the report lists them. Rows are given by their position in the map."""

from typing import Any, NamedTuple

import numpy as np
import torch

from fastdc.model.scores import typical_rows
from fastdc.ops import kmeans
from fastdc.plot import view
from fastdc.plot.drawing import densest

MAX_LISTED = 5000  # clusters of one level


class Cluster(NamedTuple):
    number: int
    size: int
    stability: float | None
    confidence: float | None
    anchor: int  # the row that carries its name on the map
    typical: list[int]
    name: str
    marks: str


class Level(NamedTuple):
    n_clusters: int
    labels: np.ndarray  # of the map's rows
    clusters: list[Cluster]  # the largest first


def main_level(model: Any) -> int:
    """The level of `labels_`."""
    return model._model.catalog.chosen


def levels_of(model: Any, shown: view.Map) -> list[Level]:
    main = main_level(model)
    return [_level(model, shown, level, level == main) for level in range(len(model.levels_))]


def cluster_means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Indexed by cluster number, with that of noise last."""
    count = int(labels.max()) + 2
    return kmeans.cluster_means(torch.from_numpy(points), torch.from_numpy(labels % count), count)[0].numpy()


def _level(model: Any, shown: view.Map, level: int, is_main: bool) -> Level:
    labels, table = model.level_labels_[shown.rows, level].astype(np.int64), model.summary(level)
    members = np.split(np.argsort(labels, kind="stable"), np.bincount(labels + 1).cumsum())[1:]
    distances = np.linalg.norm(shown.points - cluster_means(shown.points, labels)[labels], axis=1)
    central = typical_rows(labels, distances, labels.max() + 1)
    fitted = view.typical_rows(model) if is_main else None
    confidences = np.bincount(model.labels_ + 1, model.confidence_)[1:] if is_main else None

    def cluster(number: int, size: int) -> Cluster:
        at = np.searchsorted(table["cluster"], number)
        own, name, stability = members[number], table["name"][at], table["stability"][at]
        best = np.searchsorted(shown.rows, fitted[number]).tolist() if fitted else []
        return Cluster(
            number,
            size,
            round(float(stability), 3) if np.isfinite(stability) else None,
            None if confidences is None else round(float(confidences[number]) / size, 3),
            int(own[densest(shown.places[own])]),
            [*dict.fromkeys(best + central[number].tolist())][: view.N_TYPICAL],
            "" if name == f"cluster {number}" else name,  # the map shows the bare number
            table["marks"][at],
        )

    largest = view.largest_clusters(model.level_labels_[:, level], MAX_LISTED)
    return Level(model.levels_[level], labels, [cluster(*entry) for entry in largest.items()])
