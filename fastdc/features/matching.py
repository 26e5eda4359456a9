"""How far each part of a batch lies from the same kind of row in a reference.

Both sides are cut into small pieces, and pieces that are each other's nearest are partners, as in Haghverdi
et al.'s mutual nearest neighbours. A piece without a partner only moves along with the pieces around it.
All gaps here are squared distances.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from fastdc.ops.kmeans import cluster_sums
from fastdc.ops.nearest import nearest_center, row_argmin, squared_gaps

FEWEST_ROWS = 5  # a mean of fewer would give its rows away
_LLOYD_STEPS = 4
_MATCHING_STEPS = 3
_MOST_PARTNERS = 3
_PIECES_FOR_A_PARTNER = 8  # among fewer pieces, the second nearest is often of another kind
_ADJACENT = 1.5  # times the usual gap between a piece and the next one of its own side
_PIECES_FOR_REACH = 100
_ROUNDING = 1e-5  # of a squared length: the error in a gap
_WIDE_GAP = 2.0  # times the usual gap between partners
_OWN_EFFECT = 0.3  # what one kind of row may add to the common shift, as a share of its square
_LEAST_COSINE = 0.3  # between partners, as seen from the reference's mean
_ALONG_SHIFT = 0.3  # what is left of distances in the shift's direction
_TOLL = 0.1  # on a shift's length: of two that fit about as well, the shorter wins
_CORNER = 0.35  # of the reference's variance
_LONG_WAY = 0.3  # of the gap from that corner to the reference's far side
_SIGNAL_RATIOS = torch.tensor([0.0, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0], dtype=torch.float64)
_TINY = 1e-12


class Pieces(NamedTuple):
    """Small groups of like rows. Their means have little of a single row's noise."""

    centers: Tensor
    sizes: Tensor

    @property
    def mean(self) -> Tensor:
        return self.sizes @ self.centers / self.sizes.sum()

    @property
    def variance(self) -> Tensor:
        return self.sizes @ (self.centers - self.mean).square().sum(1) / self.sizes.sum()

    def subset(self, mask: Tensor) -> "Pieces":
        return Pieces(self.centers[mask], self.sizes[mask])

    def merged(self, count: int, seed: int) -> "Pieces":
        """At most `count` pieces, by a few steps of weighted k-means from a start that ignores the order."""
        if count >= len(self.sizes):
            return self
        mean = self.mean
        points, line = (
            self.centers - mean,
            torch.randn(len(mean), generator=torch.Generator().manual_seed(seed)),
        )
        centers = points[
            (points @ line).argsort()[(2 * torch.arange(count) + 1) * len(points) // (2 * count)]
        ]
        for _ in range(_LLOYD_STEPS):
            owners = nearest_center(points, centers, rough=True)[0]
            sizes = torch.bincount(owners, self.sizes)
            sums = cluster_sums(points * self.sizes[:, None], owners, len(sizes))
            centers, sizes = sums[sizes > 0] / sizes[sizes > 0, None], sizes[sizes > 0]
        return Pieces(centers + mean, sizes)

    def fit_to_store(self, seed: int) -> "Pieces":
        """Only pieces of several rows. There is at least one, if there are that many rows."""
        pieces = self.merged(max(1, int(self.sizes.sum()) // FEWEST_ROWS), seed)
        return pieces.subset(pieces.sizes >= FEWEST_ROWS)


def batch_effects(batch: Pieces, reference: Pieces) -> Tensor:
    """What to subtract from each piece of `batch`: nothing, if it shares too little with the reference."""
    nothing = torch.zeros_like(batch.centers)
    if len(reference.sizes) == 0:
        return nothing
    origin = reference.mean
    batch, reference = (Pieces(side.centers - origin, side.sizes) for side in (batch, reference))
    # Equal means are a good start where both sides hold the same kinds, and a bad one elsewhere.
    runs = (_common_shift(batch, reference, start) for start in (torch.zeros_like(origin), batch.mean))
    shift = min(runs, key=lambda run: run[1])[0]

    landmarks = _flattened(reference.centers, shift)
    reach, landmark_reach = _reach(batch.centers), _reach(reference.centers)
    plausible = _plausible(
        _flattened(batch.centers - shift, shift), landmarks, shift, max(reach, landmark_reach)
    )
    within_batch = squared_gaps(batch.centers, batch.centers)
    likeness = (-within_batch / within_batch.mean().clamp_min(_TINY)).exp()

    effects = shift.expand_as(nothing)
    for _ in range(_MATCHING_STEPS):
        gaps = squared_gaps(_flattened(batch.centers - effects, shift), landmarks)
        # A piece's partners must all be neighbours, or two kinds would be drawn on to one.
        pairs = _mutual(gaps) & plausible & (within_batch <= reach)[:, row_argmin(gaps.T)]
        pairs &= squared_gaps(reference.centers[row_argmin(gaps)], reference.centers) <= landmark_reach
        if batch.sizes[pairs.any(1)].sum() < FEWEST_ROWS:
            return nothing
        effects = _smoothed(*_offsets(pairs, batch, reference), likeness)
    return nothing if _is_far_fetched(shift, reference.subset(pairs.any(0)), reference) else effects


def _common_shift(batch: Pieces, reference: Pieces, shift: Tensor) -> tuple[Tensor, float]:
    """One shift for the whole batch, improved from the given one, and how badly it fits."""
    for _ in range(_MATCHING_STEPS):
        gaps = squared_gaps(batch.centers - shift, reference.centers)
        pairs = _mutual(gaps)
        offsets, weights = _offsets(pairs & (gaps <= _WIDE_GAP * _usual(gaps, pairs)), batch, reference)
        shift = weights @ offsets / weights.sum()
    gaps = squared_gaps(batch.centers - shift, reference.centers)
    return shift, float(gaps.amin(1).sqrt().mean() + _TOLL * shift.norm())


def _flattened(points: Tensor, shift: Tensor) -> Tensor:
    """Kinds differ most in how far the batch moves them, so that direction says little about the kind."""
    direction = shift / shift.norm().clamp_min(_TINY)
    return points - (1 - _ALONG_SHIFT) * (points @ direction).outer(direction)


def _plausible(points: Tensor, landmarks: Tensor, shift: Tensor, reach: float) -> Tensor:
    """Which pairs may be of one kind. Kinds that only one side has can be each other's nearest too."""
    gaps, extents = squared_gaps(points, landmarks), points.norm(dim=1).outer(landmarks.norm(dim=1))
    by_others = _WIDE_GAP * _usual(gaps, _mutual(gaps)) + _OWN_EFFECT * extents.clamp_max(shift @ shift)
    by_angle = (2 * (1 - _LEAST_COSINE) * extents).clamp_min(reach)
    return gaps <= torch.minimum(by_others, by_angle)


def _is_far_fetched(shift: Tensor, partners: Pieces, reference: Pieces) -> bool:
    """Any one kind can be laid on any other, so a long way to one corner of the reference proves nothing."""
    span = squared_gaps(partners.mean[None], reference.centers).max()
    return bool(partners.variance < _CORNER * reference.variance and shift @ shift > _LONG_WAY * span)


def _reach(centers: Tensor) -> float:
    """The gap within which two pieces of one side are neighbours."""
    gaps = squared_gaps(centers[:: -(-len(centers) // _PIECES_FOR_REACH)], centers)
    spacing = gaps.topk(min(2, len(centers)), largest=False).values[:, -1].median()
    return float(_ADJACENT * spacing + _ROUNDING * centers.square().sum(1).max())


def _usual(gaps: Tensor, pairs: Tensor) -> Tensor:
    return gaps.amin(1)[pairs.any(1)].median()


def _mutual(gaps: Tensor) -> Tensor:
    """Pairs that are among each other's nearest. The side with more pieces gives more partners."""
    n_pieces, n_landmarks = gaps.shape
    fewer = min(gaps.shape)
    count = min(_MOST_PARTNERS, -(-fewer // _PIECES_FOR_A_PARTNER))
    for_piece = gaps.topk(count * n_landmarks // fewer, 1, largest=False).values[:, -1:]
    for_landmark = gaps.topk(count * n_pieces // fewer, 0, largest=False).values[-1:]
    return gaps <= torch.minimum(for_piece, for_landmark)


def _offsets(pairs: Tensor, batch: Pieces, reference: Pieces) -> tuple[Tensor, Tensor]:
    """Each piece's offset from its partners' mean, and the precision of that, which is 0 without partners."""
    shares = pairs * reference.sizes
    totals = shares.sum(1)
    targets = shares @ reference.centers / totals.clamp_min(1)[:, None]
    return batch.centers - targets, totals * batch.sizes / (totals + batch.sizes)


def _smoothed(offsets: Tensor, weights: Tensor, likeness: Tensor) -> Tensor:
    """Gaussian process regression around the mean offset.

    The likeliest ratio of signal to noise is taken, so offsets that are only noise leave one shift for all.
    """
    known, mean = weights > 0, weights @ offsets / weights.sum()
    roots = (weights[known] / weights[known].mean()).sqrt().double()[:, None]
    across = likeness[:, known] * roots.T
    spectrum, axes = torch.linalg.eigh(across[known] * roots)
    scores = axes.T @ ((offsets[known] - mean) * roots)
    variances = 1 + _SIGNAL_RATIOS[:, None] * spectrum.clamp_min(0)
    noise = (scores.square().sum(1) / variances).sum(1).clamp_min(_TINY)
    best = (noise.log() + variances.log().mean(1)).argmin()
    return mean + (across @ (axes @ (scores * (_SIGNAL_RATIOS[best] / variances[best])[:, None]))).float()
