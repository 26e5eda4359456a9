"""A Parquet file, or a folder of them, read a batch at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from fastdc.io.formats import files_of
from fastdc.io.source import listed, unique_names
from fastdc.io.tables import head_rows

BATCH_CELLS = 1 << 23


class ParquetTable:
    """See `tables.Table`. Folders named key=value, as Spark and Arrow write them, add text columns."""

    is_typed = True
    has_header = True

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files = files_of(path)
        self.notes = [f"Reading {len(self._files):,} Parquet files in name order."] if path.is_dir() else []
        schemas = [self._open(file).schema_arrow for file in self._files]
        for file, schema in zip(self._files, schemas, strict=True):
            if differing := sorted(set(schema.names) ^ set(schemas[0].names)):
                raise ValueError(f"{file} and {self._files[0]} differ in the columns {listed(differing)}")
        # One part may hold whole numbers, or only nulls, where another holds fractions.
        try:
            schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"cannot read {path} as one table: {error}") from error
        keys = [key for key in self._partition(self._files[0]) if key not in schema.names]
        self._fields = [*schema, *(pa.field(key, pa.string()) for key in keys)]
        self.names = unique_names(field.name for field in self._fields)
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        self.unnamed = {column for column, name in enumerate(self.names) if name in index}
        self.head = self._read_head()

    def batches(self, numbers: Sequence[int], others: Sequence[int]) -> Iterator[list[pa.Array]]:
        width = sum(_width(self.head[column]) for column in numbers)
        return self._scan([*numbers, *others], max(BATCH_CELLS // max(width, 64), 1))

    def cell(self, row: int, column: int) -> str:
        for (cells,) in self.batches([column], []):
            if row < len(cells):
                return "" if (value := cells[row].as_py()) is None else str(value)
            row -= len(cells)
        raise IndexError(row)

    def _read_head(self) -> list[pa.Array]:
        batches, cells = [], 0
        for batch in self._scan(range(len(self._fields)), 2048):
            batches.append(batch)
            cells += len(batch[0])
            wanted = head_rows(sum(map(_width, batch)))
            if cells >= wanted:
                break
        if not batches:
            raise ValueError(f"{self.path} has 0 rows of data")
        return [pa.concat_arrays(chunks)[:wanted] for chunks in zip(*batches, strict=True)]

    def _scan(self, columns: Sequence[int], batch_rows: int) -> Iterator[list[pa.Array]]:
        fields = [self._fields[column] for column in columns]
        for file in self._files:
            with self._open(file) as parquet:
                partition, stored = self._partition(file), set(parquet.schema_arrow.names)
                names = list(dict.fromkeys(field.name for field in fields if field.name in stored))
                for batch in parquet.iter_batches(batch_rows, columns=names):
                    yield [
                        _decoded(batch[field.name], field.type)
                        if field.name in stored
                        else pa.repeat(pa.scalar(partition.get(field.name), pa.string()), len(batch))
                        for field in fields
                    ]

    def _partition(self, file: Path) -> dict[str, str]:
        folders = [part.partition("=") for part in file.relative_to(self.path).parts[:-1]]
        return {unquote(key): unquote(value) for key, equals, value in folders if equals}

    @staticmethod
    def _open(file: Path) -> pq.ParquetFile:
        try:
            # Buffered pages, so that one huge row group need not fit in memory.
            return pq.ParquetFile(file.absolute(), buffer_size=1 << 16, pre_buffer=False)
        except pa.ArrowException as error:
            raise ValueError(f"cannot read {file} as Parquet: {error}") from error


def _decoded(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return cells if cells.type == kind else cells.cast(kind)


def _width(cells: pa.Array) -> int:
    """How many values a row has in this column, on average."""
    return max(len(cells.flatten()) // max(len(cells), 1), 1) if hasattr(cells, "value_lengths") else 1
