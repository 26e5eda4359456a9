"""Partitions of the same rows: how they overlap, and the one that most of them agree on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fastdc import _core


def majority(ranked: Sequence[Tensor], n_clusters: int, sample: Tensor | slice = slice(None)) -> Tensor:
    """Each row's cluster in most of the partitions, whose clusters are matched on the rows in `sample`.

    Earlier partitions break ties, and the first stands if the vote would leave a cluster empty.
    """
    ballots, support, winners = ranked[0][None], torch.ones_like(ranked[0])[None], ranked[0]
    for labels in ranked[1:]:
        labels = _matching(labels[sample], winners[sample], n_clusters)[labels]
        same = ballots == labels
        ballots = torch.cat([ballots, labels[None]])
        support = torch.cat([support + same, 1 + same.sum(0)[None]])
        winners = ballots.gather(0, support.max(0, keepdim=True).indices)[0]
    return winners if winners.bincount(minlength=n_clusters).all() else ranked[0]


def near_the_best(scored: Sequence[tuple[float, Tensor]], share: float) -> tuple[float, list[Tensor]]:
    """The best score, and the partitions that have more than `share` of it, best first."""
    (best, first), *others = sorted(scored, key=lambda entry: -entry[0])
    return best, [first, *(labels for score, labels in others if score > share * best)]


def agreement(labels: Tensor, others: Tensor, n_clusters: int) -> float:
    return float((_matching(labels, others, n_clusters)[labels] == others).float().mean())


def adjusted_rand(labels: np.ndarray, others: np.ndarray, weights: np.ndarray | None = None) -> float:
    """How alike two partitions are: 1 if equal, and 0 by chance. They may differ in size."""
    both, own, other = (
        np.square(np.bincount(groups, weights), dtype=np.float64).sum()
        for groups in (labels * (others.max() + 1) + others, labels, others)
    )
    chance = own * other / (len(labels) if weights is None else weights.sum()) ** 2
    return float((both - chance) / max((own + other) / 2 - chance, 1e-9))


def likeness(partitions: Sequence[np.ndarray], weights: np.ndarray | None = None) -> np.ndarray:
    """`adjusted_rand` of each pair."""
    table = np.eye(len(partitions))
    for a, b in zip(*np.triu_indices(len(table), 1), strict=True):
        table[a, b] = table[b, a] = adjusted_rand(partitions[int(a)], partitions[int(b)], weights)
    return table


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
