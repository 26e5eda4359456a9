"""A short name for every cluster at every level, and a line on what marks it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from fastdc.data.columns import Group
from fastdc.data.rows import Rows
from fastdc.model.naming.clusters import Clusters, Description
from fastdc.model.naming.columns import are_genes, are_words, telling_columns
from fastdc.model.naming.file_names import describe_paths
from fastdc.model.naming.markers import describe_genes
from fastdc.model.naming.texts import describe_texts, describe_word_counts
from fastdc.model.naming.traits import describe_table
from fastdc.runtime.state_file import storable


@dataclass(frozen=True)
class Evidence:
    """What the user gave, in the user's own units."""

    rows: Rows | None = None
    groups: Sequence[Group] = ()
    texts: Sequence[str] | None = None
    paths: Sequence[Path] | None = None
    is_counts: bool = False
    is_words: bool = False


@storable
@dataclass(frozen=True)
class Naming:
    """One level, by cluster number. A number that no row has gets two empty strings."""

    names: list[str]
    marks: list[str]


def name_clusters(evidence: Evidence, level_labels: np.ndarray) -> list[Naming]:
    """A naming for each column of `level_labels`, which are nested and go from coarse to fine."""
    clusters = Clusters.of(level_labels)
    kinds = list(_descriptions(evidence, clusters)) if clusters.cell_sizes.any() else []
    return [_naming(level.sizes, [kind[at] for kind in kinds]) for at, level in enumerate(clusters.levels)]


def _descriptions(evidence: Evidence, clusters: Clusters) -> Iterator[list[list[Description]]]:
    """By level and cluster, from each kind of evidence that there is. Earlier kinds name first."""
    if evidence.texts is not None:
        yield describe_texts(evidence.texts, clusters)
    if evidence.paths is not None:
        yield describe_paths(evidence.paths, clusters)
    if (rows := evidence.rows) is None:
        return
    if are_words(rows, evidence.groups, evidence.is_words):
        yield describe_word_counts(rows, clusters)
    elif are_genes(rows, evidence.groups, evidence.is_counts):
        yield describe_genes(rows, evidence.is_counts, clusters)
    elif columns := telling_columns(rows, evidence.groups):
        yield describe_table(rows, columns, clusters)


def _naming(sizes: np.ndarray, kinds: list[list[Description]]) -> Naming:
    """Larger clusters choose first. The same parts in another order are the same name."""
    names, marks = [""] * len(sizes), [""] * len(sizes)
    taken: set[frozenset[str]] = set()
    for cluster in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
        offers = chain.from_iterable(kind[cluster].names for kind in kinds)
        free = (name for name in offers if name and _parts(name) not in taken)
        names[cluster] = next(free, f"cluster {cluster}")
        marks[cluster] = "; ".join(kind[cluster].marks for kind in kinds if kind[cluster].marks)
        taken.add(_parts(names[cluster]))
    return Naming(names, marks)


def _parts(name: str) -> frozenset[str]:
    return frozenset(name.split(", "))
