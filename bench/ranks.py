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

BATCH, STEPS = 1024, 20


def one_rank(folder: Path) -> None:
    """A gap between two callbacks is some steps and a refresh, which labels every row."""
    X, y, _ = datasets.load("mnist", folder)
    X, y = X[:20_000], y[:20_000]
    marks: list[float] = []
    schedule: dict[str, Any] = {"pretrain_steps": 20, "update_interval": STEPS, "max_iter": STEPS, "tol": 0.0}
    model = fastdc.MDEC(10, preset="paper", batch_size=BATCH, n_jobs=1, random_state=0, **schedule)
    model.fit(X, callback=lambda step, labels: marks.append(time.perf_counter()))
    round_trip = marks[1] - marks[0]
    model.recluster(
        X, update_interval=1, max_iter=3, callback=lambda step, labels: marks.append(time.perf_counter())
    )
    step = (round_trip - (short_trip := float(np.median(np.diff(marks[2:]))))) / (STEPS - 1)
    if os.environ["RANK"] == "0":
        training = BATCH * int(os.environ["WORLD_SIZE"]) / step
        print(
            json.dumps([training, len(X) / (short_trip - step), 100 * clustering_accuracy(y, model.labels_)])
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    options = parser.parse_args()
    if "RANK" in os.environ:
        one_rank(options.data)
        return
    figures = []
    for size in (1, 2):
        launch = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={size}"]
        command = [sys.executable, *launch, "-m", "bench.ranks", *sys.argv[1:]]
        figures.append(json.loads(subprocess.check_output(command).splitlines()[-1]))
    names = ("training, rows a second", "labelling, rows a second", "ACC after this short schedule")
    rows = [
        [name, f"{a:,.1f}", f"{b:,.1f}", f"{b / a:.2f}"] for name, a, b in zip(names, *figures, strict=True)
    ]
    print(markdown(["", "one rank", "two ranks", "ratio"], rows))


if __name__ == "__main__":
    main()
