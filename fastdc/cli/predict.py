"""`fastdc predict`: assign new rows to a saved model's clusters."""

from argparse import Namespace

from fastdc.cli.console import Console
from fastdc.cli.steps import as_input, collector_paused, print_scores, read_inputs
from fastdc.io.formats import TABLES, input_format, output_format
from fastdc.io.writing import write_labels


def run(args: Namespace, console: Console) -> None:
    with collector_paused():
        from fastdc.model.file import load_model
        from fastdc.model.model import Query

        model = load_model(args.model)
    if args.edges and model.estimator != "EGAE":
        raise ValueError(f"{args.model} was fitted without a graph, so it takes no --edges")
    names, encoded = model.columns.names or (), list(model.columns.levels)
    is_table = input_format(args.data) in TABLES
    source, graph = read_inputs(
        args,
        console,
        is_prediction=True,
        model_columns=names,
        model_decimal=model.columns.decimal,
        one_hot=encoded if encoded and is_table else None,
        allow_gaps=model.parameters["missing"] == "mean",
    )
    X = as_input(source)
    if not source.has_header and not set(names) <= set(source.columns or ()):
        X = source.matrix
    if names and X is source.matrix:
        console.always("The columns have no names, so they are taken in the model's order.")
    found = model.assess(Query(X, **graph))
    embedding = model.codes(Query(X, **graph)) if output_format(args.output) == "h5ad" else None
    console.always(*write_labels(args.output, source, found.as_columns(), embedding))
    print_scores(source, found.description.labels)
    console.say(f"Wrote {len(found.description.labels):,} rows to {args.output}.")
