"""Input as a model takes it: rows of numbers, with their edges and batches beside them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from fastdc.data.columns import Columns
from fastdc.data.raw import Raw
from fastdc.data.rows import Rows
from fastdc.data.tags import read_batches
from fastdc.features.embedder import Embedded, Embedder
from fastdc.graph.adjacency import optional_adjacency


class Embedding(NamedTuple):
    """Embedding takes far longer than a fit, so it is kept for whatever is next done with the same items."""

    raw: Raw
    embedder: Embedder
    result: Embedded


class Query(NamedTuple):
    """Rows, what the user gave with them, and where to work."""

    X: Any
    adjacency: Any = None
    edge_weight: Any = None
    batch: Any = None
    device: str | torch.device = "auto"
    n_jobs: int | None = None
    embedding: Embedding | None = None  # an earlier one, used if it is of the same items


@dataclass(frozen=True)
class Reading:
    """`rows` leave out the empty texts and the unreadable pictures. The rest of a fit never sees those."""

    columns: Columns
    rows: Rows
    given_edges: sparse.csr_array | None = None
    embedding: Embedding | None = None

    @classmethod
    def of(cls, columns: Columns, rows: Rows, embedding: Embedding | None, query: Query) -> "Reading":
        reading = cls(columns, rows, None, embedding)
        edges = optional_adjacency(query.adjacency, query.edge_weight, reading.n_given)
        if query.batch is not None:
            rows = replace(rows, batches=read_batches(query.batch, reading.n_given).subset(reading.usable))
        return replace(reading, rows=rows, given_edges=edges)

    @property
    def n_given(self) -> int:
        return len(self.embedding.raw) if self.embedding else len(self.rows)

    @cached_property
    def usable(self) -> np.ndarray | slice:
        """Where `rows` lie among those that were given."""
        if self.embedding is None or self.n_given == len(self.rows):
            return slice(None)
        return np.flatnonzero(self.embedding.result.is_usable)

    @cached_property
    def edges(self) -> sparse.csr_array | None:
        if self.given_edges is None or isinstance(self.usable, slice):
            return self.given_edges
        return self.given_edges[self.usable][:, self.usable]

    def spread(self, values: np.ndarray, blank: float) -> np.ndarray:
        """From a value for each of `rows` to one for each row that was given."""
        if isinstance(self.usable, slice):
            return values
        spread = np.full((self.n_given, *values.shape[1:]), blank, values.dtype)
        spread[self.usable] = values
        return spread

    def places(self, index: np.ndarray) -> np.ndarray:
        """From numbers among `rows` to numbers among the rows that were given."""
        return index if isinstance(self.usable, slice) else self.usable[index]

    def subset(self, index: np.ndarray) -> "Reading":
        """Some of `rows` as a table of their own, with the edges among them."""
        rows, edges = self.rows, self.edges
        places = index if rows.row_order is None else rows.row_order[index]
        batches = rows.batches and rows.batches.subset(places)
        part = replace(rows, matrix=rows.matrix[places], row_order=None, batches=batches)
        return Reading(self.columns, part, None if edges is None else edges[index][:, index])


def featureless(query: Query) -> Rows:
    """Rows of no columns, one for each node."""
    edges = optional_adjacency(query.adjacency, query.edge_weight, None)
    if edges is None or not edges.nnz:
        raise ValueError("EGAE needs features in X, or an adjacency with at least one edge")
    return Rows(np.empty((edges.shape[0], 0), np.float32))
