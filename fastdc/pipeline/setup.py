"""Everything before the first stage: the input is read and checked, and the job is set up."""

import hashlib
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from fastdc.data.order import Census, take_census
from fastdc.data.rows import Rows
from fastdc.data.tags import Tags, read_seeds, spread_within
from fastdc.graph.given import read_neighbors
from fastdc.model.reading import Reading
from fastdc.pipeline.config import Config, configure
from fastdc.pipeline.limits import check_shape, checked_demand
from fastdc.pipeline.parameters import MAX_CLUSTERS
from fastdc.pipeline.reading import Past, Request, read_past
from fastdc.runtime.checkpoint import Checkpoint
from fastdc.runtime.device import has_fast_bfloat16
from fastdc.runtime.job import Job
from fastdc.runtime.progress import Progress
from fastdc.runtime.ranks import join_ranks

_SAME_RESULT = ("verbose", "n_jobs", "device", "distributed")
_COMPARED_ROWS = 100_000  # between ranks


class Table(NamedTuple):
    """The checked input."""

    reading: Reading
    sample: Rows  # the rows to train on
    fingerprint: str
    neighbors: np.ndarray | None
    seeds: Tags | None
    past: Past | None

    @property
    def rows(self) -> Rows:
        return self.reading.rows

    @property
    def edges(self) -> sparse.csr_array | None:
        return self.reading.edges

    @property
    def has_graph(self) -> bool:
        return self.neighbors is not None or self.edges is not None

    @property
    def graph_digest(self) -> str:
        edges = self.edges
        return _digest(*([self.neighbors] if edges is None else [edges.indptr, edges.indices, edges.data]))

    @property
    def guidance_digest(self) -> str:
        return _digest(self.seeds and self.seeds.codes, self.past and self.past.labels)


def set_up(request: Request, reading: Reading) -> tuple[Table, Config, Job]:
    parameters, earlier, is_egae = request.parameters, request.earlier, request.estimator == "EGAE"
    rows, edges, count = reading.rows, reading.edges, parameters["n_clusters"]
    check_shape(rows, count)
    seeds = (
        None if request.seeds is None else read_seeds(request.seeds, reading.n_given).subset(reading.usable)
    )
    has_graph = request.neighbors is not None or edges is not None
    demand = checked_demand(rows, edges, configure(request.estimator, parameters, rows, has_graph))

    is_shared = parameters.get("distributed", False)
    ranks, device = join_ranks(parameters["device"], rows.matrix, demand, is_shared)
    if ranks.size > 1:
        ranks.check_same(f"{len(rows)} {take_census(rows.spread(_COMPARED_ROWS)).fingerprint}", "rows")
    census, graph = take_census(rows, ranks), request.neighbors
    if (
        count != "auto"
        and not (edges is not None and edges.nnz)
        and (found := census.n_distinct(count)) < count
    ):
        raise ValueError(f"X has {found} distinct rows, fewer than n_clusters={count}")
    if earlier.fingerprint == census.fingerprint and earlier.n_rows == len(rows):
        graph, seeds = earlier.neighbors if graph is None else graph, seeds or earlier.seeds
        rows = replace(rows, batches=rows.batches or earlier.batches)
    reading, seeds = replace(reading, rows=rows), _checked(seeds, count)
    if seeds or request.previous:
        parameters = parameters | {"init": "smoothing" if is_egae else "graph"}
    config = configure(request.estimator, parameters, rows, has_graph or graph is not None)
    neighbors = None if graph is None else read_neighbors(graph, len(rows), max(config.graph.count, 1))
    sample = rows if is_egae else rows.subset(_sample(census, config.n_samples, seeds))
    table = Table(reading, sample, census.fingerprint, neighbors, seeds, read_past(request, reading, sample))

    state = parameters["random_state"]
    state = int(state.randint(2**31)) if isinstance(state, np.random.RandomState) else state
    identity = {name: value for name, value in config.values.items() if name not in _SAME_RESULT}
    identity |= {"rows": census.fingerprint, "graph": table.graph_digest, "processes": ranks.size}
    batches = rows.batches and (rows.batches.names, _digest(rows.batches.codes))
    identity |= {"batch": batches, "seeds or previous": table.guidance_digest}
    checkpoint = Checkpoint(request.checkpoint, identity | {"random_state": state}, ranks, earlier.stages)
    # One number, from which all of a fit's randomness follows. Global states stay untouched.
    fresh = np.random.default_rng().integers(2**31)
    seed = checkpoint.once(f"seed {state}", lambda: int(fresh if state is None else state))
    precision = parameters.get("precision", "float32")
    bfloat16 = has_fast_bfloat16(device) if precision == "auto" else precision == "bfloat16"
    progress = Progress(parameters["verbose"] if ranks.is_first else False)
    job = Job(seed, device, torch.Generator(device), bfloat16, ranks, checkpoint, progress)
    sampled = len(rows) if len(sample) == len(rows) else _digest(sample.row_order)
    return (
        table,
        config,
        job.under(census.fingerprint, reading.columns.levels, batches, seed, sampled, is_egae),
    )


def _checked(seeds: Tags | None, n_clusters: int | str) -> Tags | None:
    if seeds is None or not seeds.names:
        return None
    if isinstance(n_clusters, str) and len(seeds.names) > MAX_CLUSTERS:
        raise ValueError(f"seeds has {len(seeds.names):,} classes; the limit is {MAX_CLUSTERS:,}")
    if not isinstance(n_clusters, str) and len(seeds.names) > n_clusters:
        raise ValueError(f"seeds has {len(seeds.names):,} classes, more than n_clusters={n_clusters}")
    return seeds


def _sample(census: Census, count: int, seeds: Tags | None) -> np.ndarray:
    """Evenly spaced rows. Seeds are added to them, up to half as many again."""
    if seeds is None or len(census.keys) <= count:
        return census.spread(count)
    known, n_classes = census.in_order(np.flatnonzero(seeds.codes >= 0)), len(seeds.names)
    quotas = np.full(n_classes, max(count // (2 * n_classes), 1))
    return census.in_order(np.union1d(census.spread(count), known[spread_within(seeds.codes[known], quotas)]))


def _digest(*arrays: Any) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(b"-" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()
