"""Amounts with a long upper tail, such as money, which people compare by ratio and not by difference."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fastdc.features.profile import Profile
from fastdc.runtime.state_file import storable

TOLERATED_SKEW = 1.0
_KNEES = (0.9, 0.5, 0.25, 0.1)  # quantiles of a column's positive values, from gentle to strong
_NEGATIVE_SHARE = 0.02  # an amount has few negative values, such as refunds


@storable
@dataclass(frozen=True)
class Skews:
    """asinh(value / knee) is linear below the knee and logarithmic above it."""

    columns: Tensor
    knees: Tensor
    fills: Tensor  # the mean that stands in a gap, or NaN
    filled: Tensor  # what it becomes: the mean of the results, where a long tail's own mean would be far out

    @classmethod
    def fit(cls, profile: Profile, candidates: np.ndarray, fills: np.ndarray | None) -> "Skews | None":
        """Each skewed column gets the gentlest knee that makes it symmetric enough."""
        found = []
        for column in np.flatnonzero(candidates & is_skewed(profile)):
            fill = np.nan if fills is None else fills[column]
            values = profile.ordered[column].astype(np.float64)
            values = values[~np.isclose(values, fill, 1e-6, 0)]
            for knee in np.quantile(values[values > 0], _KNEES) if (values > 0).any() else ():
                if _skewness(bent := np.arcsinh(values / knee)) < TOLERATED_SKEW / 2:
                    break
            if (values > 0).any():
                found.append((column, knee, fill, bent.mean()))
        if not found:
            return None
        columns, *numbers = torch.tensor(np.array(found)).T.contiguous()
        return cls(columns.long(), *numbers)

    def apply(self, block: Tensor) -> Tensor:
        columns, knees, fills, filled = (part.to(block.device) for part in vars(self).values())
        values = block[:, columns].double()
        bent = torch.where(values.isclose(fills, 1e-6, 0), filled, (values / knees).asinh())
        return block.index_copy(1, columns, bent.to(block.dtype))


def is_skewed(profile: Profile) -> np.ndarray:
    is_amount = profile.ordered[:, int(_NEGATIVE_SHARE * profile.ordered.shape[1])] >= 0
    return is_amount & (profile.step < profile.range) & (_skewness(profile.relative()) > TOLERATED_SKEW)


def _skewness(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=-1, keepdims=True)
    squares = centred * centred
    return (squares * centred).mean(axis=-1) / np.maximum(squares.mean(axis=-1), 1e-100) ** 1.5
