"""EGAE's stages in order: features, graph, start, alternation, labels."""

from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, multiply
from fastdc.data.order import take_census
from fastdc.data.rows import Rows, check_finite
from fastdc.egae.alternation import STAGE
from fastdc.egae.training import from_random_layers, from_start
from fastdc.estimators.base import Account
from fastdc.features.node_features import NodeScaling
from fastdc.graph.adjacency import adaptive_adjacency, is_weighted, tempered
from fastdc.graph.knn import knn_graph
from fastdc.graph.smoothing import Graph
from fastdc.model.graph_labeller import GraphLabeller, NodeEncoder, Verdict
from fastdc.model.scores import Confidence
from fastdc.pipeline.egae_presets import PRESETS
from fastdc.pipeline.limits import check_shape
from fastdc.pipeline.parameters import draw_seed, with_preset
from fastdc.runtime.device import Demand, pick_device
from fastdc.runtime.progress import Progress
from fastdc.runtime.quota import check_memory
from fastdc.runtime.runner import DivergenceError
from fastdc.start.edge_score import Evidence
from fastdc.start.kmeans import cluster_means
from fastdc.start.on_edges import count_clusters, spectral_features, unit_rows, vote
from fastdc.start.search import Geometry, find_start
from fastdc.start.voting import one_hot

_PASSES = 100  # products with the graph in a fit, roughly


class Fit(NamedTuple):
    labeller: GraphLabeller
    verdict: Verdict
    account: Account


def fit_egae(rows: Rows | None, adjacency: sparse.csr_array | None, given: dict[str, Any]) -> Fit:
    is_built, preset = adjacency is None, PRESETS[given["preset"]]
    params = with_preset(given, preset, 1 if given["n_clusters"] == "auto" else given["n_clusters"], is_built)
    _check_job(rows, adjacency, params)
    seed, progress = draw_seed(given["random_state"]), Progress(given["verbose"])
    generator = torch.Generator().manual_seed(seed)
    device = pick_device(
        given["device"], rows and rows.matrix, graph_demand(rows, adjacency, params, _PASSES)
    )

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
        count, evidence = params["n_clusters"], Evidence(graph, features.to(device), generator)
        if scaling is not None and is_built and graph.n_edges:
            # Edges made from the features are no second source of evidence, so MDEC's start applies.
            geometry = Geometry(scaling.cosine, scaling.unseen_share)
            start, selection, _ = find_start(features, geometry, neighbors, count, seed)
        else:
            evidence, start, selection = _start_by_vote(evidence, count, generator)
        if count == "auto":
            known = {"n_clusters": int(start.max()) + 1, "n_components": params["n_components"]}
            params = with_preset(given | known, preset, known["n_clusters"], is_built)

    if params["loss"] == "auto":
        params["loss"] = "squared_error" if is_weighted(adjacency) else "cross_entropy"
    if graph.n_edges == 0:  # the loss would only shrink every code to zero
        params["max_iter"] = 0
    if start is None:
        trained = from_random_layers(features, graph, params, generator, progress)
    else:
        trained = from_start(evidence, start.to(device), is_built, params, generator, progress)

    codes, labels = unit_rows(trained.codes).cpu(), trained.labels.unique(return_inverse=True)[1].cpu()
    centers, sizes = cluster_means(codes, labels, int(labels.max()) + 1)
    if len(centers) == 1 < params["n_clusters"]:
        raise DivergenceError(STAGE, "all nodes fell into one cluster")
    encoder = None
    if scaling is not None:
        prototypes = multiply(features.T, one_hot(labels, len(centers))).T / sizes[:, None]
        tensors = (tensor.cpu().contiguous() for tensor in (trained.weights, trained.bias, prototypes))
        encoder = NodeEncoder(scaling, trained.n_hops, *tensors)
    labeller = GraphLabeller(encoder, centers, _calibrate(codes, centers, labels, adjacency, seed))
    params |= {"random_state": seed, "device": str(device), "n_hops": trained.n_hops}
    params["scale"] = scaling and scaling.kind
    params["metric"] = scaling and ("cosine" if scaling.cosine else "euclidean")
    verdict = labeller.verdict(codes, labels, features, unseen)
    start_labels = None if start is None else start.numpy(force=True)
    return Fit(labeller, verdict, Account(start_labels, selection, trained.history, params))


def graph_demand(
    rows: Rows | None, adjacency: sparse.csr_array | None, params: dict[str, Any], n_passes: int
) -> Demand:
    n = len(rows) if rows is not None else adjacency.shape[0] if adjacency is not None else 0
    n_links = n * (1 + 2 * params["n_neighbors"]) if adjacency is None else n + adjacency.nnz
    width = (
        0 if rows is None else min(params["n_components"] or rows.numbers_per_row, rows.n_columns)
    ) + params["embedding_dim"]
    return Demand(n_passes * n_links * width, 24 * n_links + 16 * n * (width + 4 * params["embedding_dim"]))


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


def _start_by_vote(
    evidence: Evidence, n_clusters: Any, generator: torch.Generator
) -> tuple[Evidence, Tensor, dict[str, list[Any]] | None]:
    """The evidence, with stand-in features if it had none; the start; and how "auto" was decided."""
    selection: dict[str, list[Any]] | None = None
    if n_clusters == "auto":
        worths = count_clusters(evidence, generator)
        selection = {"n_clusters": list(worths), "worth": list(worths.values())}
        n_clusters = max(worths, key=worths.__getitem__)
    if evidence.features.shape[1] == 0:
        evidence = Evidence(
            evidence.graph, spectral_features(evidence.graph, n_clusters, generator), generator
        )
    return evidence, vote(evidence, n_clusters, generator), selection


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
