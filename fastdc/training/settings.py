"""The resolved values that MDEC's stages read. docs/reference.md explains each."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any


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
    init: str
    # The rest are fixed by the preset.
    layerwise: bool  # the paper's network and pre-training; otherwise the network first learns the start
    perturbation: float  # how far rows are moved, in distances to their neighbours
    smoothing: int  # hops over which a snapshot's codes are averaged
    anchor: float  # the start's share in those codes
    decay_share: float
    n_starts: int

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Settings":
        return cls(**{field.name: values[field.name] for field in fields(cls)})
