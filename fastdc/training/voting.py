"""Partitions of the same rows: how they overlap, and the one that most of them agree on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fastdc import _core
from fastdc.ops.nearest import row_argmin


def majority(ranked: Sequence[Tensor], n_clusters: int, sample: Tensor | slice = slice(None)) -> Tensor:
    """Each row's cluster in most of the partitions, whose clusters are matched on the rows in `sample`.

    The first partition breaks ties, and stands if the vote would leave a cluster empty.
    """
    against = one_hot(ranked[0], n_clusters).mul_(-1.5)  # votes count down, since argmin is the quick one
    for labels in ranked[1:]:
        names = _matching(labels[sample], row_argmin(against[sample]), n_clusters)
        against.scatter_(1, names[labels, None], -1, reduce="add")
    winners = row_argmin(against)
    return winners if winners.bincount(minlength=n_clusters).all() else ranked[0]


def agreement(labels: Tensor, others: Tensor, n_clusters: int) -> float:
    return float((_matching(labels, others, n_clusters)[labels] == others).float().mean())


def cross_table(
    rows: np.ndarray, columns: np.ndarray, count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """How often, or how heavily, each pair of `count` labels occurs."""
    return np.bincount(rows.astype(np.int64) * count + columns, weights, count * count).reshape(count, count)


def one_hot(labels: Tensor, count: int) -> Tensor:
    return torch.zeros(len(labels), count, device=labels.device).scatter_(1, labels[:, None], 1)


def _matching(labels: Tensor, others: Tensor, n_clusters: int) -> Tensor:
    """For each cluster of `labels`, its counterpart in `others`."""
    shared = cross_table(labels.numpy(force=True), others.numpy(force=True), n_clusters)
    return torch.from_numpy(_core.hungarian(-shared.astype(np.float64))).to(labels.device)
