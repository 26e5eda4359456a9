"""The steps that `fit` and `predict` share."""

import gc
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from fastdc.cli.console import Console
from fastdc.data.tags import Tags
from fastdc.io.annotated import expression_of
from fastdc.io.edges import read_edges
from fastdc.io.reading import read_source
from fastdc.io.source import ReadOptions, Source, as_text
from fastdc.io.writing import check_output, write_labels, write_table


@contextmanager
def collector_paused() -> Iterator[None]:
    """Importing torch makes no garbage, yet the search for it takes a fifth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def read_inputs(args: Namespace, console: Console, **more: Any) -> tuple[Source, dict[str, Any]]:
    """The data, and the keywords that give an estimator its graph or its batches."""
    given = {field.name: getattr(args, field.name, None) for field in fields(ReadOptions)}
    given |= {name: given[name] and given[name] == "yes" for name in ("header", "edge_header", "bipartite")}
    given["has_edges"] = args.edges is not None
    options = ReadOptions(**{name: value for name, value in given.items() if value is not None} | more)
    source, graph = read_source(args.data, options) if args.data else None, dict[str, Any]()
    if args.edges:
        graph["adjacency"], source = read_edges(args.edges, source, options)
    assert source is not None  # the arguments name one or the other
    if source.batch_column:
        graph["batch"] = as_text(source.carried[source.batch_column])
    console.say(*source.notes)
    console.always(*source.doubts)
    if args.output:
        check_output(args.output, source)
    return source, graph


def as_input(source: Source) -> Any:
    """What an estimator takes as X."""
    from fastdc.data.rows import Named

    if source.raw is not None:
        return source.raw
    if not (source.matrix.shape[1] or source.categories):
        return None
    return (
        source.matrix if source.columns is None else Named(source.matrix, source.columns, source.categories)
    )


def marker_source(source: Source) -> tuple[Any, list[str]] | None:
    """The genes of an .h5ad file whose clusters come from one of its representations."""
    return None if source.annotated is None or source.columns else expression_of(source.annotated)


def write_output(path: Path, source: Source, results: dict[str, Any], embedding: Any) -> list[str]:
    """`write_labels`, but a fit's work outlives a failure that no earlier check could foresee."""
    try:
        return write_labels(path, source, results, embedding)
    except Exception as error:
        rescue = Path(tempfile.mkdtemp(prefix="fastdc-")) / "labels.csv"
        write_labels(rescue, source, results)
        raise ValueError(f"cannot write {path}: {error}; the labels are saved in {rescue}") from error


def write_summary(path: Path, summary: dict[str, Any]) -> list[str]:
    rows = np.arange(len(summary["cluster"]))
    columns = {
        name: Tags(cells, rows) if isinstance(cells, list) else cells for name, cells in summary.items()
    }
    return write_table(path, {}, columns)


def scores_against(known: Any, labels: np.ndarray) -> str:
    from fastdc import metrics

    accuracy, nmi = metrics.clustering_accuracy(known, labels), metrics.nmi(known, labels)
    return f"ACC {accuracy:.3f}  NMI {nmi:.3f}  precision {metrics.precision(known, labels):.3f}"


def print_scores(source: Source, labels: np.ndarray) -> list[str]:
    """Score against --labels, on the rows that have one. Returns the lines printed."""
    if source.label_column is None:
        return []
    codes = {"": 0, "nan": 0}
    texts = as_text(source.carried[source.label_column])
    known = np.array([codes.setdefault(text.strip(), len(codes)) for text in texts])
    has_label = known > 0
    scores = scores_against(known[has_label], labels[has_label]) if has_label.any() else "no scores"
    line = f"{scores}  (against {source.label_column!r}, on {has_label.sum():,} labelled rows)"
    print(line)
    return [line]
