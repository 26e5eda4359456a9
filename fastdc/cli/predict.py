"""`fastdc predict`: assign new rows to a saved model's clusters."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from fastdc.cli.console import Console
from fastdc.cli.steps import as_input, collector_paused, print_scores, read_inputs
from fastdc.io.formats import TABLES, input_format, output_format
from fastdc.io.source import Source
from fastdc.io.writing import write_labels

if TYPE_CHECKING:
    from fastdc.model.model import Model
    from fastdc.model.reading import Query


def run(args: Namespace, console: Console) -> None:
    model = open_model(args.saved)
    source, query = read_query(model, args, console)
    found, drift = model.assess_with_drift(query)
    embedding = model.codes(query) if output_format(args.output) == "h5ad" else None
    console.always(*write_labels(args.output, source, found.as_columns(model.catalog.names), embedding))
    (console.always if drift.is_clear else console.say)(drift.message())
    print_scores(source, found.description.labels)
    console.say(f"Wrote {len(found.description.labels):,} rows to {args.output}.")


def open_model(path: Path) -> "Model":
    with collector_paused():
        from fastdc.model.file import load_model

        return load_model(path)


def read_query(model: "Model", args: Namespace, console: Console) -> tuple[Source, "Query"]:
    """The data, read as the model's fit read its own."""
    from fastdc.model.reading import Query

    if args.edges and model.estimator != "EGAE":
        raise ValueError(f"{args.saved} was fitted without a graph, so it takes no --edges")
    columns, is_table = model.columns, input_format(args.data) in TABLES
    names, encoded = columns.names or (), list(columns.levels)
    source, graph = read_inputs(
        args,
        console,
        is_prediction=True,
        model_columns=names,
        model_decimal=columns.decimal,
        one_hot=encoded if encoded and is_table else None,
        allow_gaps=model.parameters["missing"] == "mean",
        text=args.text or (columns.text if is_table else None),
        batch=None if args.batch_name else args.batch or columns.batch,
    )
    X = as_input(source)
    if source.raw is None and not source.has_header and not set(names) <= set(source.columns or ()):
        X = source.matrix
    if names and X is source.matrix:
        console.always("The columns have no names, so they are taken in the model's order.")
    return source, Query(X, **({"batch": args.batch_name} | graph))
