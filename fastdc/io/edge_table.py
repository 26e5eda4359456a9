"""An edge list in a CSV or Parquet file, with its ids turned into row numbers."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastdc.io import numerals
from fastdc.io.grid import Grid
from fastdc.io.parquet_table import ParquetTable
from fastdc.io.source import Source, featureless, loose

SOURCES = {"source", "src", "from", "node1", "id1", "start", "citing", "sourceid", "fromid"}
TARGETS = {"target", "dst", "to", "node2", "id2", "end", "cited", "targetid", "toid", "destination"}
WEIGHTS = {"weight", "weights", "w", "value", "count", "strength", "score", "similarity"}
WHOLE = r"^-?\d{1,18}$"


def read_edge_table(
    path: Path, kind: str, nodes: Source | None, encoding: str
) -> tuple[np.ndarray, np.ndarray | None, Source, list[str]]:
    """The (2, m) row numbers, the weights, the nodes, and notes for the user."""
    ids = _text(nodes.carried[nodes.id_column]) if nodes and nodes.id_column else None
    names, columns = _read_csv(path, ids, encoding) if kind == "csv" else _read_parquet(path)
    source, target, weight = _places(path, names, len(columns))
    ends = pa.concat_arrays([_text(columns[source]), _text(columns[target])])
    n_edges = len(ends) // 2
    notes = [f"Edges run from column {names[source]!r} to {names[target]!r}."] if names else []
    if (blank := pc.index(ends, "").as_py()) >= 0:
        raise ValueError(f"{path}: edge {blank % n_edges + 1:,} lacks one of its two nodes")
    if nodes is None:
        ids = ends.take(np.arange(len(ends)).reshape(2, -1).T.ravel()).unique()  # as they first appear
        nodes = featureless(ids)
    elif ids is not None and len(ids.unique()) < len(ids):
        counts = ids.value_counts()
        repeated = counts.field(0).filter(pc.greater(counts.field(1), 1))[0].as_py()
        raise ValueError(f"edges cannot be matched to rows: {nodes.id_column} {repeated!r} is repeated")
    rows = pa.nulls(len(ends), pa.int64()) if ids is None else pc.index_in(ends, ids)
    is_whole = numerals.matches(ends, WHOLE)
    # Numbers stand for rows only where they could not be ids.
    if is_whole.all() and (ids is None or not numerals.matches(ids, WHOLE).any()):
        rows = ends.cast(pa.int64())
        notes.append("The edges' nodes are taken as row numbers, counted from 0.")
    elif rows.null_count:
        unknown = np.flatnonzero(rows.is_null() if ids is not None else ~is_whole)
        first = unknown[(unknown % n_edges).argmin()]
        where = f"column {nodes.id_column!r} of the data" if ids is not None else "the data, which has no ids"
        raise ValueError(
            f"{path}: edge {first % n_edges + 1:,} names the unknown id {ends[first].as_py()!r}, "
            f"which is not in {where}; --id names the column to match"
        )
    weights = None if weight is None else _weights(columns[weight])
    if weights is None and len(columns) > 2:
        notes.append("Edges have no weights: no column is named 'weight'.")
    return np.asarray(rows, np.int64).reshape(2, -1), weights, nodes, notes


def _text(column: Any) -> pa.Array:
    cells = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    return pc.utf8_trim_whitespace(cells.cast(pa.large_string()).fill_null(""))


def _weights(cells: pa.Array) -> np.ndarray:
    """NaN where a cell is no number."""
    text = _text(cells)
    if (numbers := numerals.plain_numbers(text)) is None:
        if numerals.matches(text, ",").any():
            numerals.decimal_mark([numerals.spelling_of(text)], ["weight"])  # refuses 1,234
        text = pc.replace_substring(text, ",", ".")
        is_number = numerals.matches(text, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
        numbers = pc.if_else(is_number, text, "nan").cast(pa.float64())
    return np.asarray(numbers)


def _places(path: Path, names: list[str] | None, width: int) -> tuple[int, int, int | None]:
    if width < 2:
        raise ValueError(f"{path} has one column, but an edge needs two: its source and its target")
    if names is None:
        return 0, 1, 2 if width > 2 else None
    source, target, weight = (
        next((column for column, name in enumerate(names) if loose(name) in words), None)
        for words in (SOURCES, TARGETS, WEIGHTS)
    )
    if source is None or target is None:
        first = int(width > 2 and not names[0])  # past pandas' index
        source, target = first, first + 1
    return source, target, None if weight in (source, target) else weight


def _read_parquet(path: Path) -> tuple[list[str] | None, list[pa.Array]]:
    table = ParquetTable(path)
    batches = table.batches([], range(len(table.names)))
    return table.names, [pa.concat_arrays(chunks) for chunks in zip(*batches, strict=True)]


def _read_csv(path: Path, ids: pa.Array | None, encoding: str) -> tuple[list[str] | None, list[pa.Array]]:
    grid = Grid(path, encoding=encoding)
    if grid.width == 1:
        grid = Grid(path, " ", encoding)
    top = grid.top(60)
    width = max((column + 1 for row in top[len(top) // 2 :] for column, c in enumerate(row) if c), default=1)
    # Titles fill fewer cells than an edge does, or more if they are split at spaces.
    fits = [
        2 <= sum(map(bool, row)) <= width and row[0] != "#" and not row[0].startswith(("# ", "%"))
        for row in top
    ]
    start = fits.index(True) if any(fits) else 0
    names = top[start][:width] if top and _is_header(top[start][:width], top[start + 1 :], ids) else None
    batches = list(grid.batches([f"c{column}" for column in range(width)], start + (names is not None)))
    empty = [pa.array([], pa.string())] * width
    return names, [pa.concat_arrays(chunks) for chunks in zip(empty, *batches, strict=True)]


def _is_header(row: list[str], below: list[list[str]], ids: pa.Array | None) -> bool:
    words = set(map(loose, row))
    if words & SOURCES and words & TARGETS:
        return True
    is_number = numerals.matches(pa.array(row), numerals.ANY_NUMBER)
    if is_number.any():
        return False
    if ids is not None:
        return not pc.any(pc.is_in(pa.array(row, ids.type), ids)).as_py()
    return bool(below) and bool(numerals.matches(pa.array(below[0]), numerals.ANY_NUMBER).any())
