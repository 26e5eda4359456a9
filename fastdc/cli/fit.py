"""`fastdc fit`: read, fit, and write the labels, the model and the report."""

import inspect
import os
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any

import numpy as np

import fastdc
from fastdc.cli.console import Console
from fastdc.cli.steps import as_input, collector_paused, print_scores, read_inputs
from fastdc.io.source import Source, listed
from fastdc.io.writing import write_labels


def run(args: Namespace, console: Console) -> None:
    with collector_paused(), ThreadPoolExecutor(1) as background:
        torch = background.submit(import_module, "torch")  # the readers leave the interpreter idle
        source, graph = read_inputs(args, console, allow_gaps=args.missing == "mean")
        torch.result()
        model = _estimator(args, source, console)
    extra = {"checkpoint": args.checkpoint} if args.checkpoint else {}
    if extra and "checkpoint" not in inspect.signature(model.fit).parameters:
        raise ValueError(f"{type(model).__name__} cannot resume, so it takes no --checkpoint")
    X, used = as_input(source), _describe_columns(source)
    console.say(used)

    started = time.perf_counter()
    model.fit(X, **graph, **extra)
    if int(os.environ.get("RANK", 0)):  # under torchrun, every process ends with the same model
        return
    seconds = time.perf_counter() - started
    sizes = listed([str(size) for size in np.bincount(model.labels_)], most=20)
    console.say(f"Found {model.n_clusters_} cluster(s) in {seconds:.1f} s, with {sizes} rows.")

    if args.model:
        model.save(args.model)
    if args.output:
        results = {
            "cluster": model.labels_,
            "confidence": model.confidence_,
            "outlier_score": model.outlier_scores_,
        }
        console.always(*write_labels(args.output, source, results, model.embedding_))
    scores = print_scores(source, model.labels_)
    if args.report:
        # The id comes first, since the report names rows by it.
        order = sorted(source.carried, key=lambda name: name != source.id_column)
        fastdc.plot.report(
            model,
            X,
            args.report,
            title=(args.data or args.edges).absolute().name,
            row_info={name: source.carried[name] for name in order},
            notes=[used, *source.notes, *scores],
            **graph,
        )
    console.say(f"Wrote {', '.join(str(path) for path in (args.output, args.model, args.report) if path)}.")


def _estimator(args: Namespace, source: Source, console: Console) -> Any:
    model = getattr(fastdc, (args.method or ("egae" if args.edges else "mdec")).upper())(args.clusters)
    known = model.get_params()
    given = {
        "random_state": args.seed,
        "verbose": False if args.quiet else None,
        "preset": args.preset,
        "scale": args.scale,
        "device": args.device,
        "n_jobs": args.threads,
        "missing": args.missing,
        "one_hot": list(source.categories) or None,
    }
    settings = {name: value for name, value in given.items() if value is not None} | dict(args.set or [])
    if unknown := [name for name in settings if name not in known]:
        raise ValueError(
            f"{type(model).__name__} has no parameter {unknown[0]!r}; it has: {', '.join(known)}"
        )
    if source.is_counts and isinstance(model, fastdc.MDEC) and "scale" not in settings:
        settings["scale"] = "counts"
        console.say("The values are counts: normalising for depth, taking log1p and keeping variable genes.")
    return model.set_params(**settings)


def _describe_columns(source: Source) -> str:
    n_rows, n_columns = source.matrix.shape
    names = [*(source.columns or []), *(f"{name} (one-hot)" for name in source.categories)]
    if not names and not n_columns:
        return f"Clustering {n_rows:,} nodes on their edges alone."
    text = f"Clustering {n_rows:,} rows on {len(names) or n_columns:,} column(s)"
    return f"{text}: {listed(names, most=40 if len(names) <= 40 else 10)}." if names else f"{text}."
