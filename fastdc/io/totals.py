"""Rows that a spreadsheet's author added up from the others, and that are no items."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastdc.io.source import listed

_LABEL = r"(?i)(^|\s)((sub-?|grand ?)?totals?|sum|summe|gesamt|totaal|totale|average|mean)(\s|:|$)"
_MAX_ROWS = 1 << 20  # a sheet has no more
_MAX_LABELLED, _COLUMNS = 2000, 12


def find_totals(matrix: np.ndarray, others: Sequence[Any]) -> tuple[list[int], list[str]]:
    """The rows to leave out, and what to tell the user.

    A row that is labelled as a total must sum or average, in a third of the columns, all the other rows or
    the run above or below it. Without a label, it must dwarf and sum the others in most columns.
    """
    if not 3 <= len(matrix) <= _MAX_ROWS or matrix.shape[1] == 0:
        return [], []
    heaviest = np.argsort(-np.nansum(np.abs(matrix[:500]), axis=0, dtype=np.float64))[:_COLUMNS]
    labelled = _labelled(others, len(matrix))
    if not labelled and not _may_hold_total(matrix, heaviest[0]):
        return [], []
    values = np.nan_to_num(np.asarray(matrix[:, heaviest], np.float64))
    terms = values.copy()
    terms[labelled] = 0
    sums, totals = np.r_[np.zeros((1, len(heaviest))), terms.cumsum(axis=0)], []
    for above, row, below in zip([-1, *labelled], labelled, [*labelled[1:], len(matrix)], strict=False):
        runs = [
            (sums[row] - sums[above + 1], row - above - 1),
            (sums[below] - sums[row + 1], below - row - 1),
        ]
        runs.append((sums[-1], len(matrix) - len(labelled)))
        shares = [_share(values[row], total / by) for total, n in runs if n for by in (1, n)]
        if max(shares, default=0) >= 1 / 3:
            totals.append(row)
    row = int(np.abs(terms[:, 0]).argmax())
    dwarfs = np.abs(terms[row, 0]) > 1.5 * np.delete(np.abs(terms[:, 0]), row).max()
    if len(matrix) >= 6 and dwarfs and _share(terms[row], sums[-1] - terms[row]) > 0.5:
        totals.append(row)
    said = [f"Left out row(s) {_numbered(totals)}, which hold totals of the others."] if totals else []
    if kept := sorted(set(labelled).difference(totals)):
        said.append(f"Kept row(s) {_numbered(kept)}, which are named as totals but do not add up.")
    return totals, said


def _labelled(others: Sequence[Any], n_rows: int) -> list[int]:
    """Rows with a short cell such as "North total". Where many have one, it is only a word in the data."""
    rows: set[int] = set()
    for cells in (cells if isinstance(cells, pa.ChunkedArray) else pa.array(cells) for cells in others):
        is_label = pc.and_(pc.less(pc.binary_length(cells), 40), pc.match_substring_regex(cells, _LABEL))
        found = np.flatnonzero(is_label.fill_null(False))
        rows.update(found.tolist() if len(found) <= min(n_rows // 3 + 1, _MAX_LABELLED) else ())
    return sorted(rows)


def _may_hold_total(matrix: np.ndarray, column: int) -> bool:
    """A test on one column, which spares most tables the rest."""
    values = np.nan_to_num(np.asarray(matrix[:, column], np.float64))
    return bool(np.isclose(2 * values[np.abs(values).argmax()], values.sum(), rtol=1e-3))


def _share(row: np.ndarray, sums: np.ndarray) -> float:
    """Of the columns that the row fills, in how many it agrees."""
    return float(np.isclose(row, sums, rtol=2e-3)[row != 0].mean()) if row.any() else 0.0


def _numbered(rows: list[int]) -> str:
    return listed([str(row + 1) for row in sorted(rows)])
