"""One row source over dense, memory-mapped, sparse and tensor input. It never copies a whole array."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, sparsify
from fastdc.data.frames import as_frame
from fastdc.data.tags import Tags

Index: TypeAlias = slice | np.ndarray

NUMBERS_PER_CHUNK = 1 << 20  # a few megabytes, so that a chunk's later steps find it in the cache


@dataclass(frozen=True)
class Named:
    """Any matrix with names for its columns, and optionally columns of text beside it. All are features."""

    values: Any
    columns: Sequence[str]
    categories: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Rows:
    """A matrix as the user gave it, read a block at a time.

    Blocks are float64 where float32 could round the input, and float32 otherwise. They may share the
    user's memory, so nothing may write to one.
    """

    matrix: Any  # an array, a CSR array, a tensor, or any object with shape, dtype and row indexing
    names: tuple[str, ...] | None = None
    categories: Mapping[str, np.ndarray] = field(default_factory=dict)
    row_order: np.ndarray | None = None
    column_order: np.ndarray | None = None  # -1 stands for a column of zeros
    fill: np.ndarray | None = None  # replaces NaN, by column
    batches: Tags | None = None  # of the matrix's rows

    def __len__(self) -> int:
        return self.matrix.shape[0] if self.row_order is None else len(self.row_order)

    @property
    def n_columns(self) -> int:
        return self.matrix.shape[1] if self.column_order is None else len(self.column_order)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.matrix)

    @property
    def numbers_per_row(self) -> int:
        """How many values a row stores, on average."""
        if self.is_sparse:
            return max(1, self.matrix.nnz // max(self.matrix.shape[0], 1))
        return max(1, self.matrix.shape[1])

    @property
    def places(self) -> np.ndarray:
        """Of these rows in the matrix."""
        return np.arange(len(self)) if self.row_order is None else self.row_order

    def subset(self, index: Index) -> "Rows":
        """The same source, seen through these row numbers."""
        if self.row_order is None and isinstance(index, np.ndarray) and index.dtype.kind == "i":
            return replace(self, row_order=index)
        return replace(self, row_order=self.places[index])

    def spread(self, count: int) -> "Rows":
        """At most `count` evenly spaced rows."""
        if len(self) <= count:
            return self
        return self.subset(np.linspace(0, len(self) - 1, count).astype(np.int64))

    def take(self, index: Index = slice(None)) -> Block:
        stored = self.matrix[index if self.row_order is None else self.row_order[index]]
        return self._sparse_block(stored) if self.is_sparse else self._dense_block(stored)

    def batch_codes(self, index: Index = slice(None)) -> np.ndarray | None:
        return self.batches and self.batches.codes[index if self.row_order is None else self.row_order[index]]

    @property
    def on_cpu(self) -> bool:
        return not isinstance(self.matrix, Tensor) or self.matrix.is_cpu

    def as_sparse(self) -> sparse.csr_array:
        return sparse.vstack([sparsify(self.take(span)) for span in self.spans()], format="csr")

    def spans(self, width: int = 1, within: range | None = None) -> Iterator[slice]:
        return spans(range(len(self)) if within is None else within, max(width, self.numbers_per_row))

    def column_label(self, column: int) -> str:
        return str(column) if self.names is None else repr(self.names[column])

    def _dense_block(self, stored: Any) -> Tensor:
        block = stored if isinstance(stored, Tensor) else _as_tensor(stored)
        exact = block.dtype == torch.float32 or block.element_size() <= 2
        block = block.to(torch.float32 if exact else torch.float64)
        if self.column_order is not None:
            block = block[:, self.column_order]
            block[:, torch.from_numpy(self.column_order < 0)] = 0
        if self.fill is not None:
            block = torch.where(block.isnan(), torch.from_numpy(self.fill).to(block), block)
        return block

    def _sparse_block(self, stored: sparse.csr_array) -> sparse.csr_array:
        block = stored.astype(np.result_type(stored.dtype, np.float32))
        block.sum_duplicates()
        if self.column_order is not None:
            block = block[:, self.column_order]
            block.data[self.column_order[block.indices] < 0] = 0
        if self.fill is not None:
            gaps = np.isnan(block.data)
            block.data[gaps] = self.fill[block.indices[gaps]]
        return block


def spans(rows: range, width: int) -> Iterator[slice]:
    """Consecutive slices of `rows`, each small enough for the cache at `width` numbers a row."""
    size = max(256, NUMBERS_PER_CHUNK // width)
    return (slice(start, min(start + size, rows.stop)) for start in rows[::size])


def as_rows(X: Any) -> Rows:
    """Wrap any supported input, checking its shape and type but not yet its values."""
    if isinstance(X, Rows):
        return X
    if (frame := as_frame(X)) is not None:
        X = Named(*frame.split(frame.numbers, frame.others))
    if not isinstance(X, Named):
        return Rows(_as_matrix(X))
    matrix = _as_matrix(X.values, min_columns=0)
    names = tuple(map(str, X.columns))
    if len(names) != matrix.shape[1]:
        raise ValueError(f"{len(names)} column names were given for {matrix.shape[1]} columns")
    return Rows(matrix, names, {name: np.asarray(text, object) for name, text in X.categories.items()})


def check_block(rows: Rows, span: slice, block: Block) -> None:
    """Raise an error that names the first NaN or infinite value's row and column."""
    values = block if isinstance(block, Tensor) else torch.from_numpy(block.data)
    if values.sum().isfinite() or values.isfinite().all():  # the sum is quick, but can overflow
        return
    place = values.isfinite().logical_not().nonzero()[0].tolist()
    value = "NaN" if values[tuple(place)].isnan() else "inf"
    if not isinstance(block, Tensor):
        place = [np.searchsorted(block.indptr, place[0], side="right") - 1, block.indices[place[0]]]
    row = span.start + place[0] if rows.row_order is None else rows.row_order[span][place[0]]
    advice = '; missing="mean" fills gaps' if value == "NaN" else ""
    raise ValueError(f"X contains {value} at row {row}, column {rows.column_label(place[1])}{advice}")


def _as_tensor(array: np.ndarray) -> Tensor:
    native = np.dtype(np.float64) if array.dtype.itemsize > 8 else array.dtype.newbyteorder("=")
    array = np.ascontiguousarray(array, native)
    if min(array.strides) < 0:  # NumPy calls one reversed row or column contiguous; torch does not
        array = array.copy()
    # torch warns of read-only arrays, which we only read, and no thread can safely silence a warning.
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return torch.from_numpy(np.asarray(SimpleNamespace(__array_interface__=interface, owner=array)))


def _as_matrix(X: Any, min_columns: int = 1) -> Any:
    if isinstance(X, Tensor):
        X = X.detach()
        if X.layout != torch.strided:
            entries = X.to_sparse_coo().coalesce().cpu()
            X = sparse.coo_array((entries.values().numpy(), tuple(entries.indices().numpy())), X.shape)
        elif X.ndim == 2 and X.numel() > 0 and not X.is_complex():
            return X
        else:
            X = X.cpu().numpy()
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    matrix = X
    is_array = type(X) in (np.ndarray, np.memmap) or sparse.issparse(X)
    if not (is_array and X.ndim == 2 and X.dtype.kind in "biuf" and X.shape[0] and X.shape[1] >= min_columns):
        from sklearn.utils import check_array  # a second to import, which the command's arrays are spared

        matrix = check_array(
            X, "csr", ensure_all_finite=False, ensure_min_features=min_columns, input_name="X"
        )
    if matrix.dtype.kind not in "biuf":
        matrix = matrix.astype(np.float64)
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else matrix
