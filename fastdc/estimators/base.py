"""What all the estimators share: parameters, columns, and the model file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.validation import check_is_fitted

from fastdc.data.columns import Columns
from fastdc.data.rows import Rows, as_rows
from fastdc.features.scaling import Scaling
from fastdc.model.scores import Assessment, as_quantile, quantile_table, typical_rows
from fastdc.pipeline.parameters import RULES, Rule, check_parameters, choice
from fastdc.runtime.device import own_torch_state
from fastdc.runtime.state_file import write_state

_SAVED_RESULTS = ("cluster_centers_", "n_iter_", "history_", "params_", "selection_", "typical_rows_")


class Description(NamedTuple):
    labels: np.ndarray
    confidence: np.ndarray
    outlier_scores: np.ndarray


class Account(NamedTuple):
    """How a fit came to its clusters."""

    start_labels: Any  # None for a method with no start
    selection: dict[str, list[Any]] | None
    history: dict[str, list[float]]
    params: dict[str, Any]


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """A subclass gives presets and rules, fits inside `_fitting`, and defines `_export` and `_restore`."""

    _presets: ClassVar[Mapping[str, Mapping[str, Any]]]
    _rules: ClassVar[Mapping[str, Rule]]

    n_clusters: int | str
    preset: str
    one_hot: Any
    missing: str
    n_jobs: int | None
    cluster_centers_: np.ndarray
    _columns: Columns
    _strangeness: np.ndarray

    @property
    def n_clusters_(self) -> int:
        return len(self.cluster_centers_)

    @property
    def _n_features_out(self) -> int:
        return self.cluster_centers_.shape[1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its rows' labels or codes, as one safetensors file for `fastdc.load`."""
        check_is_fitted(self)
        parameters = self.get_params() | {"device": "auto", "n_jobs": None}
        if isinstance(parameters["random_state"], np.random.RandomState):
            parameters["random_state"] = None
        state = {
            "estimator": next(c.__name__ for c in type(self).__mro__ if c.__module__.startswith("fastdc.")),
            "parameters": parameters,
            "columns": asdict(self._columns),
            "results": {name: getattr(self, name) for name in _SAVED_RESULTS},
            "model": self._export(),
        }
        write_state(path, state)

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        def with_tuples(values: dict[str, Any]) -> dict[str, Any]:
            return {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}

        model = cls(**with_tuples(state["parameters"]))
        model._keep_columns(Columns(**state["columns"]))
        results = state["results"] | {"params_": with_tuples(state["results"]["params_"])}
        for name in _SAVED_RESULTS:
            setattr(model, name, results[name])
        model._restore(state["model"])
        return model

    def _export(self) -> dict[str, Any]:
        """All that prediction needs, as nested arrays and plain values."""
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Check the parameters and shield the process. A fit that fails leaves the estimator as it was."""
        rules = {**RULES, **self._rules, "preset": choice(*self._presets)}
        optional = {"n_jobs", "random_state", "verbose"}.union(*self._presets.values())
        check_parameters(self.get_params(), rules, optional)
        before = dict(vars(self))
        try:
            with own_torch_state(self.n_jobs):
                yield
        except BaseException:
            self.__dict__ = before
            raise

    def _learn_columns(self, X: Any) -> Rows:
        rows = as_rows(X)
        self._keep_columns(Columns.fit(rows, self.one_hot, self.missing))
        return self._columns.align(rows)

    def _match_columns(self, X: Any, scaling: Scaling) -> Rows:
        genes = scaling.counts.genes.numpy() if scaling.counts else None
        return self._columns.align(as_rows(X), type(self).__name__, genes)

    def _keep_results(self, found: Assessment, centers: torch.Tensor, account: Account) -> None:
        self.labels_, self.confidence_, strangeness, self.embedding_ = found
        self.start_labels_, self.selection_, self.history_, self.params_ = account
        self.cluster_centers_, self._strangeness = centers.numpy().copy(), quantile_table(strangeness)
        self.outlier_scores_ = self._describe(found).outlier_scores
        atypicality = self.outlier_scores_ - self.confidence_
        self.typical_rows_ = typical_rows(self.labels_, atypicality, self.n_clusters_)
        self.n_iter_ = int(max(self.history_["step"], default=0))

    def _describe(self, found: Assessment) -> Description:
        return Description(found.labels, found.confidence, as_quantile(found.strangeness, self._strangeness))

    def _keep_columns(self, columns: Columns) -> None:
        self._columns = columns
        self.n_features_in_ = columns.count + len(columns.levels)
        self.__dict__.pop("feature_names_in_", None)
        if columns.names is not None:
            self.feature_names_in_ = np.array([*columns.names, *columns.levels], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "mean"
        tags.transformer_tags.preserves_dtype = ["float32"]
        # scikit-learn's sparse checks read this of anything that has predict_proba.
        tags.classifier_tags = ClassifierTags(multi_class=self.n_clusters != 2)
        return tags
