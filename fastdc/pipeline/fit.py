"""The stages of a fit, in order. Both papers, the estimators and the command share them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.egae import training as egae
from fastdc.egae.config import EGAEConfig
from fastdc.features.inputs import Inputs
from fastdc.features.scaling import FeatureConfig, Scaling
from fastdc.graph.adjacency import adaptive_adjacency, is_weighted
from fastdc.graph.knn import knn_graph
from fastdc.graph.smoothing import Graph
from fastdc.mdec import training as mdec
from fastdc.mdec.config import MDECConfig
from fastdc.model.calibration import calibrate_graph, calibrate_network
from fastdc.model.labeller import Encoded, Labeller
from fastdc.model.model import Description, Model
from fastdc.model.scores import Assessment, as_quantile, quantile_table, typical_rows
from fastdc.pipeline.config import Config, GraphConfig, StartConfig, with_clusters
from fastdc.pipeline.parameters import check_parameters
from fastdc.pipeline.presets import FAST
from fastdc.pipeline.setup import Groundwork, Request, Table, graph_digest, prepared, set_up
from fastdc.runtime.device import CPU, own_torch_state
from fastdc.runtime.job import Job
from fastdc.runtime.threads import threads_for
from fastdc.start.consensus import agree_on_start
from fastdc.start.kmeans import kmeans
from fastdc.start.on_edges import start_on_edges
from fastdc.start.partition import Partition
from fastdc.start.search import Geometry

_MAX_ROWS_SEARCHED_SPARSE = 30_000  # that search is quadratic
_START_WORK = 640  # multiply-adds a row in one of the start's calls


class Fitted(NamedTuple):
    model: Model
    rows: Description
    codes: np.ndarray
    start_labels: np.ndarray | None  # -1 for rows outside the sample
    groundwork: Groundwork


class Neighbors(NamedTuple):
    indices: Tensor
    distances: Tensor


class Trained(NamedTuple):
    labeller: Labeller
    found: Assessment  # of every row
    start: Tensor | None
    history: dict[str, list[float]]
    resolved: dict[str, object]  # the values that training settled


def fit(request: Request) -> Fitted:
    check_parameters(request.estimator, request.parameters)
    with own_torch_state(request.parameters["n_jobs"]):
        table, config, job = set_up(request)
        is_graph = isinstance(config.training, EGAEConfig)

        inputs = fit_features(job, table, config.features, whole=is_graph)
        job = features_job = job.under(config.features)
        compact = cache(lambda: _compact(features_job, table, config.features, inputs))

        job = job.under(config.graph, graph_digest(table))
        neighbors = find_neighbors(job, table, inputs, compact, config.graph)
        graph = Graph(_edges(table, neighbors, config), job.device) if is_graph else None

        job = job.under(config.start)
        start = find_start(job, compact, neighbors, graph, config.start)
        if start is not None:
            facts = request.estimator, request.parameters, table.rows, table.has_graph
            config = with_clusters(config, start.n_clusters, *facts)

        job = job.under(config.training, job.bfloat16)
        if isinstance(config.training, MDECConfig):
            trained = _train_mdec(job, features_job, request, table, inputs, neighbors, start, config)
        else:
            assert graph is not None
            trained = _train_egae(job, inputs, graph, start, config.training)
        return _finish(job, request, table, config, start, trained)


def fit_features(job: Job, table: Table, config: FeatureConfig, whole: bool = False) -> Inputs:
    scaling = job.under(config).once("scaling the rows", lambda: Scaling.fit(table.sample, config, table.columns.groups))
    return Inputs(table.sample, scaling, CPU if whole else job.device, whole)


def find_neighbors(
    job: Job, table: Table, inputs: Inputs, compact: Callable[[], Inputs], config: GraphConfig
) -> Neighbors:
    """Each training row's nearest others, on the CPU. A given graph has no distances."""
    n = len(inputs)
    if config.count == 0:
        return Neighbors(torch.empty(n, 0, dtype=torch.int64), torch.empty(n, 0))
    if table.neighbors is not None:
        order = np.asarray(table.sample.row_order)
        return Neighbors(torch.from_numpy(np.argsort(order)[table.neighbors[order]]), torch.empty(n, 0))

    def search() -> list[Tensor]:
        is_slow = not isinstance(inputs.block, Tensor) and n > _MAX_ROWS_SEARCHED_SPARSE
        points = (compact() if is_slow else inputs).whole()
        found = knn_graph(points, config.count, random_state=job.seed, quick=config.quick_search)
        return [torch.as_tensor(part).cpu() for part in found]

    return Neighbors(*job.once("finding neighbours", search))


