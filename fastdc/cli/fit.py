"""`fastdc fit`: read, fit, and write the labels, the model and the report."""

import os
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from typing import Any

from fastdc.cli.console import Console
from fastdc.cli.steps import (
    as_input,
    collector_paused,
    marker_source,
    print_scores,
    read_inputs,
    write_output,
    write_summary,
)
from fastdc.io.source import Source, as_text, listed


def run(args: Namespace, console: Console) -> None:
    with collector_paused(), ThreadPoolExecutor(1) as background:
        torch = background.submit(import_module, "torch")  # the readers leave the interpreter idle
        source, graph = read_inputs(args, console, allow_gaps=args.missing == "mean")
        torch.result()
        from fastdc.model.file import load_model, save_model
        from fastdc.pipeline.fit import fit
        from fastdc.pipeline.reading import Request

    estimator = (args.method or ("egae" if args.edges else "mdec")).upper()
    parameters = _parameters(estimator, args, source, console)
    X, used = as_input(source), _describe_columns(source)
    console.say(used)

    started = time.perf_counter()
    previous = args.previous and load_model(args.previous)
    seeds = as_text(source.carried[source.seeds_column]) if source.seeds_column else None
    request = Request(estimator, parameters, X, seeds=seeds, previous=previous, **graph)
    fitted = fit(replace(request, expression=marker_source(source), checkpoint=args.checkpoint))
    if int(os.environ.get("RANK", 0)):  # under torchrun, every process ends with the same model
        return
    seconds, labels = time.perf_counter() - started, fitted.rows.description.labels
    catalog = fitted.model.catalog
    sizes = catalog.summary()["size"]
    n_noise = len(labels) - sizes.sum()
    console.say(
        f"Found {len(sizes)} cluster(s) in {seconds:.1f} s, with {listed([*map(str, sizes)], most=20)} rows."
    )
    if len(levels := catalog.counts) > 1:
        console.say(f"The levels, from coarse to fine, have {listed([*map(str, levels)])} clusters.")
    if n_noise:
        console.say(f"{n_noise:,} row(s) belong nowhere, and get the cluster -1.")
    if changes := fitted.model.changes:
        console.always(*changes.lines(*(dict(enumerate(one.names)) for one in (catalog, previous.catalog))))

    n_rows, n_trained = fitted.groundwork.n_rows, fitted.model.resolved.get("max_samples")
    if n_trained and n_trained < n_rows:
        console.say(
            f"Trained on a sample of {n_trained:,} rows, then labelled all {n_rows:,}; see max_samples."
        )

    try:
        if args.output:
            console.always(
                *write_output(args.output, source, fitted.rows.as_columns(catalog.names), fitted.codes)
            )
    finally:
        if args.model:
            columns = replace(
                fitted.model.columns,
                decimal=source.decimal,
                text=source.text_column,
                batch=source.batch_column,
            )
            save_model(replace(fitted.model, columns=columns), args.model)
    if args.summary:
        console.always(*write_summary(args.summary, catalog.summary()))
    scores = print_scores(source, labels)
    if args.report:
        from fastdc.estimators.loading import as_estimator
        from fastdc.plot import report

        # The id comes first, since the report names rows by it.
        order = sorted(source.carried, key=lambda name: name != source.id_column)
        report(
            as_estimator(fitted),
            X,
            args.report,
            title=(args.data or args.edges).absolute().name,
            row_info={name: source.carried[name] for name in order},
            notes=[used, *source.notes, *source.doubts, *scores],
            adjacency=graph.get("adjacency"),
        )
    written = args.output, args.model, args.summary, args.report
    console.say(f"Wrote {', '.join(str(path) for path in written if path)}.")


def _parameters(estimator: str, args: Namespace, source: Source, console: Console) -> dict[str, Any]:
    from fastdc.pipeline.parameters import check_parameters, default_parameters

    given = {
        "n_clusters": args.clusters,
        "random_state": args.seed,
        "verbose": False if args.quiet else None,
        "preset": args.preset,
        "scale": args.scale,
        "device": args.device,
        "n_jobs": args.threads,
        "missing": args.missing,
        "encoder": args.encoder,
        "noise": args.noise,
        "one_hot": list(source.categories) or None,
    }
    settings = {name: value for name, value in given.items() if value is not None} | dict(args.set or [])
    check_parameters(estimator, settings)
    if source.is_counts and estimator != "EGAE" and "scale" not in settings:
        settings["scale"] = "counts"
        console.always(
            "The values look like counts: normalising for depth, taking log1p and keeping variable genes."
        )
    return default_parameters(estimator) | settings


def _describe_columns(source: Source) -> str:
    n_rows, n_columns = source.matrix.shape
    if source.raw is not None:
        return f"Clustering {n_rows:,} {'texts' if source.raw.kind == 'text' else 'pictures'}."
    names = [*(source.columns or []), *(f"{name} (one-hot)" for name in source.categories)]
    if not names and not n_columns:
        return f"Clustering {n_rows:,} nodes on their edges alone."
    text = f"Clustering {n_rows:,} rows on {len(names) or n_columns:,} column(s)"
    return f"{text}: {listed(names, most=40 if len(names) <= 40 else 10)}." if names else f"{text}."
