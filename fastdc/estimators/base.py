"""What the estimators share: scikit-learn's conventions, over one pipeline and one kind of model."""

import os
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, clone
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from fastdc.model.file import save_model
from fastdc.model.model import Model, Query
from fastdc.pipeline.fit import Fitted, fit
from fastdc.pipeline.setup import Groundwork, Request


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    _name: ClassVar[str]  # the pipeline's name for it, which a user's subclass inherits

    n_clusters: int | str
    missing: str
    device: str | torch.device
    n_jobs: int | None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its rows' labels or codes, as one safetensors file for `fastdc.load`."""
        save_model(self._fitted_model(), path)

    def _fit(self, X: Any, **options: Any) -> Self:
        """A fit that fails leaves the estimator as it was."""
        return self._keep_fit(fit(Request(self._name, self.get_params(), X, **options)))

    def _recluster(
        self, X: Any, n_clusters: int | str | None, params: dict[str, Any], **options: Any
    ) -> Self:
        check_is_fitted(self)
        count = self.n_clusters if n_clusters is None else n_clusters
        return clone(self).set_params(**params, n_clusters=count)._fit(X, earlier=self._groundwork, **options)

    def _keep_fit(self, fitted: Fitted) -> Self:
        self._keep_model(fitted.model)
        (self.labels_, self.confidence_, self.outlier_scores_), self.level_labels_ = fitted.rows
        self.embedding_, self.start_labels_ = fitted.codes, fitted.start_labels
        self._groundwork = fitted.groundwork
        return self

    def _keep_model(self, model: Model) -> Self:
        self._model, self._groundwork, columns = model, Groundwork(), model.columns
        self.cluster_centers_ = model.labeller.centers.numpy().copy()
        self.n_clusters_, self._n_features_out = self.cluster_centers_.shape
        self.levels_, stability = model.labeller.levels.counts, model.labeller.stability
        self.stability_ = np.full(self.n_clusters_, np.nan) if stability is None else stability.numpy().copy()
        self.params_, self.selection_, self.history_ = model.resolved, model.selection, model.history
        self.typical_rows_, self.n_iter_ = model.typical_rows, int(max(model.history["step"], default=0))
        self.n_features_in_ = columns.count + len(columns.levels)
        self.__dict__.pop("feature_names_in_", None)
        if columns.names is not None:
            self.feature_names_in_ = np.array([*columns.names, *columns.levels], dtype=object)
        return self

    def _fitted_model(self) -> Model:
        check_is_fitted(self)
        return self._model

    def _query(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> Query:
        return Query(X, adjacency, edge_weight, self.device, self.n_jobs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "mean"
        tags.transformer_tags.preserves_dtype = ["float32"]
        # scikit-learn's sparse checks read this of anything that has predict_proba.
        tags.classifier_tags = ClassifierTags(multi_class=self.n_clusters != 2)
        return tags
