"""Opening a saved model."""

import os
from typing import Any

import fastdc
from fastdc.runtime.device import own_torch_state
from fastdc.runtime.state_file import read_state

_ESTIMATORS = ("MDEC", "IDEC", "DEC", "EGAE")


def load(path: str | os.PathLike[str]) -> Any:
    """The fitted estimator that `save` wrote to `path`. The file holds only numbers and text."""
    state = read_state(path)
    try:
        estimator = getattr(fastdc, _ESTIMATORS[_ESTIMATORS.index(state["estimator"])])
        with own_torch_state(1):
            return estimator._from_state(state)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: it does not describe a whole model") from error
