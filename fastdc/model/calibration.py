"""From a trained network to a labeller that can be trusted with new rows."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import multiply
from fastdc.data.tags import spread_within
from fastdc.egae.training import TrainedGraph
from fastdc.features.inputs import Inputs
from fastdc.graph.knn import knn_graph
from fastdc.graph.smoothing import Graph
from fastdc.mdec.training import TrainedNetwork
from fastdc.model.labeller import Encoded, Labeller, node_cells
from fastdc.model.levels import Levels
from fastdc.model.outliers import Prototypes, flattery, halfway_to_noise
from fastdc.model.scores import Confidence
from fastdc.ops import nearest_center
from fastdc.ops.kmeans import cluster_means
from fastdc.runtime.device import CPU
from fastdc.runtime.state_file import storable
from fastdc.start.levels import Outline
from fastdc.start.partition import Partition
from fastdc.start.search import survey
from fastdc.start.space import Geometry
from fastdc.start.structure import Structure
from fastdc.start.voting import one_hot

_PROBE_ROWS = 2048
_PROBE_NUMBERS = 1 << 23
_FEWEST_PROBED = 4  # rows of a cluster
_NEIGHBORS = 3
_REVIVALS = 20
_USUAL_SHARE, _USUAL_FACTOR = 0.99, 1.2
_SHUFFLED_POWER = 4
_SHAPELESS_STABILITY = 0.4  # a factor, where the rows fall into no groups at all


@storable
@dataclass(frozen=True)
class Calibration:
    labeller: Labeller
    structure: Structure | None
    flattery: float = 0.0  # see `outliers`, for these two
    halfway: float = math.inf


def calibrate_network(
    trained: TrainedNetwork,
    inputs: Inputs,
    neighbors: Tensor,
    start: Partition | None,
    geometry: Geometry,
    seed: int,
) -> Calibration:
    """On a sample of the training rows that holds every start cluster."""
    count = min(max(_PROBE_ROWS, 8 * len(trained.centers)), max(256, _PROBE_NUMBERS // inputs.width))
    probe = _stratified(trained.start, count)
    rows = inputs.take(probe.to(inputs.device))
    rows, codes = rows.cpu(), trained.encoder(rows).cpu()
    centers, kept = _without_empty_clusters(codes, trained.centers.cpu())
    labels = nearest_center(codes, centers)[0]
    if neighbors.shape[1]:
        nearby = kept.searchsorted(trained.labels[neighbors[probe, :_NEIGHBORS]].numpy())
        neighbor_labels = torch.from_numpy(nearby).clamp_max(len(kept) - 1)
    elif len(rows) > 1:
        neighbor_labels = labels[knn_graph(rows, min(_NEIGHBORS, len(rows) - 1), random_state=seed)[0]]
    else:
        neighbor_labels = labels[:, None]
    if start is None or start.outline is None:
        start, kept = survey(rows, labels, geometry, seed), np.arange(len(centers))

    assert start.outline is not None
    prototypes, scaling = Prototypes.fit(rows, labels), inputs.scaling
    levels = Levels.of(start.outline, inputs, kept)
    confidence = Confidence.fit(codes, centers, neighbor_labels)
    labeller = Labeller(
        scaling, trained.encoder.to(CPU), centers, confidence, prototypes, levels, _stability(start)[kept]
    )
    flattered = flattery(inputs.rows, trained.labels, scaling, len(inputs))
    few = probe[_stratified(labels, _PROBE_ROWS // 4)]
    found = labeller.to(inputs.device).assess_scaled(inputs, few.numpy())
    usual = _usual(found.strangeness, levels.clusters(found.cells), len(centers)) + max(flattered, 0)
    halfway = halfway_to_noise(rows, prototypes, seed) if geometry.cosine else math.inf
    return Calibration(replace(labeller, usual=usual), start.structure, flattered, halfway)


def calibrate_graph(
    trained: TrainedGraph, inputs: Inputs, graph: Graph, start: Partition
) -> tuple[Calibration, Encoded]:
    """The confidence is fitted to the cluster that most of a node and its neighbours are in."""
    labels, centers, features = trained.labels, trained.centers, inputs.whole()
    members = one_hot(labels, len(centers))
    favourites = graph.smooth(members.to(graph.degrees), 1).argmax(1).cpu()
    confidence = Confidence.fit(trained.codes, centers, favourites[:, None])
    means = (multiply(features.T, members).T / members.sum(0)[:, None]).contiguous()
    assert start.outline is not None
    levels, cells = _node_levels(trained, inputs, graph, start.outline)
    encoder, stability = trained.encoder if inputs.width else None, _stability(start)[trained.kept]
    labeller = Labeller(
        inputs.scaling, encoder, centers, confidence, Prototypes(means, len(means)), levels, stability
    )
    is_known = (np.diff(graph.stored.indptr) > 0) | (
        inputs.width > 0
    )  # a node with neither edges nor features belongs nowhere
    nodes = Encoded(features, inputs.unseen + torch.from_numpy(~is_known), trained.codes, labels, cells=cells)
    usual = _usual(labeller.strangeness(nodes)[0].numpy()[is_known], labels.numpy()[is_known], len(centers))
    return Calibration(replace(labeller, usual=usual), start.structure), nodes


def _node_levels(
    trained: TrainedGraph, inputs: Inputs, graph: Graph, outline: Outline
) -> tuple[Levels, Tensor | None]:
    """The levels, and each node's cell if some are finer than the clusters."""
    if outline.chosen == outline.levels.shape[1] - 1:
        return Levels.of(outline, inputs, trained.kept), None
    points, cells = trained.encoder.surroundings(inputs.whole(), graph), torch.from_numpy(outline.cells)
    means, sizes = cluster_means(points, cells, len(outline.levels))
    owners = outline.levels[:, outline.chosen]
    kept = np.flatnonzero(np.isin(owners, trained.kept))
    levels = Levels(outline.levels, outline.chosen, means).keeping(kept)
    if inputs.width:
        return levels, node_cells(levels, points, trained.labels)
    # With no features, a node stays in its cell. One that changed clusters joins the largest cell there.
    largest = np.lexsort((sizes.numpy(), owners))[np.bincount(owners).cumsum() - 1]
    clusters = trained.kept[trained.labels.numpy()]
    moved = np.where(owners[outline.cells] == clusters, outline.cells, largest[clusters])
    return levels, torch.from_numpy(kept.searchsorted(moved))


