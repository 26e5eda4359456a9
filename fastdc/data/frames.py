"""A pandas, Polars or Arrow frame as a matrix of numbers, with columns of categories beside it."""

import warnings
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from fastdc.data import roles
from fastdc.data.roles import Column
from fastdc.data.vectors import element_names, numbers_in, stack_vectors


def as_frame(X: Any) -> "Frame | None":
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return Frame(frame) if isinstance(frame, nw.DataFrame) else None


class Frame:
    """Its columns go by their names as text, even where those are numbers."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        if len(frame) == 0:
            raise ValueError("X has 0 rows")
        self._frame = frame
        self.names = [str(name) for name in frame.columns]
        self._places = {name: at for at, name in enumerate(self.names)}
        if len(self._places) < len(self.names):
            raise ValueError("two of X's columns have the same name, one as a number and one as text")
        self._dtypes = dict(zip(self.names, frame.schema.dtypes(), strict=True))
        self._head = frame.head(roles.head_rows(len(self.names)))
        # Plain numbers are converted in one call, which matters where there are thousands of columns.
        self._plain = {name for name, kind in self._dtypes.items() if kind.is_numeric() or kind == nw.Boolean}

    @property
    def numbers(self) -> list[str]:
        """The columns of numbers and of vectors."""
        return [n for n in self.names if n in self._plain or self._column(n).kind in ("number", "vector")]

    @property
    def others(self) -> list[str]:
        numbers = set(self.numbers)
        return [name for name in self.names if name not in numbers]

    def features(self, one_hot: bool | Sequence[str]) -> tuple[list[str], list[str]]:
        """The number columns and the categories to fit on. A warning names the rest."""
        encoded = [] if isinstance(one_hot, bool) else [str(n) for n in one_hot if str(n) in self._places]
        plain = [name for name in self.names if name in self._plain]
        heads = dict(zip(plain, self._matrix(self._head, plain).astype(np.float64).T, strict=True))
        columns = [
            Column(name, "number", heads[name][np.isfinite(heads[name])])
            if name in heads
            else self._column(name)
            for name in self.names
        ]
        reasons = roles.set_aside(columns, {self._places[name] for name in encoded})
        numbers = [c for at, c in enumerate(columns) if at not in reasons and c.name not in encoded]
        left_out = []
        for at, reason in sorted(reasons.items()):
            if one_hot is True and reason == roles.CATEGORIES:
                encoded.append(self.names[at])
                continue
            hint = "; see one_hot" if reason == roles.CATEGORIES else ""
            left_out.append(f"{self.names[at]!r} ({reason}{hint})")
        aside = {at: reason for at, reason in reasons.items() if self.names[at] not in encoded}
        roles.check_text(columns, aside, "convert it to numbers, drop it, or name it in one_hot")
        if not (numbers or encoded):
            for column in filter(roles.is_free_text, columns):
                raise ValueError(
                    f"X has no column of numbers to cluster on; to cluster texts, give their column, "
                    f"such as X[{column.name!r}]"
                )
        if left_out:
            warnings.warn(f"not clustering on {', '.join(left_out[:40])}", stacklevel=2)
        if doubtful := roles.doubtful(numbers):
            warnings.warn(f"clustering on {', '.join(doubtful[:8])}, which may be ids or times", stacklevel=2)
        return [column.name for column in numbers], encoded

    def split(
        self, numbers: Sequence[str], categories: Sequence[str]
    ) -> tuple[np.ndarray, list[str], dict[str, Any]]:
        """The matrix of `numbers`, its columns' names, and the cells of `categories`."""
        cells = {name: self._cells(self._frame, name) for name in categories}
        if self._plain.issuperset(numbers):
            return self._matrix(self._frame, numbers), list(numbers), cells
        parts, names = [], []
        for name in numbers:
            if name not in self._plain and (column := self._column(name)).kind == "vector":
                parts.append(stack_vectors(name, self._cells(self._frame, name), column.width))
                names += element_names(name, column.width)
            else:
                parts.append(self._parsed(name)[:, None])
                names.append(name)
        return parts[0] if len(parts) == 1 else np.hstack(parts), names, cells

    def _matrix(self, frame: nw.DataFrame[Any], names: Sequence[str]) -> np.ndarray:
        if not names:
            return np.empty((len(frame), 0), np.float32)
        chosen = frame if list(names) == self.names else frame[:, [self._places[name] for name in names]]
        matrix = chosen.to_numpy()
        if matrix.dtype.kind in "biuf":
            return matrix
        return np.column_stack([column.cast(nw.Float64).to_numpy() for column in chosen.iter_columns()])

    def _parsed(self, name: str) -> np.ndarray:
        if name in self._plain:
            return self._matrix(self._frame, [name])[:, 0]
        try:
            return np.array(self._cells(self._frame, name), np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"X has text in the number column {name!r}: {error}") from error

    def _cells(self, frame: nw.DataFrame[Any], name: str) -> list[Any]:
        """With None for a gap."""
        series = frame[:, self._places[name]]
        is_list = isinstance(series.dtype, nw.List | nw.Array)  # as Python lists they would be 8 times larger
        cells = series.to_numpy() if is_list else series.to_list()
        cells = list(cells)
        for row in np.flatnonzero(series.is_null().to_numpy()):
            cells[row] = None
        return cells

    def _column(self, name: str) -> Column:
        """The first rows of a column that is not of plain numbers."""
        cells, dtype = [c for c in self._cells(self._head, name) if c is not None], self._dtypes[name]
        if dtype.is_temporal():
            return Column(name, "date", np.array(cells, object))
        if dtype in (nw.Categorical, nw.Enum):
            return Column(name, "text", np.array([*map(str, cells)], object))
        if all(isinstance(cell, Real | Decimal | np.bool_) for cell in cells):
            return Column(name, "number", np.array(cells, np.float64))
        if any(isinstance(cell, str) for cell in cells):
            return roles.text_column(name, [*map(str, cells)])
        lengths = np.array([len(numbers_in(cell)) for cell in cells[:50]])
        return Column(name, "vector" if np.median(lengths) else "other", lengths)
