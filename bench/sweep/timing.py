"""One job's time, and a table row that sets it beside its baselines."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fastdc.metrics import clustering_accuracy

HEADER = ("job", "fastdc", "baselines", "fastdc's time / the fastest")
_ENOUGH_SECONDS, _MAX_ROUNDS = 3.0, 5

Job = Callable[[], Any]


def timed(job: Job, y: np.ndarray | None = None) -> tuple[float, str]:
    """The median seconds of a few runs, or of one long run, and as text with the mean ACC against `y`."""
    seconds: list[float] = []
    scores = []
    while sum(seconds) < _ENOUGH_SECONDS and len(seconds) < _MAX_ROUNDS:
        began = time.perf_counter()
        labels = job()
        seconds.append(time.perf_counter() - began)
        if y is not None:
            scores.append(100 * clustering_accuracy(y, labels))
    median = float(np.median(seconds))
    return median, f"{median:.3g} s" + (f", ACC {np.mean(scores):.1f}" if scores else "")


def compare(name: str, ours: Job, baselines: Mapping[str, Job], y: np.ndarray | None = None) -> None:
    seconds, text = timed(ours, y)
    others = {baseline: timed(job, y) for baseline, job in baselines.items()}
    listed = "; ".join(f"{baseline} {text}" for baseline, (_, text) in others.items())
    print(f"| {name} | {text} | {listed} | {seconds / min(others.values())[0]:.2f} |", flush=True)