def _usual(strangeness: np.ndarray, labels: np.ndarray, n_clusters: int) -> Tensor:
    """A cluster whose rows are all strange, as a rare one's are, can still be sure of them."""
    own = torch.zeros(n_clusters).scatter_reduce_(
        0, torch.tensor(labels).long(), torch.tensor(strangeness), "mean", include_self=False
    )
    return (_USUAL_FACTOR * own).clamp_min(float(np.quantile(strangeness, _USUAL_SHARE)))


def _stability(start: Partition) -> Tensor:
    assert start.outline is not None
    stability, structure = start.outline.stability, start.structure
    if start.n_clusters > 1 and structure is not None:
        # Where shuffling each column gives the same data, only a clean cluster keeps its stability.
        stability = stability ** (1 if structure.dependence == "shared" else _SHUFFLED_POWER)
        stability = stability * (1 if structure.is_found else _SHAPELESS_STABILITY)
    return torch.from_numpy(stability).float()


def _stratified(start: Tensor, count: int) -> Tensor:
    """About `count` evenly spaced rows, with a few at least from each cluster."""
    quotas = np.ceil(np.bincount(start) * min(count / len(start), 1)).astype(np.int64).clip(_FEWEST_PROBED)
    index = torch.from_numpy(spread_within(start.numpy(), quotas))
    return index[start[index].argsort(stable=True)]


def _without_empty_clusters(codes: Tensor, centers: Tensor) -> tuple[Tensor, np.ndarray]:
    """Move the centres that no row is nearest to onto the rows that are worst served, as k-means does.

    Any that stay empty are dropped, so it also returns the numbers of those that are kept.
    """
    centers = centers.clone()
    for _ in range(_REVIVALS):
        labels, distances = nearest_center(codes, centers)
        sizes = torch.bincount(labels, minlength=len(centers))
        if sizes.all():
            break
        centers[sizes == 0] = codes[(distances * (sizes[labels] > 1)).topk(int((sizes == 0).sum())).indices]
    kept = nearest_center(codes, centers)[0].unique()
    return centers[kept], kept.numpy()
