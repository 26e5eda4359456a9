"""Confidence and outlier scores that mean the same for any data and any number of clusters."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from fastdc.data.rows import NUMBERS_PER_CHUNK, spans
from fastdc.ops import nearest_center
from fastdc.runtime.ranks import ALONE, Ranks
from fastdc.runtime.state_file import storable

N_TYPICAL_ROWS = 10
_N_QUANTILES = 501
_POWERS = (0.5, 64.0)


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
        logits = cls(spread, 1.0)._logits(codes, centers)
        observed = float(logits.gather(1, neighbor_labels).mean())

        def surprise(power: float) -> float:
            return float((power * logits).logsumexp(1).mean()) - power * observed

        best = minimize_scalar(surprise, bounds=_POWERS, method="bounded", options={"xatol": 0.02})
        return cls(spread, float(best.x))

    def probabilities(self, codes: Tensor, centers: Tensor) -> Tensor:
        return self._logits(codes, centers).softmax(1)

    def _logits(self, codes: Tensor, centers: Tensor) -> Tensor:
        origin = centers.mean(0)
        codes, centers = codes - origin, centers - origin
        squares = torch.addmm(centers.square().sum(1), codes, centers.T, alpha=-2)
        squares += codes.square().sum(1, keepdim=True)
        return squares.clamp_min_(0).add_(self.spread).log_().mul_(-self.power)


def quantile_table(strangeness: np.ndarray) -> np.ndarray:
    """A table of fixed size from which `as_quantile` ranks new values among these."""
    ordered, places = np.sort(strangeness), np.linspace(0, len(strangeness) - 1, _N_QUANTILES)
    below, above = ordered[np.array([np.floor(places), np.ceil(places)], np.int64)].astype(np.float64)
    return below + (above - below) * (places % 1)  # np.quantile is ten times slower for so many


def as_quantile(strangeness: np.ndarray, table: np.ndarray, ranks: Ranks = ALONE) -> np.ndarray:
    shares, found = np.linspace(0, 1, len(table)), np.empty(len(strangeness), np.float32)
    for span in spans(ranks.shard(len(found)), 1):
        found[span] = np.interp(strangeness[span], table, shares)
    return ranks.share_shards(torch.from_numpy(found)).numpy()


def typical_rows(labels: np.ndarray, atypicality: np.ndarray, n_clusters: int) -> list[np.ndarray]:
    """For each cluster, the numbers of its least atypical rows, best first. Copies of a row count once."""
    by_cluster = np.argsort(labels.astype(np.int16), kind="stable")  # 16-bit keys get a radix sort
    groups = np.split(by_cluster, np.bincount(labels + 1, minlength=n_clusters + 1).cumsum()[:-1])[1:]
    return [own[np.unique(atypicality[own], return_index=True)[1][:N_TYPICAL_ROWS]] for own in groups]
