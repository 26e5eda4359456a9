"""What sets each cluster apart, in the columns' own units."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastdc.data.blocks import Block, densify
from fastdc.data.rows import Rows


class Trait(NamedTuple):
    column: int
    inside: float  # the cluster's mean
    outside: float  # the other rows' mean
    effect: float  # their difference, in standard deviations of the column


class Profiles(NamedTuple):
    means: np.ndarray  # (clusters, columns)
    traits: list[list[Trait]]


def profile(rows: Rows, labels: np.ndarray, clusters: np.ndarray, n_traits: int) -> Profiles:
    """Exact means over all rows for each of `clusters`, and the columns where they differ most."""
    slot = np.full(labels.max() + 2, len(clusters))  # the last slot gathers noise and the other clusters
    slot[clusters] = np.arange(len(clusters))
    sums, squares = np.zeros((len(clusters) + 1, rows.n_columns)), np.zeros(rows.n_columns)
    # Sums are taken about the first row, so that a large offset cannot swamp the variance.
    origin = 0 if rows.is_sparse else _dense(rows.take(slice(1)))[0]
    for span in rows.spans():
        block = rows.take(span)
        block = block.astype(np.float64) if isinstance(block, sparse.csr_array) else _dense(block) - origin
        slots = slot[labels[span]]
        members = sparse.csr_array(
            (np.ones(len(slots)), (slots, np.arange(len(slots)))), (len(sums), len(slots))
        )
        sums += members @ block
        squares += (block * block).sum(axis=0) if rows.is_sparse else np.einsum("ij,ij->j", block, block)
    n, sizes, totals = len(labels), np.bincount(labels + 1)[clusters + 1, None], sums.sum(axis=0)
    inside, outside = sums[:-1] / sizes, (totals - sums[:-1]) / np.maximum(n - sizes, 1)
    spread = np.sqrt(np.maximum(squares / n - (totals / n) ** 2, 0))
    effects = np.divide(inside - outside, spread, out=np.zeros_like(inside), where=(spread > 0) & (sizes < n))
    traits = [
        [
            Trait(int(column), mean[column], rest[column], effect[column])
            for column in np.argsort(-np.abs(effect), kind="stable")[:n_traits]
            if effect[column] != 0
        ]
        for mean, rest, effect in zip(inside + origin, outside + origin, effects, strict=True)
    ]
    return Profiles(inside + origin, traits)


def image_side(rows: Rows) -> int | None:
    """The side of the square grey pictures that the rows hold, if they do: pixels resemble those below."""
    side = math.isqrt(rows.n_columns)
    if rows.is_sparse or side * side != rows.n_columns or not 8 <= side <= 64 or len(rows) < 20:
        return None
    pixels = _dense(rows.spread(500).take())
    pixels = pixels - pixels.mean(axis=0)

    def likeness(offset: int) -> float:
        return float(np.sum(pixels[:, offset:] * pixels[:, :-offset]) / (np.sum(pixels**2) or 1))

    return side if min(likeness(1), likeness(side)) > max(0.25, likeness(side // 2) + 0.15) else None


def _dense(block: Block) -> np.ndarray:
    return densify(block).double().numpy(force=True)
