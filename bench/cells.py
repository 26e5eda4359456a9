"""Cells beside Harmony and Leiden, for ARI with no K, time and rare types: `python -m bench.cells`.

It needs `pip install harmonypy`, which is GPL and so serves only as a baseline.
"""

import argparse
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import harmonypy
import numpy as np
import pandas as pd
from sklearn.metrics.cluster import contingency_matrix
from threadpoolctl import threadpool_limits

from bench import datasets, peers
from bench.datasets import Batched, Dataset
from bench.ratios import markdown
from bench.suite import sets
from bench.suite.peers import prepared
from bench.suite.sets import Entry

_RARE_SHARE = 0.03
_FIGURES = {"ari": "ARI", "rare": "rare types found", "seconds": "CPU seconds"}

Labellings = tuple[np.ndarray, np.ndarray]  # the chosen labels, and a column for each level


def rare_types(y: np.ndarray) -> np.ndarray:
    return np.unique(y, return_counts=True)[1] < _RARE_SHARE * len(y)


def rare_types_found(y: np.ndarray, levels: np.ndarray) -> int:
    """A type is found if, at some level, one cluster holds most of it and is mostly it."""
    found = np.zeros_like(rare_types(y))
    for labels in levels.T:
        table = contingency_matrix(y, labels)
        found |= ((2 * table > table.sum(axis=0)) & (2 * table > table.sum(axis=1, keepdims=True))).any(
            axis=1
        )
    return int((found & rare_types(y)).sum())


def ours(entry: Entry, data: Dataset, seed: int) -> Labellings:
    model = sets.fit(entry, data, "auto", seed, n_jobs=1)
    return model.labels_, model.level_labels_


def leiden(entry: Entry, data: Dataset, seed: int, resolution: float) -> Labellings:
    """On 15 neighbours in 50 components, after Harmony where there are batches."""
    points = prepared(entry, data)
    if isinstance(data, Batched):
        batches = pd.DataFrame({"batch": data.batch.astype(str)})
        points = harmonypy.run_harmony(points, batches, "batch", random_state=seed, verbose=False).Z_corr
    random.seed(seed)  # igraph draws from Python's generator
    labels = peers.leiden_at(peers.neighbor_links(points, seed), resolution)
    return labels, labels[:, None]


METHODS: dict[str, Callable[[Entry, Dataset, int], Labellings]] = {
    "fastdc": ours,
    "Leiden at 1": partial(leiden, resolution=1.0),
    "Leiden at 0.5": partial(leiden, resolution=0.5),
}


def measure(folder: Path, seeds: list[int]) -> pd.DataFrame:
    runs: list[dict[str, object]] = []
    for entry in sets.listing(folder):
        if entry.kind not in ("cells", "batches"):
            continue
        data = sets.load(entry, folder)
        for name, method in METHODS.items():
            if all(run["method"] != name for run in runs):
                method(entry, data, 0)  # the first call pays for imports
            for seed in seeds:
                began = time.process_time()
                labels, levels = method(entry, data, seed)
                seconds = time.process_time() - began
                scores = {"ari": sets.ari(data.y, labels), "rare": rare_types_found(data.y, levels)}
                runs.append(
                    {"kind": entry.kind, "set": entry.name, "method": name, "seconds": seconds} | scores
                )
    return pd.DataFrame(runs)


def table(runs: pd.DataFrame, figure: str) -> str:
    """A line for each set, and one for each kind: the mean of ARI, and the sum of the other figures."""
    lines, total = [], "mean" if figure == "ari" else "sum"
    for kind, of_kind in runs.groupby("kind"):
        means = of_kind.pivot_table(figure, "set", "method")[list(METHODS)]
        means.loc[f"**{kind}, {total}**"] = means.agg(total)
        digits = 2 if figure == "seconds" else 1
        lines += [(str(name), *(f"{value:.{digits}f}" for value in row)) for name, row in means.iterrows()]
    return markdown((_FIGURES[figure], *METHODS), lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cells", description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    options = parser.parse_args()
    with threadpool_limits(1):
        runs = measure(options.data, options.seeds)
    print(
        "Where there are batches, Leiden runs after Harmony.", *(table(runs, f) for f in _FIGURES), sep="\n\n"
    )


if __name__ == "__main__":
    main()
