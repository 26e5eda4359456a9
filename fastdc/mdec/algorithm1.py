"""The paper's Algorithm 1: refresh the targets, test for convergence, take some steps, and repeat."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fastdc import ops
from fastdc.features.inputs import Inputs
from fastdc.mdec.network import Stack
from fastdc.mdec.objective import TERMS, Objective
from fastdc.runtime.ranks import ALONE, Ranks
from fastdc.runtime.runner import DivergenceError
from fastdc.runtime.steps import Record, train

STAGE = "clustering"
_FEW_ROWS = 10


def encode(encoder: Stack, inputs: Inputs, ranks: Ranks = ALONE) -> Tensor:
    """Every row's code. Each rank encodes its shard."""
    codes = torch.empty(len(inputs), len(encoder[-1].bias), device=inputs.device)
    for span in inputs.spans(encoder.widest, ranks.shard(len(inputs))):
        codes[span] = encoder(inputs.take(span))
    return ranks.share_shards(codes)


def refresh(objective: Objective, start: Tensor) -> Tensor:
    """Freeze a new snapshot, and return the labels of this rank's shard."""
    network, settings, ranks = objective.network, objective.settings, objective.job.ranks
    codes = encode(network.encoder, objective.inputs, ranks)
    shard = ranks.shard(len(codes))
    own = codes[shard.start : shard.stop]
    if not codes.sum().isfinite():
        raise DivergenceError(STAGE, "the codes are no longer finite")
    if settings.layerwise:
        labels, frequency = ops.assignment_summary(own, network.centers, settings.alpha)
        objective.freeze(codes, ranks.sum(frequency))
        return labels
    labels = ops.nearest_center(own, network.centers, rough=True)[0]
    # The start counts for less where rows are mostly noise, and for more in a cluster of a few rows.
    anchor = settings.anchor * (1 - objective.inputs.scaling.unseen_share) ** 2
    anchors = (_FEW_ROWS / torch.bincount(start)).clamp(anchor, 1)
    codes.lerp_(network.centers[start], anchors[start, None])
    objective.freeze(codes, None)  # dividing by the frequencies would inflate rare groups
    return labels


def cluster(
    objective: Objective, start: Tensor, callback: Callable[[int, np.ndarray], None] | None = None
) -> dict[str, list[float]]:
    """Train the objective's network in place. The history has an entry for each refresh but the first."""
    job, settings, n_rows = objective.job, objective.settings, len(objective.inputs)
    shard = job.ranks.shard(n_rows)

    def has_converged(record: Record) -> bool:
        history = record.notes.setdefault("history", {name: [] for name in ("step", "label_change", *TERMS)})
        labels = torch.empty_like(start)
        labels[shard.start : shard.stop] = refresh(objective, start)
        job.ranks.share_shards(labels)
        if callback:
            callback(record.step, labels.numpy(force=True))
        previous, record.notes["labels"] = record.notes.get("labels"), labels
        if previous is None:  # the first labels are the start's, so they say nothing about convergence
            return False
        if labels.min() == labels.max() and torch.bincount(start).max() < 0.9 * n_rows:
            raise DivergenceError(STAGE, "all rows fell into one cluster")
        change = int((labels != torch.as_tensor(previous, device=job.device)).sum()) / n_rows
        for entries, value in zip(history.values(), [record.step, change, *record.losses], strict=True):
            entries.append(value)
        return change < settings.tol

    record = train(
        job, STAGE, objective, objective.weights, settings.schedule, objective.network.centers, has_converged
    )
    return record.notes["history"]
