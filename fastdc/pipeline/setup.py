"""Everything before the first stage: the input is read and checked, and the job is set up."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from fastdc.data.columns import Columns, feature_rows
from fastdc.data.order import take_census
from fastdc.data.rows import Rows
from fastdc.graph.adjacency import optional_adjacency
from fastdc.graph.given import read_neighbors
from fastdc.pipeline.config import Config, configure
from fastdc.pipeline.limits import check_shape, checked_demand
from fastdc.runtime.checkpoint import Checkpoint
from fastdc.runtime.device import has_fast_bfloat16
from fastdc.runtime.job import Job
from fastdc.runtime.progress import Progress
from fastdc.runtime.ranks import join_ranks

_SAME_RESULT = ("verbose", "n_jobs", "device", "distributed")


@dataclass(frozen=True)
class Groundwork:
    """What a fit passes on to `recluster`."""

    stages: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    neighbors: np.ndarray | None = None  # the graph that was given, in either form
    edges: sparse.csr_array | None = None


@dataclass(frozen=True)
class Request:
    """One call of `fit`."""

    estimator: str
    parameters: dict[str, Any]
    X: Any
    neighbors: Any = None
    adjacency: Any = None
    edge_weight: Any = None
    checkpoint: str | os.PathLike[str] | None = None
    callback: Callable[[int, np.ndarray], None] | None = None
    earlier: Groundwork = field(default_factory=Groundwork)


class Table(NamedTuple):
    """The checked input."""

    columns: Columns
    rows: Rows
    sample: Rows  # the rows to train on
    fingerprint: str
    neighbors: np.ndarray | None
    edges: sparse.csr_array | None

    @property
    def has_graph(self) -> bool:
        return self.neighbors is not None or self.edges is not None


def set_up(request: Request) -> tuple[Table, Config, Job]:
    parameters, earlier, is_egae = request.parameters, request.earlier, request.estimator == "EGAE"
    columns, rows, edges = _read(request)
    check_shape(rows, parameters["n_clusters"])
    has_graph = request.neighbors is not None or edges is not None
    config = configure(request.estimator, parameters, rows, has_graph)
    demand = checked_demand(rows, edges, config)

    census, graph = take_census(rows), request.neighbors
    count = parameters["n_clusters"]
    if count != "auto" and census.n_distinct < count and not (edges is not None and edges.nnz):
        raise ValueError(f"X has {census.n_distinct} distinct rows, fewer than n_clusters={count}")
    if graph is None and earlier.neighbors is not None and earlier.fingerprint == census.fingerprint:
        graph, config = earlier.neighbors, configure(request.estimator, parameters, rows, True)
    neighbors = None if graph is None else read_neighbors(graph, len(rows), max(config.graph.count, 1))
    sample = rows if is_egae else rows.subset(census.order).spread(config.n_samples)
    table = Table(columns, rows, sample, census.fingerprint, neighbors, edges)

    is_shared = parameters.get("distributed", False)
    ranks, device = join_ranks(parameters["device"], rows.matrix, demand, is_shared)
    ranks.check_same(census.fingerprint, "rows")
    state = parameters["random_state"]
    state = int(state.randint(2**31)) if isinstance(state, np.random.RandomState) else state
    identity = {name: value for name, value in config.values.items() if name not in _SAME_RESULT}
    identity |= {"rows": census.fingerprint, "graph": graph_digest(table), "processes": ranks.size}
    checkpoint = Checkpoint(request.checkpoint, identity | {"random_state": state}, ranks, earlier.stages)
    # One number, from which all of a fit's randomness follows. Global states stay untouched.
    fresh = np.random.default_rng().integers(2**31)
    seed = checkpoint.once(f"seed {state}", lambda: int(fresh if state is None else state))
    precision = parameters.get("precision", "float32")
    bfloat16 = has_fast_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    progress = Progress(parameters["verbose"] if ranks.is_first else False)
    job = Job(seed, device, torch.Generator(device), bfloat16, ranks, checkpoint, progress)
    return table, config, job.under(census.fingerprint, repr(columns.levels), seed, len(sample), is_egae)


def graph_digest(table: Table) -> str:
    edges, digest = table.edges, hashlib.sha256()
    for array in [table.neighbors] if edges is None else [edges.indptr, edges.indices, edges.data]:
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _read(request: Request) -> tuple[Columns, Rows, sparse.csr_array | None]:
    """A graph without features gets rows of no columns."""
    has_features = request.X is not None or request.estimator != "EGAE"
    one_hot, has_edges = request.parameters["one_hot"], request.adjacency is not None
    rows = feature_rows(request.X, one_hot, has_edges) if has_features else None
    edges = optional_adjacency(request.adjacency, request.edge_weight, None if rows is None else len(rows))
    if rows is None:
        if edges is None or not edges.nnz:
            raise ValueError("EGAE needs features in X, or an adjacency with at least one edge")
        rows = Rows(np.empty((edges.shape[0], 0), np.float32))
    columns = Columns.fit(rows, one_hot, request.parameters["missing"])
    return columns, columns.align(rows), edges
