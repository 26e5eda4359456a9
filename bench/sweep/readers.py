"""Each of the command's readers beside the library call that only loads the same file."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pyarrow.csv
import pyarrow.parquet
from scipy import io, sparse

from bench.command import as_table
from bench.sweep.inputs import Case
from bench.sweep.timing import compare
from fastdc.io.reading import read_source
from fastdc.io.source import ReadOptions

DENSE = (
    Case(200, 8, 2),
    Case(200_000, 8, 5),
    Case(20_000, 128, 50),
    Case(200_000, 128, 50),
    Case(2000, 4096, 10),
)
SPARSE = Case(20_000, 4096, 20, is_sparse=True)


def run() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for case in DENSE:
            X = case.make().X
            np.save(folder / "data.npy", X)
            pyarrow.parquet.write_table(as_table(X), folder / "data.parquet")
            pyarrow.csv.write_csv(as_table(X), folder / "data.csv")
            _compare(case, folder / "data.npy", "NumPy", np.load)
            _compare(case, folder / "data.parquet", "Arrow", pyarrow.parquet.read_table)
            _compare(case, folder / "data.csv", "Arrow", pyarrow.csv.read_csv)
        X = SPARSE.make().X
        sparse.save_npz(folder / "data.npz", X)
        anndata.AnnData(X).write_h5ad(folder / "data.h5ad")
        (cells := folder / "10x").mkdir()
        io.mmwrite(folder / "data.mtx", X)
        io.mmwrite(cells / "matrix.mtx", X.T)
        for file, count in zip(("barcodes.tsv", "features.tsv"), X.shape, strict=True):
            np.savetxt(cells / file, np.arange(count), "name%d")
        _compare(SPARSE, folder / "data.npz", "SciPy", sparse.load_npz)
        _compare(SPARSE, folder / "data.h5ad", "anndata", anndata.read_h5ad)
        _compare(SPARSE, folder / "data.mtx", "SciPy", io.mmread)
        _compare(SPARSE, cells, "SciPy", lambda path: io.mmread(path / "matrix.mtx"))


def _compare(case: Case, path: Path, library: str, load: Callable[[Path], Any]) -> None:
    ours = partial(read_source, path, ReadOptions())
    compare(f"read {path.suffix or path.name}, {case}", ours, {library: partial(load, path)})
