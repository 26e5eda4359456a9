"""Default fits on a quiet machine and beside busy processes, against one thread: `python -m bench.busy`."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import fastdc
from bench import datasets
from bench.ratios import markdown

SETS = ("shapes/sipu_flame", "cifar10_dino", "usps", "mnist")


def median_seconds(data: datasets.Dataset, repeats: int) -> tuple[float, float]:
    """With the default threads and with one, taken in turns."""
    times: dict[int | None, list[float]] = {None: [], 1: []}
    for seed in range(repeats):
        for n_jobs, seconds in times.items():
            began = time.perf_counter()
            fastdc.MDEC(data.n_classes, n_jobs=n_jobs, random_state=seed, verbose=False).fit(data.X)
            seconds.append(time.perf_counter() - began)
    return statistics.median(times[None]), statistics.median(times[1])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.busy", description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    parser.add_argument(
        "--busy", type=int, nargs="+", default=[0, os.cpu_count()], help="numbers of processes"
    )
    parser.add_argument("--repeats", type=int, default=5)
    options, lines = parser.parse_args(), []
    median_seconds(datasets.load("digits"), 1)
    for count in options.busy:
        others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
        try:
            for name in SETS:
                data = datasets.load(name, options.data)
                default, one = median_seconds(data, options.repeats)
                figures = (f"{value:.2f}" for value in (default, one, default / one))
                lines.append((str(count), f"{len(data.y):,}", *figures))
        finally:
            for process in others:
                process.kill()
    print(markdown(("busy processes", "rows", "seconds", "with `n_jobs=1`", "ratio"), lines))


if __name__ == "__main__":
    main()
