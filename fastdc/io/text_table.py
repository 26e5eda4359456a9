"""The table in a grid of text: where its header and its data start."""

import statistics
from pathlib import Path

import numpy as np
import pyarrow as pa

from fastdc.data.roles import named_as_id
from fastdc.data.vectors import is_written_vector
from fastdc.io import numerals
from fastdc.io.delimited import DelimitedGrid
from fastdc.io.grid import Grid, filled_length
from fastdc.io.source import ReadOptions, loose, unique_names
from fastdc.io.tables import Table


def open_grid(path: Path, kind: str, options: ReadOptions) -> Grid:
    if kind == "csv":
        return DelimitedGrid(path, options)
    from fastdc.io.excel import SheetGrid  # needs the `excel` extra

    return SheetGrid(path, options.sheet)


def text_table(grid: Grid, options: ReadOptions) -> Table:
    longest = max(map(len, grid.top), default=0)
    top = [[cell.strip() for cell in row] + [""] * (longest - len(row)) for row in grid.top]
    header, start = _known_header(top, options) or _layout(top, options.header)
    if start >= len(top):
        raise ValueError(f"{grid.path} has 0 rows of data")
    body, doubts = grid.top[start:], grid.doubts
    names = [""] * max(map(len, body)) if header is None else _header_names(grid, grid.top[header], body)
    if options.header is None and header is None:
        doubts.append("Found no header; if the first row is one, give --header yes.")
    elif options.header is None and numerals.matches(names, numerals.ANY_NUMBER).mean() > 0.5:
        doubts.append("Took the first row of numbers for a header; if it is data, give --header no.")
    if skipped := [row for row in range(start) if row != header]:
        text = next(filter(None, top[skipped[0]]))
        doubts.append(f"Skipped {len(skipped)} line(s) above the data, starting with {text[:60]!r}.")
    return Table(
        grid.path,
        unique_names(name or f"column{column + 1}" for column, name in enumerate(names)),
        grid.batches(start, len(names)),
        index={0} if not names[0] and any(names) else set(),
        unnamed={column for column, name in enumerate(names) if not name},
        is_typed=False,
        separator=grid.separator,
        doubts=doubts,
    )


def _header_names(grid: Grid, header: list[str], body: list[list[str]]) -> list[str]:
    """A name for each column, which is empty where the header gives none."""
    names, written = [name.strip() for name in header[: filled_length(header)]], len(header)
    if names[0] == "#" and grid.separator == " " and len(names) > 1:  # as numpy.savetxt writes it
        del names[0]
    names[0] = names[0].removeprefix("# ")
    width, filled = statistics.mode(map(len, body)), statistics.mode(map(filled_length, body))
    has_row_names = not numerals.matches([row[0] for row in body], r"^-?\d*[.,]\d+$").any()
    has_row_names &= body[0][0] == "1" or not named_as_id(names[0])  # or else that name is the first column's
    if filled == written + 1 and names[0] and has_row_names:
        grid.doubts.append("The header is one cell short, so the first column holds row names, as from R.")
        names.insert(0, "")
    elif filled > written or len(names) > max(map(len, body)):
        raise ValueError(
            f"{grid.path}: the header has {len(names)} names, but the rows have {filled} cells, so the names "
            "cannot be matched to the columns; correct it, or give --header no to do without them"
        )
    return names + [""] * (max(width, filled) - len(names))


def _known_header(top: list[list[str]], options: ReadOptions) -> tuple[int, int] | None:
    """A first row that has the model's names is the header, even if those are numbers.

    So is the first row that names the column of --text.
    """
    if options.text and options.header is not False:
        for at in [at for at, row in enumerate(top) if loose(options.text) in map(loose, row)]:
            return at, at + 1
    wanted = set(map(loose, options.model_columns))
    is_numbered = numerals.matches(list(wanted), numerals.ANY_NUMBER).any()
    return (
        (0, 1) if is_numbered and options.header is None and top and wanted <= {*map(loose, top[0])} else None
    )


def _layout(top: list[list[str]], has_header: bool | None) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data."""
    if not top:
        return None, 0
    cells = pa.array([cell for row in top for cell in row])
    is_filled, is_number, is_gap = (
        numerals.matches(cells, pattern).reshape(len(top), -1)
        for pattern in (".", numerals.ANY_NUMBER, numerals.GAP)
    )
    is_word = ~is_number & ~is_gap
    lower = slice(len(is_filled) // 2, None)
    numeric = is_number[lower].sum(axis=0) > is_word[lower].sum(axis=0)
    is_full = 2 * is_filled.sum(axis=1) > is_filled[lower].any(axis=0).sum()
    if not numeric.any():
        first = int(is_full.argmax())
        is_headed = not any(map(is_written_vector, top[first])) if has_header is None else has_header
        return (first, first + 1) if is_headed else (None, first)
    is_data = is_full & (2 * is_number[:, numeric].sum(axis=1) > numeric.sum())
    first = int(is_data.argmax() if is_data.any() else is_number[:, numeric].any(axis=1).argmax())
    is_heading = 2 * is_word[:first, numeric].sum(axis=1) >= numeric.sum()
    headings = np.flatnonzero(is_heading & is_full[:first]).tolist()
    if headings and has_header is not False:
        # Group names above the header and units below it repeat themselves.
        header = max(headings[:: 1 if len(top[0]) > 1 else -1], key=lambda at: len(set(top[at]) - {""}))
        start = headings[-1] + 1
        is_rule = start < first and all(set(cell) <= {"-"} for cell in top[start])
        return header, start + int(is_rule)
    if has_header is None and first + 1 < len(is_filled):
        has_header = _is_scale(top[first], top[first + 1 : first + 6])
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
