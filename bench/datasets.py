"""The real data sets, read from a folder of `.npz` files (see docs/benchmarks.md)."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits

DEFAULT_FOLDER = Path(os.environ.get("FASTDC_DATA", Path(__file__).parents[2] / "shared" / "data"))
GRAPH_SETS = ("cora", "citeseer", "pubmed", "dblp")


class Dataset(NamedTuple):
    X: Any
    y: np.ndarray
    adjacency: sparse.csr_array | None = None

    @property
    def n_classes(self) -> int:
        return len(np.unique(self.y))


class Batched(Dataset):
    """Rows from several batches. It unpacks into the same three values as any other set."""

    batch: np.ndarray

    @classmethod
    def of(cls, X: Any, y: np.ndarray, batch: np.ndarray) -> "Batched":
        data = cls(X, y)
        data.batch = batch
        return data


def load(name: str, folder: Path = DEFAULT_FOLDER) -> Dataset:
    """Read one set as stored. "digits" is scikit-learn's and needs no folder."""
    if name == "digits":
        return Dataset(*load_digits(return_X_y=True))
    with np.load(folder / f"{name}.npz") as file:
        y = file["y"]
        if "X" in file:
            X = file["X"]
        elif "X_data" in file:
            X = sparse.csr_array(
                (file["X_data"], file["X_indices"], file["X_indptr"]), tuple(file["X_shape"])
            )
        else:
            X = None
        if "edges" not in file:
            return Batched.of(X, y, file["batch"]) if "batch" in file else Dataset(X, y)
        edges = file["edges"]
    one_way = sparse.csr_array((np.ones(len(edges), np.float32), tuple(edges.T)), (len(y), len(y)))
    return Dataset(X, y, one_way + one_way.T)
