"""Pre-training for presets other than the paper's: a small network learns the start."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from fastdc.data.inputs import Inputs
from fastdc.nets.autoencoder import Layer, Network, Stack
from fastdc.training.kmeans import cluster_means, kmeans
from fastdc.training.objective import Objective
from fastdc.training.settings import Settings
from fastdc.training.stage import Job, train

_CENTER_LENGTH = 3.0
_ROWS_TO_SOLVE_ON = 4096
_RIDGE = 1e-2
_MAX_REACH = 0.35  # of the gap between clusters' means
_MANY_CLUSTERS = 64
_AIM = 16.0
_BLOCK = 10
_MAX_BOOST = 30


def imitate(
    job: Job, inputs: Inputs, neighbors: Tensor, start: Tensor, settings: Settings, trained_hidden: Stack
) -> Objective:
    """Minimise Eq. 9 against a snapshot in which every row lies on its start cluster's centre.

    `trained_hidden` is empty, or an earlier fit's hidden layers, with which far fewer steps will do.
    """
    generator = torch.Generator().manual_seed(job.seed)
    size, n_clusters = settings.embedding_dim, int(start.max()) + 1
    encoder = Stack.random([inputs.width, *settings.hidden_dims, size], generator, job.device)
    decoder = Stack.random([size, inputs.width], generator, job.device)
    centers = _spread_centers(n_clusters, size, job.seed).to(job.device)
    pool = _favouring_rare_clusters(start)
    probe = pool[:: math.ceil(len(pool) / max(_ROWS_TO_SOLVE_ON, 30 * n_clusters))]
    rows, n_steps = inputs.take(probe), settings.pretrain_steps
    means = cluster_means(rows, start[probe], n_clusters)[0]
    if trained_hidden:
        encoder[:-1] = [replace(layer, relu=True) for layer in trained_hidden]
        n_steps //= 4
    else:
        _bend_within_data(Stack(encoder[:-1]), rows, generator)
        if n_clusters > _MANY_CLUSTERS and len(encoder) > 1:
            _aim_at_means(encoder[0], means)
    _solve_last_layer(encoder, rows, centers[start[probe]])

    objective = Objective(job, inputs, neighbors, Network(encoder, decoder, centers), settings)
    objective.pool = pool
    # Moved much further, rows would teach the network that no border is safe, and it would drop them all.
    limit = _MAX_REACH * _typical_gap(means)
    objective.reach = (_neighbor_distances(inputs, neighbors) * settings.perturbation).clamp_max(limit)
    objective.freeze(centers[start], None)
    schedule = replace(settings.schedule, n_steps=n_steps, block=_BLOCK, decay_share=0.0)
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


def _bend_within_data(layers: Stack, rows: Tensor, generator: torch.Generator) -> None:
    """Give each random unit a spread of 1, and put its ReLU's bend at one of the rows."""
    for layer in layers:
        sums = rows @ layer.weight.T
        scales = 1 / sums.std(0, correction=0).clamp_min(1e-3)
        chosen = torch.randint(len(sums), (1, sums.shape[1]), generator=generator).to(sums.device)
        layer.weight.mul_(scales[:, None])
        layer.bias.copy_(-sums.gather(0, chosen)[0] * scales)
        rows = layer(rows)


def _aim_at_means(layer: Layer, means: Tensor) -> None:
    """Give each cluster a unit that wakes half way to its mean. Random units blur many small clusters."""
    means = means[: len(layer.bias)]
    layer.weight[: len(means)] = _AIM * means / means.square().sum(1, keepdim=True).clamp_min(1e-3)
    layer.bias[: len(means)] = -_AIM / 2


def _solve_last_layer(encoder: Stack, rows: Tensor, codes: Tensor) -> None:
    """Ridge regression from the hidden features does at once what would take many steps."""
    features = Stack(encoder[:-1])(rows)
    mean = features.mean(0)
    features = features - mean
    gram = (features.T @ features).double()
    gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-9)
    weight = torch.cholesky_solve((features.T @ codes).double(), torch.linalg.cholesky(gram)).T.float()
    encoder[-1].weight.copy_(weight)
    encoder[-1].bias.copy_(codes.mean(0) - weight @ mean)
