"""Exact neighbours by tiled matrix products, in bounded memory, on the rows' own device.

Products rank candidates fast, but ‖x‖² + ‖y‖² − 2 x·y cancels when near rows lie far from the centre. So the
candidates are measured again by differences, and a row whose list is still in doubt is redone in float64.
"""

from functools import cache

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import multiply

SPARE_CANDIDATES = 4
GROUP_SIZE = 16  # a group's minimum is far cheaper than topk, and rules most groups out
TILE_SHAPES = {"cpu": (256, 8192), "cuda": (2048, 65536)}  # queries × candidates
MAX_BLOCK_VALUES = 1 << 24  # bounds the temporaries that grow with the width of the rows


def robust_centre(rows: Tensor) -> Tensor:
    """A point amid the rows. One far outlier would move their mean."""
    few = rows[:: max(1, len(rows) // 64)]
    return few.sort(dim=0).values[(len(few) - 1) // 2]  # CUDA's own median is not deterministic


class _DenseSpace:
    def __init__(self, rows: Tensor, dtype: torch.dtype) -> None:
        self.rows = rows
        self.width = rows.shape[1]
        centre = robust_centre(rows)
        self.centred = (rows.to(torch.promote_types(rows.dtype, dtype)) - centre).to(dtype)
        self.squares = torch.linalg.vector_norm(self.centred, dim=1).square()

    def queries(self, ids: Tensor) -> Tensor:
        return self.centred[ids]

    def scores(self, queries: Tensor, start: int, stop: int) -> Tensor:
        """‖y‖² − 2 x·y, as (queries, candidates)."""
        return torch.addmm(self.squares[start:stop], queries, self.centred[start:stop].T, alpha=-2)

    def distances(self, ids: Tensor, candidates: Tensor) -> Tensor:
        others = self.rows.index_select(0, candidates.flatten()).view(*candidates.shape, -1)
        return torch.linalg.vector_norm(others.sub_(self.rows[ids, None]), dim=2)


class _SparseSpace:
    def __init__(self, rows: sparse.csr_array, dtype: torch.dtype) -> None:
        self.rows = rows
        self.width = rows.shape[1]
        self.squares = torch.tensor(rows.power(2, dtype=np.float64).sum(axis=1), dtype=dtype)
        self.tile = cache(lambda start, stop: rows[start:stop])

    def queries(self, ids: Tensor) -> Tensor:
        return torch.from_numpy(self.rows[ids.numpy()].T.toarray(order="C")).to(self.squares).mul_(-2)

    def scores(self, queries: Tensor, start: int, stop: int) -> Tensor:
        return multiply(self.tile(start, stop), queries).add_(self.squares[start:stop, None]).T

    def distances(self, ids: Tensor, candidates: Tensor) -> Tensor:
        own = ids.repeat_interleave(candidates.shape[1])
        gaps = self.rows[candidates.flatten().numpy()] - self.rows[own.numpy()]
        return torch.from_numpy(np.sqrt(gaps.power(2).sum(axis=1))).view(candidates.shape)


def exact_neighbors(rows: Tensor | sparse.csr_array, k: int) -> tuple[Tensor, Tensor]:
    """Each row's k nearest other rows and their Euclidean distances, for float32 or float64 rows."""
    n = rows.shape[0]
    device = rows.device if isinstance(rows, Tensor) else torch.device("cpu")
    indices = torch.empty((n, k), dtype=torch.int64, device=device)
    distances = torch.empty((n, k), dtype=torch.float32, device=device)
    doubtful = torch.ones(n, dtype=torch.bool, device=device)
    n_candidates = min(k + SPARE_CANDIDATES, n - 1)
    max_queries, tile_size = TILE_SHAPES.get(device.type, TILE_SHAPES["cpu"])
    max_queries *= max(1, tile_size // n)

    with torch.autocast(device.type, enabled=False):
        for dtype in (torch.float32, torch.float64):
            pending = doubtful.nonzero()[:, 0]
            if len(pending) == 0:
                break
            space = _DenseSpace(rows, dtype) if isinstance(rows, Tensor) else _SparseSpace(rows, dtype)
            values_per_query = space.width * (n_candidates if isinstance(rows, Tensor) else 1)
            for ids in pending.split(min(max_queries, max(1, MAX_BLOCK_VALUES // values_per_query))):
                candidates, estimates = _shortlist(space, ids, n_candidates, tile_size)
                measured = space.distances(ids, candidates)
                nearest, order = measured.sort(dim=1, stable=True)
                indices[ids] = candidates.gather(1, order[:, :k])
                distances[ids] = nearest[:, :k].float()
                doubtful[ids] = _in_doubt(estimates, measured.square(), nearest[:, k - 1].square())
    return indices, distances


def _shortlist(
    space: _DenseSpace | _SparseSpace, ids: Tensor, count: int, tile_size: int
) -> tuple[Tensor, Tensor]:
    """The other rows that the products rank nearest, by index, and their estimated squared distances."""
    n = len(space.squares)
    queries = space.queries(ids)
    best, candidates = space.squares.new_empty((len(ids), 0)), ids.new_empty((len(ids), 0))
    for start in range(0, n, tile_size):
        scores, columns = _smallest(space.scores(queries, start, min(start + tile_size, n)), count + 1)
        best, candidates = torch.cat([best, scores], dim=1), torch.cat([candidates, columns + start], dim=1)
        best.masked_fill_(candidates == ids[:, None], torch.inf)
        best, kept = best.topk(min(count, best.shape[1]), dim=1, largest=False, sorted=False)
        candidates = candidates.gather(1, kept)
    candidates, order = candidates.sort(dim=1)
    return candidates, best.gather(1, order) + space.squares[ids, None]


def _smallest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` smallest scores of each row, in any order, and their columns."""
    n_queries, width = scores.shape
    n_groups = width // GROUP_SIZE
    if n_groups < 2 * count:
        return scores.topk(min(count, width), dim=1, largest=False, sorted=False)
    grouped = n_groups * GROUP_SIZE
    minima = scores[:, :grouped].unflatten(1, (GROUP_SIZE, n_groups)).amin(dim=1)
    groups = minima.topk(count, dim=1, largest=False, sorted=False).indices
    members = groups[:, :, None] + torch.arange(0, grouped, n_groups, device=scores.device)
    remainder = torch.arange(grouped, width, device=scores.device).expand(n_queries, -1)
    columns = torch.cat([members.flatten(1), remainder], dim=1)
    values, kept = scores.gather(1, columns).topk(count, dim=1, largest=False, sorted=False)
    return values, columns.gather(1, kept)


def _in_doubt(estimates: Tensor, squares: Tensor, radius: Tensor) -> Tensor:
    """Could rounding have hidden a row clearly inside the squared radius of the k-th neighbour?"""
    # The error is measured rather than bounded, so that it also covers TF32 products.
    error = 4 * (estimates - squares).abs().amax(dim=1)
    nearest_hidden = (estimates.amax(dim=1) - error).clamp(min=0)
    return ~(nearest_hidden >= radius * (1 - 1e-4))
