"""The stages of a fit, in order. Both papers, the estimators and the command share them."""

from dataclasses import replace

import numpy as np

from fastdc.egae import training as egae
from fastdc.egae.config import EGAEConfig
from fastdc.graph.adjacency import is_weighted
from fastdc.graph.smoothing import Graph
from fastdc.mdec import training as mdec
from fastdc.mdec.config import MDECConfig
from fastdc.model.calibration import calibrate_graph, calibrate_network
from fastdc.model.reading import Reading
from fastdc.model.scores import Assessment
from fastdc.pipeline.config import Config, with_clusters
from fastdc.pipeline.finish import Fitted, Trained, by_row, finish
from fastdc.pipeline.parameters import check_parameters
from fastdc.pipeline.reading import Request, read
from fastdc.pipeline.setup import set_up
from fastdc.pipeline.stages import Features, Neighbors, edges_for_egae, find_neighbors, find_start
from fastdc.pipeline.steering import steer
from fastdc.runtime.device import own_torch_state
from fastdc.runtime.job import Job
from fastdc.start.on_edges import survey_on_edges
from fastdc.start.partition import Partition
from fastdc.start.space import Geometry


def fit(request: Request, reading: Reading | None = None) -> Fitted:
    """With a `reading`, those are the rows, and the request's X is not read."""
    check_parameters(request.estimator, request.parameters)
    with own_torch_state(request.parameters["n_jobs"]):
        table, config, job = set_up(request, reading or read(request))
        is_graph = isinstance(config.training, EGAEConfig)

        features = Features(job, table, config.features, config.graph.learns_metric, whole=is_graph)

        job = features.job.under(config.graph, table.graph_digest)
        neighbors = find_neighbors(job, features, config.graph)
        graph = Graph(edges_for_egae(table, neighbors, config), job.device) if is_graph else None

        job = job.under(config.start)
        start = find_start(job, features, neighbors, graph, config.start)
        if start is not None and (table.seeds or table.past):
            job = job.under(table.guidance_digest)
            start = steer(job, features, neighbors, graph, start, config.start)
        if start is not None:
            facts = request.estimator, request.parameters, table.rows, table.has_graph
            config = with_clusters(config, start.n_clusters, *facts)

        job = job.under(config.training, job.bfloat16)
        if graph is None:
            trained = _train_mdec(job, request, features, neighbors, start, config)
        else:
            trained = _train_egae(job, features, graph, start, config)

        return finish(job, request, features, config, start, trained)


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
    first = start if config.start.source else None
    watch = None if callback is None else lambda step, found: callback(step, by_row(table, found))
    network = mdec.train(job, features.job.key, inputs, neighbors.indices, first, config.training, watch)
    near, geometry = neighbors.indices[:, : config.training.n_neighbors], Geometry.of(inputs.scaling, False)
    calibration = job.once(
        "labelling the rows", lambda: calibrate_network(network, inputs, near, start, geometry, job.seed)
    )
    calibration = replace(calibration, labeller=replace(calibration.labeller, may_round=job.bfloat16))
    labeller, rows = calibration.labeller.to(job.device), table.rows
    if len(inputs) == len(rows):
        found = labeller.assess_scaled(inputs, np.argsort(table.sample.places), job.ranks)
    else:  # the codes would be most of the result, so rows that are not in memory get theirs on demand
        is_held = job.ranks.size == 1 and not isinstance(rows.matrix, np.memmap)
        found = labeller.assess(rows, None, keep_codes=is_held, ranks=job.ranks)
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
