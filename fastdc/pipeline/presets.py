"""The presets. An entry that is a function depends on the `Shape` of the training data."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Shape(NamedTuple):
    n_rows: int
    n_columns: int
    n_clusters: int
    has_edges: bool = False


def _between(low: int, value: float, high: int) -> int:
    return int(min(max(value, low), high))


def _autoencoder_steps(shape: Shape) -> int:
    """Fewer where rows are few for their width, since the network then starts to learn them by heart."""
    return _between(200, min(20 * math.sqrt(shape.n_rows), 60 * shape.n_rows / shape.n_columns), 6000)


def _width(shape: Shape) -> int:
    return _between(256, 2 * shape.n_clusters, 512) // 64 * 64


def _code_size(shape: Shape) -> int:
    """Matrix products are quickest with a multiple of 16."""
    return 16 if shape.n_clusters <= 16 else 32 if shape.n_clusters <= 128 else 64


def _crowding(shape: Shape) -> float:
    """With many clusters, a step costs more, and a batch shows too few of them for a long step."""
    return 1 + shape.n_clusters / 200


def _round(shape: Shape) -> float:
    """The steps between two refreshes."""
    return min(shape.n_rows / 800, 100) / _crowding(shape)


def _rounds(count: int, fewest: int) -> Callable[[Shape], int]:
    return lambda shape: count * max(fewest, round(_round(shape)))


PAPER: dict[str, Any] = {
    "scale": "auto",
    "metric": "euclidean",
    "n_components": 0,
    "max_samples": 250_000,
    "n_neighbors": 3,
    "quick_search": False,
    "init": "kmeans",
    "n_starts": 20,
    "n_searches": 1,
    "learns_metric": False,
    "pretraining": "autoencoder",
    "hidden_dims": (500, 500, 2000),
    "embedding_dim": 10,
    "alpha": 1.0,
    "reconstruction_weight": 1.0,
    "clustering_weight": 0.1,
    "manifold_weight": 0.3,
    "batch_size": 256,
    "optimizer": "adam",
    "learning_rate": 1e-3,
    "momentum": 0.9,
    "decay_share": 0.0,
    "warm_up": 0,
    "pretrain_steps": _autoencoder_steps,
    "update_interval": 140,
    "tol": 1e-3,
    "max_iter": lambda shape: _between(600, shape.n_rows / 20, 3500),
    "perturbation": 0.0,
    "anchor": 0.0,
}

FAST: dict[str, Any] = PAPER | {
    "metric": "auto",
    "n_components": 64,
    "max_samples": lambda shape: max(100_000, 200 * shape.n_clusters),
    "n_neighbors": 10,
    "quick_search": lambda shape: shape.n_rows > 20_000,
    "init": "graph",
    "n_starts": 2,
    # Searches on few rows vary most, and cost least.
    "n_searches": lambda shape: 3 if shape.n_rows < 2000 else 1,
    "learns_metric": True,
    "pretraining": "imitation",
    "hidden_dims": lambda shape: (_width(shape),),
    "embedding_dim": _code_size,
    "alpha": 10.0,
    "reconstruction_weight": 0.1,
    "clustering_weight": 1.0,
    "batch_size": lambda shape: _between(256, 4 * math.sqrt(shape.n_rows), 512) // 64 * 64,
    "learning_rate": lambda shape: 0.02 / _crowding(shape),
    "decay_share": 1.0,
    "warm_up": 10,  # Adam's first steps are its largest, and would undo a closed-form fit
    "pretrain_steps": _rounds(1, fewest=3),
    "update_interval": _rounds(1, fewest=3),
    "tol": lambda shape: min(max(1e-3, 6 / shape.n_rows), 3e-3),
    "max_iter": _rounds(3, fewest=3),
    "perturbation": 0.25,
    "anchor": 0.4,
}

THOROUGH: dict[str, Any] = FAST | {
    "max_samples": lambda shape: max(200_000, 400 * shape.n_clusters),
    "quick_search": lambda shape: shape.n_rows > 100_000,
    "n_starts": 4,
    "n_searches": 11,
    "learning_rate": lambda shape: 0.01 / _crowding(shape),
    "pretrain_steps": _rounds(4, fewest=10),
    "update_interval": _rounds(1, fewest=10),
    "tol": 0.0,
    "max_iter": _rounds(12, fewest=10),
    "alpha": 30.0,  # with a heavier tail, long training drifts on noisy rows
    "perturbation": 0.4,
    "anchor": 0.3,
}

EGAE_PAPER: dict[str, Any] = {
    "scale": "auto",
    "metric": "auto",
    "n_components": lambda shape: max(128, 2 * shape.n_clusters),
    "n_neighbors": 10,
    "init": "random",
    "max_samples": lambda shape: max(2**17, 200 * shape.n_clusters),
    "n_hops": 2,
    "hidden_dims": lambda shape: (max(32 if shape.has_edges else 200, 2 * shape.n_clusters),),
    "embedding_dim": lambda shape: max(16 if shape.has_edges else 50, shape.n_clusters),
    "loss": "auto",
    "clustering_weight": 0.1,
    "cut_weight": 0.3,
    "l1_weight": 2e-3,
    "learning_rate": 0.006,
    "learning_rate_decay": 1.0,
    "update_interval": 10,
    "max_iter": 500,
    "tol": 0.0,
}

EGAE_FAST: dict[str, Any] = EGAE_PAPER | {
    "init": "smoothing",
    "n_hops": "auto",
    "hidden_dims": (),
    "embedding_dim": lambda shape: shape.n_clusters,
    "clustering_weight": 1.0,
    "cut_weight": 0.03,
    "l1_weight": lambda shape: 0.006 / shape.n_clusters,
    "learning_rate": 0.03,
    # The rates then have a finite sum, so no length of training can carry the model far from its start.
    "learning_rate_decay": 0.5,
    "max_iter": lambda shape: 40 if shape.n_columns else 10,  # with no features there is little to learn
    "tol": 1e-3,
}

MDEC_PRESETS = {"fast": FAST, "thorough": THOROUGH, "paper": PAPER}
EGAE_PRESETS = {"fast": EGAE_FAST, "paper": EGAE_PAPER}
