"""EGAE-JOCAS: a graph auto-encoder trained jointly with relaxed k-means and ratio cut."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch

from fastdc.estimators.base import Clusterer
from fastdc.model.drift import Drift
from fastdc.model.model import Description


class EGAE(Clusterer):
    """Clusters a graph's nodes from their edges and features, in time and memory linear in both.

    Give `n_clusters`, or "auto". `preset` is "fast" or "paper", and each parameter left at None takes the
    preset's value; `params_` shows them all after a fit. docs/graphs.md describes each.

    After `fit`: it has the same attributes as `MDEC`, with nodes for rows.
    """

    _name = "EGAE"

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        preset: str = "fast",
        noise: bool = False,
        encoder: str | os.PathLike[str] | None = None,
        scale: str | None = None,
        metric: str | None = None,
        n_components: int | None = None,
        one_hot: bool | Sequence[str] = False,
        missing: str = "error",
        column_weights: Mapping[Any, float] | None = None,
        n_neighbors: int | None = None,
        init: str | None = None,
        max_samples: int | None = None,
        n_hops: int | str | None = None,
        hidden_dims: Sequence[int] | None = None,
        embedding_dim: int | None = None,
        loss: str | None = None,
        clustering_weight: float | None = None,
        cut_weight: float | None = None,
        l1_weight: float | None = None,
        learning_rate: float | None = None,
        learning_rate_decay: float | None = None,
        update_interval: int | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        device: str | torch.device = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.preset = preset
        self.noise = noise
        self.encoder = encoder
        self.scale = scale
        self.metric = metric
        self.n_components = n_components
        self.one_hot = one_hot
        self.missing = missing
        self.column_weights = column_weights
        self.n_neighbors = n_neighbors
        self.init = init
        self.max_samples = max_samples
        self.n_hops = n_hops
        self.hidden_dims = hidden_dims
        self.embedding_dim = embedding_dim
        self.loss = loss
        self.clustering_weight = clustering_weight
        self.cut_weight = cut_weight
        self.l1_weight = l1_weight
        self.learning_rate = learning_rate
        self.learning_rate_decay = learning_rate_decay
        self.update_interval = update_interval
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any = None,
        y: Any = None,
        *,
        adjacency: Any = None,
        edge_weight: Any = None,
        seeds: Any = None,
        previous: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Cluster the nodes; `y` is ignored.

        X has a row of features for each node, or is None. `adjacency` is a square matrix, or an integer
        `edge_index` of shape (2, edges) with optional `edge_weight`. Without it, a graph is built from X.
        `seeds`, `previous` and `checkpoint` are as for `MDEC.fit`.
        """
        edges = {"adjacency": adjacency, "edge_weight": edge_weight}
        return self._fit(X, previous, seeds=seeds, checkpoint=checkpoint, **edges)

    def recluster(
        self,
        X: Any = None,
        n_clusters: int | str | None = None,
        *,
        adjacency: Any = None,
        edge_weight: Any = None,
        seeds: Any = None,
        **params: Any,
    ) -> Self:
        """A new model of the same nodes with another `n_clusters` or other parameters.

        It reuses the stages that the change does not touch, and by default this fit's edges and seeds.
        """
        edges = {"adjacency": self._edges(adjacency), "edge_weight": edge_weight}
        return self._recluster(X, n_clusters, params, seeds=seeds, **edges)

    def split(
        self,
        X: Any,
        cluster: int,
        n_clusters: int | str = 2,
        *,
        adjacency: Any = None,
        edge_weight: Any = None,
    ) -> Self:
        """A new model in which one cluster is divided, by a fit of its nodes and the edges among them.

        The largest part keeps the number. The edges are by default those of the fit.
        """
        return self._split(self._query(X, self._edges(adjacency), edge_weight), cluster, n_clusters)

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """Fit, and return the nodes' codes."""
        model = self.fit(X, **options)._model
        return (
            self.embedding_.copy()
            if model.has_given_graph
            else model.codes(self._query(X)._replace(embedding=self._groundwork.embedding))
        )

    def predict(
        self, X: Any, adjacency: Any = None, edge_weight: Any = None, level: int | None = None
    ) -> np.ndarray:
        """The cluster of each node of a graph, new or not: the centre nearest to its code."""
        return self._fitted_model().labels(self._query(X, adjacency, edge_weight), level)

    def predict_proba(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> np.ndarray:
        """For each node and cluster, the chance that the node would fall into it in another sample."""
        return self._fitted_model().probabilities(self._query(X, adjacency, edge_weight))

    def transform(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> np.ndarray:
        """Each node's code, scaled to length 1, in the space of `cluster_centers_`."""
        return self._fitted_model().codes(self._query(X, adjacency, edge_weight))

    def outlier_score(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> np.ndarray:
        """For each node, the share of the fitted nodes that are less strange than it."""
        return self.describe(X, adjacency, edge_weight).outlier_scores

    def describe(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> Description:
        """Labels, confidence and outlier scores in one pass."""
        return self._fitted_model().assess(self._query(X, adjacency, edge_weight)).description

    def drift(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> Drift:
        """Whether these nodes fit the model clearly worse than its own did, and how many belong nowhere."""
        return self._fitted_model().assess_with_drift(self._query(X, adjacency, edge_weight))[1]

    def _edges(self, adjacency: Any) -> Any:
        """By default, those of the fit."""
        has_edges = self._fitted_model().has_given_graph
        adjacency = self._groundwork.edges if adjacency is None else adjacency
        if has_edges and adjacency is None:
            raise ValueError(
                "this model was fitted on a graph, which its file does not hold: pass adjacency="
            )
        return adjacency
