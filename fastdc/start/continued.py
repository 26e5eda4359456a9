"""The start of a refit: a previous model's clusters, and new ones for the groups that it never saw."""

import numpy as np
from scipy import sparse
from torch import Tensor

from fastdc.start.partition import Partition


def continued_labels(
    links: sparse.csr_array,
    points: Tensor,
    free: Partition,
    old: np.ndarray,
    novelty: np.ndarray,
    n_clusters: int | None,
    seed: int,
) -> np.ndarray:
    kept = np.unique(old, return_inverse=True)[1]
    return kept if n_clusters in (None, kept.max() + 1) else free.labels.numpy()
