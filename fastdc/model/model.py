"""A fitted model: all that is needed to label new rows, and the account of how it was fitted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from fastdc.data.columns import Columns
from fastdc.data.raw import as_raw
from fastdc.data.rows import NUMBERS_PER_CHUNK, Rows
from fastdc.data.tags import Tags
from fastdc.egae.network import NodeEncoder
from fastdc.features.embedder import Embedder
from fastdc.graph.adjacency import tempered
from fastdc.graph.smoothing import Graph
from fastdc.mdec.network import Stack
from fastdc.model.catalog import Catalog
from fastdc.model.changes import Changes
from fastdc.model.drift import Drift, Inputs, Reference, drift
from fastdc.model.edits import Merge, Split, merged, renamed
from fastdc.model.labeller import Labeller
from fastdc.model.reading import Embedding, Query, Reading, featureless
from fastdc.model.scores import Assessment, as_quantile
from fastdc.runtime.device import Demand, own_torch_state, pick_device
from fastdc.runtime.progress import Progress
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

    def relabelled(self, level_labels: np.ndarray, chosen: int) -> "Result":
        labels = level_labels[:, chosen].astype(np.int64)
        return Result(self.description._replace(labels=labels), level_labels)

    def subset(self, index: np.ndarray | slice) -> "Result":
        return Result(Description(*(part[index] for part in self.description)), self.level_labels[index])

    def spread(self, reading: Reading) -> "Result":
        """With the rows that could not be read, which belong nowhere."""
        parts = map(reading.spread, self.description, (-1, 0, 1))
        return Result(Description(*parts), reading.spread(self.level_labels, -1))

    def as_columns(self, names: list[str]) -> dict[str, Any]:
        labels, confidence, outlier_scores = self.description
        levels = self.level_labels.T if self.level_labels.shape[1] > 1 else ()
        columns = {"cluster": labels, "confidence": confidence, "outlier_score": outlier_scores}
        columns |= {f"level_{level}": column for level, column in enumerate(levels)}
        return columns | {"cluster_name": Tags(names, labels)}


@storable
@dataclass(frozen=True)
class Model:
    estimator: str
    parameters: dict[str, Any]  # as they were given
    resolved: dict[str, Any]
    columns: Columns
    labeller: Labeller
    numbers: np.ndarray  # under which users know the labeller's clusters, before any edit
    catalog: Catalog
    strangeness: np.ndarray  # the fitted rows' quantiles
    reference: Reference
    has_given_graph: bool
    selection: dict[str, list[Any]] | None
    history: dict[str, list[float]]
    structure: Structure | None = None
    noise_limits: np.ndarray | None = (
        None  # for each of its clusters, the strangeness above which a row gets -1
    )
    embedder: Embedder | None = None
    changes: Changes | None = None
    edits: list[Merge | Split] = field(default_factory=list)

    def labels(self, query: Query, level: int | None = None) -> np.ndarray:
        level, reading = self.catalog.level(level), self.read(query)
        if level == self.catalog.chosen and self.noise_limits is None and not self.edits:
            return reading.spread(self.numbers[self._run(Labeller.labels, reading, query, 2)], -1)
        return self.examine(reading, query)[0].spread(reading).level_labels[:, level].astype(np.int64)

    def probabilities(self, query: Query) -> np.ndarray:
        """A column for each number. Outside a split cluster, its parts share its chance by their sizes."""
        reading, count = self.read(query), len(self.catalog.names)
        chances = self._run(Labeller.probabilities, reading, query, count)
        if not np.array_equal(self.numbers, np.arange(count)):
            own, chances = chances, np.zeros((len(chances), count), np.float32)
            chances[:, self.numbers] = own
        if self.edits:
            self.examine(reading, query, chances)
        return reading.spread(chances, 0)

    def codes(self, query: Query) -> np.ndarray:
        reading = self.read(query)
        return reading.spread(self._run(Labeller.codes, reading, query, self.labeller.centers.shape[1]), 0)

    def assess(self, query: Query) -> Result:
        reading = self.read(query)
        return self.examine(reading, query)[0].spread(reading)

    def assess_with_drift(self, query: Query) -> tuple[Result, Drift]:
        reading = self.read(query)
        result, found = self.examine(reading, query)
        verdict = drift(*self.evidence(reading, found), self.reference)
        if self.noise_limits is not None:
            verdict = verdict._replace(n_nowhere=int((result.description.labels < 0).sum()))
        return result.spread(reading), verdict

    def merged(self, clusters: Iterable[Any]) -> "Model":
        catalog, edit = merged(self.catalog, clusters)
        return replace(self, catalog=catalog, edits=[*self.edits, edit])

    def renamed(self, names: Mapping[Any, Any], level: int | None = None) -> "Model":
        return replace(self, catalog=renamed(self.catalog, names, level))

    def examine(
        self, reading: Reading, query: Query, chances: np.ndarray | None = None, keep_codes: bool = False
    ) -> tuple[Result, Assessment]:
        """Of the usable rows. The edits are also made in `chances`, which has a column for each number."""
        found = self._run(partial(Labeller.assess, keep_codes=keep_codes), reading, query, 10)
        result, chosen = self.result(found), self.catalog.chosen
        level_labels, confidence = result.level_labels, result.description.confidence
        for edit in self.edits:
            if isinstance(edit, Merge):
                level_labels = edit.applied(level_labels)
                if chances is not None:
                    total, chances[:, edit.numbers] = chances[:, edit.numbers].sum(axis=1), 0
                    chances[:, edit.numbers[0]] = total
                continue
            members = np.flatnonzero(level_labels[:, chosen] == edit.number)
            shares = np.tile(edit.shares, (0 if chances is None else len(chances), 1))
            if len(members):
                part, inner = reading.subset(members), replace(self, labeller=edit.labeller)
                within = inner._run(Labeller.assess, part, query, 10)
                level_labels[members] = edit.paths[edit.labeller.levels.clusters(within.cells)]
                confidence[members] *= within.confidence
                if chances is not None:
                    shares[members] = inner._run(Labeller.probabilities, part, query, len(edit.shares))
            if chances is not None:
                chances[:, edit.paths[:, chosen]] = chances[:, [edit.number]] * shares
        return result.relabelled(level_labels, chosen), found

    def evidence(self, reading: Reading, found: Assessment) -> tuple[np.ndarray, np.ndarray, Inputs]:
        """What the reference compares with the fitted rows."""
        scaling, rows = self.labeller.scaling.meeting(reading.rows)
        return found.strangeness, self.labeller.levels.clusters(found.cells), partial(scaling.rows_at, rows)

    def result(self, found: Assessment) -> Result:
        """Before any edit."""
        levels = self.labeller.levels
        level_labels = levels.numbered(self.numbers).astype(self.catalog.label_type)[found.cells]
        if self.noise_limits is not None:
            level_labels[found.strangeness > self.noise_limits[levels.clusters(found.cells)]] = -1
        labels = level_labels[:, levels.chosen].astype(np.int64)
        outlier_scores = as_quantile(found.strangeness, self.strangeness)
        return Result(Description(labels, found.confidence, outlier_scores), level_labels)

    def read(self, query: Query) -> Reading:
        counts, embedding = self.labeller.scaling.counts, query.embedding
        raw = (
            None
            if self.columns.levels
            else as_raw(query.X, bool(self.embedder and self.embedder.kind == "text"))
        )
        if self.labeller.encoder is None:
            return Reading.of(self.columns, featureless(query), None, query)
        if query.X is None:
            raise ValueError(f"this {self.estimator} was fitted with features, so X cannot be None")
        if raw is None:
            rows = self.columns.align(query.X, self.estimator, counts.genes.numpy() if counts else None)
            return Reading.of(self.columns, rows, None, query)
        if self.embedder is None:
            raise ValueError(f"this {self.estimator} was fitted on numbers, but X holds {raw.kind}s")
        if not (embedding and embedding.raw == raw and embedding.embedder.reads_as(self.embedder)):
            with own_torch_state(query.n_jobs):
                result = self.embedder.apply(raw, query.device, Progress(self.parameters["verbose"]))
            embedding = Embedding(raw, self.embedder, result)
        return Reading.of(self.columns, Rows(embedding.result.matrix), embedding, query)

    def _run(self, method: Callable[..., Any], reading: Reading, query: Query, numbers_per_row: int) -> Any:
        labeller, edges = self.labeller, reading.edges
        if labeller.encoder is None:
            raise ValueError(
                "this EGAE was fitted without features, so it cannot label new nodes; "
                "labels_ holds those of the graph it was fitted on"
            )
        if isinstance(labeller.encoder, NodeEncoder) and edges is None and self.has_given_graph:
            raise ValueError("this EGAE was fitted on a graph: pass adjacency= with the edges among X's rows")
        with own_torch_state(query.n_jobs):
            check_memory(
                4 * len(reading.rows) * numbers_per_row, f"the result for {len(reading.rows):,} rows"
            )
            scaling, rows = labeller.scaling.meeting(reading.rows)
            device = pick_device(query.device, rows.matrix, self._demand(rows, edges))
            edges = tempered(edges) if edges is not None and self.resolved["init"] == "smoothing" else edges
            graph = None if edges is None else Graph(edges, device)
            return method(replace(labeller, scaling=scaling).to(device), rows, graph)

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
