"""The start, steered by a few rows whose classes are known."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from fastdc.start.partition import Partition
from fastdc.start.voting import cross_table

_HOPS = 20


def seeded_labels(
    links: sparse.csr_array,
    points: Tensor,
    free: Partition,
    seeds: np.ndarray,
    n_clusters: int | None,
    seed: int,
) -> np.ndarray:
    """Gapless labels in which cluster c is class c of `seeds`, and later clusters are classes with no seed."""
    known, n_classes, labels = np.flatnonzero(seeds >= 0), int(seeds.max()) + 1, free.labels.numpy()
    shared = cross_table(seeds[known], labels[known], max(n_classes, free.n_clusters))
    clusters = linear_sum_assignment(-shared)[1]
    labels = np.argsort(clusters)[labels]
    labels[known] = seeds[known]
    count = labels.max() + 1
    sources = np.eye(count, dtype=np.float32)[labels] * np.where(seeds >= 0, 1, 0.01)[:, None]
    scores, walk = sources, sparse.diags_array(1 / np.maximum(links.sum(axis=1), 1e-12)) @ links
    for _ in range(_HOPS):
        scores = sources + 0.9 * (walk @ scores)
    spread = np.where(seeds >= 0, seeds, scores.argmax(axis=1))
    spread = spread if np.bincount(spread, minlength=count).all() else labels
    return np.unique(spread, return_inverse=True)[1]
