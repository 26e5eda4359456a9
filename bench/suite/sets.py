"""The suite's sets, and what fastdc is given for each kind."""

import csv
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import fastdc
from bench import datasets
from bench.datasets import Dataset
from fastdc.pipeline.presets import EGAE_PRESETS, MDEC_PRESETS

CORE_KINDS = ("text", "cells", "tables", "mixed", "images", "words")  # "the 36"
GRAPH_KINDS = ("graphs", "edges")
_PARAMETERS: dict[str, dict[str, Any]] = {
    "cells": {"scale": "counts"},
    "batches": {"scale": "counts"},
    "mixed": {"one_hot": True, "missing": "mean"},
}


class Entry(NamedTuple):
    kind: str
    name: str
    n_clusters: int
    half: str  # rules are tuned on the "tune" half of each kind, and checked on the "check" half


def listing(folder: Path) -> list[Entry]:
    with (folder / "suite.tsv").open(encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file, delimiter="\t"), key=lambda row: (row["kind"], row["name"]))
    return [
        Entry(row["kind"], row["name"], int(row["K"]), "check" if place % 2 else "tune")
        for place, row in enumerate(rows)
    ]


def load(entry: Entry, folder: Path) -> Dataset:
    if entry.kind != "mixed":
        return datasets.load(entry.name, folder)
    frame = pd.read_csv(folder / f"{entry.name}.csv")
    return Dataset(frame.drop(columns="label"), frame["label"].to_numpy())


def fit(entry: Entry, data: Dataset, n_clusters: int | str, seed: int, **parameters: Any) -> Any:
    parameters = _PARAMETERS.get(entry.kind, {}) | {"random_state": seed, "verbose": False} | parameters
    is_graph = entry.kind in GRAPH_KINDS
    model = (fastdc.EGAE if is_graph else fastdc.MDEC)(n_clusters)
    public = {name: parameters.pop(name) for name in model.get_params() if name in parameters}
    preset = (EGAE_PRESETS if is_graph else MDEC_PRESETS)[public.get("preset", "fast")]
    if unknown := parameters.keys() - preset.keys():
        raise ValueError(f"neither the estimator nor its preset has {sorted(unknown)}")
    beside = {"adjacency": data.adjacency} if is_graph else {"batch": getattr(data, "batch", None)}
    with mock.patch.dict(preset, parameters):
        return model.set_params(**public).fit(data.X, **beside)


def ari(y: np.ndarray, labels: np.ndarray) -> float:
    """In %, without the rows whose class is -1."""
    return 100 * adjusted_rand_score(y[y >= 0], labels[y >= 0])
