"""The columns that a model was fitted on, and how later input is matched to them."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastdc.data.blocks import densify
from fastdc.data.categories import flags_of, levels_of
from fastdc.data.frames import as_frame
from fastdc.data.roles import MAX_CATEGORIES, are_positions
from fastdc.data.rows import Named, Rows, as_rows
from fastdc.data.vectors import vector_spans
from fastdc.runtime.state_file import storable

MAX_MISSING_GENES = 0.1  # as a share of the genes that the model uses


class Group(NamedTuple):
    """One of the user's columns that became several of the matrix's."""

    name: str
    kind: str  # "category" or "vector"
    start: int
    stop: int


@storable
@dataclass(frozen=True)
class Columns:
    count: int  # of number columns
    names: list[str] | None
    levels: dict[str, list[str]]  # the values of each one-hot encoded text column
    fill: np.ndarray | None  # the mean of each column, where gaps are filled
    decimal: str | None = None  # the decimal mark of the fitted file, if it showed one
    text: str | None = None  # the fitted file's columns of texts and of batches
    batch: str | None = None

    @classmethod
    def fit(cls, rows: Rows, one_hot: bool | Sequence[str] = False, missing: str = "error") -> "Columns":
        chosen = (list(rows.categories) if one_hot else []) if isinstance(one_hot, bool) else list(one_hot)
        if unknown := [name for name in chosen if name not in rows.categories]:
            raise ValueError(f"one_hot names {_listed(unknown)}, but X has no such text column")
        if text := [name for name in rows.categories if name not in chosen]:
            raise ValueError(
                f"X has columns that are not numbers: {_listed(text)}. "
                "Drop them, or pass one_hot=True to encode those with a few categories"
            )
        levels = {name: levels_of(rows.categories[name]) for name in chosen}
        for name, values in levels.items():
            if len(values) > MAX_CATEGORIES:
                raise ValueError(
                    f"column {name!r} has {len(values)} different values; "
                    f"one_hot encodes at most {MAX_CATEGORIES}"
                )
        names = None if rows.names is None else list(rows.names)
        n_flags = sum(map(len, levels.values()))  # which have no gaps
        fill = np.append(_means(rows), np.zeros(n_flags)) if missing == "mean" else None
        return cls(rows.n_columns, names, levels, fill)

    @property
    def groups(self) -> tuple[Group, ...]:
        """Where the categories and vectors lie in `align`'s result. Every other column is a plain number."""
        ends = np.cumsum([self.count, *map(len, self.levels.values())]).tolist()
        vectors = vector_spans(self.names or ())
        return (
            *(Group(name, "vector", span.start, span.stop) for name, span in vectors.items()),
            *(Group(name, "category", *ends[at : at + 2]) for at, name in enumerate(self.levels)),
        )

    def align(self, X: Any, owner: str = "the model", genes: np.ndarray | None = None) -> Rows:
        """The rows of any input, with this model's columns in order, text encoded and gaps filled.

        `genes` are the columns that a model of counts uses: a few of them may be absent, and count as zero.
        """
        rows = self._read(X)
        if self._matches_by_name(rows.names) and self.names != list(rows.names or ()):
            names = self.names or []
            rows = replace(rows, column_order=_places(names, rows, genes), names=tuple(names))
        elif rows.n_columns != self.count:
            raise ValueError(
                f"X has {rows.n_columns} features, but {owner} is expecting {self.count} features as input"
            )
        if self.levels:
            rows = self._encoded(rows)
        return replace(rows, fill=self.fill)

    def _read(self, X: Any) -> Rows:
        """A frame's columns are read as the fit read them, whatever their types are now."""
        if (frame := as_frame(X)) is None:
            return as_rows(X)
        wanted = {*(self.names or ()), *vector_spans(self.names or ())}
        if self._matches_by_name(frame.names) or not wanted.isdisjoint(frame.names):
            numbers = [name for name in frame.names if name in wanted]
        else:  # by position, so an id is left out only if there is no room for it
            numbers = frame.numbers if len(frame.numbers) == self.count else frame.features(False)[0]
        return as_rows(Named(*frame.split(numbers, [name for name in self.levels if name in frame.names])))

    def _matches_by_name(self, names: Sequence[str] | None) -> bool:
        if self.names is None or names is None:
            return False
        return not (set(self.names).isdisjoint(names) and any(map(are_positions, (self.names, names))))

    def _encoded(self, rows: Rows) -> Rows:
        if absent := [name for name in self.levels if name not in rows.categories]:
            raise ValueError(f"X lacks the text columns {_listed(absent)}")
        flags = [flags_of(name, rows.categories[name], levels) for name, levels in self.levels.items()]
        names = [*(self.names or []), *(f"{name}={v}" for name in self.levels for v in self.levels[name])]
        if rows.is_sparse:
            matrix = sparse.hstack([rows.take(), *map(sparse.csr_array, flags)], format="csr")
        else:
            matrix = np.hstack([densify(rows.take()).numpy(force=True), *flags])
        return Rows(matrix, tuple(names))


def feature_rows(X: Any, one_hot: bool | Sequence[str], has_edges: bool = False) -> Rows:
    """What to fit on. A frame's ids, dates and free text are left out, as they are from a file."""
    if (frame := as_frame(X)) is not None:
        X = Named(*frame.split(*frame.features(one_hot)))
    rows = as_rows(X)
    if not (rows.n_columns or rows.categories or has_edges):
        raise ValueError("X has no column of numbers to cluster on; one_hot=True encodes categories")
    return rows


def _places(wanted: list[str], rows: Rows, genes: np.ndarray | None) -> np.ndarray:
    given = rows.names or ()
    needed = set(wanted)
    repeated = [name for names in (wanted, given) for name, n in Counter(names).items() if n > 1]
    if repeated := [name for name in repeated if name in needed]:
        raise ValueError(f"columns cannot be matched by name, since these repeat: {_listed(repeated)}")
    if text := [name for name in rows.categories if name in needed]:
        raise ValueError(f"X has text in the number columns {_listed(text)}")
    for name, span in vector_spans(given).items():
        if f"{name}[0]" in needed and given[span[-1]] not in needed:
            raise ValueError(f"the vectors of {name!r} have {len(span)} numbers, more than the fitted ones")
    place = {name: column for column, name in enumerate(given)}
    order = np.array([place.get(name, -1) for name in wanted], np.int64)
    used = np.arange(len(wanted)) if genes is None else genes
    absent = [wanted[column] for column in used[order[used] < 0]]
    if len(absent) > (0 if genes is None else MAX_MISSING_GENES * len(genes)):
        raise ValueError(
            f"X lacks {len(absent)} of the columns that the model was fitted on: {_listed(absent)}"
        )
    if absent := [wanted[column] for column in np.flatnonzero(order < 0)]:
        warnings.warn(f"{len(absent)} genes are missing and count as zero: {_listed(absent)}", stacklevel=2)
    return order


def _means(rows: Rows) -> np.ndarray:
    totals, counts = np.zeros(rows.n_columns), np.zeros(rows.n_columns)
    for span in rows.spans(rows.n_columns):
        block = densify(rows.take(span)).double()
        totals += block.where(block.isfinite(), 0).sum(0).numpy(force=True)
        counts += block.isnan().logical_not().sum(0).numpy(force=True)
    if not counts.all():
        raise ValueError(f"column {rows.column_label(int(counts.argmin()))} has no values at all")
    return totals / counts


def _listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
