"""Estimators around models that exist already."""

import os
from typing import Any

from fastdc.estimators.egae import EGAE
from fastdc.estimators.mdec import DEC, IDEC, MDEC
from fastdc.model.file import load_model
from fastdc.model.model import Model
from fastdc.pipeline.finish import Fitted

_ESTIMATORS = {estimator._name: estimator for estimator in (MDEC, IDEC, DEC, EGAE)}


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator that `save` wrote to `path`. The file holds only numbers and text."""
    model = load_model(path)
    return _unfitted(model)._keep_model(model)


def as_estimator(fitted: Fitted) -> Any:
    return _unfitted(fitted.model)._keep_fit(fitted)


def _unfitted(model: Model) -> Any:
    return _ESTIMATORS[model.estimator](**model.parameters)
