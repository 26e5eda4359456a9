"""What a call of `fit` was given, read and checked."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastdc.data.columns import Columns, feature_rows
from fastdc.data.raw import as_raw
from fastdc.data.rows import Rows
from fastdc.data.tags import Tags, read_batches, read_seeds
from fastdc.features.embedder import Embedder
from fastdc.io.source import listed
from fastdc.model.model import Model
from fastdc.model.reading import Embedding, Query, Reading, featureless
from fastdc.runtime.progress import Progress
from fastdc.start.comparison import Comparison


@dataclass(frozen=True)
class Groundwork:
    """What a fit passes on to `recluster`, `split` and the report. No file holds it."""

    stages: dict[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    n_rows: int = 0
    neighbors: np.ndarray | None = None  # the graph that was given, in either form
    edges: sparse.csr_array | None = None
    batches: Tags | None = None  # of the usable rows, as the seeds are
    seeds: Tags | None = None
    embedding: Embedding | None = None


@dataclass(frozen=True)
class Request:
    """One call of `fit`."""

    estimator: str
    parameters: dict[str, Any]
    X: Any
    neighbors: Any = None
    adjacency: Any = None
    edge_weight: Any = None
    batch: Any = None
    seeds: Any = None
    previous: Model | None = None
    expression: tuple[Any, list[str]] | None = None  # and its genes, to name the clusters of components
    checkpoint: str | os.PathLike[str] | None = None
    callback: Callable[[int, np.ndarray], None] | None = None
    earlier: Groundwork = field(default_factory=Groundwork)

    @property
    def query(self) -> Query:
        where = self.parameters["device"], self.parameters["n_jobs"]
        return Query(self.X, self.adjacency, self.edge_weight, self.batch, *where, self.earlier.embedding)


class Past(NamedTuple):
    """What a previous model makes of each usable row."""

    labels: np.ndarray
    comparison: Comparison  # of the training rows


def read(request: Request) -> Reading:
    parameters, query, embedding = request.parameters, request.query, None
    name, previous = parameters["encoder"] and os.fspath(parameters["encoder"]), request.previous
    raw = None if parameters["one_hot"] else as_raw(request.X, expects_text=name is not None)
    if raw is not None:
        for values, reader in ((request.batch, read_batches), (request.seeds, read_seeds)):
            if values is not None:  # a mistake here should not wait for the embedding
                reader(values, len(raw))
        if previous is not None and previous.embedder is None:
            raise ValueError(f"previous was fitted on numbers, but X holds {raw.kind}s")
        name = previous.embedder.name if not name and previous and previous.embedder else name
        embedding = query.embedding
        if not (embedding and embedding.raw == raw and name in (None, embedding.embedder.name)):
            progress = Progress(parameters["verbose"])
            embedding = Embedding(raw, *Embedder.fit(raw, name, query.device, progress))
        rows = Rows(embedding.result.matrix)
    elif name is not None:
        raise ValueError("encoder is for texts and pictures, so X must be a list of strings or of paths")
    elif request.X is None and request.estimator == "EGAE":
        rows = featureless(query)
    else:
        rows = feature_rows(request.X, parameters["one_hot"], request.adjacency is not None)
    columns = Columns.fit(rows, parameters["one_hot"], parameters["missing"])
    return Reading.of(columns, columns.align(rows), embedding, query)


def read_past(request: Request, reading: Reading, sample: Rows) -> Past | None:
    if (previous := request.previous) is None:
        return None
    if previous.labeller.encoder is None:
        raise ValueError("previous was fitted without features, so it cannot tell which nodes were its own")
    _check_same_columns(previous, reading)
    query = request.query._replace(embedding=reading.embedding)
    if previous.labeller.scaling.batches is None:
        query = query._replace(batch=None)
    elif query.batch is None:
        query = query._replace(batch="(all rows)")
    if previous.estimator != "EGAE":
        query = query._replace(adjacency=None, edge_weight=None)
    theirs = previous.read(query)
    result, found = previous.examine(theirs, query)
    labels = theirs.spread(result.description.labels, -1)[reading.usable]
    if labels.max() < 0:
        raise ValueError("none of X's rows belongs to a cluster of previous; fit without it")
    trained = sample.places
    # A text that the old vocabulary cannot read has no label, so any row can stand in for it.
    places = theirs.spread(np.arange(len(theirs.rows)), 0)[reading.places(trained)]
    comparison = previous.reference.compare(*previous.evidence(theirs, found), places)
    return Past(labels, replace(comparison, rows=trained))


def _check_same_columns(previous: Model, reading: Reading) -> None:
    """A model of counts checks its genes itself, since a few may be missing from any sample."""
    old, new = previous.columns, reading.columns
    if reading.embedding is not None:
        return
    if old.names is None or new.names is None:
        if old.count != new.count:
            raise ValueError(
                f"previous was fitted on other columns: it has {old.count}, and X has {new.count}"
            )
    elif not previous.labeller.scaling.counts and (
        odd := sorted({*old.names, *old.levels} ^ {*new.names, *new.levels})
    ):
        raise ValueError(f"previous was fitted on other columns: only one of it and X has {listed(odd)}")
