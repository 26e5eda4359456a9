"""One method on one set, scored."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import roc_auc_score

from bench.datasets import Dataset
from bench.suite import sets
from bench.suite.sets import Entry, ari
from fastdc.metrics import clustering_accuracy

OURS = "fastdc"
MODES = ("with K", "no K")
Run = dict[str, Any]


def run_set(
    entry: Entry, folder: Path, seeds: list[int], modes: list[str], parameters: dict[str, Any], peers: bool
) -> list[Run]:
    data, runs = sets.load(entry, folder), []
    for mode in modes:
        n_clusters, key = entry.n_clusters if mode == MODES[0] else None, entry._asdict() | {"mode": mode}
        for seed in seeds:
            began = time.perf_counter()
            model = sets.fit(entry, data, n_clusters or "auto", seed, **parameters)
            seconds = time.perf_counter() - began
            runs.append(key | {"method": OURS, "seed": seed, "seconds": seconds} | _scores(model, data))
        if peers:
            from bench.suite.peers import run_peers  # they take seconds to import

            for method, seconds, labels in run_peers(entry, data, n_clusters, seeds[0]):
                scores = {"seconds": seconds, "ari": ari(data.y, labels)}
                runs.append(key | {"method": method, "seed": seeds[0]} | scores)
    return runs


def _scores(model: Any, data: Dataset) -> dict[str, float]:
    known, sampled = data.y >= 0, model.start_labels_ is not None and model.start_labels_.min() >= 0
    y, labels, confidence = data.y[known], model.labels_[known], model.confidence_[known]
    is_right = _is_right(y, labels)
    return {
        "ari": ari(data.y, model.labels_),
        "acc": 100 * clustering_accuracy(y, labels),
        "start": ari(data.y, model.start_labels_) if sampled else np.nan,
        "found": model.n_clusters_,
        "best_level": max(ari(data.y, level) for level in model.level_labels_.T),
        "auroc": roc_auc_score(is_right, confidence) if 0 < is_right.mean() < 1 else np.nan,
        "overconfidence": float(confidence.mean() - is_right.mean()),
    }


def _is_right(y: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Under the best one-to-one matching of clusters to classes."""
    table = np.zeros((labels.max() + 1, y.max() + 1))
    np.add.at(table, (labels, y), 1)
    clusters, classes = linear_sum_assignment(-table)
    matched = np.full(len(table), -1)
    matched[clusters] = classes
    return matched[labels] == y
