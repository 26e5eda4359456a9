"""Edge weights for a neighbour graph. They follow from ranks alone, so any graph's distances will do."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.ops.nearest import smallest, squared_gaps

_ONE_WAY_SHARE = 0.25
_WIDE_SOURCES = 4096
_MAX_LANDMARKS = 400
_WIDE_LINKS = 4
_SMALL_TABLE = 1 << 14


def rank_weights(count: int) -> np.ndarray:
    """The weights of a row's first, second, ... neighbour. They sum to 1."""
    weights = np.arange(1, count + 1, dtype=np.float32) ** -0.5
    return weights / weights.sum()


def symmetric_graph(neighbors: np.ndarray) -> sparse.csr_array:
    """Rows that list each other are linked most strongly, so that hubs do not bridge clusters."""
    n, k = neighbors.shape
    entries = (
        np.tile(rank_weights(k), n),
        neighbors.ravel().astype(np.int32),
        np.arange(n + 1, dtype=np.int32) * k,
    )
    one_way = sparse.csr_array(entries, (n, n))
    other_way = one_way.T.tocsr()
    return _ONE_WAY_SHARE * (one_way + other_way) + one_way.multiply(other_way).sqrt()


def average_over_neighbors(values: Tensor, neighbors: Tensor, hops: int) -> Tensor:
    """Replace each row of `values` by its neighbours' weighted mean, `hops` times."""
    n, k = neighbors.shape
    weights = torch.from_numpy(rank_weights(k)).to(values).repeat(n, 1)
    for _ in range(hops if k else 0):
        values = torch.nn.functional.embedding_bag(neighbors, values, mode="sum", per_sample_weights=weights)
    return values


def wide_graph(points: Tensor, seed: int) -> sparse.csr_array:
    """Links from a sample of rows to their nearest few landmarks.

    They reach past the near-copies and the neighbours in time that can fill all of a row's own list.
    """
    n = len(points)
    shuffled = torch.randperm(n, generator=torch.Generator().manual_seed(seed))
    sources, landmarks = shuffled[:_WIDE_SOURCES], shuffled[: min(_MAX_LANDMARKS, round(4 * n**0.5), n)]
    squares = squared_gaps(points[sources], points[landmarks]).fill_diagonal_(torch.inf)
    squares, nearest = smallest(squares, min(_WIDE_LINKS, len(landmarks) - 1))
    # Far links fade, so that a distant group with no landmark of its own stays apart.
    weights = (squares.median().clamp_min(1e-12) / squares).clamp_max(1) ** 4
    ends = sources.repeat_interleave(nearest.shape[1]).numpy(), landmarks[nearest.cpu()].flatten().numpy()
    one_way = sparse.csr_array((weights.flatten().numpy(force=True), ends), (n, n))
    return one_way + one_way.T


def coarsen(graph: sparse.csr_array, labels: np.ndarray) -> sparse.csr_array:
    """The graph between groups of nodes; the diagonal holds the weight inside each."""
    count = int(labels.max()) + 1
    if count**2 <= max(graph.nnz, _SMALL_TABLE):  # counting into a table is several times quicker
        cells = (labels * count).repeat(np.diff(graph.indptr)) + labels.take(graph.indices)
        return sparse.csr_array(np.bincount(cells, graph.data, count**2).reshape(count, count))
    members = sparse.csr_array((np.ones(len(labels), graph.dtype), labels, np.arange(len(labels) + 1)))
    return (members.T.tocsr() @ graph) @ members
