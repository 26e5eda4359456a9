"""Pre-training for presets other than the paper's: a small network learns the start."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from fastdc.features.inputs import Inputs
from fastdc.mdec.first_network import hidden_layers, place_centers, typical_gap, with_last_layer
from fastdc.mdec.network import Network, Stack
from fastdc.mdec.objective import Objective
from fastdc.mdec.settings import Settings
from fastdc.ops import nearest_center
from fastdc.runtime.steps import Job, train
from fastdc.start.kmeans import cluster_means

_ROWS_TO_SOLVE_ON = 4096
_MAX_REACH = 0.35  # of the gap between clusters' means
_BLOCK = 10
_MAX_BOOST = 30


def imitate(
    job: Job, inputs: Inputs, neighbors: Tensor, start: Tensor, settings: Settings, trained_hidden: Stack
) -> Objective:
    """Minimise Eq. 9 against a snapshot in which every row lies on its start cluster's centre.

    `trained_hidden` is empty, or an earlier fit's hidden layers, with which far fewer steps will do.
    """
    generator = torch.Generator().manual_seed(job.seed)
    n_clusters, pool = int(start.max()) + 1, _favouring_rare_clusters(start)
    stride = math.ceil(len(pool) / max(_ROWS_TO_SOLVE_ON, 30 * n_clusters))
    rows, labels = inputs.take(pool[::stride]), start[pool[::stride]]
    means = cluster_means(rows, labels, n_clusters)[0]
    centers = place_centers(means, settings.embedding_dim, generator)
    hidden = trained_hidden or hidden_layers(settings.hidden_dims, rows, labels, generator)
    encoder = with_last_layer(hidden, rows, centers[labels])
    # From a random decoder, the first steps would all serve the reconstruction, and undo the encoder.
    decoder = with_last_layer(Stack(), centers[labels], rows)

    objective = Objective(job, inputs, neighbors, Network(encoder, decoder, centers), settings)
    objective.pool = pool
    # Moved much further, rows would teach the network that no border is safe, and it would drop them all.
    limit = _MAX_REACH * typical_gap(means)
    objective.reach = (_neighbor_distances(inputs, neighbors) * settings.perturbation).clamp_max(limit)
    objective.freeze(centers[start], None)
    others = pool[stride // 2 :: stride]  # not the rows that it was solved on, if there are enough
    missed = (nearest_center(encoder(inputs.take(others)), centers)[0] != start[others]).float().mean()
    is_learnt = bool(job.ranks.from_first(missed) < settings.tol)
    n_steps = 0 if is_learnt else settings.pretrain_steps // (4 if trained_hidden else 1)
    schedule = replace(settings.schedule, n_steps=n_steps, block=_BLOCK, decay_share=0.0)
    train(job, "pre-training", objective, objective.weights, schedule)
    return objective


def _favouring_rare_clusters(start: Tensor) -> Tensor:
    """Row numbers, repeated so that batches meet a small cluster more often than its size alone would."""
    sizes = torch.bincount(start)
    boosts = (sizes.float().mean() / sizes).sqrt().round().clamp(1, _MAX_BOOST).long()
    return torch.repeat_interleave(boosts[start])


def _neighbor_distances(inputs: Inputs, neighbors: Tensor) -> Tensor:
    """Each row's distance (n, 1) to its third neighbour."""
    lengths = torch.zeros(len(inputs), 1, device=inputs.device)
    for span in inputs.spans(1, range(len(inputs) if neighbors.shape[1] else 0)):
        lengths[span, 0] = (inputs.take(span) - inputs.take(neighbors[span, :3][:, -1])).norm(dim=1)
    return lengths
