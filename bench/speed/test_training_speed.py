"""The paper's step, its refresh and a short whole fit, beside the plain-PyTorch reference."""

from collections.abc import Callable
from typing import Any

import pytest
import torch

import fastdc
from bench.reference import mdec as reference
from bench.speed.training_workloads import Training
from fastdc.metrics import clustering_accuracy

STEPS = 5
variants = pytest.mark.parametrize("variant", ["fastdc", "reference"])


@pytest.mark.parametrize(
    "variant", ["fastdc", "matrix products alone", "reference", "autocast", "torch.compile"]
)
def test_step(measure: Callable, dataset: Callable, variant: str) -> None:
    training = Training(dataset("mnist").X[:10_000])
    group, steps = f"{STEPS} paper-sized steps on MNIST", training.steps(variant, STEPS)
    if variant == "autocast" and not training.job.bfloat16:
        measure(group, variant, steps, rounds=1, warmup=0, note=lambda _: "this CPU emulates bfloat16")
    else:
        measure(group, variant, steps)


@variants
def test_refresh(measure: Callable, dataset: Callable, variant: str) -> None:
    refresh = Training(dataset("mnist").X[:20_000]).refresh(variant)
    measure("refresh, 20,000 rows of MNIST", variant, refresh, rounds=3, warmup=0)


@variants
def test_short_fit(measure: Callable, dataset: Callable, variant: str) -> None:
    X, y, _ = dataset("usps")
    schedule: dict[str, Any] = {"pretrain_steps": 120, "max_iter": 30}

    def fit() -> object:
        if variant == "fastdc":
            return fastdc.MDEC(10, preset="paper", random_state=0, verbose=False, **schedule).fit(X).labels_
        return reference.fit(torch.as_tensor(X, dtype=torch.float32), 10, **schedule).numpy()

    def score(labels: Any) -> str:
        return f"ACC {clustering_accuracy(y, labels):.1%}, far from converged"

    measure("paper preset on USPS, 120 + 30 steps", variant, fit, rounds=1, warmup=0, note=score)
