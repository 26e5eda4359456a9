"""Removes batch effects: each batch in turn is moved on to a reference, and then joins it."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fastdc.features.matching import FEWEST_ROWS, Pieces, batch_effects
from fastdc.ops.nearest import squared_gaps
from fastdc.runtime.state_file import storable

_ROWS_A_PIECE = 12
_FEWEST_PIECES, _MOST_PIECES = 24, 200
_MOST_LANDMARKS = 400  # twice as many may gather before they are merged
_ROWS_TO_LEAD = 300  # a batch of about this many rows shows its kinds well enough to be the first reference
_BLEND = 0.2  # a piece counts for a row if its gap is within about this share of the nearest piece's
_TINY = 1e-12


@storable
@dataclass(frozen=True)
class Batches:
    """A row loses the effects at its batch's nearest pieces. Every stored point is a mean of several rows."""

    names: list[str]
    on_sphere: bool  # rows keep their length
    seed: int
    landmarks: Tensor  # the reference: pieces of the fitted batches, without their effects
    landmark_sizes: Tensor
    ends: Tensor  # where each batch's pieces end among `centers`; a batch that stays in place has none
    centers: Tensor
    effects: Tensor

    @classmethod
    def fit(
        cls, points: Tensor, codes: np.ndarray, names: list[str], on_sphere: bool, seed: int
    ) -> "Batches":
        groups, no_points = _by_batch(points, codes, len(names)), torch.empty(0, points.shape[1])
        reference, moves = Pieces(no_points, torch.empty(0)), {}
        for code in sorted(range(len(names)), key=lambda code: -_variety(groups[code])):
            pieces, effects = moves[code] = _matched(groups[code], reference, seed)
            reference = Pieces(
                torch.cat([reference.centers, pieces.centers - effects]),
                torch.cat([reference.sizes, pieces.sizes]),
            )
            if len(reference.sizes) > 2 * _MOST_LANDMARKS:
                reference = reference.merged(_MOST_LANDMARKS, seed)
        no_ends = torch.empty(0, dtype=torch.int64)
        empty = cls([], on_sphere, seed, *reference.fit_to_store(seed), no_ends, no_points, no_points)
        return empty._with(names, [moves[code] for code in range(len(names))])

    def extended(self, points: Tensor, codes: np.ndarray, new_names: list[str]) -> "Batches":
        """With batches that the fit never saw, each matched on its own. `codes` index `new_names`."""
        reference, groups = (
            Pieces(self.landmarks, self.landmark_sizes),
            _by_batch(points, codes, len(new_names)),
        )
        return self._with(new_names, [_matched(rows, reference, self.seed) for rows in groups])

    def apply(self, points: Tensor, codes: np.ndarray) -> Tensor:
        """The rows without their batch's effect. A code of -1 leaves its row as it is."""
        moved, bounds = points.clone(), [0, *self.ends.tolist()]
        for code, index in enumerate(_places(codes, len(self.names))):
            if len(index) == 0 or bounds[code] == bounds[code + 1]:
                continue
            own, places = slice(*bounds[code : code + 2]), torch.from_numpy(index).to(points.device)
            rows, centers = points[places], self.centers[own].to(points)
            gaps = squared_gaps(rows, centers)
            shares = (gaps / gaps.amin(1, keepdim=True).clamp_min(_TINY) / -_BLEND).softmax(1)
            shifted = rows - shares @ self.effects[own].to(points)
            if self.on_sphere:
                shifted *= rows.norm(dim=1, keepdim=True) / shifted.norm(dim=1, keepdim=True).clamp_min(_TINY)
            moved[places] = shifted
        return moved

    def _with(self, names: list[str], moves: list[tuple[Pieces, Tensor]]) -> "Batches":
        stored = [_stored(pieces, effects, self.seed) for pieces, effects in moves]
        counts = torch.tensor([len(part) for part in stored], dtype=torch.int64)
        centers, effects = torch.cat(stored).tensor_split(2, dim=1)
        return replace(
            self,
            names=[*self.names, *names],
            ends=torch.cat([self.ends, len(self.centers) + counts.cumsum(0)]),
            centers=torch.cat([self.centers, centers]),
            effects=torch.cat([self.effects, effects]),
        )


def _places(codes: np.ndarray, count: int) -> list[np.ndarray]:
    """The row numbers of each code from 0 up."""
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.searchsorted(codes[order], np.arange(count + 1)))[1:-1]


def _by_batch(points: Tensor, codes: np.ndarray, count: int) -> list[Tensor]:
    points = points.cpu()
    return [points[index] for index in _places(codes, count)]


def _variety(rows: Tensor) -> float:
    """Varied batches go first, since they hold the kinds that link the others."""
    return float((rows - rows.mean(0)).square().sum()) / (len(rows) + _ROWS_TO_LEAD)


def _matched(rows: Tensor, reference: Pieces, seed: int) -> tuple[Pieces, Tensor]:
    """A batch's pieces, and the effect at each."""
    count = min(max(len(rows) // _ROWS_A_PIECE, _FEWEST_PIECES), _MOST_PIECES)
    pieces = Pieces(rows, torch.ones(len(rows))).merged(count, seed)
    return pieces, batch_effects(pieces, reference) if len(rows) >= FEWEST_ROWS else torch.zeros_like(rows)


def _stored(pieces: Pieces, effects: Tensor, seed: int) -> Tensor:
    """Centres and their effects side by side, so that pooling small pieces averages both."""
    both = torch.cat([pieces.centers, effects], 1)
    return Pieces(both, pieces.sizes).fit_to_store(seed).centers if effects.any() else both[:0]
