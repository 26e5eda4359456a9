"""EGAE from end to end, in two ways: from random layers, as in the paper, or from a start."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import Block, row_lengths
from fastdc.egae.alternation import STAGE, Alternation
from fastdc.egae.config import EGAEConfig
from fastdc.egae.imitation import (
    as_layers,
    fit_memberships,
    imitate,
    least_squares,
    with_memberships,
)
from fastdc.egae.network import NodeEncoder, SmoothedFeatures, random_layers
from fastdc.graph.smoothing import Graph
from fastdc.ops import nearest_center
from fastdc.ops.components import principal_axes
from fastdc.ops.kmeans import cluster_means, lloyd
from fastdc.runtime.job import Job
from fastdc.runtime.runner import DivergenceError
from fastdc.start.edge_score import EdgeScore
from fastdc.start.edge_views import unit_rows
from fastdc.start.on_edges import partition
from fastdc.start.partition import Partition

ROW_LENGTH = 4.0  # of the input to random layers: the paper preset's rate and lasso belong with it
_KMEANS_STARTS = 10
_ZERO_ROW = 1e-3  # of the mean length: the eigensolver's tolerance


class Outcome(NamedTuple):
    encoder: NodeEncoder
    codes: Tensor
    labels: Tensor
    history: dict[str, list[float]]
    is_exact: bool  # the encoder gives these codes, so it can also give the labels


class TrainedGraph(NamedTuple):
    encoder: NodeEncoder
    embedding: Tensor  # Z, with rows of length 1
    codes: Tensor  # the same, or if the graph was built from the rows, their codes without it
    centers: Tensor
    labels: Tensor
    history: dict[str, list[float]]
    kept: np.ndarray  # the start's clusters that still have nodes


def train(
    job: Job, features: Block, graph: Graph, start: Partition | None, config: EGAEConfig
) -> TrainedGraph:
    """The result is on the CPU. Wherever the encoder can, it has the last word, so that `predict` agrees."""
    if start is None:
        encoder, codes, labels, history, is_exact = _from_random_layers(job, features, graph, config)
    else:
        encoder, codes, labels, history, is_exact = _from_start(
            job, features.to(job.device), graph, start, config
        )
        if start.held is not None:
            labels = labels.cpu().index_put((start.held,), start.labels.cpu()[start.held])
    codes, (names, labels) = unit_rows(codes).cpu(), labels.cpu().unique(return_inverse=True)
    if len(names) == 1 < config.n_clusters:
        raise DivergenceError(STAGE, "all nodes fell into one cluster")
    centers = cluster_means(codes, labels, len(names))[0]
    embedding = codes
    if not config.has_edges:
        memberships, centers = fit_memberships(features, labels, len(names)), unit_rows(centers)
        encoder = NodeEncoder(encoder.n_hops, centers, torch.zeros(centers.shape[1]), memberships=memberships)
        codes, is_exact = encoder(features, None), True
    nearest = nearest_center(codes, centers)[0]
    if is_exact and nearest.bincount(minlength=len(names)).all():
        labels = nearest
    return TrainedGraph(encoder, embedding, codes, centers, labels, history, names.numpy())


def _from_random_layers(job: Job, features: Block, graph: Graph, config: EGAEConfig) -> Outcome:
    """The paper's recipe: labels are k-means on the rows of P, scaled to length 1."""
    count, generator, n_hops = config.n_clusters, job.host_generator(), int(config.n_hops)
    if not (has_features := features.shape[1] > 0):  # eigenvectors stand in for them
        points = unit_rows(graph.spectral_embedding(min(2 * count, len(graph)), generator))
        mean, axes, _ = principal_axes(points, points.shape[1])
        features = (points - mean) @ axes
    gain = ROW_LENGTH / (float(row_lengths(features).square().mean()) or 1) ** 0.5
    layers = random_layers((features.shape[1], *config.hidden_dims, config.embedding_dim), generator)
    if config.n_components:  # leading components first, or the first steps settle on noise
        shares = torch.arange(1.0, len(layers[0]) + 1).rsqrt()[:, None]
        layers[0] *= shares / shares.square().mean().sqrt()
    inputs = SmoothedFeatures(features * gain, graph, n_hops)
    training = Alternation(job, inputs, [layer.to(job.device) for layer in layers], graph, config)
    history = training.run()
    labels = partition(unit_rows(training.indicator), count, _KMEANS_STARTS, generator)
    labels = _with_unplaced_nodes(labels, training.indicator, training.codes)
    weights = reduce(torch.matmul, training.layers).detach().cpu() * gain
    encoder = NodeEncoder(n_hops, weights, torch.zeros(weights.shape[1]))
    return Outcome(encoder, training.codes, labels, history, has_features and config.has_edges)


def _from_start(job: Job, features: Tensor, graph: Graph, start: Partition, config: EGAEConfig) -> Outcome:
    """Labels come from the rows of P C, which, unlike P's, do not favour small clusters."""
    count, widths = config.n_clusters, (*config.hidden_dims, config.embedding_dim)
    if min(widths) < count:
        raise ValueError(f"init='smoothing' needs layers at least n_clusters={count} wide, got {widths}")
    generator = job.host_generator()
    # A graph of neighbours follows curved clusters, which a linear encoder would cut straight through.
    if config.has_edges and features.shape[1]:
        first = imitate(EdgeScore(graph, features, generator), start, config.n_hops)
    else:
        first = with_memberships(graph, features, start, config.n_hops)
    n_hops, keeps_own, gain, inputs, weights = first
    layers = as_layers(weights, widths)
    if graph.n_edges and len(graph) > config.max_samples:
        # The inputs were smoothed over the whole graph, so a part of it trains the same encoder.
        nodes, part = graph.sample(config.max_samples, generator)
        history = Alternation(job, inputs[nodes], layers, part, config).run()
        training = Alternation(job, inputs, layers, graph, config)
        training.cluster()
    else:
        training = Alternation(job, inputs, layers, graph, config)
        history = training.run()
    # With no features, nodes that have no edges can be most of all, and would then take over P.
    placing = training.target if features.shape[1] else training.codes
    points = unit_rows(placing)
    labels = lloyd(points, cluster_means(points, start.labels.to(job.device), count)[0]).labels
    labels = _with_unplaced_nodes(labels, placing, training.codes)

    width = features.shape[1] + 1
    is_exact = inputs.shape[1] == width
    if is_exact or width == 1:
        weights = reduce(torch.matmul, training.layers).detach().cpu()
    else:  # new nodes have no memberships, so for them the codes are fitted from the features
        weights = least_squares(inputs[:, :width], training.codes).cpu()
    encoder = NodeEncoder(n_hops, weights[:-1] * gain, weights[-1], keeps_own)
    return Outcome(encoder, training.codes, labels, history, is_exact)


def _with_unplaced_nodes(labels: Tensor, points: Tensor, codes: Tensor) -> Tensor:
    """A node whose row is zero, to the eigensolver's accuracy, goes to the nearest centre in Z."""
    lengths = torch.linalg.vector_norm(points, dim=1)
    placed = lengths > _ZERO_ROW * lengths.mean()
    if placed.all() or not placed.any():
        return labels
    codes = unit_rows(codes)
    names, members = labels[placed].unique(return_inverse=True)
    centers = cluster_means(codes[placed], members, len(names))[0]
    return labels.where(placed, names[nearest_center(codes, centers)[0]])
