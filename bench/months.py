"""Refits and the drift notice, with classes held back: `python -m bench.months refits steady drift`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fastdc
from bench import datasets
from bench.datasets import Dataset
from bench.ratios import markdown
from bench.suite import sets
from bench.suite.sets import Entry

SETS = (
    *("banking77", "usps", "sc_cite_cbmc", "stackoverflow", "news20_minilm", "googlenews_t", "cnae9"),
    *("cifar10_dino", "pendigits", "dry_bean", "satimage", "isolet", "sc_mouse_bladder", "sc_pbmc3k"),
)
_GROWTH = 1.2
_FITTED = 0.6  # of the known classes' rows; the drift samples are drawn from the rest
_UNSEEN = 0.1
_SAMPLE_ROWS, _SAMPLES = (300, 1000, 3000), 20

Figures = Iterator[dict[str, float]]


def refits(entry: Entry, data: Dataset, seed: int) -> Figures:
    """A refit with 20% more rows, among them one new class; in %.

    "kept" is the share of old rows that keep their number. "listed" counts the refits in which the cluster
    with most of the new class is listed as new. "F1" compares all new clusters with that class.
    """
    random, n = np.random.default_rng(seed), len(data.y)
    for held in _classes(data.y, 1 - 1 / _GROWTH, random)[:3]:
        is_new = data.y == held
        rows = np.sort(random.permutation(np.flatnonzero(~is_new))[: round(n / _GROWTH)])
        figures: dict[str, float] = {}
        for name, count in (("K", entry.n_clusters - 1), ("auto", "auto")):
            first = sets.fit(entry, _take(data, rows), count, seed)
            wanted = first.n_clusters_ + 1 if name == "K" else "auto"
            second = _like(first, wanted, seed + 1).fit(data.X, previous=first)
            labels, listed = second.labels_, second.changes_["new"]
            is_listed = np.isin(labels, listed)
            figures |= {
                f"{name}: kept": np.mean(labels[rows] == first.labels_),
                f"{name}: listed": np.bincount(labels[is_new]).argmax() in listed,
                f"{name}: F1": 2 * (is_listed & is_new).sum() / (is_listed.sum() + is_new.sum()),
            }
        yield figures


def steady(entry: Entry, data: Dataset, seed: int) -> Figures:
    """A refit without K and with no new class, on the same rows and on wholly other ones; in %.

    "kept" is the share of rows that get the number that the first model gives them.
    """
    halves = np.array_split(np.random.default_rng(seed).permutation(len(data.y)), 2)
    first, figures = sets.fit(entry, _take(data, halves[0]), "auto", seed), {}
    for name, rows in zip(("same", "other"), halves, strict=True):
        X = _take(data, rows).X
        second = _like(first, "auto", seed + 1).fit(X, previous=first)
        figures[f"{name}: kept"] = np.mean(second.labels_ == first.predict(X))
        figures[f"{name}: lists a new cluster"] = bool(second.changes_["new"])
    yield figures


def drift(entry: Entry, data: Dataset, seed: int) -> Figures:
    """The % of samples that get the notice, by their most rows, with and without 10% of unseen classes.

    A tenth of the classes is held back. Half of the fits are given K, and half are not.
    """
    random = np.random.default_rng(seed)
    for is_auto in (False, True):
        held = _classes(data.y, 0.25, random)[: max(1, round(_UNSEEN * entry.n_clusters))]
        known, unseen = (
            random.permutation(np.flatnonzero(np.isin(data.y, held) == b)) for b in (False, True)
        )
        fitted, later = np.split(known, [round(_FITTED * len(known))])
        model = sets.fit(
            entry, _take(data, fitted), "auto" if is_auto else entry.n_clusters - len(held), seed
        )
        figures = {}
        for kind, share in (("unseen", _UNSEEN), ("old", 0.0)):
            for most in _SAMPLE_ROWS:
                size = min(most, len(later), round(len(unseen) / _UNSEEN))
                parts = (unseen, round(share * size)), (later, size - round(share * size))
                samples = (
                    np.concatenate([random.choice(*part, False) for part in parts]) for _ in range(_SAMPLES)
                )
                figures[f"{kind}: {most:,}"] = np.mean(
                    [model.drift(_take(data, rows).X).is_clear for rows in samples]
                )
        yield figures


def _classes(y: np.ndarray, most: float, random: np.random.Generator) -> np.ndarray:
    """In random order, those with a quarter of the mean size or more, and at `most` that share of rows."""
    classes, sizes = np.unique(y, return_counts=True)
    return random.permutation(classes[(sizes >= sizes.mean() / 4) & (sizes <= most * len(y))])


def _take(data: Dataset, rows: np.ndarray) -> Dataset:
    return Dataset(getattr(data.X, "iloc", data.X)[rows], data.y[rows])


def _like(model: Any, n_clusters: int | str, seed: int) -> Any:
    return fastdc.MDEC(**model.get_params() | {"n_clusters": n_clusters, "random_state": seed})


def main() -> None:
    checks: dict[str, Any] = {check.__name__: check for check in (refits, steady, drift)}
    parser = argparse.ArgumentParser(prog="python -m bench.months", description=__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    options = parser.parse_args()
    entries = {entry.name: entry for entry in sets.listing(options.data)}
    for check in (checks[name] for name in options.checks):
        means = {}
        for name in options.sets:
            data = sets.load(entries[name], options.data)
            runs = [run for seed in options.seeds for run in check(entries[name], data, seed)]
            means[name] = np.mean([list(run.values()) for run in runs], axis=0)
        means["mean"] = np.mean(list(means.values()), axis=0)
        lines = [[name, *(f"{100 * value:.1f}" for value in values)] for name, values in means.items()]
        print(f"{check.__doc__}\n\n{markdown(['set', *runs[0]], lines)}\n", flush=True)


if __name__ == "__main__":
    main()
