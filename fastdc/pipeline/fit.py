"""The stages of a fit, in order. Both papers, the estimators and the command share them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastdc.egae import training as egae
from fastdc.egae.config import EGAEConfig
from fastdc.graph.adjacency import is_weighted
from fastdc.graph.smoothing import Graph
from fastdc.mdec import training as mdec
from fastdc.mdec.config import MDECConfig
from fastdc.model.calibration import Calibration, calibrate_graph, calibrate_network
from fastdc.model.model import Model, Result
from fastdc.model.outliers import noise_limits
from fastdc.model.scores import Assessment, quantile_table, typical_rows
from fastdc.pipeline.config import Config, with_clusters
from fastdc.pipeline.parameters import check_parameters
from fastdc.pipeline.setup import Groundwork, Request, Table, graph_digest, set_up
from fastdc.pipeline.stages import Features, Neighbors, edges_for_egae, find_neighbors, find_start
from fastdc.runtime.device import own_torch_state
from fastdc.runtime.job import Job
from fastdc.start.on_edges import survey_on_edges
from fastdc.start.partition import Partition
from fastdc.start.space import Geometry

_CENTRALITY_WEIGHT = 2.0  # so that one more edge outweighs any scores


class Fitted(NamedTuple):
    model: Model
    rows: Result
    codes: np.ndarray
    start_labels: np.ndarray | None  # -1 for rows outside the sample
    groundwork: Groundwork


class Trained(NamedTuple):
    calibration: Calibration
    found: Assessment  # of every row
    start: Tensor | None
    history: dict[str, list[float]]
    resolved: dict[str, Any]  # the values that training settled
    centrality: np.ndarray | float = 0.0  # in a graph, the nodes with most are the typical ones


def fit(request: Request) -> Fitted:
    check_parameters(request.estimator, request.parameters)
    with own_torch_state(request.parameters["n_jobs"]):
        table, config, job = set_up(request)
        is_graph = isinstance(config.training, EGAEConfig)

        features = Features(job, table, config.features, config.graph.learns_metric, whole=is_graph)

        job = features.job.under(config.graph, graph_digest(table))
        neighbors = find_neighbors(job, features, config.graph)
        graph = Graph(edges_for_egae(table, neighbors, config), job.device) if is_graph else None

        job = job.under(config.start)
        start = find_start(job, features, neighbors, graph, config.start)
        if start is not None:
            facts = request.estimator, request.parameters, table.rows, table.has_graph
            config = with_clusters(config, start.n_clusters, *facts)

        job = job.under(config.training, job.bfloat16)
        if graph is None:
            trained = _train_mdec(job, request, features, neighbors, start, config)
        else:
            trained = _train_egae(job, features, graph, start, config)

        return _finish(job, request, table, config, start, trained)


def _train_mdec(
    job: Job,
    request: Request,
    features: Features,
    neighbors: Neighbors,
    start: Partition | None,
    config: Config,
) -> Trained:
    assert isinstance(config.training, MDECConfig)
    table, inputs, callback = features.table, features.inputs, request.callback
    labels = start.labels if start and config.start.source else None
    watch = None if callback is None else lambda step, found: callback(step, _by_row(table, found))
    network = mdec.train(job, features.job.key, inputs, neighbors.indices, labels, config.training, watch)
    near, geometry = neighbors.indices[:, : config.training.n_neighbors], Geometry.of(inputs.scaling, False)
    calibration = job.once(
        "labelling the rows", lambda: calibrate_network(network, inputs, near, start, geometry, job.seed)
    )
    found = calibration.labeller.to(job.device).assess(table.rows, None, keep_codes=True, ranks=job.ranks)
    precision = "bfloat16" if job.bfloat16 else "float32"
    return Trained(calibration, found, network.start, network.history, {"precision": precision})


def _train_egae(
    job: Job, features: Features, graph: Graph, start: Partition | None, config: Config
) -> Trained:
    training, inputs = config.training, features.inputs
    assert isinstance(training, EGAEConfig)
    if training.loss == "auto":
        training = replace(training, loss="squared_error" if is_weighted(graph.stored) else "cross_entropy")
    if graph.n_edges == 0:  # the loss would only shrink every code to zero
        training = replace(training, max_iter=0)
    elif training.has_edges and start is not None and start.trust == "features":  # the edges would mislead
        training = replace(training, max_iter=0, cut_weight=0.0)
    nodes, surveyed = egae.train(job, inputs.whole(), graph, start, training), start
    if surveyed is None:
        points, geometry = (nodes.codes, None) if training.has_edges else (features.points, features.geometry)
        surveyed = survey_on_edges(graph, points, nodes.labels, geometry, job.seed)
        nodes = nodes._replace(kept=np.arange(len(nodes.kept)))
    calibration, encoded = calibrate_graph(nodes, inputs, graph, surveyed)
    found = Assessment.of(calibration.labeller.scores(encoded), nodes.embedding)
    resolved = {"loss": training.loss, "max_iter": training.max_iter, "n_hops": nodes.encoder.n_hops}
    centrality = graph.inner_degrees(nodes.labels) if training.has_edges else 0.0
    return Trained(calibration, found, start.labels if start else None, nodes.history, resolved, centrality)


def _finish(
    job: Job, request: Request, table: Table, config: Config, start: Partition | None, trained: Trained
) -> Fitted:
    """What needs every row's scores, and the account of the fit."""
    calibration, found, labeller = trained.calibration, trained.found, trained.calibration.labeller
    if labeller.levels.means is not None:  # a cell that got no row would leave a gap in some level
        used, cells = np.unique(found.cells, return_inverse=True)
        labeller, found = replace(labeller, levels=labeller.levels.keeping(used)), found._replace(cells=cells)
    count, limits = len(labeller.centers), None
    quantiles = quantile_table(found.strangeness)
    quantiles[1:] = np.maximum(quantiles[1:] + calibration.flattery, quantiles[0])
    if request.parameters["noise"]:
        labels = labeller.levels.table[found.cells, labeller.levels.chosen]
        limits = noise_limits(found.strangeness, labels, count, calibration.halfway) + max(
            calibration.flattery, 0
        )
    has_features = table.rows.n_columns > 0
    resolved = {
        **config.values,
        **trained.resolved,
        "n_clusters": count,
        "scale": labeller.scaling.kind if has_features else None,
        "metric": labeller.scaling.metric if has_features else None,
        "column_weights": request.parameters["column_weights"],
        "device": str(job.device),
        "n_jobs": torch.get_num_threads(),
        "random_state": job.seed,
    }
    model = Model(
        request.estimator,
        request.parameters,
        resolved,
        table.columns,
        labeller,
        quantiles,
        table.has_graph,
        start.selection if start else None,
        trained.history,
        [],
        calibration.structure,
        limits,
    )
    rows = model.result(found)
    labels, confidence, outlier_scores = rows.description
    atypicality = outlier_scores - confidence - _CENTRALITY_WEIGHT * trained.centrality
    model = replace(model, typical_rows=typical_rows(labels, atypicality, count))
    early = {key: result for key, result in job.checkpoint.stages.items() if not key.endswith(job.key)}
    start_labels = None if trained.start is None else _by_row(table, trained.start.numpy())
    return Fitted(
        model,
        rows,
        found.codes,
        start_labels,
        Groundwork(early, table.fingerprint, table.neighbors, table.edges),
    )


def _by_row(table: Table, labels: np.ndarray) -> np.ndarray:
    """The sample's labels in the input's order, with -1 for the other rows."""
    if table.sample.row_order is None:
        return labels
    spread = np.full(len(table.rows), -1, np.int16)
    spread[table.sample.row_order] = labels
    return spread
