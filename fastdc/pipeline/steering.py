"""The start, changed to follow a previous model's clusters, or rows of known classes."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from fastdc.graph.smoothing import Graph
from fastdc.graph.weights import symmetric_graph
from fastdc.pipeline.config import StartConfig
from fastdc.pipeline.stages import Features, Neighbors
from fastdc.runtime.job import Job
from fastdc.start.continued import continued_labels
from fastdc.start.on_edges import outline_on_edges
from fastdc.start.partition import Partition
from fastdc.start.search import outline_around
from fastdc.start.seeded import seeded_labels


def steer(
    job: Job,
    features: Features,
    neighbors: Neighbors,
    graph: Graph | None,
    free: Partition,
    config: StartConfig,
) -> Partition:
    """`free` is the start that the data gives alone. Seeds come last, so they overrule a previous model."""
    table, count = features.table, None if isinstance(config.n_clusters, str) else config.n_clusters
    order = table.sample.places

    def steered() -> Partition:
        points, start, held = features.points.cpu(), free, None
        links = links_of(neighbors, graph)
        if table.past is not None:
            old, comparison = table.past.labels[order], table.past.comparison
            labels = continued_labels(links, points, start, old, comparison, count, job.seed)
            start = outlined(labels) if table.seeds else start
        if table.seeds is not None:
            seeds = table.seeds.codes[order].astype(np.int64)
            labels = seeded_labels(links, points, start, seeds, count)
            held = torch.from_numpy(np.flatnonzero(labels == seeds))
        return replace(outlined(labels), held=held)

    def outlined(labels: np.ndarray) -> Partition:
        points, geometry = features.points.cpu(), features.geometry
        labels = labels.astype(np.int64)
        if graph is not None and config.source == "edges":
            found = outline_on_edges(graph, points, labels, geometry, free.trust, job.seed)
        else:
            found = outline_around(points, neighbors.indices, labels, geometry, count is None, job.seed)
        return replace(free, labels=torch.from_numpy(labels), outline=found)

    return job.once("steering the start", steered)


def links_of(neighbors: Neighbors, graph: Graph | None) -> sparse.csr_array:
    return symmetric_graph(neighbors.indices.numpy()) if graph is None else graph.stored