def find_start(
    job: Job, compact: Callable[[], Inputs], neighbors: Neighbors, graph: Graph | None, config: StartConfig
) -> Partition | None:
    """None if training makes its own start, and the number of clusters is given."""
    if config.source is None and not config.counts_only:
        return None
    inputs = compact()

    def search() -> Partition:
        points = inputs.take(slice(None))
        if config.source == "edges":
            assert graph is not None
            return start_on_edges(graph, points.to(job.device), config.n_clusters, job.seed)
        # These steps are small and each waits for the last, so a GPU would only slow them.
        points, count, selection = points.cpu(), config.n_clusters, None
        if config.source == "neighbors" or config.counts_only:
            geometry = Geometry(inputs.scaling.metric == "cosine", inputs.scaling.unseen_share)
            indices = neighbors.indices if graph is None else neighbors.indices[:, :-1]
            with threads_for(len(points) * _START_WORK):
                found = agree_on_start(points, geometry, indices, count, config.whitenings, job.seed)
            if config.source != "kmeans":
                return found
            count, selection = found.n_clusters, found.selection
        return Partition(kmeans(points, int(count), job.seed, config.n_starts).labels, selection)

    return job.once("finding a start", search)


def _compact(job: Job, table: Table, config: FeatureConfig, inputs: Inputs) -> Inputs:
    """Principal components, for stages that hold all their rows at once."""
    if config.n_components:
        return inputs
    return fit_features(job, table, replace(config, n_components=FAST["n_components"]))


def _edges(table: Table, neighbors: Neighbors, config: Config) -> sparse.csr_array:
    """The given edges, or Eq. 27's."""
    if table.edges is not None:
        return prepared(table.edges, config)
    if config.graph.count == 0:
        return sparse.csr_array((len(table.rows), len(table.rows)), dtype=np.float32)
    return adaptive_adjacency(neighbors.indices.numpy(), neighbors.distances.numpy())


def _train_mdec(
    job: Job,
    features_job: Job,
    request: Request,
    table: Table,
    inputs: Inputs,
    neighbors: Neighbors,
    start: Partition | None,
    config: Config,
) -> Trained:
    assert isinstance(config.training, MDECConfig)
    labels, callback = start.labels if start and config.start.source else None, request.callback
    watch = None if callback is None else lambda step, found: callback(step, _by_row(table, found))
    network = mdec.train(job, features_job.key, inputs, neighbors.indices, labels, config.training, watch)
    near = neighbors.indices[:, : config.training.n_neighbors]
    labeller = job.once("labelling the rows", lambda: calibrate_network(network, inputs, near, job.seed))
    found = labeller.to(job.device).assess(table.rows, None, keep_codes=True, ranks=job.ranks)
    precision = {"precision": "bfloat16" if job.bfloat16 else "float32"}
    return Trained(labeller, found, network.start, network.history, {**precision})


def _train_egae(
    job: Job, inputs: Inputs, graph: Graph, start: Partition | None, config: EGAEConfig
) -> Trained:
    if config.loss == "auto":
        config = replace(config, loss="squared_error" if is_weighted(graph.stored) else "cross_entropy")
    if graph.n_edges == 0:  # the loss would only shrink every code to zero
        config = replace(config, max_iter=0)
    features = inputs.whole()
    nodes = egae.train(job, features, graph, start, config)
    labeller = calibrate_graph(nodes, inputs.scaling, features, graph.stored, job.seed)
    found = Assessment.of(
        labeller.scores(Encoded(features, inputs.unseen, nodes.codes, nodes.labels)), nodes.codes
    )
    resolved = {"loss": config.loss, "max_iter": config.max_iter, "n_hops": nodes.encoder.n_hops}
    return Trained(labeller, found, start.labels if start else None, nodes.history, resolved)


def _finish(
    job: Job, request: Request, table: Table, config: Config, start: Partition | None, trained: Trained
) -> Fitted:
    labeller, found = trained.labeller, trained.found
    quantiles, count = quantile_table(found.strangeness), len(labeller.centers)
    rows = Description(found.labels, found.confidence, as_quantile(found.strangeness, quantiles))
    has_features = table.rows.n_columns > 0
    resolved = (
        config.values
        | trained.resolved
        | {
            "n_clusters": count,
            "scale": labeller.scaling.kind if has_features else None,
            "metric": labeller.scaling.metric if has_features else None,
            "device": str(job.device),
            "n_jobs": torch.get_num_threads(),
            "random_state": job.seed,
        }
    )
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
        typical_rows(rows.labels, rows.outlier_scores - rows.confidence, count),
    )
    early = {key: result for key, result in job.checkpoint.stages.items() if not key.endswith(job.key)}
    start_labels = None if trained.start is None else _by_row(table, trained.start.numpy())
    groundwork = Groundwork(early, table.fingerprint, table.neighbors, table.edges)
    return Fitted(model, rows, found.codes, start_labels, groundwork)


def _by_row(table: Table, labels: np.ndarray) -> np.ndarray:
    """The sample's labels in the input's order, with -1 for the other rows."""
    if table.sample.row_order is None:
        return labels
    spread = np.full(len(table.rows), -1, np.int16)
    spread[table.sample.row_order] = labels
    return spread
