"""What each parameter may be, and how a preset fills in those left at None."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import torch

from fastdc.pipeline.limits import MAX_CLUSTERS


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
RULES = {
    "n_clusters": either(whole(1, MAX_CLUSTERS), choice("auto")),
    "n_neighbors": whole(0, 1000),
    "hidden_dims": listing(whole(1)),
    "embedding_dim": whole(1),
    "clustering_weight": number(0),
    "optimizer": choice("adam", "sgd"),
    "learning_rate": number(0, positive=True),
    "momentum": number(0, 1),
    "pretrain_steps": whole(0),
    "update_interval": whole(1),
    "tol": number(0),
    "max_iter": whole(0),
    "one_hot": either(FLAG, listing(instance(str, "a column's name"))),
    "missing": choice("error", "mean"),
    "device": instance(str | torch.device, "'auto', 'cpu' or a CUDA device"),
    "n_jobs": Rule(
        lambda value: whole(-(2**31)).accepts(value) and value != 0, "a whole number other than 0"
    ),
    "random_state": either(whole(0, 2**32 - 1), instance(np.random.RandomState, "a RandomState")),
    "verbose": either(FLAG, whole(0)),
}


def check_parameters(values: Mapping[str, Any], rules: Mapping[str, Rule], optional: set[str]) -> None:
    for name, value in values.items():
        if not (value is None and name in optional) and not rules[name].accepts(value):
            raise ValueError(f"{name} must be {rules[name].wording}, got {value!r}")


def with_preset(values: Mapping[str, Any], preset: Mapping[str, Any], *shape: Any) -> dict[str, Any]:
    """`values`, with each None taken from `preset`. An entry that is a function is called with `shape`."""
    given = {name: value for name, value in values.items() if value is not None}
    table = {name: entry(*shape) if callable(entry) else entry for name, entry in preset.items()}
    return {**values, **table, **given}


def draw_seed(random_state: int | np.random.RandomState | None) -> int:
    """One whole number from which all of a fit's randomness follows. Global states stay untouched."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng().integers(2**31) if random_state is None else random_state)
