"""EGAE's stages in order: features, graph, start, alternation, labels."""

from dataclasses import fields
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, multiply, row_lengths
from fastdc.data.inputs import Inputs
from fastdc.data.node_features import NodeScaling
from fastdc.data.order import take_census
from fastdc.data.rows import Rows, check_finite
from fastdc.estimators.egae_presets import PRESETS
from fastdc.estimators.limits import check_memory, check_shape
from fastdc.estimators.parameters import draw_seed, with_preset
from fastdc.graph.adjacency import adaptive_adjacency, is_weighted, tempered
from fastdc.graph.knn import knn_graph
from fastdc.graph.smoothing import Graph
from fastdc.nets.graph_encoder import SmoothedFeatures, random_layers
from fastdc.ops import nearest_center
from fastdc.training.alternation import STAGE, Alternation, Settings
from fastdc.training.calibration import Confidence
from fastdc.training.graph_evidence import Evidence, one_hot
from fastdc.training.graph_imitation import as_layers, imitate, least_squares, with_constant, with_memberships
from fastdc.training.graph_labeller import GraphLabeller, NodeEncoder, Verdict
from fastdc.training.graph_start import (
    count_clusters,
    kmeans_sample_size,
    partition,
    spectral_features,
    unit_rows,
    vote,
)
from fastdc.training.hardware import pick_device
from fastdc.training.kmeans import cluster_means, lloyd
from fastdc.training.progress import Progress
from fastdc.training.runner import DivergenceError
from fastdc.training.start import find_start

ROW_LENGTH = 4.0  # of the input to random layers: the paper preset's rate and lasso belong with it
_KMEANS_STARTS = 10


class Fit(NamedTuple):
    labeller: GraphLabeller
    verdict: Verdict
    start_labels: np.ndarray | None
    selection: dict[str, list[float]] | None
    history: dict[str, list[float]]
    params: dict[str, Any]


class _Trained(NamedTuple):
    codes: Tensor
    labels: Tensor
    weights: Tensor  # with `bias`, the map from smoothed features to codes
    bias: Tensor
    history: dict[str, list[float]]


def fit_egae(rows: Rows | None, adjacency: sparse.csr_array | None, given: dict[str, Any]) -> Fit:
    is_built, preset = adjacency is None, PRESETS[given["preset"]]
    is_auto = given["n_clusters"] == "auto"
    params = with_preset(given, preset, 1 if is_auto else given["n_clusters"], is_built)
    _check_job(rows, adjacency, params)
    seed, progress = draw_seed(given["random_state"]), Progress(given["verbose"])
    generator = torch.Generator().manual_seed(seed)
    device = pick_device(given["device"], adjacency if rows is None else rows.matrix)

    if rows is None:
        assert adjacency is not None
        scaling, features, unseen = None, torch.empty(adjacency.shape[0], 0), torch.zeros(())
    else:
        scaling = NodeScaling.fit(rows, params["scale"], params["metric"], params["n_components"])
        features, unseen = scaling.apply_to_all(rows)
    if adjacency is None:
        progress.note("finding neighbours")
        neighbors, adjacency = _build_graph(features, params["n_neighbors"], seed)
    elif params["init"] == "smoothing":
        adjacency = tempered(adjacency)
    graph = Graph(adjacency, device)

    selection = start = None
    if params["init"] == "smoothing":
        progress.note("choosing a start")
        evidence, count = Evidence(graph, features.to(device), generator), params["n_clusters"]
        if rows is not None and scaling is not None and is_built and graph.n_edges:
            # Edges made from the features are no second source of evidence, so MDEC's start applies.
            inputs = Inputs(rows, scaling, device)
            found = find_start(inputs, neighbors.to(device), count, 1, seed)
            start, selection = torch.as_tensor(found["labels"], device=device), found["selection"]
            count = int(start.max()) + 1
        else:
            if is_auto:
                worths = count_clusters(evidence, generator)
                selection = {"n_clusters": list(worths), "worth": list(worths.values())}
                count = max(worths, key=worths.__getitem__)
            if rows is None:
                evidence = Evidence(graph, spectral_features(graph, count, generator), generator)
            start = vote(evidence, count, generator)
        params = with_preset(given | {"n_clusters": count}, preset, count, is_built)

    if params["loss"] == "auto":
        params["loss"] = "squared_error" if is_weighted(adjacency) else "cross_entropy"
    if graph.n_edges == 0:  # the loss would only shrink every code to zero
        params["max_iter"] = 0
    if start is None:
        trained = _from_random_layers(features, graph, params, generator, progress)
    else:
        trained = _from_start(evidence, start, is_built, params, generator, progress)

    codes, labels = unit_rows(trained.codes).cpu(), trained.labels.unique(return_inverse=True)[1].cpu()
    centers, sizes = cluster_means(codes, labels, int(labels.max()) + 1)
    if len(centers) == 1 < params["n_clusters"]:
        raise DivergenceError(STAGE, "all nodes fell into one cluster")
    encoder = None
    if scaling is not None:
        prototypes = multiply(features.T, one_hot(labels, len(centers))).T / sizes[:, None]
        encoder = NodeEncoder(
            scaling, params["n_hops"], trained.weights.cpu(), trained.bias.cpu(), prototypes
        )
    labeller = GraphLabeller(encoder, centers, _calibrate(codes, centers, labels, adjacency, seed))
    params |= {"random_state": seed, "device": str(device), "scale": scaling and scaling.kind}
    verdict = labeller.verdict(codes, labels, features, unseen)
    start_labels = None if start is None else start.numpy(force=True)
    return Fit(labeller, verdict, start_labels, selection, trained.history, params)


