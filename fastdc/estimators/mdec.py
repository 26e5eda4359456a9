"""MDEC, and the baselines IDEC and DEC, which are the same loop with some weights at zero."""

import os
from collections.abc import Mapping, Sequence
from functools import partialmethod
from typing import Any, Self

import numpy as np
import torch

from fastdc.estimators.base import Clusterer
from fastdc.mdec.algorithm1 import Callback
from fastdc.model.drift import Drift
from fastdc.model.model import Description
from fastdc.pipeline.parameters import BASELINES


class MDEC(Clusterer):
    """Manifold-regularised deep embedded clustering of vectors.

    Give `n_clusters`, or "auto". `preset` is "fast", "thorough" or "paper", and each parameter left at None
    takes the preset's value; `params_` shows them all after a fit. docs/reference.md describes each.

    After `fit`: `labels_`, `level_labels_`, `confidence_`, `outlier_scores_` and `embedding_` for the rows;
    `n_clusters_`, `levels_`, `cluster_names_`, `level_names_`, `stability_`, `cluster_centers_` and
    `typical_rows_` for the clusters; and `start_labels_`, `selection_`, `history_`, `n_iter_` and `changes_`
    for how they came about.
    """

    _name = "MDEC"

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
        max_samples: int | None = None,
        n_neighbors: int | None = None,
        init: str | None = None,
        hidden_dims: Sequence[int] | None = None,
        embedding_dim: int | None = None,
        alpha: float | None = None,
        reconstruction_weight: float | None = None,
        clustering_weight: float | None = None,
        manifold_weight: float | None = None,
        batch_size: int | None = None,
        optimizer: str | None = None,
        learning_rate: float | None = None,
        momentum: float | None = None,
        pretrain_steps: int | None = None,
        update_interval: int | None = None,
        tol: float | None = None,
        max_iter: int | None = None,
        precision: str = "auto",
        device: str | torch.device = "auto",
        distributed: bool = True,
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
        self.max_samples = max_samples
        self.n_neighbors = n_neighbors
        self.init = init
        self.hidden_dims = hidden_dims
        self.embedding_dim = embedding_dim
        self.alpha = alpha
        self.reconstruction_weight = reconstruction_weight
        self.clustering_weight = clustering_weight
        self.manifold_weight = manifold_weight
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.pretrain_steps = pretrain_steps
        self.update_interval = update_interval
        self.tol = tol
        self.max_iter = max_iter
        self.precision = precision
        self.device = device
        self.distributed = distributed
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        batch: Any = None,
        seeds: Any = None,
        previous: Any = None,
        neighbors: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Cluster the rows of X, which may also be texts or the paths of pictures; `y` is ignored.

        `batch` names each row's batch, whose effect is removed. `seeds` has a class for a few rows, and -1 or
        None for the rest. With a `previous` model, the clusters that survive keep their numbers and names.
        `neighbors` is a graph to use: `knn_graph`'s result, its indices, or a sparse matrix of distances.
        With `checkpoint`, a file's path, a fit that was killed continues where it was. `callback` gets the
        step and the labels at each refresh.
        """
        options = {"neighbors": neighbors, "checkpoint": checkpoint, "callback": callback}
        return self._fit(X, previous, batch=batch, seeds=seeds, **options)

    def fit_transform(self, X: Any, y: Any = None, **options: Any) -> np.ndarray:
        """Fit, and return the rows' codes."""
        return self.fit(X, **options).embedding_.copy()

    def recluster(
        self,
        X: Any,
        n_clusters: int | str | None = None,
        *,
        batch: Any = None,
        seeds: Any = None,
        neighbors: Any = None,
        callback: Callback | None = None,
        **params: Any,
    ) -> Self:
        """A new model of the same rows with another `n_clusters` or other parameters.

        It reuses each of this fit's stages that the change does not touch, and by default its graph,
        batches and seeds.
        """
        if self._fitted_model().has_given_graph and neighbors is None and self._groundwork.neighbors is None:
            raise ValueError(
                "this model was fitted on a given graph, which its file does not hold: pass neighbors="
            )
        if self._model.labeller.scaling.batches and batch is None and self._groundwork.batches is None:
            raise ValueError("this model was fitted with batches, which its file does not hold: pass batch=")
        options = {"batch": batch, "seeds": seeds, "neighbors": neighbors, "callback": callback}
        return self._recluster(X, n_clusters, params, **options)

    def split(self, X: Any, cluster: int, n_clusters: int | str = 2, *, batch: Any = None) -> Self:
        """A new model in which one cluster is divided, by a fit of those rows of X that are in it.

        The largest part keeps the number. The new model's `labels_` are those of X.
        """
        return self._split(self._query(X, batch=batch), cluster, n_clusters)

    def predict(self, X: Any, level: int | None = None, *, batch: Any = None) -> np.ndarray:
        """Each row's cluster: at the level of `labels_`, or at this place in `levels_`."""
        return self._fitted_model().labels(self._query(X, batch=batch), level)

    def predict_proba(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """For each row and cluster, the chance that the row would fall into it in another sample."""
        return self._fitted_model().probabilities(self._query(X, batch=batch))

    def transform(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """Each row's code, in the space of `cluster_centers_`."""
        return self._fitted_model().codes(self._query(X, batch=batch))

    def outlier_score(self, X: Any, *, batch: Any = None) -> np.ndarray:
        """For each row, the share of the fitted rows that are less strange than it."""
        return self.describe(X, batch=batch).outlier_scores

    def describe(self, X: Any, *, batch: Any = None) -> Description:
        """Labels, confidence and outlier scores in one pass over X."""
        return self._fitted_model().assess(self._query(X, batch=batch)).description

    def drift(self, X: Any, *, batch: Any = None) -> Drift:
        """Whether these rows fit the model clearly worse than its own did, and how many belong nowhere."""
        return self._fitted_model().assess_with_drift(self._query(X, batch=batch))[1]


class IDEC(MDEC):
    """MDEC without the manifold term, with the paper's settings by default."""

    _name = "IDEC"
    __init__ = partialmethod(MDEC.__init__, **BASELINES[_name])


class DEC(MDEC):
    """IDEC without the reconstruction term: the decoder serves only in pre-training."""

    _name = "DEC"
    __init__ = partialmethod(MDEC.__init__, **BASELINES[_name])
