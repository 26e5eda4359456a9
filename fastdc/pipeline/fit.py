"""MDEC's stages, in order: rows → scaling → graph → start → training → fitted model."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import Block
from fastdc.data.order import take_census
from fastdc.data.rows import Rows
from fastdc.estimators.base import Account
from fastdc.features.inputs import Inputs
from fastdc.features.scaling import Scaling
from fastdc.graph.given import read_neighbors
from fastdc.graph.knn import knn_graph
from fastdc.mdec.algorithm1 import cluster, encode
from fastdc.mdec.autoencoder import pretrain
from fastdc.mdec.imitation import imitate
from fastdc.mdec.network import Network, Stack
from fastdc.mdec.objective import Objective
from fastdc.mdec.settings import Settings
from fastdc.model.calibration import make_labeller
from fastdc.model.labeller import Labeller
from fastdc.pipeline.config import bytes_needed, demand, n_weights, resolve
from fastdc.pipeline.groundwork import Groundwork
from fastdc.pipeline.limits import check_shape
from fastdc.pipeline.parameters import draw_seed
from fastdc.pipeline.presets import FAST
from fastdc.runtime.checkpoint import Checkpoint
from fastdc.runtime.device import has_fast_bfloat16
from fastdc.runtime.progress import Progress
from fastdc.runtime.quota import check_memory
from fastdc.runtime.ranks import join_ranks
from fastdc.runtime.replay import is_replay_wanted
from fastdc.runtime.steps import Job
from fastdc.runtime.threads import threads_for
from fastdc.start.consensus import agree_on_start
from fastdc.start.kmeans import cluster_means, kmeans
from fastdc.start.search import Geometry

Callback = Callable[[int, np.ndarray], None]

_START_WORK = 640  # multiply-adds a row in one of the start's calls
_SAME_RESULT = ("verbose", "n_jobs", "device", "distributed")
_MAX_ROWS_SEARCHED_SPARSE = 30_000  # that search is quadratic


class Fit:
    """One fit. Making it checks the input, and `run` does the work."""

    def __init__(
        self,
        rows: Rows,
        params: dict[str, Any],
        graph: Any,
        checkpoint: str | os.PathLike[str] | None,
        earlier: Groundwork,
    ) -> None:
        self.rows, self.params = rows, params
        check_shape(len(rows), rows.n_columns, params["n_clusters"])
        values = self.values = resolve(params, rows, graph is not None)
        check_memory(bytes_needed(rows, values), f"fitting {len(rows):,} rows of {rows.n_columns:,} columns")
        self.given = (
            None if graph is None else read_neighbors(graph, len(rows), max(values["graph_width"], 1))
        )
        census = take_census(rows)
        if params["n_clusters"] != "auto" and census.n_distinct < params["n_clusters"]:
            raise ValueError(
                f"X has {census.n_distinct} distinct rows, fewer than n_clusters={params['n_clusters']}"
            )
        values["rows"] = census.fingerprint
        self.sample = rows.subset(census.order).spread(values["max_samples"])
        self.job = self._begin(checkpoint, earlier)
        self.selection: dict[str, Any] | None = None

    def run(self, callback: Callback | None) -> None:
        job = self.job
        job.progress.note(f"scaling {len(self.sample):,} rows")
        self.inputs = self._scaled("scaling", self.values["n_components"])
        if is_replay_wanted(job.device) and self.inputs.is_resident and job.ranks.size == 1:
            self.job = replace(job, replays=True)
        neighbors = self._neighbors()
        with threads_for(len(self.sample) * _START_WORK):
            start = self._partition(neighbors) if self.values["init"] == "graph" or self._is_auto else None
        neighbors = neighbors[:, : self.values["n_neighbors"]].contiguous()
        watch = None if callback is None else lambda step, labels: callback(step, self._by_row(labels))
        with threads_for(self.values["batch_size"] * n_weights(self.rows, self.values)):
            objective, start = self._pretrain(neighbors, start if self.values["init"] == "graph" else None)
            self.history = cluster(objective, start, watch)
        self.start_labels = self._by_row(start.numpy(force=True))
        job.progress.note(f"labelling {len(self.rows):,} rows")
        self.labeller = Labeller.from_state(
            job.checkpoint.once(
                "model",
                lambda: make_labeller(objective.network, self.inputs, neighbors, start, job.seed).state(),
            )
        )
        self.assessment = self.labeller.to(job.device).assess(self.rows, keep_codes=True, ranks=job.ranks)

    @property
    def groundwork(self) -> Groundwork:
        hidden = {"hidden layers": self.labeller.encoder.state()[:-1]}
        return Groundwork.keep(self.values, self.job.checkpoint.stages | hidden)

    @property
    def account(self) -> Account:
        found = {
            "n_clusters": len(self.labeller.centers),
            "scale": self.inputs.scaling.kind,
            "metric": "cosine" if self.inputs.scaling.cosine else "euclidean",
            "precision": "bfloat16" if self.job.bfloat16 else "float32",
            "device": str(self.job.device),
            "n_jobs": torch.get_num_threads(),
            "random_state": self.job.seed,
        }
        params = {name: v for name, v in (self.values | found).items() if name not in ("rows", "graph_width")}
        return Account(self.start_labels, self.selection, self.history, params)

    @property
    def _is_auto(self) -> bool:
        return bool(self.params["n_clusters"] == "auto")

    def _begin(self, path: str | os.PathLike[str] | None, earlier: Groundwork) -> Job:
        values = self.values
        ranks, device = join_ranks(
            values["device"], self.rows.matrix, demand(self.rows, values), values["distributed"]
        )
        ranks.check_same(values["rows"], "rows")
        if isinstance(values["random_state"], np.random.RandomState):
            values["random_state"] = draw_seed(values["random_state"])
        identity = {name: value for name, value in values.items() if name not in _SAME_RESULT}
        checkpoint = Checkpoint(path, identity | {"neighbors": self.given, "processes": ranks.size}, ranks)
        checkpoint.stages |= earlier.valid_for(values)
        seed = checkpoint.once("seed", lambda: draw_seed(values["random_state"]))
        bfloat16 = (
            has_fast_bfloat16(device) if values["precision"] == "auto" else values["precision"] == "bfloat16"
        )
        progress = Progress(values["verbose"] if ranks.is_first else False)
        return Job(seed, device, bfloat16, ranks, checkpoint, progress, torch.Generator(device))

    def _scaled(self, stage: str, n_components: int) -> Inputs:
        kind = self.values["scale"], self.values["metric"], n_components
        state = self.job.checkpoint.once(stage, lambda: Scaling.fit(self.sample, *kind).state())
        return Inputs(self.sample, Scaling.from_state(state), self.job.device)

    @cached_property
    def _compact(self) -> Inputs:
        """Principal components, for stages that hold all their rows at once."""
        return (
            self.inputs
            if self.values["n_components"]
            else self._scaled("scaling, compact", FAST["n_components"])
        )

    def _neighbors(self) -> Tensor:
        """Each training row's nearest others, (n, k); k is 0 where nothing needs them."""
        job, count = self.job, self.values["graph_width"]
        if count == 0:
            return torch.empty(len(self.sample), 0, dtype=torch.int64, device=job.device)
        if self.given is not None:
            order = np.asarray(self.sample.row_order)
            job.checkpoint.stages["graph"] = np.argsort(order)[self.given[order]]
        if "graph" not in job.checkpoint.stages:
            job.progress.note(f"finding {count} neighbours for each row")
            is_slow = self.inputs.dense is None and len(self.sample) > _MAX_ROWS_SEARCHED_SPARSE
            points: Block = (self._compact if is_slow else self.inputs).whole()
            search = partial(
                knn_graph, points, count, random_state=job.seed, quick=self.values["quick_search"]
            )
            job.checkpoint.once("graph", lambda: torch.as_tensor(search()[0]).cpu())
        return torch.as_tensor(job.checkpoint.stages["graph"], device=job.device)

    def _partition(self, neighbors: Tensor) -> Tensor:
        job, values, compact = self.job, self.values, self._compact
        job.progress.note("partitioning the graph")
        # Whitening builds graphs of its own, which would outvote a given one.
        whitenings = tuple(power for power in values["whitenings"] if self.given is None or not power)

        def search() -> dict[str, Any]:
            # Its steps are small and each waits for the last, so a GPU would only slow them.
            points, count = compact.take(slice(None)).cpu(), values["n_clusters"]
            geometry = Geometry(compact.scaling.cosine, compact.scaling.unseen_share)
            labels, selection, _ = agree_on_start(
                points, geometry, neighbors.cpu(), count, whitenings, job.seed
            )
            return {"labels": labels.cpu(), "selection": selection}

        found = job.checkpoint.once("partition", search)
        self.selection, n_found = found["selection"], int(found["labels"].max()) + 1
        kept = {"n_clusters": n_found, "random_state": values["random_state"]}
        self.values |= resolve(self.params, self.rows, self.given is not None, n_found) | kept
        return torch.as_tensor(found["labels"], device=job.device)

    def _pretrain(self, neighbors: Tensor, start: Tensor | None) -> tuple[Objective, Tensor]:
        """The objective, on a network ready for Algorithm 1, and the start: k-means' if none is given."""
        job, inputs, settings = self.job, self.inputs, Settings.of(self.values)
        if not settings.layerwise:
            start = self._kmeans(self._compact.take(slice(None))) if start is None else start
            hidden = Stack.from_state(job.checkpoint.stages.get("hidden layers", []), job.device)
            if tuple(len(layer.bias) for layer in hidden) != settings.hidden_dims:
                hidden = Stack()
            return imitate(job, inputs, neighbors, start, settings, hidden), start
        encoder, decoder = pretrain(job, inputs, settings)
        codes = encode(encoder, inputs, job.ranks)
        if start is None:  # a code's length says more about ink or word count than about its group
            start = self._kmeans(
                torch.nn.functional.normalize(codes) if settings.embedding_dim > 2 else codes
            )
        network = Network(encoder, decoder, cluster_means(codes, start, self.values["n_clusters"])[0])
        return Objective(job, inputs, neighbors, network, settings), start

    def _kmeans(self, points: Tensor) -> Tensor:
        job, n_clusters, n_starts = self.job, self.values["n_clusters"], self.values["n_starts"]
        labels = job.checkpoint.once(
            "k-means", lambda: kmeans(points, n_clusters, job.seed, n_starts).labels.cpu()
        )
        return torch.as_tensor(labels, device=job.device)

    def _by_row(self, labels: np.ndarray) -> np.ndarray:
        """The sample's labels in the input's order, with -1 for the other rows."""
        spread = np.full(len(self.rows), -1, np.int16)
        spread[self.sample.row_order] = labels
        return spread
