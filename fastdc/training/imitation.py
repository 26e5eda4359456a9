"""Pre-training for presets other than the paper's: a small network learns the start."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from fastdc.data.inputs import Inputs
from fastdc.graph.weights import average_over_neighbors
from fastdc.nets.autoencoder import Network, Stack
from fastdc.training.kmeans import cluster_means, kmeans
from fastdc.training.objective import Objective
from fastdc.training.settings import Settings
from fastdc.training.stage import Job, train

_CENTER_LENGTH = 3.0
_ROWS_TO_SOLVE_ON = 4096
_RIDGE = 1e-2
_MAX_REACH = 0.35  # of the gap between clusters' means
_BLOCK = 10
_MAX_BOOST = 30


def imitate(job: Job, inputs: Inputs, neighbors: Tensor, start: Tensor, settings: Settings) -> Objective:
    """Minimise Eq. 9 against a snapshot in which every row lies on its start cluster's centre."""
    generator = torch.Generator().manual_seed(job.seed)
    size = settings.embedding_dim
    network = Network(
        Stack.random([inputs.width, *settings.hidden_dims, size], generator, job.device),
        Stack.random([size, inputs.width], generator, job.device),
        _spread_centers(int(start.max()) + 1, size, job.seed).to(job.device),
    )
    objective = Objective(job, inputs, neighbors, network, settings)
    objective.pool = _favouring_rare_clusters(start)
    codes = network.centers[start]
    rows = objective.pool[:: math.ceil(len(objective.pool) / _ROWS_TO_SOLVE_ON)]
    # Moved much further than this, rows would teach the network that no border is safe, and it would drop all.
    limit = _MAX_REACH * _typical_gap(cluster_means(inputs.take(rows), start[rows], len(network.centers))[0])
    objective.reach = (_neighbor_distances(inputs, neighbors) * settings.perturbation).clamp_max(limit)
    _fit_in_closed_form(network.encoder, inputs.take(rows), codes[rows], generator)
    objective.freeze(codes, None)
    schedule = replace(settings.schedule, n_steps=settings.pretrain_steps, block=_BLOCK, decay_share=0.0)
    train(job, "pre-training", objective, objective.weights, schedule)
    return objective


def _spread_centers(n_clusters: int, size: int, seed: int) -> Tensor:
    """Centres about equally far from one another: at right angles, where there is room."""
    generator = torch.Generator().manual_seed(seed)
    if size >= n_clusters:
        return _CENTER_LENGTH * torch.eye(n_clusters, size)
    centers = kmeans(
        torch.randn(8 * n_clusters, size, generator=generator), n_clusters, seed, max_iter=3
    ).centers
    if size >= 8:
        centers = torch.nn.functional.normalize(centers)
    return centers * (_CENTER_LENGTH * 2**0.5 / _typical_gap(centers))


def _typical_gap(points: Tensor) -> Tensor:
    return torch.cdist(points, points).fill_diagonal_(torch.inf).amin(1).median()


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


def _fit_in_closed_form(encoder: Stack, features: Tensor, codes: Tensor, generator: torch.Generator) -> None:
    """Does at once what would take many steps: hidden units bend within the data, and the last layer is solved."""
    for layer in encoder[:-1]:
        sums = features @ layer.weight.T
        scales = 1 / sums.std(0, correction=0).clamp_min(1e-3)
        bends = sums.gather(
            0, torch.randint(len(sums), (1, sums.shape[1]), generator=generator).to(sums.device)
        )
        layer.weight.mul_(scales[:, None])
        layer.bias.copy_(-bends[0] * scales)
        features = layer(features)
    mean = features.mean(0)
    features = (features - mean).double()
    gram = features.T @ features
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-9)
    weight = torch.linalg.solve(gram, features.T @ codes.double()).T.float()
    encoder[-1].weight.copy_(weight)
    encoder[-1].bias.copy_(codes.mean(0) - weight @ mean)
