"""Whether new rows fit a model as well as its own did."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastdc.model.scores import as_quantile, quantile_table
from fastdc.runtime.state_file import storable


@storable
@dataclass(frozen=True)
class Reference:
    """How strange a model's own rows were."""

    table: np.ndarray

    @classmethod
    def of(cls, strangeness: np.ndarray, labels: np.ndarray, flattery: float) -> "Reference":
        return cls(quantile_table(strangeness) + flattery)

    @classmethod
    def from_quantiles(cls, table: np.ndarray) -> "Reference":
        return cls(table)

    def novelty(self, strangeness: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return as_quantile(strangeness, self.table)


class Drift(NamedTuple):
    is_clear: bool
    n_rows: int
    n_nowhere: int

    def message(self) -> str:
        verdict = "clearly worse than" if self.is_clear else "about as well as"
        return f"These rows fit the model {verdict} its own did; {self.n_nowhere:,} belong nowhere."


def drift(strangeness: np.ndarray, labels: np.ndarray, reference: Reference) -> Drift:
    ranks, n = reference.novelty(strangeness, labels), len(labels)
    return Drift(bool((ranks > 0.9).sum() > 0.13 * n + n**0.5), n, int((ranks >= 1).sum()))
