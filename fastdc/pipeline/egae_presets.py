"""EGAE's presets. An entry that is a function depends on the number of clusters and on who made the graph."""

from typing import Any

PAPER: dict[str, Any] = {
    "scale": "auto",
    "metric": "auto",
    "n_components": lambda n_clusters, is_built: max(128, 2 * n_clusters),
    "n_neighbors": 10,
    "init": "random",
    "max_samples": lambda n_clusters, is_built: max(2**17, 200 * n_clusters),
    "n_hops": 2,
    "hidden_dims": lambda n_clusters, is_built: (max(200 if is_built else 32, 2 * n_clusters),),
    "embedding_dim": lambda n_clusters, is_built: max(50 if is_built else 16, n_clusters),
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

FAST: dict[str, Any] = PAPER | {
    "init": "smoothing",
    "n_hops": "auto",
    "hidden_dims": (),
    "embedding_dim": lambda n_clusters, is_built: n_clusters,
    "clustering_weight": 1.0,
    "cut_weight": 0.03,
    "l1_weight": lambda n_clusters, is_built: 0.006 / n_clusters,
    "learning_rate": 0.03,
    # The rates then have a finite sum, so no length of training can carry the model far from its start.
    "learning_rate_decay": 0.5,
    "max_iter": 40,
    "tol": 1e-3,
}

PRESETS = {"fast": FAST, "paper": PAPER}
