"""What five known rows a class are worth: `python -m bench.seeds`.

All scores are ACC in %, on the rows that are not seeds.

    plain, seeded   with K given
    spreading       label spreading on the fit's own graph, at two rates; the better mean counts
    wrong           one seed in ten has another class
    other half      with seeds for half of the classes, the gain on the other classes' rows
    held            the seeds that keep their class in `labels_`
    time            CPU time of the seeded fit / the plain fit's
"""

import argparse
import time
from functools import partialmethod
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

import fastdc
from bench import datasets
from bench.datasets import Dataset
from bench.ratios import markdown
from bench.suite import sets
from bench.suite.sets import Entry
from fastdc.pipeline import steering
from fastdc.start.voting import cross_table

_PER_CLASS = 5
_WRONG_SHARE = 0.1
_RATES, _HOPS = (0.9, 0.99), 30


def measure(entry: Entry, data: Dataset, seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    y = np.where(data.y == -1, -1, np.unique(data.y, return_inverse=True)[1] - (data.y == -1).any())
    known, count = _draw(y, random), y.max() + 1
    rest, given = (y >= 0) & (known < 0), np.flatnonzero(known >= 0)

    def fit(seeds: np.ndarray | None, n_clusters: int | str = entry.n_clusters) -> Any:
        # `sets.fit` knows each kind's parameters, and passes nothing but the data to `fit`.
        estimator = fastdc.EGAE if entry.kind in sets.GRAPH_KINDS else fastdc.MDEC
        with mock.patch.object(estimator, "fit", partialmethod(estimator.fit, seeds=seeds)):
            return sets.fit(entry, data, n_clusters, seed, n_jobs=1)

    def score(labels: np.ndarray, rows: np.ndarray = rest) -> float:
        """Clusters are matched with classes on all rows, so a class that a seeded one swallows gets 0."""
        table = cross_table(y[rest], labels[rest], max(count, labels.max() + 1))
        return 100 * float(np.mean(linear_sum_assignment(-table)[1][y[rows]] == labels[rows]))

    began = time.process_time()
    plain = fit(None).labels_
    between = time.process_time()
    with mock.patch("fastdc.pipeline.fit.steer", wraps=steering.steer) as steer:
        seeded = fit(known).labels_
    ratio = (time.process_time() - between) / (between - began)

    wrong, spoilt = known.copy(), random.choice(given, max(round(_WRONG_SHARE * len(given)), 1), False)
    wrong[spoilt] = (known[spoilt] + random.integers(1, count, len(spoilt))) % count
    is_in_half = np.isin(y, random.permutation(count)[: count // 2])
    half, others = np.where(is_in_half, known, -1), rest & ~is_in_half
    return {
        "plain": score(plain),
        **{f"spreading {rate}": score(_spread(steer.call_args.args, known, rate)) for rate in _RATES},
        "seeded": score(seeded),
        "wrong": score(fit(wrong).labels_),
        "other half": score(fit(half).labels_, others) - score(plain, others),
        "other half, no K": score(fit(half, "auto").labels_, others)
        - score(fit(None, "auto").labels_, others),
        "held": 100 * float(np.mean(seeded[given] == known[given])),
        "time": ratio,
    }


def _draw(y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Seeds for every class, but never more than half of its rows."""
    known = np.full(len(y), -1)
    for label in range(y.max() + 1):
        rows = random.permutation(np.flatnonzero(y == label))
        known[rows[: np.clip(len(rows) // 2, 1, _PER_CLASS)]] = label
    return known


def _spread(stages: tuple[Any, ...], known: np.ndarray, rate: float) -> np.ndarray:
    """Label spreading. `stages` are the arguments of `steer`, whose rows are in another order."""
    _, features, neighbors, graph, *_ = stages
    links = steering.links_of(neighbors, graph)
    order = features.table.sample.row_order
    order = np.arange(len(known)) if order is None else order
    scale = sparse.diags_array(links.sum(axis=1).clip(1e-12) ** -0.5)
    step = (rate * scale @ links @ scale).astype(np.float32)
    scores = sources = (known[order, None] == np.arange(known.max() + 1)).astype(np.float32)
    for _ in range(_HOPS):
        scores = sources + step @ scores
    return scores.argmax(axis=1)[np.argsort(order)]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.seeds", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    parser.add_argument("--sets", nargs="+", default=sets.CORE_KINDS, help="names or kinds")
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    options = parser.parse_args()
    results = {}
    for entry in sets.listing(options.data):
        if {entry.name, entry.kind} & set(options.sets):
            data = sets.load(entry, options.data)
            runs = [measure(entry, data, seed) for seed in options.seeds]
            results[entry.name] = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
    if not results:
        parser.error("no set has one of those names or kinds")
    mean = {name: float(np.mean([own[name] for own in results.values()])) for name in runs[0]}
    lines = [[name, *(f"{x:.2f}" for x in own.values())] for name, own in (results | {"mean": mean}).items()]
    print(markdown(["set", *mean], lines), end="\n\n")

    gains = {name: own["seeded"] - own["plain"] for name, own in results.items()}
    worst = min(gains, key=gains.__getitem__)
    spreading = max(mean[f"spreading {rate}"] for rate in _RATES)
    targets = [
        ["above label spreading", "≥ 2", f"{mean['seeded'] - spreading:+.1f}"],
        ["the worst set against its unseeded score", "≥ -1", f"{gains[worst]:+.1f} ({worst})"],
        ["the other half", "≥ 0", f"{mean['other half']:+.1f}"],
        ["the other half, with no K", "≥ 0", f"{mean['other half, no K']:+.1f}"],
        ["one seed in ten wrong", "≥ -3", f"{mean['wrong'] - mean['seeded']:+.1f}"],
        ["time / a plain fit's", "≤ 1.3", f"{mean['time']:.2f}"],
    ]
    print(markdown(["must show", "target", "measured"], targets))


if __name__ == "__main__":
    main()
