"""The stages before training: features, neighbours and the start."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.features.inputs import Inputs
from fastdc.features.scaling import FeatureConfig, Scaling
from fastdc.graph.adjacency import adaptive_adjacency, tempered
from fastdc.graph.knn import knn_graph
from fastdc.graph.smoothing import Graph
from fastdc.ops.kmeans import kmeans
from fastdc.pipeline.config import Config, GraphConfig, StartConfig
from fastdc.pipeline.presets import FAST
from fastdc.pipeline.setup import Table
from fastdc.runtime.device import CPU
from fastdc.runtime.job import Job
from fastdc.runtime.threads import threads_for
from fastdc.start import metric
from fastdc.start.on_edges import start_on_edges
from fastdc.start.partition import Partition
from fastdc.start.search import start_on_vectors
from fastdc.start.space import Geometry

_MAX_ROWS_SEARCHED_SPARSE = 30_000  # that search is quadratic
_START_WORK = 640  # multiply-adds a row in one of the start's calls


class Features:
    """The training rows as the network sees them, and as the start does."""

    def __init__(
        self, job: Job, table: Table, config: FeatureConfig, learns_metric: bool, whole: bool
    ) -> None:
        self.job, self.table = job.under(config), table
        self.config, self.learns_metric = config, learns_metric
        rows, groups = table.sample, table.reading.columns.groups
        scaling = self.job.once(
            "scaling the rows", lambda: Scaling.fit(rows, config, groups).with_batches_from(rows, job.seed)
        )
        self.inputs = Inputs(table.sample, scaling, CPU if whole else job.device, whole)

    @cached_property
    def compact(self) -> Inputs:
        """Principal components, for stages that hold all their rows at once."""
        if self.config.n_components:
            return self.inputs
        config = replace(self.config, n_components=FAST["n_components"])
        return Features(self.job, self.table, config, False, False).inputs

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.of(self.compact.scaling, self.table.neighbors is not None)

    @cached_property
    def points(self) -> Tensor:
        """In a first learnt metric. With few directions, plain distances are as good."""
        points = self.compact.take(slice(None))
        if not self.learns_metric:
            return points
        if not self.geometry.cosine:
            return metric.with_even_noise(points)
        return metric.from_neighbors(points.cpu(), self.geometry).to(points.device)


class Neighbors(NamedTuple):
    indices: Tensor
    distances: Tensor


def find_neighbors(job: Job, features: Features, config: GraphConfig) -> Neighbors:
    """Each training row's nearest others, on the CPU. A given graph has no distances."""
    table, inputs, n = features.table, features.inputs, len(features.inputs)
    if config.count == 0:
        return Neighbors(torch.empty(n, 0, dtype=torch.int64), torch.empty(n, 0))
    if table.neighbors is not None:
        order = table.sample.places
        return Neighbors(torch.from_numpy(np.argsort(order)[table.neighbors[order]]), torch.empty(n, 0))

    def search() -> list[Tensor]:
        is_slow = not isinstance(inputs.block, Tensor) and n > _MAX_ROWS_SEARCHED_SPARSE
        points = features.points if is_slow or config.learns_metric else inputs.whole()
        found = knn_graph(points, config.count, random_state=job.seed, quick=config.quick_search)
        return [torch.as_tensor(part).cpu() for part in found]

    return Neighbors(*job.once("finding neighbours", search))


def edges_for_egae(table: Table, neighbors: Neighbors, config: Config) -> sparse.csr_array:
    """The given edges, or Eq. 27's."""
    if table.edges is not None:
        return tempered(table.edges) if config.values["init"] == "smoothing" else table.edges
    if config.graph.count == 0:
        return sparse.csr_array((len(table.rows), len(table.rows)), dtype=np.float32)
    return adaptive_adjacency(neighbors.indices.numpy(), neighbors.distances.numpy())


def find_start(
    job: Job, features: Features, neighbors: Neighbors, graph: Graph | None, config: StartConfig
) -> Partition | None:
    """None if training makes its own start, and the number of clusters is given."""

    def search() -> Partition:
        if config.source == "edges":
            assert graph is not None
            points = features.points.to(job.device)
            return start_on_edges(graph, points, features.geometry, config.n_clusters, job.seed)
        # These steps are small and each waits for the last, so a GPU would only slow them.
        points, count, selection = features.points.cpu(), config.n_clusters, None
        if config.source == "neighbors" or config.counts_only:
            plain = features.compact.take(slice(None)).cpu()
            with threads_for(len(points) * _START_WORK):
                found = start_on_vectors(
                    points, neighbors.indices, features.geometry, count, config.n_searches, job.seed, plain
                )
            if config.source != "kmeans":
                return replace(found, outline=None) if config.counts_only else found
            count, selection = found.n_clusters, found.selection
        return Partition(kmeans(points, int(count), job.seed, config.n_starts).labels, selection)

    return job.once("finding a start", search) if config.source or config.counts_only else None
