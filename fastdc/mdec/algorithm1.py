"""The paper's Algorithm 1: refresh the targets, test for convergence, take some steps, and repeat."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fastdc.features.inputs import Inputs
from fastdc.mdec.network import Stack
from fastdc.mdec.objective import TERMS, Objective
from fastdc.runtime.ranks import Ranks
from fastdc.runtime.runner import DivergenceError
from fastdc.runtime.steps import Record, train

STAGE = "clustering"
Callback = Callable[[int, np.ndarray], None]
# The largest start cluster may swallow this much without any divergence, if the rows hold no real groups.
_SWALLOWED_SHARE, _SWALLOWED_ROWS = 0.1, 50


def encode(encoder: Stack, inputs: Inputs, ranks: Ranks) -> Tensor:
    """Every row's code. Each rank encodes its shard."""
    codes = torch.empty(len(inputs), len(encoder.layers[-1].bias), device=inputs.device)
    for span in inputs.spans(encoder.widest, ranks.shard(len(inputs))):
        codes[span] = encoder(inputs.take(span))
    return ranks.share_shards(codes)


def refresh(objective: Objective) -> Tensor:
    """Freeze a new snapshot, and return every row's label."""
    ranks = objective.job.ranks
    codes = encode(objective.network.encoder, objective.inputs, ranks)
    if not codes.sum().isfinite():
        raise DivergenceError(STAGE, "the codes are no longer finite")
    own, labels = ranks.shard(len(codes)), codes.new_empty(len(codes), dtype=torch.int64)
    labels[own.start : own.stop] = objective.refresh(codes, slice(own.start, own.stop))
    return ranks.share_shards(labels)


def cluster(objective: Objective, start: Tensor, callback: Callback | None) -> tuple[Tensor, dict[str, list]]:
    """Train the objective's network in place. Returns the last labels, and a history of the refreshes."""
    config, n_rows = objective.config, len(start)
    may_be_swallowed = max(_SWALLOWED_SHARE * n_rows, _SWALLOWED_ROWS)

    def has_converged(record: Record) -> bool:
        history = record.notes.setdefault("history", {name: [] for name in ("step", "label_change", *TERMS)})
        labels = refresh(objective).cpu()
        if callback:
            callback(record.step, labels.numpy())
        previous, record.notes["labels"] = record.notes.get("labels"), labels
        if previous is None:  # the first labels are the start's, so they say nothing about convergence
            return False
        if labels.min() == labels.max() and n_rows - torch.bincount(start).max() > may_be_swallowed:
            raise DivergenceError(STAGE, "all rows fell into one cluster")
        change = int((labels != previous).sum()) / n_rows
        for entries, value in zip(history.values(), [record.step, change, *record.losses], strict=True):
            entries.append(value)
        return change < config.tol

    centers = objective.network.centers
    record = train(
        objective.job, STAGE, objective, objective.weights, config.schedule, centers, has_converged
    )
    return record.notes["labels"], record.notes["history"]
