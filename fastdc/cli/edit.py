"""`fastdc merge`, `split` and `rename`: write a new model from a saved one."""

from argparse import Namespace

from fastdc.cli.console import Console
from fastdc.cli.predict import open_model, read_query
from fastdc.cli.steps import marker_source, write_output, write_summary
from fastdc.model.file import save_model
from fastdc.pipeline.split import split


def run(args: Namespace, console: Console) -> None:
    old = open_model(args.saved)
    if args.command == "split":
        old.catalog.checked(args.cluster)
        source, query = read_query(old, args, console)
        fitted = split(old, None, query, args.cluster, args.clusters, marker_source(source))
        model, changed = (
            fitted.model,
            {args.cluster, *range(len(old.catalog.names), len(fitted.model.catalog.names))},
        )
    elif args.command == "merge":
        model, changed = old.merged(args.numbers), {min(args.numbers)}
    else:
        model, changed = old.renamed(dict(args.names), args.level), set(dict(args.names))
    save_model(model, args.model)
    if args.command == "split" and args.output:
        console.always(
            *write_output(args.output, source, fitted.rows.as_columns(model.catalog.names), fitted.codes)
        )
    if args.summary:
        console.always(*write_summary(args.summary, model.catalog.summary()))
    names = model.catalog.namings[model.catalog.level(getattr(args, "level", None))].names
    console.say(*(f"Cluster {number} is now: {names[number]}" for number in sorted(changed)))
    console.say(f"Wrote {args.model}, which has {len(model.catalog.numbers())} cluster(s).")
