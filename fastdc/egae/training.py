"""The two ways to train EGAE and read its labels: from random layers, or from a start."""

from dataclasses import fields
from functools import reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fastdc.data.blocks import Block, row_lengths
from fastdc.egae.alternation import STAGE, Alternation, Settings
from fastdc.egae.imitation import as_layers, imitate, least_squares, with_constant, with_memberships
from fastdc.egae.network import SmoothedFeatures, random_layers
from fastdc.graph.smoothing import Graph
from fastdc.ops import nearest_center
from fastdc.runtime.progress import Progress
from fastdc.start.edge_score import Evidence
from fastdc.start.kmeans import cluster_means, lloyd
from fastdc.start.on_edges import kmeans_sample_size, partition, spectral_features, unit_rows

ROW_LENGTH = 4.0  # of the input to random layers: the paper preset's rate and lasso belong with it
_KMEANS_STARTS = 10
_ZERO_ROW = 1e-3  # of the mean length: the eigensolver's tolerance


class Trained(NamedTuple):
    codes: Tensor
    labels: Tensor
    n_hops: int
    weights: Tensor  # with `bias`, the map from smoothed features to codes
    bias: Tensor
    history: dict[str, list[float]]


def from_random_layers(
    features: Block, graph: Graph, params: dict[str, Any], generator: torch.Generator, progress: Progress
) -> Trained:
    """The paper's recipe: labels are k-means on the rows of P, scaled to length 1."""
    count = params["n_clusters"]
    if features.shape[1] == 0:
        features = spectral_features(graph, count, generator)
    gain = ROW_LENGTH / (float(row_lengths(features).square().mean()) or 1) ** 0.5
    inputs = SmoothedFeatures(features * gain, graph, params["n_hops"])
    layers = random_layers((features.shape[1], *params["hidden_dims"], params["embedding_dim"]), generator)
    if params["n_components"]:  # leading components first, or the first steps settle on noise
        shares = torch.arange(1.0, len(layers[0]) + 1).rsqrt()[:, None]
        layers[0] *= shares / shares.square().mean().sqrt()
    training = _alternate(inputs, [w.to(graph.degrees) for w in layers], graph, params, generator, progress)
    sample = graph.sample_nodes(kmeans_sample_size(count), generator)
    labels = partition(unit_rows(training.indicator), sample, count, _KMEANS_STARTS, generator)
    labels = _with_unplaced_nodes(labels, training.indicator, training.codes)
    weights = reduce(torch.matmul, training.layers).detach() * gain
    no_bias = weights.new_zeros(weights.shape[1])
    return Trained(training.codes, labels, params["n_hops"], weights, no_bias, training.history)


def from_start(
    evidence: Evidence,
    start: Tensor,
    is_built: bool,
    params: dict[str, Any],
    generator: torch.Generator,
    progress: Progress,
) -> Trained:
    """Labels come from the rows of P C, which, unlike P's, do not favour small clusters."""
    count, widths = params["n_clusters"], (*params["hidden_dims"], params["embedding_dim"])
    if min(widths) < count:
        raise ValueError(f"init='smoothing' needs layers at least n_clusters={count} wide, got {widths}")
    # A graph of neighbours follows curved clusters, which a linear encoder would cut straight through.
    begin = with_memberships if is_built else imitate
    n_hops, gain, inputs, weights = begin(evidence, start, count, params["n_hops"])
    graph, layers = evidence.graph, as_layers(weights, widths)
    if graph.n_edges and len(graph) > params["max_samples"]:
        # The inputs were smoothed over the whole graph, so a part of it trains the same encoder.
        nodes, part = graph.sample(params["max_samples"], generator)
        on_part = _alternate(inputs[nodes], layers, part, params, generator, progress)
        training, history = Alternation(inputs, layers, graph, on_part.settings, generator), on_part.history
    else:
        training = _alternate(inputs, layers, graph, params, generator, progress)
        history = training.history
    points = unit_rows(training.target)
    labels = lloyd(points, cluster_means(points, start, count)[0]).labels
    labels = _with_unplaced_nodes(labels, training.target, training.codes)

    # New nodes have no memberships, and new rows no neighbours: for them, fit the codes from what they have.
    width = evidence.features.shape[1] + 1
    if is_built:
        gain, inputs = with_constant(evidence.features)
    if is_built or inputs.shape[1] > width:
        weights = least_squares(inputs[:, :width], training.codes)
    else:
        weights = reduce(torch.matmul, training.layers).detach()
    return Trained(training.codes, labels, n_hops, weights[:-1] * gain, weights[-1], history)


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


def _alternate(
    inputs: SmoothedFeatures | Tensor,
    layers: list[Tensor],
    graph: Graph,
    params: dict[str, Any],
    generator: torch.Generator,
    progress: Progress,
) -> Alternation:
    settings = Settings(**{field.name: params[field.name] for field in fields(Settings)})
    training = Alternation(inputs, layers, graph, settings, generator)
    with progress.bar(STAGE, settings.max_iter) as bar:
        training.run(bar.update)
    return training
