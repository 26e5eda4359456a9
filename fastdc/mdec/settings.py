"""The resolved values that MDEC's stages read. docs/reference.md explains each."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from fastdc.runtime.steps import Schedule


@dataclass(frozen=True)
class Settings:
    hidden_dims: tuple[int, ...]
    embedding_dim: int
    alpha: float
    reconstruction_weight: float
    clustering_weight: float
    manifold_weight: float
    batch_size: int
    optimizer: str
    learning_rate: float
    momentum: float
    pretrain_steps: int
    update_interval: int
    tol: float
    max_iter: int
    # The rest are fixed by the preset.
    layerwise: bool  # the paper's network and pre-training; otherwise the network first learns the start
    perturbation: float  # how far rows are moved, in distances to their neighbours
    anchor: float  # the start's share in a snapshot's codes
    decay_share: float

    @property
    def schedule(self) -> Schedule:
        """Algorithm 1's steps. Adam's first ones are its largest, and would undo a closed-form fit."""
        rates = self.learning_rate, self.decay_share, self.optimizer, self.momentum
        return Schedule(self.max_iter, self.update_interval, *rates, warm_up=0 if self.layerwise else 20)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        return cls(**{field.name: values[field.name] for field in fields(cls)})
