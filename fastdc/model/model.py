"""A fitted model: all that is needed to label new rows, and the account of how it was fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from fastdc.data.columns import Columns
from fastdc.data.rows import NUMBERS_PER_CHUNK, Rows
from fastdc.egae.network import NodeEncoder
from fastdc.graph.adjacency import optional_adjacency, tempered
from fastdc.graph.smoothing import Graph
from fastdc.mdec.network import Stack
from fastdc.model.labeller import Labeller
from fastdc.model.scores import Assessment, as_quantile
from fastdc.runtime.device import Demand, own_torch_state, pick_device
from fastdc.runtime.quota import check_memory
from fastdc.runtime.state_file import storable
from fastdc.start.structure import Structure


class Description(NamedTuple):
    labels: np.ndarray
    confidence: np.ndarray
    outlier_scores: np.ndarray


class Result(NamedTuple):
    """Everything about each row."""

    description: Description
    level_labels: np.ndarray  # (rows, levels)

    def as_columns(self) -> dict[str, np.ndarray]:
        labels, confidence, outlier_scores = self.description
        levels = self.level_labels.T if self.level_labels.shape[1] > 1 else ()
        named = {f"level_{level}": column for level, column in enumerate(levels)}
        return {"cluster": labels, "confidence": confidence, "outlier_score": outlier_scores, **named}


class Query(NamedTuple):
    """New rows, their edges if they have any, and where to work."""

    X: Any
    adjacency: Any = None
    edge_weight: Any = None
    device: str | torch.device = "auto"
    n_jobs: int | None = None


@storable
@dataclass(frozen=True)
class Model:
    estimator: str
    parameters: dict[str, Any]  # as they were given
    resolved: dict[str, Any]
    columns: Columns
    labeller: Labeller
    strangeness: np.ndarray  # the fitted rows' quantiles
    has_given_graph: bool
    selection: dict[str, list[Any]] | None
    history: dict[str, list[float]]
    typical_rows: list[np.ndarray]
    structure: Structure | None = None
    noise_limits: np.ndarray | None = None  # for each cluster, the strangeness above which a row gets -1

    def labels(self, query: Query, level: int | None = None) -> np.ndarray:
        count = len(self.labeller.levels.counts)
        if level is not None and not (isinstance(level, Integral) and -count <= level < count):
            raise ValueError(
                f"level must be from 0 to {count - 1}, as levels_ has {count} entries; got {level!r}"
            )
        if level is None and self.noise_limits is None:
            return self._apply(Labeller.labels, query, 2)
        result = self.assess(query)
        return result.description.labels if level is None else result.level_labels[:, level].astype(np.int64)

    def probabilities(self, query: Query) -> np.ndarray:
        return self._apply(Labeller.probabilities, query, len(self.labeller.centers))

    def codes(self, query: Query) -> np.ndarray:
        return self._apply(Labeller.codes, query, self.labeller.centers.shape[1])

    def assess(self, query: Query) -> Result:
        return self.result(self._apply(Labeller.assess, query, 10))

    def result(self, found: Assessment) -> Result:
        levels = self.labeller.levels
        level_labels = levels.table.astype(np.int16)[found.cells]
        if self.noise_limits is not None:
            level_labels[found.strangeness > self.noise_limits[level_labels[:, levels.chosen]]] = -1
        labels, outlier_scores = (
            level_labels[:, levels.chosen],
            as_quantile(found.strangeness, self.strangeness),
        )
        return Result(Description(labels.astype(np.int64), found.confidence, outlier_scores), level_labels)

    def _apply(self, method: Callable[..., Any], query: Query, numbers_per_row: int) -> Any:
        labeller = self.labeller
        with own_torch_state(query.n_jobs):
            rows, edges = self._read(query)
            check_memory(4 * len(rows) * numbers_per_row, f"the result for {len(rows):,} rows")
            device = pick_device(query.device, rows.matrix, self._demand(rows, edges))
            return method(labeller.to(device), rows, None if edges is None else Graph(edges, device))

    def _read(self, query: Query) -> tuple[Rows, sparse.csr_array | None]:
        encoder, counts = self.labeller.encoder, self.labeller.scaling.counts
        if encoder is None:
            raise ValueError(
                "this EGAE was fitted without features, so it cannot label new nodes; "
                "labels_ holds those of the graph it was fitted on"
            )
        if isinstance(encoder, NodeEncoder):
            if query.X is None:
                raise ValueError("this EGAE was fitted with features, so X cannot be None")
            if query.adjacency is None and self.has_given_graph:
                raise ValueError(
                    "this EGAE was fitted on a graph: pass adjacency= with the edges among X's rows"
                )
        rows = self.columns.align(query.X, self.estimator, counts.genes.numpy() if counts else None)
        edges = optional_adjacency(query.adjacency, query.edge_weight, len(rows))
        return rows, tempered(edges) if edges is not None and self.resolved["init"] == "smoothing" else edges

    def _demand(self, rows: Rows, edges: sparse.csr_array | None) -> Demand:
        encoder = self.labeller.encoder
        if isinstance(encoder, Stack):
            return labelling_demand(
                rows, self.resolved["n_components"], sum(map(torch.numel, encoder.parameters))
            )
        n_links = 0 if edges is None else len(rows) + edges.nnz
        return graph_demand(len(rows), n_links, self.labeller.centers.shape[1], self.resolved["n_hops"])


def labelling_demand(rows: Rows, n_components: int, n_weights: int) -> Demand:
    """Sparse rows are projected on the CPU wherever the network runs."""
    projection = 0 if rows.is_sparse else rows.n_columns * n_components
    return Demand(len(rows) * (projection + n_weights), 4 * n_weights + 32 * NUMBERS_PER_CHUNK)


def graph_demand(n_nodes: int, n_links: int, width: int, n_products: int) -> Demand:
    return Demand(n_products * n_links * width, 24 * n_links + 16 * n_nodes * width)
