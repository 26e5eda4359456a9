"""Approximate neighbours of dense rows on the CPU, by the native HNSW builder."""

from typing import NamedTuple

import torch
from torch import Tensor

from fastdc import _core
from fastdc.graph.knn_exact import robust_centre


class Effort(NamedTuple):
    recall: float  # searches widen until a sample of rows has this share of its true neighbours
    min_width: int
    max_width: int


FULL = Effort(recall=0.985, min_width=28, max_width=1024)
QUICK = Effort(recall=0.9, min_width=20, max_width=32)


def hnsw_neighbors(rows: Tensor, k: int, seed: int, quick: bool) -> tuple[Tensor, Tensor]:
    """Each row's k nearest other rows and their Euclidean distances, on torch's number of threads."""
    if rows.dtype != torch.float32:
        rows = (rows - robust_centre(rows)).float()  # an offset would use up float32's digits
    effort = QUICK if quick else FULL
    indices, distances = _core.approximate_neighbors(rows.numpy(), k, *effort, seed, torch.get_num_threads())
    return torch.from_numpy(indices), torch.from_numpy(distances)
