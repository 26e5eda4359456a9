"""Excel workbooks: a sheet as a grid, and labels as a sheet."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
from python_calamine import CalamineError, CalamineWorkbook

from fastdc.io.grid import TOP_ROWS, Grid, is_filled
from fastdc.io.source import Source, as_text, find_columns, listed

MAX_ROWS, MAX_COLUMNS, MAX_TEXT = 1 << 20, 1 << 14, 32_767
_BATCH_CELLS = 1 << 20


class SheetGrid(Grid):
    def __init__(self, path: Path, sheet: str | None) -> None:
        super().__init__(path)
        try:
            with CalamineWorkbook.from_path(path) as book:
                names = book.sheet_names
                chosen = [names[find_columns([sheet], names, "--sheet", "sheet")[0]]] if sheet else names
                sheets = (
                    found
                    for name in chosen
                    if (found := book.get_sheet_by_name(name, load_merged_cells=False)).end
                )
                self._sheet = next(sheets, None)
        except CalamineError as error:
            raise ValueError(f"cannot read {path} as a workbook: {error}") from error
        if self._sheet and len(chosen) > 1:
            self.doubts.append(f"Read the sheet {self._sheet.name!r}; --sheet picks from {listed(names)}.")
        self.top = list(islice(filter(is_filled, self._rows()), TOP_ROWS))

    def _rows(self) -> Iterator[list[str]]:
        for row in self._sheet.iter_rows() if self._sheet else ():
            # Excel has no whole numbers, yet the id 7 is not 7.0.
            yield [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]

    def _batches(self, skip: int, width: int) -> Iterator[list[pa.Array]]:
        rows = self._rows()
        list(islice(filter(is_filled, rows), skip))
        while batch := list(islice(rows, _BATCH_CELLS // width)):
            yield self._columns(batch, width)


def check_sheet(source: Source) -> None:
    if source.matrix.shape[0] >= MAX_ROWS or len(source.carried) > MAX_COLUMNS - 16:
        raise ValueError(f"a sheet holds only {MAX_ROWS:,} × {MAX_COLUMNS:,} cells; write CSV or Parquet")
    for name, column in source.carried.items():
        for row, text in enumerate([name, *as_text(column)]):
            if len(text) > MAX_TEXT or ILLEGAL_CHARACTERS_RE.search(text):
                raise ValueError(
                    f"a sheet cannot hold row {row:,} of column {name!r}, which is too long or has a control "
                    "character; write CSV or Parquet"
                )


def write_sheet(path: Path, columns: dict[str, Any]) -> None:
    book = Workbook(write_only=True)
    sheet = book.create_sheet("clusters")

    def text_cell(text: str) -> Any:
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # or openpyxl would take =1+1 for a formula
        return cell if text else None

    def cells(column: Any) -> Iterable[Any]:
        values = np.asarray(column)
        if values.dtype.kind in "biuf" and not np.any(np.abs(values) >= 1e15):  # Excel keeps 15 digits
            return [None if np.isnan(value) else value for value in values.tolist()]
        return map(text_cell, as_text(column))

    for row in chain([map(text_cell, columns)], zip(*map(cells, columns.values()), strict=True)):
        sheet.append(list(row))
    book.save(path)
