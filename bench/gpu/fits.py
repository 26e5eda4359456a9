"""Whole fits and the training step on a GPU."""

import os
import time
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

import fastdc
from bench.datasets import Dataset, load
from bench.gpu.kernel_times import timed
from bench.ratios import markdown, table
from bench.speed.op_workloads import clustered
from bench.speed.training_workloads import REPLAYED, Training
from fastdc.metrics import clustering_accuracy
from fastdc.runtime.replay import SWITCH

ACCURACY_SLACK = 0.03  # a GPU draws other random numbers, so its fit is in effect another seed's


def compare(device: str, folder: Path) -> None:
    """Default fits: on the CPU, then twice on the GPU, where the first includes compiling the kernels."""
    rows, failures = [], []
    for estimator, name in (fastdc.MDEC, "mnist"), (fastdc.EGAE, "cora"):
        data = load(name, folder) if device == "cuda" else _blobs(200, 8, 3, device)
        runs = [_fit(estimator, data, device=place) for place in ("cpu", device, device)]
        (_, cpu_score, _), (first, score, _), (second, _, _) = runs
        if score < cpu_score - ACCURACY_SLACK:
            failures.append(f"{estimator.__name__} scored {score:.1%}, against {cpu_score:.1%} on the CPU")
        if not np.array_equal(first, second):
            failures.append(f"{estimator.__name__} gave other labels with the same seed")
        for run, (_, accuracy, seconds) in zip(("CPU", "first call", "warm"), runs, strict=True):
            rows.append(
                (f"{estimator.__name__}, {tuple(data.X.shape)}", run, f"{accuracy:.1%}", f"{seconds:.2f}")
            )
    print(markdown(("fit", "run", "ACC", "seconds"), rows))
    if failures:
        raise SystemExit("\n".join(failures))


def replay(device: str, folder: Path) -> None:
    """Steps as CUDA graphs must give the labels of steps launched one by one."""
    data = load("mnist", folder) if device == "cuda" else _blobs(200, 8, 3, device)
    paper = {"preset": "paper", "pretrain_steps": 1000 if device == "cuda" else 8, "max_iter": 5}
    rows = []
    for params in ({}, paper):
        _fit(fastdc.MDEC, data, device=device, **params)
        runs = []
        for switch in "01":
            with mock.patch.dict(os.environ, {SWITCH: switch}):
                runs.append(_fit(fastdc.MDEC, data, device=device, **params))
        if not np.array_equal(runs[0][0], runs[1][0]):
            raise SystemExit(f"replayed steps gave other labels with {params or 'the defaults'}")
        rows.append((str(params or "defaults"), *(f"{seconds:.2f}" for *_, seconds in runs)))
    print(markdown(("settings", "seconds, launched", "seconds, replayed"), rows))


def step(device: str, variants: tuple[str, ...]) -> None:
    n, count = (70_000, 140) if device == "cuda" else (20, 1)
    X, group = clustered(n, 10, 784)[0], f"{count} paper-sized steps"
    variants += (REPLAYED, "autocast", "matrix products alone") if device == "cuda" else ()
    print(table([timed(group, v, Training(X, device).steps(v, count), device) for v in variants]))


def long(device: str, folder: Path) -> None:
    if device == "cuda":
        mnist, blobs, steps = load("mnist", folder), _blobs(10_000_000, 128, 100, device), 300_000
        paper: dict[str, Any] = {"pretrain_steps": steps}
    else:
        mnist = blobs = _blobs(200, 8, 3, device)
        paper = {"pretrain_steps": 40, "max_iter": 5, "hidden_dims": (16,)}
    rows = []
    for data, params in (blobs, {}), (mnist, {"preset": "paper", **paper}):
        _, accuracy, seconds = _fit(fastdc.MDEC, data, device=device, **params)
        rows.append(
            (str(tuple(data.X.shape)), str(params or "defaults"), f"{accuracy:.1%}", f"{seconds:.1f}")
        )
    print(markdown(("data", "settings", "ACC", "seconds"), rows))


def _blobs(n: int, d: int, K: int, device: str) -> Dataset:
    X, centers = clustered(n, K, d, device)
    return Dataset(X, torch.cdist(X, centers).argmin(1).numpy(force=True))


def _fit(estimator: Any, data: Dataset, **params: Any) -> tuple[np.ndarray, float, float]:
    """The labels, their accuracy and the seconds taken."""
    graph = {} if data.adjacency is None else {"adjacency": data.adjacency}
    model, start = estimator(data.n_classes, random_state=0, **params), time.perf_counter()
    labels = model.fit(data.X, **graph).labels_
    seconds = time.perf_counter() - start
    return labels, clustering_accuracy(data.y, labels), seconds
