"""What the suite's one score does not show: `python -m bench.suite.checks speed noise`, for example."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from sklearn.datasets import make_blobs
from sklearn.metrics import f1_score

import fastdc
from bench import datasets
from bench.datasets import Dataset
from bench.ratios import markdown
from bench.suite import sets
from bench.suite.sets import Entry, ari

Sets = list[tuple[Entry, Dataset]]
Lines = Iterator[list[str]]


def speed(core: Sets, seeds: list[int]) -> Lines:
    """Warm median seconds beside EVoC, which is given its prepared features for free."""
    from evoc import EVoC

    from bench.suite.peers import prepared

    yield ["set", "rows", "with K", "no K", "EVoC", "EVoC / with K", "EVoC / no K"]
    for entry, data in ((entry, data) for entry, data in core if len(data.y) >= 2000):
        X, times = prepared(entry, data), []
        EVoC().fit(X[:3000])  # it compiles for each type of input
        for seed in seeds:
            marks = [time.perf_counter()]
            for count in (entry.n_clusters, "auto", None):
                _ = sets.fit(entry, data, count, seed) if count else EVoC().fit(X)
                marks.append(time.perf_counter())
            times.append(np.diff(marks))
        given, auto, peer = np.median(times, axis=0)
        figures = given, auto, peer, peer / given, peer / auto
        yield [entry.name, f"{len(X):,}", *(f"{value:.2f}" for value in figures)]


def flags(core: Sets, seeds: list[int]) -> Lines:
    """ARI with K, before and after two unrelated flags and a category are added."""
    yield ["set", "plain", "with unrelated columns"]
    for entry, data in ((entry, data) for entry, data in core if entry.kind == "tables"):
        rng, n = np.random.default_rng(0), len(data.y)
        extra = {"a": rng.integers(2, size=n), "b": rng.random(n) < 0.3, "c": rng.choice([*"pqrs"], n)}
        frame = pd.DataFrame(data.X).add_prefix("x")
        scores = [
            [
                ari(data.y, sets.fit(entry, Dataset(X, data.y), entry.n_clusters, seed, one_hot=True).labels_)
                for seed in seeds
            ]
            for X in (frame, frame.assign(**extra))
        ]
        yield [entry.name, *(f"{np.mean(values):.1f}" for values in scores)]


def noise(core: Sets, seeds: list[int]) -> Lines:
    """`noise=True` without K, on off-topic questions and on clean groups."""
    yield ["set", "flagged, %", "F1"]
    known = {entry.name: data for entry, data in core if entry.name == "clinc150"}
    clean = {
        f"blobs of {width} columns": Dataset(*make_blobs(2000, width, centers=5, random_state=0))
        for width in (2, 32, 384)
    }
    for name, data in (known | clean).items():
        marks = [fastdc.MDEC(noise=True, random_state=seed).fit_predict(data.X) == -1 for seed in seeds]
        score = f"{np.mean([f1_score(data.y == -1, mark) for mark in marks]):.2f}" if name in known else "–"
        yield [name, f"{100 * np.mean(marks):.2f}", score]


def stability(core: Sets, seeds: list[int]) -> Lines:
    """`stability_` beside each cluster's best overlap (Jaccard) with a fit of 70% of the rows, with K."""
    yield [
        "sets",
        "mean stability",
        "mean overlap",
        "mean absolute difference",
        "rank correlation within a set",
    ]
    found = []
    for entry, data in core:
        model, overlaps = sets.fit(entry, data, entry.n_clusters, seeds[0]), []
        for seed in seeds:
            rows, part = _part(data, 0.7, seed)
            again = sets.fit(entry, part, entry.n_clusters, seed + 1).labels_
            table = np.zeros((model.n_clusters_, again.max() + 1))
            np.add.at(table, (model.labels_[rows], again), 1)
            overlaps.append((table / (table.sum(1, keepdims=True) + table.sum(0) - table)).max(axis=1))
        said, real = model.stability_, np.mean(overlaps, axis=0)
        ranks = spearmanr(said, real)[0] if len(said) > 3 else np.nan
        found.append([said.mean(), real.mean(), abs(said - real).mean(), ranks])
    yield [str(len(found)), *(f"{value:.2f}" for value in np.nanmean(found, axis=0))]


def unseen(core: Sets, seeds: list[int]) -> Lines:
    """ARI with K on the 80% of rows that were fitted, and on the rest through `predict`."""
    yield ["sets", "fitted rows", "other rows"]
    found = []
    for entry, data in core:
        rows, part = _part(data, 0.8, seeds[0])
        labels, is_new = (
            sets.fit(entry, part, entry.n_clusters, seeds[0]).predict(data.X),
            np.ones(len(data.y), bool),
        )
        is_new[rows] = False
        found.append([ari(data.y[mask], labels[mask]) for mask in (~is_new, is_new)])
    yield [str(len(found)), *(f"{value:.1f}" for value in np.mean(found, axis=0))]


def _part(data: Dataset, share: float, seed: int) -> tuple[np.ndarray, Dataset]:
    rows = np.sort(np.random.default_rng(seed).permutation(len(data.y))[: int(share * len(data.y))])
    return rows, Dataset(getattr(data.X, "iloc", data.X)[rows], data.y[rows])


def main() -> None:
    checks: dict[str, Any] = {check.__name__: check for check in (speed, flags, noise, stability, unseen)}
    parser = argparse.ArgumentParser(prog="python -m bench.suite.checks", description=__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    options = parser.parse_args()
    entries = [entry for entry in sets.listing(options.data) if entry.kind in sets.CORE_KINDS]
    core = [(entry, sets.load(entry, options.data)) for entry in entries]
    for name in options.checks:
        header, *lines = checks[name](core, options.seeds)
        print(f"{checks[name].__doc__}\n\n{markdown(header, lines)}\n", flush=True)


if __name__ == "__main__":
    main()
