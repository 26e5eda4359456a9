"""A delimited text file as DuckDB reads it: a grid of text cells, without its blank rows."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

# Extensions would be downloaded on demand, and spilled data written to the working folder.
OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}
# With short rows padded and no comment mark, DuckDB skips no line on its own. Padding needs one thread
# where a quoted cell holds a line break.
KEEP_EVERY_LINE = "header=false, null_padding=true, comment='', quote='\"', parallel=false"
FILE = "getvariable('path'), encoding=getvariable('encoding'), compression=getvariable('compression')"
SEPARATOR = "delim=getvariable('separator')"
SNIFFED_ROWS = 2048
DECIMAL_COMMA = re.compile(r"\W*[\d. ]+,\d+([eE][+-]?\d+)?\W*")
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

    def head(self, rows: int) -> list[pa.Array]:
        """The first rows, column by column."""
        with self._explained():
            table = self._select(["*"], f"LIMIT {rows}").to_arrow_table()
        return [column.combine_chunks() for column in table.columns]

    def batches(self, expressions: Sequence[str], skip: int) -> Iterator[list[pa.Array]]:
        with self._explained():
            result = self._select(expressions, f"OFFSET {skip}")
            for batch in result.to_arrow_reader(max(BATCH_CELLS // max(self.width, 32), 1)):
                yield batch.columns

    def cell(self, row: int, column: int) -> str:
        with self._explained():
            return self._select([f"c{column}"], f"LIMIT 1 OFFSET {row}").fetchall()[0][0] or ""

    def _set(self, name: str, value: str) -> None:
        # A query with parameters of its own would be run whole, not streamed.
        self._connection.execute(f"SET VARIABLE {name} = ?", [value])

    def _sniff(self, separator: str | None) -> None:
        self._set("separator", separator or "")
        query = (
            f"SELECT Delimiter, Escape, len(Columns) FROM sniff_csv({FILE}, {KEEP_EVERY_LINE}, "
            f"all_varchar=true, sample_size={SNIFFED_ROWS}{', ' + SEPARATOR if separator else ''}"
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

    def _overlooked_separator(self) -> str | None:
        """DuckDB splits `1,5;2,5` at the commas if no header says otherwise, and never tries spaces."""
        if self.separator != "," and self.width > 1:
            return None
        with self._explained():
            rows = [row for (row,) in self._select(["concat_ws(',', *COLUMNS(*))"], "LIMIT 40").fetchall()]
        rows = rows[len(rows) // 2 :]  # below any title
        for mark in ";\t|" if self.width > 1 else " ":
            with_comma = [cell for row in rows for cell in row.split(mark) if "," in cell]
            if all(mark in row.strip() for row in rows) and all(map(DECIMAL_COMMA.fullmatch, with_comma)):
                return mark
        return None

    def _select(self, expressions: Sequence[str], limit: str) -> duckdb.DuckDBPyRelation:
        cells = [f"c{column}" for column in range(self.width)]
        types = ", ".join(f"{cell}: 'VARCHAR'" for cell in cells)
        any_cell = ", ".join(["nullif(trim(c0), '')", *cells[1:]])
        return self._connection.sql(
            f"SELECT {', '.join(expressions)} FROM read_csv({FILE}, {SEPARATOR}, {KEEP_EVERY_LINE}, "
            "escape=getvariable('escape'), auto_detect=false, hive_partitioning=false, "
            f"columns={{{types}}}{self._line_end}) "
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
