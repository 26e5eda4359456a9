"""Hungarian matching beside SciPy's, on count tables like those that ACC matches and on random costs."""

from collections.abc import Callable

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from fastdc import _core


def costs(kind: str, size: int) -> np.ndarray:
    random = np.random.default_rng(0)
    if kind == "random costs":
        return random.random((size, size))
    y = random.integers(size, size=100 * size)
    clusters = np.where(random.random(len(y)) < 0.7, y // 2 * 2, random.integers(size, size=len(y)))
    return (
        -np.bincount(y * size + random.permutation(size)[clusters], minlength=size**2).reshape(size, size)
        * 1.0
    )


@pytest.mark.parametrize("variant", ["fastdc", "SciPy"])
@pytest.mark.parametrize(
    ("kind", "size", "rounds"), [("counts", 10, 200), ("counts", 1000, 5), ("random costs", 1000, 5)]
)
def test_hungarian(measure: Callable, variant: str, kind: str, size: int, rounds: int) -> None:
    cost = costs(kind, size)

    def match() -> np.ndarray:
        return _core.hungarian(cost) if variant == "fastdc" else linear_sum_assignment(cost)[1]

    def note(columns: np.ndarray) -> str:
        return f"cost {cost[np.arange(size), columns].sum():.6g}"

    measure(f"Hungarian, {size:,} × {size:,} {kind}", variant, match, rounds, note=note)
