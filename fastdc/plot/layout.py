"""A 2-d map that keeps neighbours together. It never sees the labels, so it can contradict them."""

import numpy as np
from scipy import sparse

_STEPS = 300
_PUSHES = 10  # random rows that each row is pushed away from in a step
_REPULSION = 0.6


def layout(points: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Places in the unit square, (n, 2), for `points` (n, d) and their nearest `neighbors` (n, k).

    Neighbours attract and random pairs repel through a Cauchy kernel, as in UMAP and LargeVis,
    but all rows move at once under Adam. Places are complex numbers.
    """
    n, k = neighbors.shape
    if points.shape[1] <= 2 or n < 8:
        return _in_unit_square(_flat_view(points))
    random = np.random.default_rng(0)
    order = random.permutation(n)  # in this order, a rotation pairs each row with a random one
    by_rank = np.tile(1 / np.sqrt(np.arange(1, k + 1, dtype=np.float32)), n)
    graph = sparse.csr_array(
        (by_rank, np.argsort(order)[neighbors[order]].ravel(), np.arange(n + 1) * k), (n, n)
    )
    graph = graph.maximum(graph.T).tocsr()
    degrees = np.diff(graph.indptr)

    start = _flat_view(points)[order]
    places = (start / (np.abs(start).max() or 1) + 1e-3 * random.normal(size=(n, 2)) @ [1, 1j]).astype(
        np.complex64
    )
    momentum, scale = np.zeros_like(places), np.zeros(n, np.float32)
    for step in range(_STEPS):
        progress = step / _STEPS
        gaps = places[graph.indices] - places.repeat(degrees)
        force = np.add.reduceat(gaps * (graph.data / (1 + _squared(gaps))), graph.indptr[:-1])
        # Weak repulsion at first lets groups pass through each other and gather.
        strength = _REPULSION * min(1, 0.1 + (3 * progress) ** 2)
        for shift in random.integers(1, n, _PUSHES):
            gaps = places - np.roll(places, shift)
            distances = _squared(gaps)
            force += gaps * (strength * 8 / ((0.2 + distances) * (1 + distances)))
        momentum += 0.2 * (force - momentum)
        scale += max(0.02, 1 / (step + 1)) * (_squared(force) - scale)
        places += momentum * ((1 - progress) * 1.2 / (np.sqrt(scale) + 1e-6))
    places = places[np.argsort(order)]
    return _in_unit_square(_flat_view(np.stack([places.real, places.imag], axis=1)))


def _squared(gaps: np.ndarray) -> np.ndarray:
    return gaps.real**2 + gaps.imag**2


def _flat_view(points: np.ndarray) -> np.ndarray:
    """The two widest directions, as complex numbers."""
    centered = points.astype(np.float64) - points.mean(axis=0)
    scores = centered @ np.linalg.eigh(centered.T @ centered).eigenvectors[:, ::-1][:, :2]
    if scores.shape[1] == 1:  # spread a line into a band
        return scores[:, 0] + 0.1j * np.ptp(scores) * np.random.default_rng(0).random(len(scores))
    return scores @ [1, 1j]


def _in_unit_square(places: np.ndarray) -> np.ndarray:
    xy = np.stack([places.real, places.imag], axis=1)
    xy -= xy.min(axis=0)
    return xy / (xy.max() or 1)
