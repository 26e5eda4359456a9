"""What the estimators share: scikit-learn's conventions, over one pipeline and one kind of model."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin, clone
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from fastdc.model.edits import Merge
from fastdc.model.file import load_model, save_model
from fastdc.model.model import Description, Model, Result
from fastdc.model.reading import Query, Reading
from fastdc.pipeline.finish import Fitted
from fastdc.pipeline.fit import fit
from fastdc.pipeline.reading import Groundwork, Request
from fastdc.pipeline.split import split


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    _name: ClassVar[str]  # the pipeline's name for it, which a user's subclass inherits

    n_clusters: int | str
    missing: str
    device: str | torch.device
    n_jobs: int | None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its rows' labels or codes, as one safetensors file for `fastdc.load`."""
        save_model(self._fitted_model(), path)

    def summary(self, level: int | None = None) -> dict[str, Any]:
        """The columns `cluster`, `name`, `size`, `stability` and `marks`, with a row for each cluster."""
        return self._fitted_model().catalog.summary(level)

    def merge(self, clusters: Iterable[int]) -> Self:
        """A new model in which these clusters are one. It keeps the lowest of their numbers, and its name."""
        model, own = self._fitted_model().merged(clusters), self._own_fit()
        if own is not None and isinstance(edit := model.edits[-1], Merge):
            own = own._replace(
                rows=own.rows.relabelled(edit.applied(self.level_labels_), model.catalog.chosen)
            )
        return self._edited(model, own)

    def rename(self, names: Mapping[int, str], level: int | None = None) -> Self:
        """A new model in which the clusters of these numbers have these names."""
        return self._edited(self._fitted_model().renamed(names, level), self._own_fit())

    def _split(self, query: Query, cluster: int, n_clusters: int | str) -> Self:
        model = self._fitted_model()
        query = query._replace(embedding=self._groundwork.embedding)
        fitted = split(model, self._own_fit(), query, cluster, n_clusters)
        return self._edited(fitted.model, fitted)

    def _edited(self, model: Model, fitted: Fitted | None) -> Self:
        other = clone(self)
        return other._keep_model(model) if fitted is None else other._keep_fit(fitted._replace(model=model))

    def _fit(self, X: Any, previous: Any = None, **options: Any) -> Self:
        """A fit that fails leaves the estimator as it was."""
        if isinstance(previous, str | os.PathLike):
            previous = load_model(previous)
        elif isinstance(previous, Clusterer):
            previous = previous._fitted_model()
        elif previous is not None:
            raise TypeError(f"previous must be a fitted model or its file, got {type(previous).__name__}")
        return self._keep_fit(fit(Request(self._name, self.get_params(), X, previous=previous, **options)))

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

    def _own_fit(self) -> Fitted | None:
        """None for a model that was loaded, which has no rows."""
        if not hasattr(self, "labels_"):
            return None
        rows = Result(Description(self.labels_, self.confidence_, self.outlier_scores_), self.level_labels_)
        return Fitted(self._model, rows, self.embedding_, self.start_labels_, self._groundwork)

    def _keep_model(self, model: Model) -> Self:
        self._model, self._groundwork, columns, catalog = model, Groundwork(), model.columns, model.catalog
        self.cluster_centers_, self.stability_ = catalog.centers.copy(), catalog.stability.copy()
        self.levels_, self.level_names_ = catalog.counts, [list(naming.names) for naming in catalog.namings]
        self.n_clusters_, self.cluster_names_ = (
            self.levels_[catalog.chosen],
            self.level_names_[catalog.chosen],
        )
        self.params_, self.selection_, self.history_ = model.resolved, model.selection, model.history
        self.typical_rows_, self.n_iter_ = catalog.typical_rows, int(max(model.history["step"], default=0))
        self.changes_ = model.changes and model.changes.as_dict()
        self.n_features_in_, self._n_features_out = (
            columns.count + len(columns.levels),
            catalog.centers.shape[1],
        )
        self.__dict__.pop("feature_names_in_", None)
        if columns.names is not None:
            self.feature_names_in_ = np.array([*columns.names, *columns.levels], dtype=object)
        return self

    def _fitted_model(self) -> Model:
        check_is_fitted(self)
        return self._model

    def _query(self, X: Any, adjacency: Any = None, edge_weight: Any = None, batch: Any = None) -> Query:
        return Query(X, adjacency, edge_weight, batch, self.device, self.n_jobs)

    def _own_reading(self, X: Any) -> Reading:
        """The fitted rows again, with their batches, for a picture of them. Nothing is embedded anew."""
        reading = self._fitted_model().read(self._query(X)._replace(embedding=self._groundwork.embedding))
        if reading.n_given != len(self.labels_):
            raise ValueError(
                f"X has {reading.n_given:,} rows, but the model was fitted on {len(self.labels_):,}"
            )
        return replace(reading, rows=replace(reading.rows, batches=self._groundwork.batches))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "mean"
        tags.transformer_tags.preserves_dtype = ["float32"]
        # scikit-learn's sparse checks read this of anything that has predict_proba.
        tags.classifier_tags = ClassifierTags(multi_class=self.n_clusters != 2)
        return tags
