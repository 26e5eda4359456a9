"""From a trained network to a model that can be trusted with new rows."""

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, multiply
from fastdc.egae.training import TrainedGraph
from fastdc.features.inputs import Inputs
from fastdc.features.scaling import Scaling
from fastdc.graph.knn import knn_graph
from fastdc.mdec.training import TrainedNetwork
from fastdc.model.labeller import Labeller
from fastdc.model.scores import Confidence
from fastdc.ops import nearest_center
from fastdc.runtime.device import CPU
from fastdc.start.kmeans import cluster_means, lloyd
from fastdc.start.voting import one_hot

_PROBE_ROWS = 2048
_PROBE_NUMBERS = 1 << 23
_NEIGHBORS = 3
_REVIVALS = 20
_CELLS = 32
_MIN_CELL = 10


def calibrate_network(trained: TrainedNetwork, inputs: Inputs, neighbors: Tensor, seed: int) -> Labeller:
    """On a sample of the training rows that holds every start cluster."""
    count = min(max(_PROBE_ROWS, 8 * len(trained.centers)), max(256, _PROBE_NUMBERS // inputs.width))
    probe = _stratified(trained.start, count)

    def encoded(index: Tensor) -> Tensor:
        return trained.encoder(inputs.take(index.to(inputs.device))).cpu()

    rows, codes = inputs.take(probe.to(inputs.device)).cpu(), encoded(probe)
    centers = _without_empty_clusters(codes, trained.centers.cpu())
    labels = nearest_center(codes, centers)[0]
    if neighbors.shape[1]:
        nearby = [nearest_center(encoded(column), centers)[0] for column in neighbors[probe, :_NEIGHBORS].T]
        neighbor_labels = torch.stack(nearby, 1)
    elif len(rows) > 1:
        neighbor_labels = labels[knn_graph(rows, min(_NEIGHBORS, len(rows) - 1), random_state=seed)[0]]
    else:
        neighbor_labels = labels[:, None]
    confidence = Confidence.fit(codes, centers, neighbor_labels)
    return Labeller(inputs.scaling, trained.encoder.to(CPU), centers, confidence, _prototypes(rows, labels))


def calibrate_graph(
    trained: TrainedGraph, scaling: Scaling, features: Block, adjacency: sparse.csr_array, seed: int
) -> Labeller:
    """The confidence is fitted to the cluster of a random neighbour. A node with none stands for itself."""
    labels, degrees = trained.labels, np.diff(adjacency.indptr)
    centers, sizes = cluster_means(trained.codes, labels, int(labels.max()) + 1)
    neighbors, linked = np.arange(len(labels)), np.flatnonzero(degrees)
    picks = adjacency.indptr[linked] + np.random.default_rng(seed).integers(degrees[linked])
    neighbors[linked] = adjacency.indices[picks]
    confidence = Confidence.fit(trained.codes, centers, labels[neighbors, None])
    prototypes = (multiply(features.T, one_hot(labels, len(centers))).T / sizes[:, None]).contiguous()
    return Labeller(scaling, trained.encoder if features.shape[1] else None, centers, confidence, prototypes)


def _stratified(start: Tensor, count: int) -> Tensor:
    """About `count` evenly spaced rows, with a few at least from each cluster."""
    by_cluster = start.argsort(stable=True)
    sizes = torch.bincount(start)
    rank = torch.arange(len(start), device=start.device) - (sizes.cumsum(0) - sizes)[start[by_cluster]]
    strides = (sizes // 4).clamp(1, math.ceil(len(start) / count))
    return by_cluster[rank % strides[start[by_cluster]] == 0]


def _without_empty_clusters(codes: Tensor, centers: Tensor) -> Tensor:
    """Move the centres that no row is nearest to onto the rows that are worst served, as k-means does."""
    centers = centers.clone()
    for _ in range(_REVIVALS):
        labels, distances = nearest_center(codes, centers)
        sizes = torch.bincount(labels, minlength=len(centers))
        if sizes.all():
            return centers
        centers[sizes == 0] = codes[(distances * (sizes[labels] > 1)).topk(int((sizes == 0).sum())).indices]
    return centers[nearest_center(codes, centers)[0].unique()]


def _prototypes(rows: Tensor, labels: Tensor) -> Tensor:
    """The clusters' means, and the means of smaller cells, which follow a curved cluster's shape."""
    means = cluster_means(rows, labels, int(labels.max()) + 1)[0]
    cells = lloyd(rows, rows[:: math.ceil(len(rows) / _CELLS)], max_iter=3).labels
    cell_means, sizes = cluster_means(rows, cells, _CELLS)
    # A cell of few rows would vouch for outliers, and would all but store a training row.
    return torch.cat([means, cell_means.where(sizes[:, None] >= _MIN_CELL, means[labels.mode().values])])
