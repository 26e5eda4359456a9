"""Rows of text cells, from a delimited file or a sheet, before anything is known of their meaning."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from fastdc.io.numerals import matches

TOP_ROWS = 60  # titles and the header lie within these


class Grid(ABC):
    separator: str | None = None
    keeps_blank_rows = False  # in a lone column of texts, they are the empty ones
    top: list[list[str]]  # the first rows that are not blank, each with as many cells as it has

    def __init__(self, path: Path) -> None:
        self.path = path
        self.doubts: list[str] = []
        self._n_rows = self._n_short = 0

    def batches(self, skip: int, width: int) -> Iterator[list[pa.Array]]:
        """The columns of the rows below `top[:skip]`, with null for an empty cell and without blank rows."""
        seen = last_filled = self._n_rows = self._n_short = 0
        for columns in self._batches(skip, width):
            is_blank = np.full(len(columns[0]), not self.keeps_blank_rows)
            for cells in columns:
                is_blank &= matches(cells, "^$")
                if not is_blank.any():
                    break
            filled = np.flatnonzero(~is_blank)
            if len(filled):
                last_filled, self._n_rows = seen + filled[-1] + 1, self._n_rows + len(filled)
                yield [cells.take(filled) for cells in columns] if is_blank.any() else columns
            seen += len(is_blank)
        if last_filled > self._n_rows:
            self.doubts.append(f"Skipped {last_filled - self._n_rows:,} blank row(s) of {self.path.name}.")
        if self._n_short:
            self.doubts.append(f"{self._n_short:,} short row(s) of {self.path.name} end in empty cells.")

    @abstractmethod
    def _batches(self, skip: int, width: int) -> Iterator[list[pa.Array]]: ...

    def _columns(self, rows: list[list[str]], width: int) -> list[pa.Array]:
        for at, row in enumerate(rows):
            if len(row) > width and is_filled(row[width:]):
                raise ValueError(
                    f"{self.path}: row {self._n_rows + sum(map(is_filled, rows[: at + 1])):,} has more cells "
                    f"than the header or the rows around it, ending in {row[-1][:40]!r}; "
                    f"look for a stray quote or an unquoted {self.separator!r}"
                )
            self._n_short += len(row) < width and is_filled(row)
        columns = zip(*(row[:width] + [""] * (width - len(row)) for row in rows), strict=True)
        return [pa.array([cell or None for cell in cells], pa.string()) for cells in columns]


def is_filled(row: list[str]) -> bool:
    return any(map(str.strip, row))


def filled_length(row: list[str]) -> int:
    """How many cells a row has, without the empty ones at its end."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)
