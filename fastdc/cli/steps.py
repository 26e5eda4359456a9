"""The steps that `fit` and `predict` share."""

import gc
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import numpy as np

from fastdc.cli.console import Console
from fastdc.io.edges import read_edges
from fastdc.io.reading import read_source
from fastdc.io.source import ReadOptions, Source, as_text
from fastdc.io.writing import check_output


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
    """The data, and the keyword that gives an estimator its graph, if there is one."""
    given = {field.name: getattr(args, field.name, None) for field in fields(ReadOptions)}
    given["header"] = args.header and args.header == "yes"
    options = ReadOptions(**{name: value for name, value in given.items() if value is not None} | more)
    source, graph = None, {}
    if args.data:
        source = read_source(args.data, options)
        console.say(*source.notes)
    if args.edges:
        adjacency, source, notes = read_edges(args.edges, source, args.encoding)
        graph = {"adjacency": adjacency}
        source.notes += notes
        console.say(*notes)
    assert source is not None  # the arguments name one or the other
    if args.output:
        check_output(args.output, source)
    return source, graph


def as_input(source: Source) -> Any:
    """What an estimator takes as X."""
    from fastdc.data.rows import Named

    if source.columns is None:
        return source.matrix if source.matrix.shape[1] else None
    return Named(source.matrix, source.columns, source.categories)


def scores_against(known: Any, labels: np.ndarray) -> str:
    from fastdc import metrics

    accuracy, nmi = metrics.clustering_accuracy(known, labels), metrics.nmi(known, labels)
    return f"ACC {accuracy:.3f}  NMI {nmi:.3f}  precision {metrics.precision(known, labels):.3f}"


def print_scores(source: Source, labels: np.ndarray) -> list[str]:
    """Score against --labels, on the rows that have one. Returns the lines printed."""
    if source.label_column is None:
        return []
    known = np.char.strip(as_text(source.carried[source.label_column]))
    has_label = (known != "") & (known != "nan")
    scores = scores_against(known[has_label], labels[has_label]) if has_label.any() else "no scores"
    line = f"{scores}  (against {source.label_column!r}, on {has_label.sum():,} labelled rows)"
    print(line)
    return [line]
