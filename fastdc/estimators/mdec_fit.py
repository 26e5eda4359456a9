"""MDEC's stages, in order: rows → scaling → graph → start → training → fitted model."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastdc.data.inputs import MAX_RESIDENT_NUMBERS, Inputs
from fastdc.data.order import take_census
from fastdc.data.rows import Rows
from fastdc.data.scaling import Scaling
from fastdc.estimators.limits import check_memory, check_shape
from fastdc.estimators.parameters import draw_seed, with_preset
from fastdc.estimators.presets import PRESETS, Shape
from fastdc.graph.given import read_neighbors
from fastdc.graph.knn import knn_graph
from fastdc.nets.autoencoder import Network
from fastdc.training.algorithm1 import cluster, encode
from fastdc.training.checkpoint import Checkpoint
from fastdc.training.finish import make_labeller
from fastdc.training.hardware import has_fast_bfloat16, pick_device
from fastdc.training.imitation import imitate
from fastdc.training.kmeans import cluster_means, kmeans
from fastdc.training.labeller import Assessment, Labeller
from fastdc.training.objective import Objective
from fastdc.training.pretrain import pretrain
from fastdc.training.progress import Progress
from fastdc.training.ranks import join_ranks
from fastdc.training.settings import Settings
from fastdc.training.stage import Job
from fastdc.training.start import find_start

_CLUSTERS_UNTIL_KNOWN = 10
_SAME_RESULT = ("verbose", "n_jobs", "device", "distributed")

# The stages that `recluster` may reuse, and the parameters on which each one's result depends.
_SCALING_NEEDS = ("rows", "random_state", "max_samples", "scale", "metric", "n_components")
_REUSABLE = {
    "seed": ("random_state",),
    "scaling": _SCALING_NEEDS,
    "graph": (*_SCALING_NEEDS, "n_neighbors"),
    "pre-training": (
        *_SCALING_NEEDS,
        "layerwise",
        "hidden_dims",
        "embedding_dim",
        "batch_size",
        "pretrain_steps",
    ),
}


@dataclass(frozen=True)
class Groundwork:
    """Results of early stages that another fit on the same rows can start from."""

    values: dict[str, Any] = field(default_factory=dict)
    stages: dict[str, Any] = field(default_factory=dict)

    def valid_for(self, values: dict[str, Any]) -> dict[str, Any]:
        unchanged = {name for name, value in self.values.items() if values[name] == value}
        return {name: state for name, state in self.stages.items() if unchanged >= set(_needs(name))}


@dataclass(frozen=True)
class Fit:
    labeller: Labeller
    assessment: Assessment
    start_labels: np.ndarray
    selection: dict[str, Any] | None
    history: dict[str, list[float]]
    params: dict[str, Any]
    groundwork: Groundwork


def fit_mdec(
    rows: Rows,
    params: dict[str, Any],
    graph: Any,
    checkpoint_path: str | os.PathLike[str] | None,
    callback: Callable[[int, np.ndarray], None] | None,
    earlier: Groundwork,
) -> Fit:
    n_clusters = params["n_clusters"]
    check_shape(len(rows), rows.n_columns, n_clusters)
    values = _resolve(params, rows, _CLUSTERS_UNTIL_KNOWN if n_clusters == "auto" else n_clusters, graph)
    check_memory(_bytes_needed(rows, values), f"fitting {len(rows):,} rows of {rows.n_columns:,} columns")
    given = None if graph is None else read_neighbors(graph, len(rows), values["n_neighbors"])
    census = take_census(rows)
    if n_clusters != "auto" and census.n_distinct < n_clusters:
        raise ValueError(f"X has {census.n_distinct} distinct rows, fewer than n_clusters={n_clusters}")
    values["rows"] = census.fingerprint
    job = _begin(rows, values, given, checkpoint_path, earlier)
    once = job.checkpoint.once

    sample = rows.subset(census.order).spread(values["max_samples"])
    job.progress.note(f"scaling {len(sample):,} rows")
    kind = values["scale"], values["metric"], values["n_components"]
    scaling = Scaling.from_state(once("scaling", lambda: Scaling.fit(sample, *kind).state()))
    inputs = Inputs(sample, scaling, job.device)
    neighbors = _neighbors(job, inputs, values, given)

    selection = None
    if values["init"] == "graph" or n_clusters == "auto":
        job.progress.note("partitioning the graph")
        found = once(
            "partition", lambda: find_start(inputs, neighbors, n_clusters, values["n_starts"], job.seed)
        )
        start, selection = torch.as_tensor(found["labels"], device=job.device), found["selection"]
        n_clusters = int(start.max()) + 1
        values |= _resolve(params, rows, n_clusters, graph) | {"max_samples": values["max_samples"]}
    settings = Settings.of(values)
    neighbors = neighbors[:, : values["n_neighbors"]].contiguous()

    if settings.layerwise:
        encoder, decoder = pretrain(job, inputs, settings)
        codes = encode(encoder, inputs, job.ranks)
        if settings.init == "kmeans":
            start = _kmeans_start(job, _directions(codes), n_clusters, settings.n_starts)
        network = Network(encoder, decoder, cluster_means(codes, start, n_clusters)[0])
        objective = Objective(job, inputs, neighbors, network, settings)
    else:
        if settings.init == "kmeans":
            start = _kmeans_start(job, inputs.take(slice(None)), n_clusters, settings.n_starts)
        objective = imitate(job, inputs, neighbors, start, settings)

    def by_row(labels: np.ndarray) -> np.ndarray:
        spread = np.full(len(rows), -1, np.int16)
        spread[sample.row_order] = labels
        return spread

    history = cluster(objective, start, callback and (lambda step, labels: callback(step, by_row(labels))))
    job.progress.note(f"labelling {len(rows):,} rows")
    state = once(
        "model", lambda: make_labeller(objective.network, inputs, neighbors, start, job.seed).state()
    )
    labeller = Labeller.from_state(state)
    assessment = labeller.to(job.device).assess(rows, keep_codes=True, ranks=job.ranks)

    stages = job.checkpoint.stages
    kept = {
        name: stages[name] for name in stages if _needs(name) and (settings.layerwise or "pre-" not in name)
    }
    resolved = {
        "n_clusters": len(labeller.centers),
        "scale": scaling.kind,
        "metric": "cosine" if scaling.cosine else "euclidean",
        "precision": "bfloat16" if job.bfloat16 else "float32",
        "device": str(job.device),
        "n_jobs": torch.get_num_threads(),
        "random_state": job.seed,
    }
    final = {name: value for name, value in (values | resolved).items() if name != "rows"}
    return Fit(
        labeller,
        assessment,
        by_row(start.numpy(force=True)),
        selection,
        history,
        final,
        Groundwork(values, kept),
    )


def _needs(stage: str) -> tuple[str, ...]:
    return next((needs for name, needs in _REUSABLE.items() if stage.startswith(name)), ())


def _resolve(params: dict[str, Any], rows: Rows, n_clusters: int, graph: Any) -> dict[str, Any]:
    preset = PRESETS[params["preset"]]
    values = with_preset(params, preset, Shape(len(rows), rows.n_columns, n_clusters))
    if graph is not None:  # it links rows that a sample would leave out
        values["max_samples"] = len(rows)
    elif params["max_samples"] is None and not values["n_components"]:
        values["max_samples"] = min(values["max_samples"], MAX_RESIDENT_NUMBERS // rows.numbers_per_row)
    n_samples = min(len(rows), max(values["max_samples"], n_clusters))
    values = with_preset(params, preset, Shape(n_samples, rows.n_columns, n_clusters)) | {
        "max_samples": n_samples
    }
    return values | {
        "hidden_dims": tuple(values["hidden_dims"]),
        "n_neighbors": min(values["n_neighbors"], n_samples - 1),
    }


def _bytes_needed(rows: Rows, values: dict[str, Any]) -> int:
    width = min(values["n_components"] or rows.n_columns, rows.n_columns)
    widths = [width, *values["hidden_dims"], values["embedding_dim"]]
    weights = 2 * sum(a * b for a, b in zip(widths, widths[1:], strict=False))
    batch = 4 * values["batch_size"] * sum(widths) * (1 + values["n_neighbors"] * values["layerwise"])
    sample = values["max_samples"] * (3 * values["embedding_dim"] + 12 * values["n_neighbors"])
    resident = min(values["max_samples"] * width, MAX_RESIDENT_NUMBERS)
    axes = 8 * rows.n_columns * values["n_components"]
    return 4 * (6 * weights + batch + sample + resident + axes + len(rows) * (values["embedding_dim"] + 14))


def _begin(
    rows: Rows,
    values: dict[str, Any],
    given: np.ndarray | None,
    checkpoint_path: str | os.PathLike[str] | None,
    earlier: Groundwork,
) -> Job:
    device = pick_device(values["device"], rows.matrix)
    ranks, device = join_ranks(device, values["distributed"])
    ranks.check_same(values["rows"], "rows")
    if isinstance(values["random_state"], np.random.RandomState):
        values["random_state"] = draw_seed(values["random_state"])
    identity = {name: value for name, value in values.items() if name not in _SAME_RESULT}
    checkpoint = Checkpoint(checkpoint_path, identity | {"neighbors": given, "processes": ranks.size}, ranks)
    checkpoint.stages |= earlier.valid_for(values)
    seed = checkpoint.once("seed", lambda: draw_seed(values["random_state"]))
    bfloat16 = values["precision"] == "bfloat16" or (
        values["precision"] == "auto" and has_fast_bfloat16(device)
    )
    progress = Progress(values["verbose"] if ranks.is_first else False)
    return Job(seed, device, bfloat16, ranks, checkpoint, progress, torch.Generator(device))


def _neighbors(job: Job, inputs: Inputs, values: dict[str, Any], given: np.ndarray | None) -> Tensor:
    """Each training row's nearest others, (n, k); k is 0 where nothing needs them."""
    count = values["n_neighbors"] if values["manifold_weight"] or not values["layerwise"] else 0
    if values["init"] == "graph" or values["n_clusters"] == "auto":
        count = min(max(count, PRESETS["fast"]["n_neighbors"]), len(inputs) - 1)
    if given is not None:
        order = inputs.rows.row_order
        job.checkpoint.stages["graph"] = np.argsort(order)[given[order]]
    elif count == 0:
        return torch.empty(len(inputs), 0, dtype=torch.int64, device=job.device)
    elif "graph" not in job.checkpoint.stages:
        job.progress.note(f"finding {count} neighbours for each row")
    found = job.checkpoint.once("graph", lambda: knn_graph(inputs.whole(), count, random_state=job.seed)[0])
    return torch.as_tensor(found, device=job.device)


def _directions(codes: Tensor) -> Tensor:
    return torch.nn.functional.normalize(codes)


def _kmeans_start(job: Job, points: Tensor, n_clusters: int, n_starts: int) -> Tensor:
    labels = job.checkpoint.once(
        "k-means", lambda: kmeans(points, n_clusters, job.seed, n_starts).labels.cpu()
    )
    return torch.as_tensor(labels, device=job.device)
