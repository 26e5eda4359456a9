"""The command beside what a user would otherwise run: `python -m bench.command [--only PART ...]`.

Every figure is the wall time of a new process. The part `huge` writes a file of 1.3 GB.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv, parquet

from bench import datasets, large_data
from bench.memory import private_bytes
from bench.ratios import markdown

HUGE_ROWS = 20_000_000

BY_HAND = """
import sys, numpy, pyarrow.csv, pyarrow.parquet, fastdc
path = sys.argv[1]
if path.endswith(".npy"):
    X = numpy.load(path)
else:
    table = (pyarrow.csv.read_csv if path.endswith(".csv") else pyarrow.parquet.read_table)(path)
    X = numpy.column_stack([column.to_numpy() for column in table.columns])
model = fastdc.load(sys.argv[2]).describe(X) if sys.argv[2:] else fastdc.MDEC(10, random_state=0).fit(X)
"""

FAISS = """
import sys, numpy, faiss, pyarrow, pyarrow.parquet
X, kmeans = numpy.load(sys.argv[1], mmap_mode="r"), faiss.Kmeans(64, 100)
kmeans.train(X[:: len(X) // 25_600].astype("float32"))
labels = [kmeans.assign(block.astype("float32"))[1] for block in numpy.array_split(X, len(X) // 65_536)]
pyarrow.parquet.write_table(pyarrow.table({"cluster": numpy.concatenate(labels)}), sys.argv[2])
"""


class Run(NamedTuple):
    seconds: float
    peak: int  # the private bytes of its largest process


Comparisons = Iterator[tuple[str, Run, str, Run]]


def python(*arguments: object) -> Run:
    began, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, *map(private_bytes, [process, *process.children()]))
        time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"{arguments} ended with status {process.returncode}")
    return Run(time.perf_counter() - began, peak)


def fastdc(*arguments: object) -> Run:
    return python("-m", "fastdc", *arguments, "-q")


def as_table(X: np.ndarray) -> pa.Table:
    return pa.table({f"x{number}": column for number, column in enumerate(np.ascontiguousarray(X.T))})


def start(folder: Path, data: Path) -> Comparisons:
    rows = large_data.blobs(8, np.ones(3), 3)(np.random.default_rng(0), 300)[0]
    csv.write_csv(as_table(rows), small := folder / "small.csv")
    ours = min(fastdc("fit", small, "-o", folder / "labels.csv") for _ in range(5))
    yield (
        "fit, a CSV of 300 rows",
        ours,
        "`import torch`",
        min(python("-c", "import torch") for _ in range(5)),
    )


def files(folder: Path, data: Path) -> Comparisons:
    X, output, model = datasets.load("mnist", data).X, folder / "labels.csv", folder / "model.safetensors"
    np.save(folder / "data.npy", X)
    parquet.write_table(as_table(X), folder / "data.parquet")
    csv.write_csv(as_table(X), folder / "data.csv")
    for path in (folder / f"data.{ending}" for ending in ("csv", "parquet", "npy")):
        ours = fastdc("fit", path, "-k", 10, "-o", output, "--model", model)
        yield (
            f"fit, MNIST as {path.suffix}",
            ours,
            "a script that writes nothing",
            python("-c", BY_HAND, path),
        )
    reported = fastdc("fit", path, "-k", 10, "-o", output, "--report", folder / "report.html")
    yield "the same with `--report`", reported, "without it", ours
    ours = fastdc("predict", model, path, "-o", output)
    yield "predict, MNIST", ours, "a script that writes nothing", python("-c", BY_HAND, path, model)


def huge(folder: Path, data: Path) -> Comparisons:
    def source() -> large_data.Source:
        draw = large_data.blobs(64, np.ones(100))
        return lambda rng, count: ((batch := draw(rng, count))[0] * 16, batch[1])

    path, output = folder / "huge.npy", folder / "labels.parquet"
    large_data.mapped(path, source, HUGE_ROWS, "int8")
    job, name = ("fit", path, "-k", 100, "-o", output), f"fit, {HUGE_ROWS:,} × 64 int8, K = 100"
    yield name, fastdc(*job), "faiss's sampled k-means", python("-c", FAISS, path, output)
    torchrun = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node"
    two, one = (python(*torchrun, count, "-m", "fastdc", *job, "--threads", 1, "-q") for count in (2, 1))
    yield "the same on two ranks of one thread", two, "one rank", one


def main() -> None:
    parts = {part.__name__: part for part in (start, files, huge)}
    parser = argparse.ArgumentParser(prog="python -m bench.command", description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER, help="the folder of mnist.npz")
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    options = parser.parse_args()
    print(markdown(["job", "seconds", "private GB", "baseline", "its seconds"], []))
    for name in options.only:
        with tempfile.TemporaryDirectory() as folder:
            for job, ours, baseline, theirs in parts[name](Path(folder), options.data):
                figures = f"{ours.seconds:.2f} | {ours.peak / 1e9:.2f} | {baseline} | {theirs.seconds:.2f}"
                print(f"| {job} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
