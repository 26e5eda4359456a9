"""MDEC, and the baselines IDEC and DEC, which are the same loop with some weights at zero."""

import os
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from fastdc.estimators.base import Clusterer, Description
from fastdc.model.labeller import Labeller
from fastdc.pipeline.config import labelling_demand
from fastdc.pipeline.fit import Callback, Fit
from fastdc.pipeline.groundwork import Groundwork
from fastdc.pipeline.parameters import FLAG, Rule, choice, number, whole
from fastdc.pipeline.presets import PRESETS
from fastdc.runtime.device import own_torch_state, pick_device
from fastdc.runtime.quota import check_memory


class MDEC(Clusterer):
    """Manifold-regularised deep embedded clustering of vectors.

    Give `n_clusters`, or "auto". `preset` is "fast", "thorough" or "paper", and each parameter left at None
    takes the preset's value; `params_` shows them all after a fit. docs/reference.md describes each.

    After `fit`: `labels_`, `confidence_`, `outlier_scores_` and `embedding_` for the rows; `n_clusters_`,
    `cluster_centers_` and `typical_rows_` for the clusters; and `start_labels_`, `selection_`, `history_` and
    `n_iter_` for how they came about.
    """

    _presets = PRESETS
    _rules: ClassVar[dict[str, Rule]] = {
        "scale": choice("auto", "uniform", "columns", "tfidf", "counts"),
        "metric": choice("auto", "euclidean", "cosine"),
        "n_components": whole(0),
        "max_samples": whole(2),
        "init": choice("graph", "kmeans"),
        "alpha": number(0, positive=True),
        "reconstruction_weight": number(0),
        "manifold_weight": number(0),
        "batch_size": whole(1),
        "precision": choice("auto", "float32", "bfloat16"),
        "distributed": FLAG,
    }

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        preset: str = "fast",
        scale: str | None = None,
        metric: str | None = None,
        n_components: int | None = None,
        one_hot: bool | Sequence[str] = False,
        missing: str = "error",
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
        self.scale = scale
        self.metric = metric
        self.n_components = n_components
        self.one_hot = one_hot
        self.missing = missing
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
        neighbors: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        callback: Callback | None = None,
    ) -> Self:
        """Cluster the rows of X; `y` is ignored.

        `neighbors` is a graph to use: `knn_graph`'s result, its indices, or a sparse matrix of distances.
        With `checkpoint`, a file's path, a fit that was killed continues where it was. `callback` gets the
        step and the labels at each refresh.
        """
        return self._fit(X, neighbors, checkpoint, callback, Groundwork())

    def recluster(
        self, X: Any, n_clusters: int | str | None = None, *, callback: Callback | None = None, **params: Any
    ) -> Self:
        """A new model of the same rows with another `n_clusters` or other parameters.

        It reuses this fit's scaling, graph and pre-training, as far as the new parameters allow.
        """
        check_is_fitted(self)
        model = clone(self).set_params(
            **params, n_clusters=self.n_clusters if n_clusters is None else n_clusters
        )
        return model._fit(X, None, None, callback, self._groundwork)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's cluster."""
        return self._apply(Labeller.labels, X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """For each row and cluster, the chance that a near neighbour of the row lies in the cluster."""
        return self._apply(Labeller.probabilities, X, "n_clusters_")

    def transform(self, X: Any) -> np.ndarray:
        """Each row's code, in the space of `cluster_centers_`."""
        return self._apply(Labeller.codes, X, "_n_features_out")

    def outlier_score(self, X: Any) -> np.ndarray:
        """For each row, the share of the fitted rows that are less strange than it."""
        return self.describe(X).outlier_scores

    def describe(self, X: Any) -> Description:
        """Labels, confidence and outlier scores in one pass over X."""
        return self._describe(self._apply(Labeller.assess, X))

    def _fit(
        self, X: Any, neighbors: Any, checkpoint: Any, callback: Callback | None, earlier: Groundwork
    ) -> Self:
        with self._fitting():
            fit = Fit(self._learn_columns(X), self.get_params(), neighbors, checkpoint, earlier)
            fit.run(callback)
            self._labeller, self._groundwork = fit.labeller, fit.groundwork
            self._keep_results(fit.assessment, fit.labeller.centers, fit.account)
        return self

    def _apply(self, method: Callable[..., Any], X: Any, width: str | None = None) -> Any:
        check_is_fitted(self)
        rows = self._match_columns(X, self._labeller.scaling)
        if width:
            check_memory(4 * len(rows) * getattr(self, width), f"the result for {len(rows):,} rows")
        with own_torch_state(self.n_jobs):
            n_weights = sum(map(torch.numel, self._labeller.encoder.parameters))
            demand = labelling_demand(rows, self.params_["n_components"], n_weights)
            return method(self._labeller.to(pick_device(self.device, rows.matrix, demand)), rows)

    def _export(self) -> dict[str, Any]:
        return {"labeller": self._labeller.state(), "strangeness": self._strangeness}

    def _restore(self, state: dict[str, Any]) -> None:
        self._labeller, self._strangeness = Labeller.from_state(state["labeller"]), state["strangeness"]
        self._groundwork = Groundwork()


class IDEC(MDEC):
    """MDEC without the manifold term, with the paper's settings by default."""

    __init__ = partialmethod(MDEC.__init__, preset="paper", manifold_weight=0.0)


class DEC(MDEC):
    """IDEC without the reconstruction term: the decoder serves only in pre-training."""

    __init__ = partialmethod(MDEC.__init__, preset="paper", manifold_weight=0.0, reconstruction_weight=0.0)
