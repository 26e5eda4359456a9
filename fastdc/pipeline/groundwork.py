"""Results of a fit's early stages, which `recluster` starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

# The stages that may be reused, by the start of their names, and the values that each one depends on.
_SCALING = ("rows", "random_state", "max_samples", "scale", "metric", "n_components")
_NEEDS = {
    "seed": ("random_state",),
    "scaling": _SCALING,
    "graph": (*_SCALING, "graph_width", "quick_search"),
    "autoencoder": (*_SCALING, "hidden_dims", "embedding_dim", "batch_size", "pretrain_steps"),
    "hidden layers": (*_SCALING, "preset"),
}


@dataclass(frozen=True)
class Groundwork:
    values: dict[str, Any] = field(default_factory=dict)
    stages: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def keep(cls, values: Mapping[str, Any], stages: Mapping[str, Any]) -> "Groundwork":
        return cls(dict(values), {name: state for name, state in stages.items() if _needs(name)})

    def valid_for(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The stages whose results a fit with `values` would share."""
        unchanged = {name for name, value in self.values.items() if values[name] == value}
        return {name: state for name, state in self.stages.items() if unchanged >= set(_needs(name))}


def _needs(stage: str) -> tuple[str, ...]:
    return next((needs for name, needs in _NEEDS.items() if stage.startswith(name)), ())
