"""Each estimator's parameters: their defaults, and what they may be."""

import math
import os
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import torch

from fastdc.ops.adjacency_loss import LOSSES
from fastdc.pipeline.presets import EGAE_PRESETS, MDEC_PRESETS

MAX_CLUSTERS = 5_000


class Rule(NamedTuple):
    accepts: Callable[[Any], bool]
    wording: str


def whole(low: int, high: float = math.inf) -> Rule:
    return Rule(
        lambda value: (
            isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high
        ),
        f"a whole number of at least {low}" if high == math.inf else f"a whole number from {low} to {high:,}",
    )


def number(low: float, high: float = math.inf, positive: bool = False) -> Rule:
    """A real number in [low, high), or in (low, high) if `positive`."""

    def accepts(value: Any) -> bool:
        is_real = isinstance(value, Real) and not isinstance(value, bool)
        return is_real and low <= value < high and not (positive and value == low)

    upper = "" if high == math.inf else f" and below {high}"
    return Rule(accepts, f"a number {'above' if positive else 'of at least'} {low}{upper}")


def choice(*options: str) -> Rule:
    return Rule(lambda value: isinstance(value, str) and value in options, " or ".join(map(repr, options)))


def either(*rules: Rule) -> Rule:
    return Rule(
        lambda value: any(rule.accepts(value) for rule in rules), " or ".join(r.wording for r in rules)
    )


def listing(rule: Rule) -> Rule:
    return Rule(
        lambda value: isinstance(value, list | tuple) and all(map(rule.accepts, value)),
        f"a list, each item {rule.wording}",
    )


def instance(kind: Any, wording: str) -> Rule:
    return Rule(lambda value: isinstance(value, kind), wording)


FLAG = instance(bool | np.bool_, "True or False")
_SHARED = {
    "scale": choice("auto", "uniform", "columns", "range", "tfidf", "counts"),
    "metric": choice("auto", "euclidean", "cosine"),
    "n_components": whole(0),
    "max_samples": whole(2),
    "n_clusters": either(whole(1, MAX_CLUSTERS), choice("auto")),
    "hidden_dims": listing(whole(1)),
    "embedding_dim": whole(1),
    "clustering_weight": number(0),
    "learning_rate": number(0, positive=True),
    "update_interval": whole(1),
    "tol": number(0),
    "max_iter": whole(0),
    "column_weights": Rule(
        lambda value: isinstance(value, Mapping) and all(map(number(0).accepts, value.values())),
        "a dict from columns to numbers of at least 0",
    ),
    "one_hot": either(FLAG, listing(instance(str, "a column's name"))),
    "noise": FLAG,
    "encoder": instance(str | os.PathLike, "'tfidf', the name of a model, or a folder"),
    "missing": choice("error", "mean"),
    "device": instance(str | torch.device, "'auto', 'cpu' or a CUDA device"),
    "n_jobs": Rule(
        lambda value: whole(-(2**31)).accepts(value) and value != 0, "a whole number other than 0"
    ),
    "random_state": either(whole(0, 2**32 - 1), instance(np.random.RandomState, "a RandomState")),
    "verbose": either(FLAG, whole(0)),
}
_MDEC = _SHARED | {
    "preset": choice(*MDEC_PRESETS),
    "n_neighbors": whole(0, 1000),
    "init": choice("graph", "kmeans"),
    "alpha": number(0, positive=True),
    "reconstruction_weight": number(0),
    "manifold_weight": number(0),
    "batch_size": whole(1),
    "optimizer": choice("adam", "sgd"),
    "momentum": number(0, 1),
    "pretrain_steps": whole(0),
    "precision": choice("auto", "float32", "bfloat16"),
    "distributed": FLAG,
}
_EGAE = _SHARED | {
    "preset": choice(*EGAE_PRESETS),
    "n_neighbors": whole(1, 1000),
    "init": choice("smoothing", "random"),
    "n_hops": either(whole(0, 1000), choice("auto")),
    "loss": choice("auto", *LOSSES),
    "cut_weight": number(0),
    "l1_weight": number(0),
    "learning_rate_decay": either(number(0, 1, positive=True), Rule(lambda value: value == 1, "1")),
}
# Any other parameter defaults to None, which leaves it to the preset.
_DEFAULTS = {
    "n_clusters": "auto",
    "preset": "fast",
    "one_hot": False,
    "missing": "error",
    "noise": False,
    "precision": "auto",
    "device": "auto",
    "distributed": True,
}
BASELINES: dict[str, dict[str, Any]] = {
    "IDEC": {"preset": "paper", "manifold_weight": 0.0},
    "DEC": {"preset": "paper", "manifold_weight": 0.0, "reconstruction_weight": 0.0},
}


def default_parameters(estimator: str) -> dict[str, Any]:
    return {name: _DEFAULTS.get(name) for name in sorted(_rules(estimator))} | BASELINES.get(estimator, {})


def check_parameters(estimator: str, values: Mapping[str, Any]) -> None:
    rules = _rules(estimator)
    for name, value in values.items():
        if name not in rules:
            raise ValueError(f"{estimator} has no parameter {name!r}; it has: {', '.join(sorted(rules))}")
        if not (value is None and name not in _DEFAULTS) and not rules[name].accepts(value):
            raise ValueError(f"{name} must be {rules[name].wording}, got {value!r}")


def _rules(estimator: str) -> dict[str, Rule]:
    return _EGAE if estimator == "EGAE" else _MDEC
