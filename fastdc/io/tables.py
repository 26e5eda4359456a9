"""Stream a table's batches into a memory-mapped matrix, with its other columns mapped beside it."""

import mmap
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np
import pyarrow as pa

from fastdc.io.roles import Roles, assign_roles, is_number, is_text, is_vector
from fastdc.io.source import ReadOptions, Source, as_text, listed, respell


class Table(Protocol):
    path: Path
    names: list[str]
    head: list[pa.Array]  # the first rows, typed
    unnamed: set[int]  # columns with no name in the header, and pandas' index
    has_header: bool
    is_typed: bool  # False for text, where numbers have no dtype and the last row may be a total
    notes: list[str]

    def batches(self, numbers: Sequence[int], others: Sequence[int]) -> Iterator[list[pa.Array]]:
        """The columns `numbers`, then the columns `others` exactly as stored."""

    def cell(self, row: int, column: int) -> str:
        """One cell as stored, for a message."""


def head_rows(width: int) -> int:
    """How many rows to judge the columns by."""
    return min(max(400_000 // width, 500), 20_000)


def read_table(table: Table, options: ReadOptions) -> Source:
    encoded = (options.one_hot or ()) if options.model_columns else ()
    names = respell(table.names, [*options.model_columns, *encoded])
    if options.transpose or not (table.has_header or set(options.model_columns) <= set(names)):
        options = replace(options, model_columns=())
    roles = assign_roles(names, table.head, table.unnamed, options)
    if not roles.numbers and not roles.categories:
        if options.model_columns:
            raise ValueError(f"{table.path} has none of the model's columns: {listed(options.model_columns)}")
        raise ValueError(f"{table.path} has no column of numbers to cluster on: {_carried(names, roles)}")
    widths = [_width(table, column) for column in roles.numbers]
    owners = np.repeat(roles.numbers, widths).tolist()  # the table's column for each of the matrix's
    others = sorted({*roles.carried, *roles.categories})
    matrix, kept, gaps = _spool(table, roles.numbers, widths, others)

    notes = list(table.notes)
    if not table.is_typed and _ends_in_total(matrix):
        notes.append("Left out the last row, which holds the totals of the others.")
        gaps -= int(np.isnan(matrix[-1]).sum())
        matrix, kept = matrix[:-1], {column: cells[:-1] for column, cells in kept.items()}
    if gaps:
        row, position = _first_gap(matrix)
        text = table.cell(row, owners[position])
        where = f"row {row + 1:,}"
        if roles.id is not None:
            where += f" ({names[roles.id]} {as_text(kept[roles.id][row : row + 1])[0][:40]})"
        what = f"holds {text[:40]!r}, which is not a number" if text.strip() else "is empty"
        cell = f"{where}, column {names[owners[position]]!r} {what}"
        if not options.allow_gaps:
            raise ValueError(
                f"{table.path}: {cell} ({gaps:,} such cell(s) in all); correct it, "
                "fill gaps with `fit --missing mean`, or leave the column out with --ignore"
            )
        notes.append(f"Filling {gaps:,} gap(s) with the column's mean; the first: {cell}.")
    if roles.carried:
        notes.append(f"Carried to the output: {_carried(names, roles)}.")
    return Source(
        matrix,
        [
            f"{names[column]}[{position}]" if is_vector(table.head[column].type) else names[column]
            for column, width in zip(roles.numbers, widths, strict=True)
            for position in range(width)
        ],
        categories={names[column]: np.char.strip(as_text(kept[column])) for column in roles.categories},
        carried={names[column]: cells for column, cells in kept.items()},
        id_column=None if roles.id is None else names[roles.id],
        label_column=None if roles.labels is None else names[roles.labels],
        has_header=table.has_header,
        notes=notes,
    )


def _carried(names: Sequence[str], roles: Roles) -> str:
    hints = {"categories": "categories; see --one-hot"}
    return listed([f"{names[c]} ({hints.get(why, why)})" for c, why in roles.carried.items()], most=40)


def _width(table: Table, column: int) -> int:
    cells = table.head[column]
    if is_vector(cells.type):
        return int(np.median(cells.drop_null().value_lengths())) if cells.null_count < len(cells) else 1
    if not (is_number(cells.type) or is_text(cells.type) or pa.types.is_null(cells.type)):
        raise ValueError(f"column {table.names[column]!r} holds {cells.type}, not numbers")
    return 1


def _dtype(table: Table, numbers: Sequence[int]) -> np.dtype:
    """The narrowest float that loses nothing: half the bytes make the fit quicker."""
    kinds = [table.head[column].type for column in numbers]
    kinds = [kind.value_type if is_vector(kind) else kind for kind in kinds]
    if table.is_typed:
        if all(kind in (pa.float16(), pa.int8(), pa.uint8(), pa.bool_()) for kind in kinds):
            return np.dtype(np.float16 if pa.float16() in kinds else np.float32)
        if all((is_number(kind) and kind.bit_width <= 16) or kind == pa.float32() for kind in kinds):
            return np.dtype(np.float32)
    for column, kind in zip(numbers, kinds, strict=True):
        cells = table.head[column]
        if not is_number(kind):
            return np.dtype(np.float64)
        values = _to_numpy(cells.flatten() if is_vector(cells.type) else cells)
        with np.errstate(over="ignore"):
            if not np.array_equal(values.astype(np.float32), values, equal_nan=True):
                return np.dtype(np.float64)
    return np.dtype(np.float32)


def _to_numpy(cells: pa.Array) -> np.ndarray:
    """Nulls become NaN."""
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        cells = cells.cast(pa.float64(), safe=False)
    return cells.to_numpy(zero_copy_only=False)


def _spool(
    table: Table, numbers: Sequence[int], widths: Sequence[int], others: Sequence[int]
) -> tuple[np.ndarray, dict[int, pa.ChunkedArray], int]:
    """The matrix, the other columns and the count of gaps. The files vanish with their maps."""
    dtype, starts = _dtype(table, numbers), np.cumsum([0, *widths])
    n_rows, gaps, writer = 0, 0, None
    with tempfile.TemporaryFile() as matrix_file, tempfile.TemporaryFile() as others_file:
        for batch in table.batches(numbers, others):
            # Filled along its contiguous axis: by row from lists, by column from scalars.
            block = np.empty((len(batch[0]), starts[-1]), dtype, "C" if starts[-1] > len(numbers) else "F")
            for column, cells, start, width in zip(numbers, batch, starts, widths, strict=False):
                try:
                    block[:, start : start + width] = _block(cells, width, n_rows)
                except ValueError as error:
                    raise ValueError(f"{table.path}, column {table.names[column]!r}: {error}") from error
            gaps += block.size - int(np.count_nonzero(np.isfinite(block)))
            if gaps:
                block[np.isinf(block)] = np.nan
            for start in range(0, len(block), 256):  # transposed in pieces that fit the cache
                matrix_file.write(block[start : start + 256].tobytes())
            rest = pa.record_batch(batch[len(numbers) :], names=[str(column) for column in others])
            writer = writer or pa.ipc.new_stream(others_file, rest.schema)
            writer.write(rest)
            n_rows += len(block)
        if writer is None:
            raise ValueError(f"{table.path} has 0 rows of data")
        writer.close()
        matrix_file.flush()
        others_file.flush()
        shape = (n_rows, int(starts[-1]))
        matrix = np.memmap(matrix_file, dtype, "r", shape=shape) if numbers else np.empty(shape, dtype)
        mapped = mmap.mmap(others_file.fileno(), 0, access=mmap.ACCESS_READ)
    kept = pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()
    return matrix, dict(zip(others, kept.columns, strict=True)), gaps


def _block(cells: pa.Array, width: int, first_row: int) -> np.ndarray:
    if not is_vector(cells.type):
        return _to_numpy(cells)[:, None]
    lengths = np.asarray(cells.value_lengths().fill_null(0))
    if len(wrong := np.flatnonzero(lengths != width)):
        raise ValueError(f"row {first_row + wrong[0] + 1:,} has {lengths[wrong[0]]} numbers, not {width}")
    return _to_numpy(cells.flatten()).reshape(-1, width)


def _first_gap(matrix: np.ndarray) -> tuple[int, int]:
    span = next(span for span in _spans(matrix) if np.isnan(matrix[span]).any())
    row, column = np.argwhere(np.isnan(matrix[span]))[0].tolist()
    return span.start + row, column


def _ends_in_total(matrix: np.ndarray) -> bool:
    """Whether the last row is a spreadsheet's row of sums."""
    if len(matrix) < 6 or matrix.shape[1] == 0:
        return False
    last, others = matrix[-1], matrix[:-1]
    # A sum is seldom smaller than its terms, and testing that first spares a pass over the file.
    if not np.any(np.abs(last) > 1.5 * np.nan_to_num(np.abs(others[:1000])).max(axis=0)):
        return False
    sums = sum(np.nansum(others[span], axis=0, dtype=np.float64) for span in _spans(others))
    is_telling = np.isfinite(last) & ((last != 0) | (sums != 0))
    return bool(np.isclose(sums, last, rtol=1e-3)[is_telling].mean() > 0.5)


def _spans(matrix: np.ndarray) -> Iterator[slice]:
    step = max((1 << 22) // matrix.shape[1], 1)
    return (slice(start, start + step) for start in range(0, len(matrix), step))
