"""Approximate neighbours of dense rows on the CPU, by the native HNSW builder."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastdc import _core
from fastdc.graph.knn_exact import robust_centre
from fastdc.ops.components import principal_axes
from fastdc.runtime.threads import on_single_threads


class Effort(NamedTuple):
    recall: float  # searches widen until a sample of rows has this share of its true neighbours
    min_width: int
    max_width: int


FULL = Effort(recall=0.985, min_width=28, max_width=1024)
QUICK = Effort(recall=0.9, min_width=20, max_width=32)

MIN_PROJECTED_SHAPE = (16_384, 512)  # below either, projecting costs more than it saves
PROJECTED_WIDTHS = (64, 128, 192, 256)  # whole cache lines of bytes
KEPT_VARIANCE = 0.9


def hnsw_neighbors(rows: Tensor, k: int, seed: int, quick: bool) -> tuple[Tensor, Tensor]:
    """Each row's k nearest other rows and their Euclidean distances, on torch's number of threads."""
    if rows.dtype != torch.float32:
        rows = (rows - robust_centre(rows)).float()  # an offset would use up float32's digits
    effort = QUICK if quick else FULL
    projection, n_threads = _projection(rows), torch.get_num_threads()
    indices, distances = _core.approximate_neighbors(rows.numpy(), projection, k, *effort, seed, n_threads)
    return torch.from_numpy(indices), torch.from_numpy(distances)


def _projection(rows: Tensor) -> np.ndarray | None:
    """Leading PCA scores of wide rows, if few keep most of the variance."""
    if any(size < least for size, least in zip(rows.shape, MIN_PROJECTED_SHAPE, strict=True)):
        return None
    if (subspace := on_single_threads(_subspace, [rows])[0]) is None:
        return None
    mean, axes = subspace
    return torch.cat(on_single_threads(lambda block: (block - mean) @ axes, rows.split(512))).numpy()


def _subspace(rows: Tensor) -> tuple[Tensor, Tensor] | None:
    sample = rows[:: len(rows) // 4096]
    mean, axes, _ = principal_axes(sample[::2], PROJECTED_WIDTHS[-1])
    held_out = sample[1::2] - mean
    kept = (held_out @ axes).square().sum(dim=0).cumsum(dim=0) / held_out.square().sum()
    widths = [width for width in PROJECTED_WIDTHS if kept[width - 1] >= KEPT_VARIANCE]
    return (mean, axes[:, : widths[0]].contiguous()) if widths else None
