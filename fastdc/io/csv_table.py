"""The table in a grid of text: where its header and data start, and which columns are numbers."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastdc.io import numerals
from fastdc.io.grid import Grid
from fastdc.io.source import ReadOptions, unique_names

TOP_ROWS = 60  # titles and the header lie within these


class CsvTable:
    """See `tables.Table`."""

    is_typed = False

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self._grid = Grid(path, options.separator, options.encoding)
        self._decimal = options.decimal
        cells = self._grid.head
        header, self._start = _layout([column[:TOP_ROWS] for column in cells], options.header)
        if self._start >= len(cells[0]):
            raise ValueError(f"{path} has 0 rows of data")
        body = [column[self._start :] for column in cells]
        self.has_header = header is not None
        names = [""] * len(cells) if header is None else self._header_names(cells, header, body)
        self.unnamed = {column for column, name in enumerate(names) if not name}
        self.names = unique_names(name or f"column{column + 1}" for column, name in enumerate(names))
        self.notes = []
        if options.header is None and header is None:
            self.notes.append("Found no header; if the first row is one, give --header yes.")
        elif options.header is None and numerals.matches(pa.array(names), numerals.ANY_NUMBER).mean() > 0.5:
            self.notes.append("Took the first row of numbers for a header; if it is data, give --header no.")
        if skipped := [row for row in range(self._start) if row != header]:
            text = next(filter(None, (column[skipped[0]].as_py() for column in cells)))
            self.notes.append(f"Skipped {len(skipped)} line(s) above the data, starting with {text[:60]!r}.")
        self._spellings = [numerals.spelling_of(column) for column in body]
        self.head = [_typed(column, spelling) for column, spelling in zip(body, self._spellings, strict=True)]

    def batches(self, numbers: Sequence[int], others: Sequence[int]) -> Iterator[list[pa.Array]]:
        spellings = [self._spellings[column] for column in numbers]
        mark = self._decimal or numerals.decimal_mark(spellings, [self.names[column] for column in numbers])
        expressions = [numerals.number_sql(f"c{column}", self._spellings[column], mark) for column in numbers]
        return self._grid.batches([*expressions, *(f"c{column}" for column in others)], self._start)

    def cell(self, row: int, column: int) -> str:
        return self._grid.cell(self._start + row, column)

    def _header_names(self, cells: list[pa.Array], header: int, body: list[pa.Array]) -> list[str]:
        names = [(column[header].as_py() or "").strip() for column in cells]
        if names[0] == "#" and self._grid.separator == " ":  # as numpy.savetxt writes it
            names = [*names[1:], ""]
        names[0] = names[0].removeprefix("# ")
        last = max(column for column, name in enumerate(names) if name)
        for column in body[last + 1 :]:
            filled = np.flatnonzero(~numerals.matches(column, "^$"))
            if 0 < len(filled) < len(column) / 2:
                raise ValueError(
                    f"{self.path}: row {filled[0] + 1} has more cells than the header, ending in "
                    f"{column[filled[0]].as_py()!r}; does a cell hold an unquoted {self._grid.separator!r}?"
                )
        # R's write.table leaves the column of row names out of the header.
        is_shifted = last == len(names) - 2 and body[-1].null_count == 0 and names[0]
        return ["", *names[:-1]] if is_shifted and len(body[0].unique()) == len(body[0]) else names


def _typed(cells: pa.Array, spelling: numerals.Spelling) -> pa.Array:
    """Numbers as float64, roughly: enough to tell a measurement from an id. Codes like 007 stay text."""
    if spelling.kind == "text":
        return cells
    if spelling.kind == "truth":
        return pa.array(numerals.matches(cells, "(?i)^true$"))
    if pc.any(pc.match_substring_regex(cells, numerals.ZERO_PADDED)).as_py():
        return cells
    if (numbers := numerals.plain_numbers(cells)) is not None:
        return numbers
    text = pc.utf8_trim_whitespace(cells)
    is_plain = numerals.matches(text, r"^-?\d+(\.\d*)?$")
    # A formatted number is an amount and no id: any fraction stands for it.
    stand_in = pa.array(np.where(numerals.matches(text, numerals.ANY_NUMBER), "0.1", "nan"))
    return pc.if_else(is_plain, text, stand_in).cast(pa.float64())


def _layout(top: list[pa.Array], has_header: bool | None) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data."""
    cells = pa.concat_arrays(top)
    is_filled, is_number, is_gap = (
        numerals.matches(cells, pattern).reshape(len(top), -1).T  # (rows, columns)
        for pattern in (".", numerals.ANY_NUMBER, numerals.GAP)
    )
    if len(is_filled) == 0:
        return None, 0
    is_word = ~is_number & ~is_gap
    lower = slice(len(is_filled) // 2, None)
    numeric = is_number[lower].sum(axis=0) > is_word[lower].sum(axis=0)
    is_full = 2 * is_filled.sum(axis=1) > is_filled[lower].any(axis=0).sum()
    if not numeric.any():
        first = int(is_full.argmax())
        return (None, first) if has_header is False else (first, first + 1)

    def row(position: int) -> list[str]:
        return [(column[position].as_py() or "").strip() for column in top]

    is_data = is_full & (2 * is_number[:, numeric].sum(axis=1) > numeric.sum())
    first = int(is_data.argmax() if is_data.any() else is_number[:, numeric].any(axis=1).argmax())
    is_heading = 2 * is_word[:first, numeric].sum(axis=1) >= numeric.sum()
    headings = np.flatnonzero(is_heading & is_full[:first]).tolist()
    if headings and has_header is not False:
        # Group names above the header and units below it repeat themselves.
        header = max(headings[:: 1 if len(top) > 1 else -1], key=lambda at: len(set(row(at)) - {""}))
        start = headings[-1] + 1
        is_rule = start < first and all(set(cell) <= {"-"} for cell in row(start))
        return header, start + int(is_rule)
    if has_header is None and first + 1 < len(is_filled):
        below = [row(position) for position in range(first + 1, min(first + 6, len(is_filled)))]
        has_header = _is_scale(row(first), below)
    if has_header:
        return first, first + 1
    # Rows with gaps may come before the first full one; a title has nothing under the number columns.
    return None, min(first, int(is_number[:, numeric].any(axis=1).argmax()))


def _is_scale(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row of numbers is a header: pandas' 0, 1, 2, or years, or wavelengths."""

    def numbers(cells: list[str]) -> np.ndarray:
        text = pa.array([cell.replace(",", ".") for cell in cells])
        return np.asarray(
            text.filter(numerals.matches(text, r"^-?\d+(\.\d+)?([eE][+-]?\d+)?$")).cast("float64")
        )

    values, data = numbers(row), [numbers(cells) for cells in below]
    steps, flat = np.diff(values), np.concatenate(data)
    if len(values) == 0 or len(flat) == 0 or np.any(steps <= 0):
        return False
    stands_out = np.all(values % 1 == 0) and (np.any(flat % 1 != 0) or values.min() > flat.max())
    if np.all(steps == 1) and stands_out and (values[0] == 0 or len(values) > 1):
        return True
    # The chance that data of this range counts up from 0.
    if np.array_equal(values, range(len(values))) and -len(values) * np.log10(max(flat.max(), 0) + 1) < -3:
        return True
    is_even = len(values) >= 4 and np.allclose(steps, steps[0])
    return bool((is_even or len(values) >= 10) and not any(np.all(np.diff(other) > 0) for other in data))
