"""`fastdc predict`: assign new rows to a saved model's clusters."""

from argparse import Namespace

import fastdc
from fastdc.cli.console import Console
from fastdc.cli.steps import as_input, collector_paused, print_scores, read_inputs
from fastdc.io.formats import input_format, output_format
from fastdc.io.writing import write_labels


def run(args: Namespace, console: Console) -> None:
    with collector_paused():
        model = fastdc.load(args.model)
    if args.edges and not isinstance(model, fastdc.EGAE):
        raise ValueError(f"{args.model} was fitted without a graph, so it takes no --edges")
    names, encoded = model._columns.names or (), list(model._columns.levels)
    is_table = input_format(args.data) in ("csv", "parquet")
    source, graph = read_inputs(
        args,
        console,
        model_columns=names,
        one_hot=encoded if encoded and is_table else None,
        allow_gaps=model.missing == "mean",
    )
    X = as_input(source)
    if not source.has_header and not set(names) <= set(source.columns or ()):
        X = source.matrix
    if names and X is source.matrix:
        console.say("The columns have no names, so they are taken in the model's order.")
    found = model.describe(X, **graph)
    results = {"cluster": found.labels, "confidence": found.confidence, "outlier_score": found.outlier_scores}
    embedding = model.transform(X, **graph) if output_format(args.output) == "h5ad" else None
    console.always(*write_labels(args.output, source, results, embedding))
    print_scores(source, found.labels)
    console.say(f"Wrote {len(found.labels):,} rows to {args.output}.")
