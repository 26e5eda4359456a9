"""Texts and pictures, which an encoder must turn into numbers first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Literal

import narwhals as nw
import numpy as np

from fastdc.data import roles
from fastdc.data.pictures import pictures_in

Kind = Literal["text", "image"]


@dataclass(frozen=True)
class Raw:
    kind: Kind
    items: Sequence[Any]  # strings, with "" for a gap, or paths

    def __len__(self) -> int:
        return len(self.items)


def as_raw(X: Any, expects_text: bool = False) -> Raw | None:
    """The texts or pictures that `X` holds, or None if it holds something else.

    With `expects_text`, a lone column counts however few, short or empty its texts are.
    """
    if isinstance(X, Raw):
        return X
    if isinstance(X, str):
        raise ValueError(
            f"X is one string, {X[:40]!r}; give a list of texts, or a pathlib.Path for a folder of pictures"
        )
    if isinstance(X, PurePath):
        if not (pictures := pictures_in(Path(X))):
            raise ValueError(f"{X} is not a folder with pictures; give such a folder, or a list of paths")
        return Raw("image", pictures)
    cells = _cells(X, expects_text)
    first = next((cell for cell in cells if not _is_gap(cell)), None)
    # Spreadsheets make a number of a text such as "404", which may come first.
    if isinstance(first, int | float):
        first = next((cell for cell in cells[: roles.head_rows(1)] if isinstance(cell, str)), None)
    if isinstance(first, PurePath):
        return Raw("image", [Path("" if _is_gap(cell) else cell) for cell in cells])
    if not (isinstance(first, str) or (expects_text and cells and all(map(_is_gap, cells)))):
        return None
    texts = ["" if _is_gap(cell) else str(cell) for cell in cells]
    return None if roles.text_column("", texts[:1000]).kind == "vector" else Raw("text", texts)


def _cells(X: Any, expects_text: bool) -> Sequence[Any]:
    """The cells of one column that may hold text or paths. Anything else has none."""
    if isinstance(X, list | tuple):
        return X
    if kind := getattr(getattr(X, "dtype", None), "kind", None):  # NumPy, SciPy, and pandas' columns
        return X.tolist() if X.ndim == 1 and kind in "OUT" else ()
    if hasattr(X, "to_pylist") and hasattr(X, "type"):  # an Arrow array, which Narwhals takes only in chunks
        return X.to_pylist() if X[:1].to_numpy(zero_copy_only=False).dtype == object else ()
    column = nw.from_native(X, eager_only=True, allow_series=True, pass_through=True)
    is_frame = isinstance(column, nw.DataFrame) and column.shape[1] == 1
    column = column[:, 0] if is_frame else column
    if not isinstance(column, nw.Series) or column.dtype not in (nw.String, nw.Object, nw.Categorical):
        return ()
    if is_frame and not expects_text:  # it may as well hold categories, or numbers written as text
        head = column.head(roles.head_rows(1)).drop_nulls().to_list()
        is_text = any(isinstance(cell, str) for cell in head)
        is_text = is_text and roles.is_free_text(roles.text_column("", [*map(str, head)]))
        if not (is_text or (head and isinstance(head[0], PurePath))):
            return ()
    return column.to_list()


def _is_gap(cell: Any) -> bool:
    """None, NaN, or pandas' NA."""
    is_nan = isinstance(cell, float | np.floating) and cell != cell
    return cell is None or is_nan or type(cell).__name__ == "NAType"
