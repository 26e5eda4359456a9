"""Confidence and outlier scores that mean the same for any data and any number of clusters."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastdc.data.rows import NUMBERS_PER_CHUNK, spans
from fastdc.ops.nearest import nearest_center, squared_gaps
from fastdc.ops.student_t import over_clusters
from fastdc.runtime.ranks import ALONE, Ranks
from fastdc.runtime.state_file import storable
from fastdc.runtime.threads import for_blocks

N_TYPICAL_ROWS = 10
_N_QUANTILES = 501
_POWERS = (0.5, 64.0)
_HALVINGS = 8


class Assessment(NamedTuple):
    """For each row."""

    cells: np.ndarray  # see `Levels`
    confidence: np.ndarray
    strangeness: np.ndarray
    codes: np.ndarray

    @classmethod
    def of(cls, scores: Tensor, codes: Tensor) -> "Assessment":
        cells, confidence, strangeness = scores.T.numpy()
        return cls(cells.astype(np.int16), confidence.copy(), strangeness.copy(), codes.numpy())


@storable
@dataclass(frozen=True)
class Confidence:
    """p_j ∝ (spread + ‖z − μ_j‖²)^−power: Eq. 2's form, fitted to predict a near neighbour's cluster."""

    spread: float
    power: float

    @classmethod
    def fit(cls, codes: Tensor, centers: Tensor, neighbor_labels: Tensor) -> "Confidence":
        """`neighbor_labels` (n, k) are the clusters of each code's neighbours in the input."""
        every = max(1, len(codes) * len(centers) // (NUMBERS_PER_CHUNK // 4))
        codes, neighbor_labels = codes[::every], neighbor_labels[::every]
        spread = max(float(nearest_center(codes, centers)[1].mean()), 1e-6 * float(centers.square().mean()))
        spread = spread or 1.0
        if neighbor_labels.numel() == 0:
            return cls(spread, _POWERS[1])
        logits = cls(spread, 1.0)._logits(squared_gaps(codes, centers))
        observed, (low, high) = float(logits.gather(1, neighbor_labels).mean()), _POWERS
        for _ in range(_HALVINGS):  # the likeliest power expects the logit that was observed
            power = (low * high) ** 0.5
            expected = over_clusters(torch.softmax, power * logits).mul_(logits).sum() / len(logits)
            low, high = (power, high) if expected < observed else (low, power)
        return cls(spread, (low * high) ** 0.5)

    def probabilities(self, squares: Tensor) -> Tensor:
        """From the codes' squared gaps to the centres, which it overwrites."""
        return over_clusters(torch.softmax, self._logits(squares))

    def _logits(self, squares: Tensor) -> Tensor:
        return squares.add_(self.spread).log_().mul_(-self.power)


def quantile_table(strangeness: np.ndarray) -> np.ndarray:
    """A table of fixed size from which `as_quantile` ranks new values among these."""
    n = len(strangeness)  # np.quantile is slow for so many quantiles
    return np.interp(np.linspace(0, n - 1, _N_QUANTILES), np.arange(n), np.sort(strangeness))


def as_quantile(strangeness: np.ndarray, table: np.ndarray, ranks: Ranks = ALONE) -> np.ndarray:
    shares, found = np.linspace(0, 1, len(table)), np.empty(len(strangeness), np.float32)
    blocks = spans(ranks.shard(len(found)), 1)
    for_blocks(lambda span: np.copyto(found[span], np.interp(strangeness[span], table, shares)), blocks)
    return ranks.share_shards(torch.from_numpy(found)).numpy()


def typical_rows(labels: np.ndarray, atypicality: np.ndarray, n_clusters: int) -> list[np.ndarray]:
    """For each cluster, the numbers of its least atypical rows, best first. Copies of a row count once."""
    by_cluster = np.argsort(labels.astype(np.int16), kind="stable")  # 16-bit keys get a radix sort
    groups = np.split(by_cluster, np.bincount(labels + 1, minlength=n_clusters + 1).cumsum()[:-1])[1:]
    return [own[np.unique(atypicality[own], return_index=True)[1][:N_TYPICAL_ROWS]] for own in groups]
