"""The command's speed beside its baselines: `python -m bench.command`.

Every figure but EVoC's and the report's is the wall time of a new process, or of a step inside one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from bench import datasets

PARTS = ("start", "npy", "parquet", "csv", "predict", "report")

# The script that a user would otherwise write, with each step timed.
BY_HAND = """
import json, sys, time
marks = [time.perf_counter()]
import torch
marks.append(time.perf_counter())
import numpy as np
path = sys.argv[1]
if path.endswith(".npy"):
    X = np.load(path)
else:
    if path.endswith(".csv"):
        import duckdb
        table = duckdb.read_csv(path).to_arrow_table()
    else:
        import pyarrow.parquet
        table = pyarrow.parquet.read_table(path)
    X = np.ascontiguousarray(np.array([column.to_numpy() for column in table.columns], np.float32).T)
marks.append(time.perf_counter())
from fastdc import MDEC
marks.append(time.perf_counter())
MDEC(10, random_state=0, verbose=False).fit(X)
marks.append(time.perf_counter())
print('\\n', json.dumps(np.diff(marks).tolist()))
"""


def seconds(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def command(*arguments: object, status: int = 0) -> float:
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-m", "fastdc", *map(str, arguments)], capture_output=True, text=True
    )
    if done.returncode != status:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - started


def show(what: str, measured: float, limit: float, basis: str = "", unit: str = "s") -> None:
    verdict = "yes" if measured <= limit else "**no**"
    print(f"| {what} | {measured:.2f} {unit} | {limit:.2f} {unit} | {verdict} | {basis} |", flush=True)


def start_up() -> None:
    show("`fastdc --help`", min(command("--help") for _ in range(5)), 0.3)
    show("a bad argument", min(command("fit", "a.csv", "-k", "many", status=2) for _ in range(5)), 0.3)


def as_table(X: np.ndarray) -> pa.Table:
    return pa.table({f"x{number}": column for number, column in enumerate(np.ascontiguousarray(X.T))})


def files(X: np.ndarray, folder: Path, formats: list[str]) -> None:
    table = as_table(X)
    np.save(folder / "data.npy", X)
    parquet.write_table(table, folder / "data.parquet")
    csv.write_csv(table, folder / "data.csv")
    command("demo")  # so that no row pays for cold imports
    for name in (f"data.{ending}" for ending in formats):
        script = subprocess.check_output([sys.executable, "-c", BY_HAND, folder / name])
        torch, reader, imports, fit = json.loads(script.splitlines()[-1])  # below DuckDB's progress bar
        measured = command("fit", folder / name, "-k", 10, "-o", folder / "labels.csv")
        basis = f"fit {fit:.2f} + `import torch` {torch:.2f} + reader {reader:.2f} + 1"
        show(
            f"`fastdc fit {name}`",
            measured,
            fit + torch + reader + 1,
            f"{basis}; not counted: `import fastdc.MDEC`, {imports:.2f}",
        )


def report(X: np.ndarray, folder: Path) -> None:
    from evoc import EVoC

    import fastdc

    model = fastdc.MDEC(10, random_state=0, verbose=False).fit(X)
    draw, page = fastdc.plot.report, folder / "report.html"
    ours = seconds(lambda: draw(model, X, page))
    vectors = X.astype(np.float32)
    EVoC(approx_n_clusters=10).fit(vectors[:5000])  # compiles it
    theirs = seconds(lambda: EVoC(approx_n_clusters=10).fit(vectors))
    show(f"the report on {len(X):,} rows", ours, theirs, "warm EVoC on the same rows")
    show("its size", page.stat().st_size / 1e6, 5, unit="MB")


def predict(X: np.ndarray, folder: Path) -> None:
    data, model = folder / "data.npy", folder / "model.safetensors"
    np.save(data, X)
    command("fit", data, "-k", 10, "--model", model)
    script = "import sys, numpy, fastdc; fastdc.load(sys.argv[1]).describe(numpy.load(sys.argv[2]))"
    by_hand = seconds(lambda: subprocess.run([sys.executable, "-c", script, model, data], check=True))
    measured = command("predict", model, data, "-o", folder / "labels.csv")
    show("`fastdc predict`", measured, by_hand, "a script that does the same and writes nothing")


def run(X: np.ndarray, parts: Sequence[str]) -> None:
    print("\n| what | measured | limit | met | the limit's basis |\n|---|---|---|---|---|")
    if "start" in parts:
        start_up()
    with tempfile.TemporaryDirectory() as folder:
        if formats := [part for part in parts if part in ("npy", "parquet", "csv")]:
            files(X, Path(folder), formats)
        if "predict" in parts:
            predict(X, Path(folder))
        if "report" in parts:
            report(X, Path(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, default=datasets.DEFAULT_FOLDER, help="the folder with mnist.npz"
    )
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    args = parser.parse_args()
    run(datasets.load("mnist", args.data).X, args.only)


if __name__ == "__main__":
    main()
