"""Score fastdc on every set of the suite, with K and without: `python -m bench.suite`."""

import argparse
import ast
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from bench import datasets
from bench.suite import sets
from bench.suite.runs import MODES, run_set
from bench.suite.tables import table


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.suite", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    add("--only", nargs="+", help="kinds, sets, 'core', 'tune' or 'check'")
    add("--modes", nargs="+", choices=MODES, default=list(MODES))
    add("--seeds", nargs="+", type=int, default=[10, 11, 12], help="the rules were tuned on seeds 0 to 2")
    add(
        "--set",
        nargs="+",
        default=[],
        metavar="NAME=VALUE",
        help="parameters, or other entries of the preset",
    )
    add("--peers", action="store_true", help="also run the peers, on the first seed")
    add("--jobs", type=int, default=1, help="sets to run at once, each on one thread; 1 uses all threads")
    add("--save", type=Path, default=Path("build/suite/last.jsonl"), help="where to keep this run")
    add("--show", type=Path, help="print a saved run, and run nothing")
    add("--against", type=Path, help="a saved run: print the change from it, ± its standard error")
    add("--figures", nargs="+", default=["ari"], help="fields of a saved run, such as acc, start or found")
    add("--by-set", action="store_true", help="add a line for each set")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    saved = pd.read_json(options.against, lines=True) if options.against else None
    runs = pd.read_json(options.show, lines=True) if options.show else measure(options)
    for figure in options.figures:
        earlier = saved if saved is not None and figure in saved else None
        print(f"{figure}\n\n{table(runs, earlier, figure, options.by_set)}\n")


def measure(options: argparse.Namespace) -> pd.DataFrame:
    def is_wanted(entry: sets.Entry) -> bool:
        is_core = entry.kind in sets.CORE_KINDS
        names = {entry.kind, entry.name, *(("core", entry.half) if is_core else ())}
        return not options.only or bool(names & set(options.only))

    parameters = {name: _value(text) for name, _, text in (item.partition("=") for item in options.set)}
    parameters |= {"n_jobs": 1} if options.jobs > 1 else {}
    found = Parallel(options.jobs, batch_size=1)(
        delayed(run_set)(entry, options.data, options.seeds, options.modes, parameters, options.peers)
        for entry in filter(is_wanted, sets.listing(options.data))
    )
    runs = pd.DataFrame([run for of_set in found for run in of_set])
    options.save.parent.mkdir(parents=True, exist_ok=True)
    runs.to_json(options.save, orient="records", lines=True)
    return runs


def _value(text: str) -> object:
    return text if text.isalpha() and text not in ("True", "False") else ast.literal_eval(text)


if __name__ == "__main__":
    main()
