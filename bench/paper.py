"""The MDEC paper's Tables 2 and 3, and its Figs. 2 and 3 on USPS: `python -m bench.paper`."""

import argparse
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.cluster import KMeans

import fastdc
from bench import datasets
from bench.paper_figures import SWEEPS, draw_convergence, draw_sensitivity
from bench.ratios import markdown
from bench.reference import mdec as reference
from bench.results import Results
from fastdc.metrics import clustering_accuracy, nmi
from fastdc.pipeline.presets import PAPER, Shape

SGD: dict[str, Any] = {"optimizer": "sgd", "learning_rate": 0.1, "momentum": 0.99}
SETTINGS: dict[str, dict[str, Any]] = {
    "usps": SGD | {"update_interval": 30},
    "rcv1_10k": SGD | {"update_interval": 3},
    "mnist": {},
}
METHODS: dict[str, dict[str, Any]] = {
    "k-means": {},
    "AE + k-means": {"max_iter": 0},
    "MDEC": {},
    "IDEC": {"manifold_weight": 0.0},
    "DEC": {"manifold_weight": 0.0, "reconstruction_weight": 0.0},
}
# Zhu et al. (2020), in the order of SETTINGS. They give no NMI for SEC on MNIST.
PUBLISHED: dict[str, dict[str, tuple[float | None, ...]]] = {
    "k-means": {"acc": (66.80, 51.48, 53.24), "nmi": (62.64, 30.87, 49.98)},
    "SEC": {"acc": (48.02, 58.62, 80.37), "nmi": (40.14, 34.34, None)},
    "AE + k-means": {"acc": (69.13, 70.43, 81.85), "nmi": (66.17, 39.72, 74.76)},
    "DEC": {"acc": (74.08, 73.68, 86.55), "nmi": (75.29, 49.76, 83.72)},
    "IDEC": {"acc": (75.98, 75.02, 88.05), "nmi": (78.36, 49.37, 86.53)},
    "MDEC": {"acc": (77.88, 76.82, 88.46), "nmi": (80.60, 52.65, 87.31)},
}


class Trial:
    """All methods on one set and seed, from one shared pre-training."""

    def __init__(self, name: str, seed: int, folder: Path, results: Results) -> None:
        self.name, self.seed, self.results = name, seed, results
        self.data = datasets.load(name, folder)

    @cached_property
    def pretrained(self) -> fastdc.MDEC:
        model = fastdc.MDEC(self.data.n_classes, preset="paper", max_iter=0, random_state=self.seed)
        return model.set_params(**SETTINGS[self.name]).fit(self.data.X)

    def run(self, method: str, **changes: Any) -> None:
        key = {"set": self.name, "seed": self.seed, "method": method}
        if self.results.find(**key):
            return
        curve: list[dict[str, float]] = []
        if method == "k-means":
            labels = KMeans(self.data.n_classes, n_init=3, random_state=self.seed).fit_predict(self.data.X)
        elif method == "reference":
            labels = self._reference()
        else:
            labels = self.pretrained.recluster(
                self.data.X,
                callback=lambda step, labels: curve.append({"step": step, **self._scores(labels)}),
                **{"max_iter": None} | changes,
            ).labels_
        self.results.add(**key, **self._scores(labels), curve=curve)

    def _reference(self) -> np.ndarray:
        steps = [
            PAPER[name](Shape(len(self.data.y), self.data.X.shape[1], self.data.n_classes))
            for name in ("pretrain_steps", "max_iter")
        ]
        sgd = partial(torch.optim.SGD, lr=SGD["learning_rate"], momentum=SGD["momentum"])
        X, interval = torch.from_numpy(self.data.X), SETTINGS[self.name]["update_interval"]
        return reference.fit(X, self.data.n_classes, steps[0], steps[1], self.seed, sgd, interval).numpy()

    def _scores(self, labels: np.ndarray) -> dict[str, float]:
        return {"acc": 100 * clustering_accuracy(self.data.y, labels), "nmi": 100 * nmi(self.data.y, labels)}


def table(results: Results, score: str) -> str:
    def cell(method: str, name: str, published: float | None) -> str:
        values = [row[score] for row in results.find(set=name, method=method)]
        ours = f"{np.mean(values):.1f} ± {np.std(values):.1f}" if values else "–"
        return ours + (f" ({published:.1f})" if published else "")

    methods = PUBLISHED | {"reference": {score: (None, None, None)}}
    rows = [[m, *map(partial(cell, m), SETTINGS, published[score])] for m, published in methods.items()]
    return markdown([f"{score.upper()} (the paper's)", *SETTINGS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    parser.add_argument("--out", type=Path, default=Path("build/paper"), help="finished runs here are kept")
    parser.add_argument("--sets", nargs="*", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    results = Results(options.out / "results.jsonl")
    for name in options.sets:
        trials = [Trial(name, seed, options.data, results) for seed in options.seeds]
        for trial, method in product(trials, ("AE + k-means", "MDEC")):
            trial.run(method, **METHODS[method])
        for trial, method in product(trials, ("IDEC", "DEC", "k-means")):
            trial.run(method, **METHODS[method])
        if name == "usps":
            for parameter, sweep in SWEEPS.items():
                for value in sweep.others:
                    trials[0].run(f"{parameter}={value}", **{parameter: value})
            for trial in trials:
                trial.run("reference")
    print(table(results, "acc"), table(results, "nmi"), sep="\n\n")
    if runs := {row["method"]: row for row in results.find(set="usps", seed=0)}:
        draw_sensitivity(runs, options.out / "sensitivity.png")
        draw_convergence(runs, options.out / "convergence.png")


if __name__ == "__main__":
    main()
