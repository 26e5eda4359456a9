"""The last stage: from every row's scores to the model, with its numbers and names."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fastdc.data.tags import count_each
from fastdc.model.calibration import Calibration
from fastdc.model.catalog import Catalog
from fastdc.model.drift import Reference
from fastdc.model.labeller import Labeller
from fastdc.model.model import Model, Result
from fastdc.model.outliers import noise_limits
from fastdc.model.scores import Assessment, quantile_table, typical_rows
from fastdc.pipeline.config import Config
from fastdc.pipeline.late_codes import LateCodes
from fastdc.pipeline.naming import cluster_numbers, evidence_of, with_known_names, with_names
from fastdc.pipeline.reading import Groundwork, Request
from fastdc.pipeline.setup import Table
from fastdc.pipeline.stages import Features
from fastdc.runtime.job import Job
from fastdc.start.partition import Partition

_CENTRALITY_WEIGHT = 2.0  # so that one more edge outweighs any scores


class Fitted(NamedTuple):
    model: Model
    rows: Result
    codes: np.ndarray | LateCodes
    start_labels: np.ndarray | None  # -1 for rows outside the sample
    groundwork: Groundwork


class Trained(NamedTuple):
    calibration: Calibration
    found: Assessment  # of every row
    start: Tensor | None
    history: dict[str, list[float]]
    resolved: dict[str, Any]  # the values that training settled
    centrality: np.ndarray | float = 0.0  # in a graph, the nodes with most are the typical ones


def finish(
    job: Job, request: Request, features: Features, config: Config, start: Partition | None, trained: Trained
) -> Fitted:
    table, own = features.table, features.table.sample.places
    calibration, found, labeller = trained.calibration, trained.found, trained.calibration.labeller
    if labeller.levels.means is not None:  # a cell that got no row would leave a gap in some level
        is_used = count_each(found.cells) > 0
        labeller = replace(labeller, levels=labeller.levels.keeping(np.flatnonzero(is_used)))
        found = found._replace(cells=(is_used.cumsum(dtype=np.int16) - 1)[found.cells])
    labels, count = labeller.levels.clusters(found.cells), len(labeller.centers)
    quantiles, limits = quantile_table(found.strangeness[own]), None
    quantiles[1:] = np.maximum(quantiles[1:] + calibration.flattery, quantiles[0])
    if request.parameters["noise"]:
        limits = noise_limits(found.strangeness[own], labels[own], count, calibration.halfway)
        limits += max(calibration.flattery, 0)
    reading, previous = table.reading, request.previous
    numbers, changes = cluster_numbers(table, request, labels, count)
    n_numbers = max(numbers.max() + 1, len(previous.catalog.names) if previous else 0)
    paths, chosen = labeller.levels.numbered(numbers), labeller.levels.chosen
    catalog = Catalog.unnamed(
        paths, np.zeros(len(paths), np.int64), chosen, n_numbers, labeller.centers.shape[1]
    )
    evidence = found.strangeness[own], labels[own], lambda index: features.inputs.take_with_unseen(index)[0]
    model = Model(
        request.estimator,
        request.parameters,
        _resolved(job, request, table, config, labeller) | trained.resolved,
        reading.columns,
        labeller,
        numbers,
        catalog,
        quantiles,
        Reference.of(*evidence, calibration.flattery, calibration.halfway),
        table.has_graph,
        start.selection if start else None,
        trained.history,
        calibration.structure,
        limits,
        reading.embedding.embedder if reading.embedding else None,
        changes,
    )
    rows = model.result(found, job.ranks)
    public, confidence, outlier_scores = rows.description
    atypicality = outlier_scores[own] - confidence[own] - _CENTRALITY_WEIGHT * trained.centrality
    best = typical_rows(np.where(public[own] < 0, -1, labels[own]), atypicality, count)
    typical = [reading.places(own[index]) for index in best]
    catalog = replace(catalog, sizes=count_each(found.cells[public >= 0], len(paths)))
    catalog = catalog.described(numbers.tolist(), labeller.stability, labeller.centers, typical)
    catalog = with_names(
        catalog, evidence_of(reading, labeller.scaling, request.expression), rows.level_labels
    )
    model = replace(model, catalog=with_known_names(catalog, table, previous, public))

    early = {key: result for key, result in job.checkpoint.stages.items() if not key.endswith(job.key)}
    given = table.neighbors, reading.given_edges, table.rows.batches, table.seeds, reading.embedding
    return Fitted(
        model,
        rows.spread(reading),
        reading.spread(found.codes, 0) if found.codes.size else LateCodes(model, reading, table.fingerprint),
        None if trained.start is None else by_row(table, trained.start.numpy()),
        Groundwork(early, table.fingerprint, len(table.rows), *given),
    )


def _resolved(job: Job, request: Request, table: Table, config: Config, labeller: Labeller) -> dict[str, Any]:
    has_features, embedding = table.rows.n_columns > 0, table.reading.embedding
    return {
        **config.values,
        "n_clusters": len(labeller.centers),
        "scale": labeller.scaling.kind if has_features else None,
        "metric": labeller.scaling.metric if has_features else None,
        "column_weights": request.parameters["column_weights"],
        "encoder": embedding.embedder.name if embedding else None,
        "device": str(job.device),
        "n_jobs": torch.get_num_threads(),
        "random_state": job.seed,
    }


def by_row(table: Table, labels: np.ndarray) -> np.ndarray:
    """The sample's labels in the input's order, with -1 for the other rows."""
    if table.sample.row_order is not None:
        own, labels = labels, np.full(len(table.rows), -1, np.int16)
        labels[table.sample.row_order] = own
    return table.reading.spread(labels, -1)
