"""Rows a second in training and labelling, on one rank and on two: `python -m bench.ranks`."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import fastdc
from bench import datasets
from bench.ratios import markdown
from fastdc.metrics import clustering_accuracy

BATCH, STEPS, SEEDS = 1024, 20, 3
PAPER: dict[str, Any] = {"preset": "paper", "batch_size": BATCH, "n_jobs": 1, "tol": 0.0, "verbose": False}


def rates(folder: Path) -> list[float]:
    """Rows a second in training and labelling. Between two callbacks lie some steps and one refresh."""
    X, marks = datasets.load("mnist", folder).X[:20_000], []

    def mark(step: int, labels: np.ndarray) -> None:
        marks.append(time.perf_counter())

    model = fastdc.MDEC(10, pretrain_steps=5, update_interval=STEPS, max_iter=2 * STEPS, **PAPER)
    model.set_params(learning_rate=1e-6, random_state=0)  # so that the barely trained network cannot collapse
    model.fit(X, callback=mark)
    model.recluster(X, update_interval=1, max_iter=7, callback=mark)
    long_trip, short_trip = np.diff(marks[:3]).mean(), np.median(np.diff(marks[3:]))
    step = (long_trip - short_trip) / (STEPS - 1)
    return [BATCH * int(os.environ["WORLD_SIZE"]) / step, len(X) / (short_trip - step)]


def scores(folder: Path) -> list[float]:
    """ACC on USPS for each seed, with a narrower network that converges in less time."""
    X, y, _ = datasets.load("usps", folder)
    model = fastdc.MDEC(10, hidden_dims=(128, 128, 256), pretrain_steps=800, max_iter=420, **PAPER)
    return [
        100 * clustering_accuracy(y, model.set_params(random_state=s).fit_predict(X)) for s in range(SEEDS)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    folder = parser.parse_args().data
    if "RANK" in os.environ:
        found = [rates(folder), scores(folder)]
        if os.environ["RANK"] == "0":
            print(json.dumps(found))
        return
    rows = []
    for size in (1, 2):
        launch = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={size}"]
        output = subprocess.check_output([sys.executable, *launch, "-m", "bench.ranks", *sys.argv[1:]])
        speeds, accuracies = json.loads(output.splitlines()[-1])
        spread = f"{np.mean(accuracies):.1f} ± {np.std(accuracies):.1f}"
        rows.append([str(size), *(f"{speed:,.0f}" for speed in speeds), spread])
    print(markdown(["ranks", "training, rows a second", "labelling, rows a second", "ACC"], rows))


if __name__ == "__main__":
    main()
