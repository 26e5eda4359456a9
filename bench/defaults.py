"""MDEC's presets beside the peers, in accuracy and warm time: `python -m bench.defaults`."""

import argparse
import time
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from sklearn.model_selection import train_test_split

import fastdc
from bench import datasets
from bench.datasets import Dataset
from bench.peers import PEERS
from bench.ratios import markdown
from bench.results import Results
from fastdc.metrics import clustering_accuracy

PRESETS = ("fast", "thorough")
TIMED = (*PRESETS, *PEERS)
METHODS = (*TIMED, "held back", "auto")


def measure(method: str, data: Dataset, seed: int) -> dict[str, float]:
    def score(labels: np.ndarray, y: np.ndarray = data.y) -> float:
        return 100 * clustering_accuracy(y, labels)

    model: Any = fastdc.MDEC(data.n_classes, random_state=seed, verbose=False)
    began = time.perf_counter()
    if method in PEERS:
        labels = PEERS[method](data.X, data.n_classes, seed)
        return {"seconds": time.perf_counter() - began, "acc": score(labels)}
    if method in PRESETS:
        model.set_params(preset=method).fit(data.X)
        seconds = time.perf_counter() - began
        return {"seconds": seconds, "acc": score(model.labels_), "start": score(model.start_labels_)}
    if method == "auto":
        return {"k": model.set_params(n_clusters="auto").fit(data.X).n_clusters_}
    X, X_held, y, y_held = train_test_split(data.X, data.y, test_size=0.2, random_state=seed, stratify=data.y)
    return {"fitted": score(model.fit_predict(X), y), "held": score(model.predict(X_held), y_held)}


def mean(results: Results, names: Sequence[str], method: str, figure: str) -> float:
    """Over seeds and then over sets; NaN if a set has no runs."""
    runs = [[row[figure] for row in results.find(set=name, method=method)] for name in names]
    return float(np.mean([np.mean(values) if values else np.nan for values in runs]))


def tables(results: Results, names: Sequence[str]) -> Iterator[str]:
    groups = {name: [name] for name in names} | {"mean": [name for name in names if name != "digits"]}

    def table(columns: dict[str, list[tuple[str, str, str]]]) -> str:
        def cell(group: list[str], parts: list[tuple[str, str, str]]) -> str:
            text = "".join(
                form.format(mean(results, group, method, figure)) for method, figure, form in parts
            )
            return "–" if "nan" in text else text

        rows = [[name, *(cell(group, parts) for parts in columns.values())] for name, group in groups.items()]
        return markdown(["set", *columns], rows)

    yield table({method: [(method, "acc", "{:.1f}"), (method, "seconds", ", {:.2g} s")] for method in TIMED})
    yield table(
        {f"{p}: start → trained": [(p, "start", "{:.1f}"), (p, "acc", " → {:.1f}")] for p in PRESETS}
        | {
            "fitted 80% / held-back 20%": [
                ("held back", "fitted", "{:.1f}"),
                ("held back", "held", " / {:.1f}"),
            ]
        }
        | {"auto K": [("auto", "k", "{:.1f}")]}
    )


def draw(results: Results, names: Sequence[str], path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.subplots()
    for method in TIMED:
        point: Any = len(names) * mean(results, names, method, "seconds"), mean(results, names, method, "acc")
        color = "#c2410c" if method in PRESETS else "#64748b"
        axes.scatter(point[0], point[1], s=70, color=color, zorder=3)
        label = f"fastdc, {method}" if method in PRESETS else method
        axes.annotate(label, point, (0, 8), textcoords="offset points", ha="center", color=color)
    axes.set(xscale="log", xlabel=f"seconds for all {len(names)} data sets", ylabel="mean accuracy (%)")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
    axes.margins(0.15)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    parser.add_argument(
        "--out", type=Path, default=Path("build/defaults"), help="finished runs here are kept"
    )
    parser.add_argument(
        "--sets", nargs="+", default=[*datasets.VECTOR_SETS, "digits"], help="names of .npz files"
    )
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--peer-seeds", type=int, default=5)
    options = parser.parse_args()
    results = Results(options.out / "results.jsonl")

    X, y, _ = datasets.load("digits")
    noise = np.random.default_rng(0).random((3 * len(y), X.shape[1]))
    for method in set(options.methods) & {"fast", *PEERS}:  # both sizes, since the peers compile by size
        measure(method, Dataset(X, y), 0)
        measure(method, Dataset(np.tile(X, (3, 1)) + noise, np.tile(y, 3)), 0)
    for name in options.sets:
        data = datasets.load(name, options.data)
        for seed, method in product(range(options.seeds), options.methods):
            is_wanted = method not in PEERS or seed < options.peer_seeds
            if is_wanted and not results.find(set=name, method=method, seed=seed):
                results.add(set=name, method=method, seed=seed, **measure(method, data, seed))
    print(*tables(results, options.sets), sep="\n\n")
    draw(results, [name for name in options.sets if name != "digits"], options.out / "accuracy_and_time.png")


if __name__ == "__main__":
    main()
