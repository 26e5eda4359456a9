"""A delimited text file as DuckDB reads it: a grid of text cells, without its blank rows."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from fastdc.io.tables import head_rows

# Extensions would be downloaded on demand, and spilled data written to the working folder.
OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}
# With short rows padded and no comment mark, DuckDB skips no line on its own.
KEEP_EVERY_LINE = "header=false, null_padding=true, comment='', quote='\"'"
FILE = "getvariable('path'), encoding=getvariable('encoding'), compression=getvariable('compression')"
SEPARATOR = "delim=getvariable('separator')"
SNIFFED_ROWS = 2048
DECIMAL_COMMA = re.compile(r"\W*\d[\d. ]*,\d+([eE][+-]?\d+)?\W*")
BATCH_CELLS = 1 << 22


class Grid:
    """Its columns are c0, c1, ... in SQL, so no text of the user's is ever part of a query."""

    def __init__(self, path: Path, separator: str | None = None, encoding: str = "utf-8") -> None:
        self.path = path
        self._connection = duckdb.connect(config=OFFLINE)
        self._connection.execute("SET enable_progress_bar = false")
        self._encoding = encoding
        self._set("path", glob.escape(str(path.absolute())))
        self._set("encoding", encoding)
        self._set("compression", "gzip" if path.suffix.lower() == ".gz" else "none")
        self._sniff(separator)
        if separator is None and (overlooked := self._overlooked_separator()):
            self._sniff(overlooked)

    def batches(self, expressions: Sequence[str], skip: int) -> Iterator[list[pa.Array]]:
        """The rows after the first `skip`, as `expressions` of their cells."""
        batch_rows = max(BATCH_CELLS // max(self.width, 32), 1)
        with self._explained():
            try:
                for batch in self._select(expressions, f"OFFSET {skip}", True).to_arrow_reader(batch_rows):
                    skip += len(batch)
                    yield batch.columns
            except (duckdb.Error, OSError):
                # Only one thread can read on past a line break in a cell. A real fault is raised again.
                for batch in self._select(expressions, f"OFFSET {skip}").to_arrow_reader(batch_rows):
                    yield batch.columns

    def cell(self, row: int, column: int) -> str:
        with self._explained():
            return self._select([f"c{column}"], f"LIMIT 1 OFFSET {row}").fetchall()[0][0] or ""

    def top(self, count: int) -> list[list[str]]:
        """The first rows, without spaces around their cells."""
        columns = [column[:count].to_pylist() for column in self.head]
        return [[(cell or "").strip() for cell in row] for row in zip(*columns, strict=True)]

    def _set(self, name: str, value: str) -> None:
        # A query with parameters of its own would be run whole, not streamed.
        self._connection.execute(f"SET VARIABLE {name} = ?", [value])

    def _sniff(self, separator: str | None) -> None:
        self._set("separator", separator or "")
        query = (
            f"SELECT Delimiter, Escape, len(Columns) FROM sniff_csv({FILE}, {KEEP_EVERY_LINE}, "
            f"all_varchar=true, parallel=false, sample_size={SNIFFED_ROWS}"
            f"{', ' + SEPARATOR if separator else ''}"
        )
        with self._explained():
            self._line_end = ""
            try:
                found = self._connection.sql(f"{query})").fetchall()
            except duckdb.InvalidInputException:
                # DuckDB takes the first line break for the file's, even one inside a heading from Excel.
                self._line_end = r", new_line='\r\n'"
                found = self._connection.sql(f"{query}{self._line_end})").fetchall()
            self.separator, escape, self.width = found[0]
            self._set("separator", self.separator)
            self._set("escape", "\\" if escape == "\\" else '"')
            # Otherwise DuckDB keeps what it has read, up to most of the machine's memory.
            self._connection.execute(f"SET memory_limit = '{512 + self.width // 2}MB'")
            head = self._select(["*"], f"LIMIT {head_rows(self.width)}").to_arrow_table()
        self.head = [column.combine_chunks() for column in head.columns]  # the first rows, column by column

    def _overlooked_separator(self) -> str | None:
        """DuckDB splits `1,5;2,5` at the commas if no header says otherwise, and never tries spaces."""
        if self.separator != "," and self.width > 1:
            return None
        lines = [",".join(row).rstrip(",") for row in self.top(40)]
        rows = lines[len(lines) // 2 :]  # below any title
        has_one_name = self.width == 2 and all(line.count(",") == (at > 0) for at, line in enumerate(lines))
        if has_one_name and rows and all(map(DECIMAL_COMMA.fullmatch, rows)):
            raise ValueError(
                f"{self.path}: {rows[0]!r} may be one number or two; give --separator ';' or ','"
            )
        for mark in "\t;|" if self.width > 1 else " ":
            with_comma = [cell for row in rows for cell in row.split(mark) if "," in cell]
            if not rows or not all(mark in row for row in rows):
                continue
            if mark == " " and any("  " in row for row in rows):
                raise ValueError(f"{self.path} aligns its columns with runs of spaces; save it as CSV or TSV")
            if mark == "\t" or all(map(DECIMAL_COMMA.fullmatch, with_comma)):
                return mark
        return None

    def _select(
        self, expressions: Sequence[str], limit: str, parallel: bool = False
    ) -> duckdb.DuckDBPyRelation:
        cells = [f"c{column}" for column in range(self.width)]
        types = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
        any_cell = ", ".join(["nullif(trim(c0), '')", *cells[1:]])
        return self._connection.sql(
            f"SELECT {', '.join(expressions)} FROM read_csv({FILE}, {SEPARATOR}, {KEEP_EVERY_LINE}, "
            "escape=getvariable('escape'), auto_detect=false, hive_partitioning=false, "
            f"parallel={parallel}, columns={{{types}}}{self._line_end}) "
            f"WHERE coalesce({any_cell}) IS NOT NULL {limit}"
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Cut DuckDB's page of advice on its own options down to the cause."""
        try:
            yield
        except (duckdb.Error, OSError) as error:
            text = str(error)
            if "unicode" in text.lower() or "encoded" in text:
                cause = f"it is not {self._encoding} text; give --encoding latin-1 or utf-16"
            elif "sniffing" in text:
                cause = "it is not a table; look for an unclosed quote, mixed line ends or another --encoding"
            else:
                lines = text.partition("Possible")[0].splitlines()
                cause = "; ".join(line[:160] for line in lines if line.strip())
            raise ValueError(f"cannot read {self.path}: {cause}") from error