def _check_job(rows: Rows | None, adjacency: sparse.csr_array | None, params: dict[str, Any]) -> None:
    n_clusters = params["n_clusters"]
    if rows is not None:
        n, width = len(rows), rows.n_columns
    elif adjacency is not None and adjacency.nnz:
        n, width = adjacency.shape[0], 0
    else:
        raise ValueError("EGAE needs features in X, or an adjacency with at least one edge")
    check_shape(n, width, n_clusters)
    count = 1 if n_clusters == "auto" else n_clusters
    if params["init"] == "random":
        if "auto" in (n_clusters, params["n_hops"]):
            raise ValueError("n_clusters='auto' and n_hops='auto' need init='smoothing', as in preset='fast'")
    elif params["n_components"] == 0:
        raise ValueError("init='smoothing' works on principal components, so n_components must be at least 1")
    kept = min(width, params["n_components"]) or (0 if rows is None or rows.is_sparse else width)
    check_memory(4 * n * (3 * kept + 16 * max(count, params["embedding_dim"])), f"a fit of {n:,} nodes")
    if rows is None:
        return
    if adjacency is not None and adjacency.nnz:
        check_finite(rows)
    elif (n_distinct := take_census(rows).n_distinct) < count:
        raise ValueError(f"X has {n_distinct} distinct rows, fewer than n_clusters={count}")


def _build_graph(features: Block, n_neighbors: int, seed: int) -> tuple[Tensor, sparse.csr_array]:
    """Each row's neighbours, and Eq. 27's graph of them."""
    n = features.shape[0]
    if n < 3:  # Eq. 27 measures from a further neighbour, which these lack
        return torch.empty(n, 0), sparse.csr_array((n, n), dtype=np.float32)
    points = features.numpy() if isinstance(features, Tensor) else features
    count = min(n_neighbors + 1, n - 1)
    indices, distances = knn_graph(points, count, n_jobs=torch.get_num_threads(), random_state=seed)
    return torch.from_numpy(indices[:, :-1]), adaptive_adjacency(indices, distances)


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


def _from_random_layers(
    features: Block, graph: Graph, params: dict[str, Any], generator: torch.Generator, progress: Progress
) -> _Trained:
    """The paper's recipe: labels are k-means on the rows of P, scaled to length 1."""
    n, count = len(graph), params["n_clusters"]
    if features.shape[1] == 0:
        features = spectral_features(graph, count, generator)
    gain = ROW_LENGTH / (float(row_lengths(features).square().mean()) or 1) ** 0.5
    inputs = SmoothedFeatures(features * gain, graph, params["n_hops"])
    layers = random_layers((features.shape[1], *params["hidden_dims"], params["embedding_dim"]), generator)
    training = _alternate(inputs, [w.to(graph.degrees) for w in layers], graph, params, generator, progress)
    sample = graph.sample_nodes(kmeans_sample_size(count), generator)
    labels = partition(unit_rows(training.indicator), sample, count, _KMEANS_STARTS, generator)
    labels = _with_unplaced_nodes(labels, training.indicator, training.codes)
    weights = reduce(torch.matmul, training.layers) * gain
    return _Trained(training.codes, labels, weights, weights.new_zeros(weights.shape[1]), training.history)


def _from_start(
    evidence: Evidence,
    start: Tensor,
    is_built: bool,
    params: dict[str, Any],
    generator: torch.Generator,
    progress: Progress,
) -> _Trained:
    """Labels come from the rows of P C, which, unlike P's, do not favour small clusters."""
    count, widths = params["n_clusters"], (*params["hidden_dims"], params["embedding_dim"])
    if min(widths) < count:
        raise ValueError(f"init='smoothing' needs layers at least n_clusters={count} wide, got {widths}")
    # A graph of neighbours follows curved clusters, which a linear encoder would cut straight through.
    begin = with_memberships if is_built else imitate
    params["n_hops"], gain, inputs, weights = begin(evidence, start, count, params["n_hops"])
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
        weights = reduce(torch.matmul, training.layers)
    return _Trained(training.codes, labels, weights[:-1] * gain, weights[-1], history)


def _with_unplaced_nodes(labels: Tensor, points: Tensor, codes: Tensor) -> Tensor:
    """A node whose row is zero, to the eigensolver's accuracy, goes to the nearest centre in Z."""
    lengths = torch.linalg.vector_norm(points, dim=1)
    placed = lengths > 1e-3 * lengths.mean()
    if placed.all() or not placed.any():
        return labels
    codes = unit_rows(codes)
    names, members = labels[placed].unique(return_inverse=True)
    centers = cluster_means(codes[placed], members, len(names))[0]
    return labels.where(placed, names[nearest_center(codes, centers)[0]])


def _calibrate(
    codes: Tensor, centers: Tensor, labels: Tensor, adjacency: sparse.csr_array, seed: int
) -> Confidence:
    """Fit the confidence to the cluster of a random neighbour; a node without any stands for its own."""
    degrees = np.diff(adjacency.indptr)
    linked = np.flatnonzero(degrees)
    neighbors = np.arange(len(labels))
    picks = adjacency.indptr[linked] + np.random.default_rng(seed).integers(degrees[linked])
    neighbors[linked] = adjacency.indices[picks]
    return Confidence.fit(codes, centers, labels[neighbors, None])
