"""Each cluster's number and name: from its rows, from the seeds, or from a previous model."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from fastdc.data.rows import Named, as_rows
from fastdc.data.tags import Tags
from fastdc.features.scaling import Scaling
from fastdc.io.annotated import holds_counts
from fastdc.model.catalog import Catalog
from fastdc.model.changes import Changes, carry_over
from fastdc.model.model import Model
from fastdc.model.naming import Evidence, name_clusters
from fastdc.model.reading import Reading
from fastdc.pipeline.setup import Table


def cluster_numbers(
    table: Table, previous: Model | None, labels: np.ndarray, count: int
) -> tuple[np.ndarray, Changes | None]:
    """For each of the labeller's clusters. Where the classes are cluster numbers, they are used."""
    numbers = np.arange(count)
    if previous is not None and table.past is not None:
        old = previous.catalog
        return carry_over(*table.past, labels.astype(np.int64), old.numbers(), len(old.names))
    classes = class_names(table.seeds, labels)
    if all(
        name.isdecimal() and str(int(name)) == name and int(name) < len(numbers) for name in classes.values()
    ):
        wanted = [int(name) for name in classes.values()]
        numbers[np.setdiff1d(numbers, [*classes])] = np.setdiff1d(numbers, wanted)
        numbers[[*classes]] = wanted
    return numbers, None


def class_names(seeds: Tags | None, labels: np.ndarray) -> dict[int, str]:
    """For the clusters that hold the seeds. Training may have moved a few of those, or lost a cluster."""
    if seeds is None:
        return {}
    known = np.flatnonzero((seeds.codes >= 0) & (labels >= 0))
    shape = labels.max() + 1, len(seeds.names)
    shared = sparse.coo_array((np.ones(len(known)), (labels[known], seeds.codes[known])), shape).toarray()
    pairs = zip(*linear_sum_assignment(-shared), strict=True)
    return {int(cluster): seeds.names[code] for cluster, code in pairs if shared[cluster, code]}


def with_names(
    catalog: Catalog, evidence: Evidence, level_labels: np.ndarray, only: list[int] | None = None
) -> Catalog:
    """Names and marks from the rows. With `only`, just for those clusters and the finer ones inside them."""
    for level, naming in enumerate(name_clusters(evidence, level_labels)):
        if only is not None and level < catalog.chosen:
            continue
        paths = (
            catalog.paths if only is None else catalog.paths[np.isin(catalog.paths[:, catalog.chosen], only)]
        )
        numbers = [number for number in np.unique(paths[:, level]).tolist() if number < len(naming.names)]
        taken = set() if only is None else set(np.delete(catalog.namings[level].names, numbers))
        names = {
            n: f"{naming.names[n]} ({n})" if naming.names[n] in taken - {""} else naming.names[n]
            for n in numbers
        }
        catalog = catalog.named(names, {number: naming.marks[number] for number in numbers}, level)
    return catalog


def with_known_names(catalog: Catalog, table: Table, previous: Model | None, labels: np.ndarray) -> Catalog:
    if previous is not None:
        survivors = np.intersect1d(catalog.numbers(), previous.catalog.numbers()).tolist()
        catalog = catalog.named({number: previous.catalog.names[number] for number in survivors})
    return catalog.named(class_names(table.seeds, labels))


def evidence_of(reading: Reading, scaling: Scaling, expression: Any = None) -> Evidence:
    if reading.embedding is not None:
        raw, usable = reading.embedding.raw, reading.usable
        items = raw.items if isinstance(usable, slice) else [raw.items[row] for row in usable]
        return Evidence(texts=items) if raw.kind == "text" else Evidence(paths=items)
    if expression is not None:
        rows = as_rows(Named(*expression))
        return Evidence(rows, is_counts=holds_counts(rows.matrix))
    evidence = Evidence(reading.rows, reading.columns.groups) if reading.rows.n_columns else Evidence()
    return replace(evidence, is_counts=scaling.kind == "counts", is_words=scaling.kind == "tfidf")
