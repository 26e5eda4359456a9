"""Rows that a spreadsheet's author added up from the others, and that are no items."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastdc.io.source import listed

_LABEL = r"(?i)(^|\s)((sub-?|grand ?)?totals?|sum|summe|gesamt|totaal|totale|average|mean)(\s|:|$)"
_MAX_ROWS = 1 << 20  # a sheet has no more
_COLUMNS = 12  # to test on


def find_totals(matrix: np.ndarray, others: Sequence[Any]) -> tuple[list[int], list[str]]:
    """The rows to leave out, and what to tell the user."""
    if not 3 <= len(matrix) <= _MAX_ROWS or matrix.shape[1] == 0:
        return [], []
    first = np.nan_to_num(np.asarray(matrix[:500], np.float64))
    varying = np.flatnonzero(np.ptp(first, axis=0) > 0)
    heaviest = varying[np.argsort(-np.abs(first[:, varying]).sum(axis=0))[:_COLUMNS]]
    if len(heaviest) == 0:
        return [], []
    values, labelled = np.nan_to_num(np.asarray(matrix[:, heaviest], np.float64)), _labelled(others)
    totals = _labelled_totals(values, labelled) if labelled else []
    if 2 * len(totals) < len(labelled):  # the word is only a name or a category, such as "average"
        totals = []
    # Whatever its label, a row that dwarfs the others and sums them in most columns is their total.
    values[totals] = 0
    second, row = np.argpartition(np.abs(values[:, 0]), -2)[-2:].tolist()
    dwarfs = len(values) >= 6 and abs(values[row, 0]) > 1.5 * abs(values[second, 0])
    if dwarfs and _share(values[row], values.sum(axis=0) - values[row]) > 0.5:
        totals.append(row)
    said = [f"Left out row(s) {_numbered(totals)}, which hold totals of the others."] if totals else []
    if (kept := sorted(set(labelled).difference(totals))) and (len(kept) <= 3 or len(totals) > 1):
        said.append(f"Kept row(s) {_numbered(kept)}, which are named as totals but do not add up.")
    return totals, said


def _labelled(others: Sequence[Any]) -> list[int]:
    """Rows with a short cell such as "North total"."""
    rows: set[int] = set()
    for cells in (cells if isinstance(cells, pa.ChunkedArray) else pa.array(cells) for cells in others):
        is_label = pc.and_(pc.less(pc.binary_length(cells), 40), pc.match_substring_regex(cells, _LABEL))
        rows.update(np.flatnonzero(is_label.fill_null(False)).tolist())
    return sorted(rows)


def _labelled_totals(values: np.ndarray, labelled: list[int]) -> list[int]:
    """Those that sum the run of rows above or below them, or that sum or average all the unlabelled ones."""
    rows, n_terms = np.array(labelled), max(len(values) - len(labelled), 1)
    terms = np.r_[values, np.zeros_like(values[:1])]
    terms[rows] = 0
    runs, whole = np.add.reduceat(terms, np.r_[0, rows]), terms.sum(axis=0)
    totals = values[rows]
    is_sum = np.max([_share(totals, sums) for sums in (runs[:-1], runs[1:])], axis=0) > 0.5
    # A grand total may average some columns, but an ordinary row is seldom as large as any sum.
    is_whole = (_share(totals, whole) >= 1 / 3) | (_share(totals, whole / n_terms) > 0.5)
    return rows[is_sum | is_whole].tolist()


def _share(rows: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Of the columns that each row fills, in how many it agrees."""
    is_filled = rows != 0
    return (np.isclose(rows, sums, rtol=1e-3) & is_filled).sum(axis=-1) / is_filled.sum(axis=-1).clip(1)


def _numbered(rows: list[int]) -> str:
    return listed([str(row + 1) for row in sorted(rows)])
