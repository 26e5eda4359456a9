"""Tables whose columns have types: Parquet and folders of it, Arrow files and JSON Lines."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq

from fastdc.io.delimited import arrow_copy, open_as_utf8
from fastdc.io.formats import files_of
from fastdc.io.source import listed, unique_names
from fastdc.io.tables import Table

BATCH_CELLS = 1 << 22
_JSON_BLOCK_BYTES = 1 << 26  # no line may be longer


def typed_table(path: Path, kind: str, encoding: str) -> Table:
    try:
        if kind == "parquet":
            return _parquet_table(path)
        table = _read_json_lines(path, encoding) if kind == "jsonl" else _read_arrow(path)
    except pa.ArrowException as error:
        raise ValueError(f"cannot read {path} as {kind}: {error}") from error
    batches = table.to_batches(max(BATCH_CELLS * len(table) // max(table.nbytes // 4, 1), 1))
    return _with_index(path, table.schema, ([*map(_decoded, batch.columns)] for batch in batches))


def _read_arrow(path: Path) -> pa.Table:
    file = pa.memory_map(str(path))
    is_stream = file.read_at(6, 0) != b"ARROW1"  # as Hugging Face's datasets are
    return (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file).read_all()


def _read_json_lines(path: Path, encoding: str) -> pa.Table:
    with open_as_utf8(path, encoding) as stream:
        text = arrow_copy(stream.read().decode("utf-8-sig").encode())

    def read(schema: pa.Schema | None) -> pa.Table:
        blocks = pyarrow.json.ReadOptions(block_size=_JSON_BLOCK_BYTES)
        return pyarrow.json.read_json(pa.BufferReader(text), blocks, pyarrow.json.ParseOptions(schema))

    table = read(None)
    # Arrow turns text that looks like a date into one, which the output would spell in another way.
    if dates := [(field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]:
        return read(pa.schema(dates)).select(table.column_names)
    return table


def _parquet_table(path: Path) -> Table:
    """Folders named key=value, as Spark and Arrow write them, add text columns."""
    files = files_of(path)
    schemas = [pq.read_schema(file.absolute()) for file in files]
    for file, schema in zip(files, schemas, strict=True):
        if differing := sorted(set(schema.names) ^ set(schemas[0].names)):
            raise ValueError(f"{file} and {files[0]} differ in the columns {listed(differing)}")
    # One part may hold whole numbers, or only nulls, where another holds fractions.
    stored = pa.unify_schemas(schemas, promote_options="permissive")

    def partition(file: Path) -> dict[str, str]:
        folders = [part.partition("=") for part in file.relative_to(path).parts[:-1]]
        return {unquote(key): unquote(value) for key, equals, value in folders if equals}

    keys = [key for key in partition(files[0]) if key not in stored.names]

    def batches() -> Iterator[list[pa.Array]]:
        for file in files:
            # Buffered pages, so that one huge row group need not fit in memory.
            with pq.ParquetFile(file.absolute(), buffer_size=1 << 16, pre_buffer=False) as parquet:
                folders = [pa.scalar(partition(file).get(key), pa.string()) for key in keys]
                for batch in parquet.iter_batches(max(BATCH_CELLS // _values_per_row(parquet.metadata), 1)):
                    cells = (
                        batch if batch.schema == stored else batch.select(stored.names).cast(stored)
                    ).columns
                    yield [*map(_decoded, cells), *(pa.repeat(folder, len(batch)) for folder in folders)]

    schema = pa.schema([*stored, *(pa.field(key, pa.string()) for key in keys)], stored.metadata)
    table = _with_index(path, schema, batches())
    table.notes += [f"Reading {len(files):,} Parquet files in name order."] if path.is_dir() else []
    return table


def _values_per_row(metadata: Any) -> int:
    if metadata.num_row_groups == 0:
        return 1
    group = metadata.row_group(0)
    n_values = sum(group.column(column).num_values for column in range(group.num_columns))
    return max(n_values // max(group.num_rows, 1), 64)


def _with_index(path: Path, schema: pa.Schema, batches: Iterator[list[pa.Array]]) -> Table:
    """pandas stores an index as columns or, if it is a range, only as its start and step."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = [entry for entry in index if isinstance(entry, dict) and path.is_file()]
    ranges = [entry for entry in ranges if (entry["name"], entry["start"], entry["step"]) != (None, 0, 1)]

    def extended() -> Iterator[list[pa.Array]]:
        seen = 0
        for batch in batches:
            rows = np.arange(seen, seen := seen + len(batch[0]))
            yield [*batch, *(pa.array(entry["start"] + entry["step"] * rows) for entry in ranges)]

    names = unique_names([*schema.names, *(str(entry["name"] or "index") for entry in ranges)])
    stored = {column for column, name in enumerate(names) if name in index or column >= len(schema)}
    return Table(path, names, extended(), stored)


def _decoded(cells: pa.Array) -> pa.Array:
    if isinstance(cells, pa.DictionaryArray):
        return cells.dictionary_decode()
    if isinstance(cells, pa.FixedShapeTensorArray):
        return cells.storage
    return cells.cast(pa.large_string()) if pa.types.is_string_view(cells.type) else cells
