"""MDEC's presets. An entry that is a function depends on the number of training rows and of clusters."""

import math
from typing import Any


def _between(low: int, value: float, high: int) -> int:
    return int(min(max(value, low), high))


def _steps(n_rows: int, n_clusters: int) -> int:
    return _between(60, 1.2 * math.sqrt(n_rows * max(1.0, n_clusters / 30)), 2000)


PAPER: dict[str, Any] = {
    "scale": "auto",
    "metric": "euclidean",
    "n_components": 0,
    "max_samples": 250_000,
    "n_neighbors": 3,
    "init": "kmeans",
    "n_starts": 20,
    "layerwise": True,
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
    "pretrain_steps": lambda n_rows, n_clusters: _between(200, 20 * math.sqrt(n_rows), 6000),
    "update_interval": 140,
    "tol": 1e-3,
    "max_iter": lambda n_rows, n_clusters: _between(600, n_rows / 25, 2800),
    "perturbation": 0.0,
    "smoothing": 0,
    "anchor": 0.0,
}

FAST: dict[str, Any] = PAPER | {
    "metric": "auto",
    "n_components": 64,
    "max_samples": lambda n_rows, n_clusters: max(100_000, 200 * n_clusters),
    "n_neighbors": 10,
    "init": "graph",
    "n_starts": 1,
    "layerwise": False,
    "hidden_dims": (512,),
    "embedding_dim": lambda n_rows, n_clusters: _between(10, n_clusters + 6, 64),
    "alpha": 10.0,
    "clustering_weight": 1.0,
    "batch_size": lambda n_rows, n_clusters: 256 if n_rows < 5000 else 512,
    "learning_rate": 5e-3,
    "decay_share": 1.0,
    "pretrain_steps": lambda n_rows, n_clusters: _steps(n_rows, n_clusters) // 2,
    "update_interval": lambda n_rows, n_clusters: _steps(n_rows, n_clusters) // 4,
    "tol": 0.0,
    "max_iter": lambda n_rows, n_clusters: _steps(n_rows, n_clusters) // 4 * 4,
    "perturbation": 0.25,
    "smoothing": 0,
    "anchor": 0.3,
}

THOROUGH: dict[str, Any] = FAST | {}

PRESETS = {"fast": FAST, "thorough": THOROUGH, "paper": PAPER}
