"""The codes of a fit's rows, made only when someone asks for them."""

from functools import cached_property
from typing import Any

import numpy as np

from fastdc.data.order import take_census
from fastdc.model.model import Model
from fastdc.model.reading import Query, Reading


class LateCodes:
    """`np.asarray` gives the array. So does a copy or a pickle, which should not take the rows with it."""

    def __init__(self, model: Model, reading: Reading, fingerprint: str) -> None:
        self.model, self.reading, self.fingerprint = model, reading, fingerprint

    @cached_property
    def _array(self) -> np.ndarray:
        if take_census(self.reading.rows).fingerprint != self.fingerprint:
            raise ValueError("X has changed since the fit, so embedding_ cannot be made; use transform")
        parameters = self.model.parameters
        return self.model.codes(
            Query(None, device=parameters["device"], n_jobs=parameters["n_jobs"]), self.reading
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._array, dtype, copy=copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self._array,)
