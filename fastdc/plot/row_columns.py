"""What the report knows of each row on its map: columns of text, to show, search and colour by."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastdc.data.blocks import densify
from fastdc.data.raw import Raw
from fastdc.data.rows import as_rows

MAX_COLUMNS = 24
_N_DESCRIBING = 4  # of `row_info`; the others only colour the map
_MAX_COLOURS = 200
_NARROW = 16  # columns of a table whose rows speak for themselves
_PROSE_WORDS = 3
_GAPS = {"None", "nan", "<NA>", "NaT"}


class Column(NamedTuple):
    name: str
    role: str  # "text", "name", "detail" or "colour"
    scale: str | None  # "numbers" or "categories", if it can colour the map
    values: list[str]  # each once
    codes: list[int] | None  # for each row; None if no value repeats


def columns_of(
    model: Any, X: Any, raw: Raw | None, info: Mapping[Any, Any], rows: np.ndarray
) -> list[Column]:
    """The most useful first, since a page that is too large drops the last."""
    given = [
        _column(str(name), "name" if at == 0 else "detail" if at < _N_DESCRIBING else "colour", cells, rows)
        for at, (name, cells) in enumerate(islice(info.items(), MAX_COLUMNS))
    ]
    own = [*_from_the_fit(model, X, raw, rows, is_named=bool(given))]
    # The command passes the texts and batches in `row_info` too, under the user's names.
    for at, column in enumerate(own):
        if twin := next((other for other in given if other[-2:] == column[-2:]), None):
            own[at] = twin._replace(role=column.role)
            given.remove(twin)
    columns = [column for column in [*own, *given] if column.role != "colour" or column.scale]
    if raw is None and (prose := [column for column in columns if _is_prose(column)]):
        columns[columns.index(prose[0])] = prose[0]._replace(role="text")
    columns.sort(key=lambda column: ["text", "name", "detail", "colour"].index(column.role))
    return [*columns, *_features(model, X if raw is None else None, rows)][:MAX_COLUMNS]


def _from_the_fit(model: Any, X: Any, raw: Raw | None, rows: np.ndarray, is_named: bool) -> Iterator[Column]:
    if raw is not None and raw.kind == "text":
        yield _column("text", "text", raw.items, rows)
    if model._batches is not None:
        names, codes = model._batches
        yield _coded("batch", "detail", [str(names[code]) for code in codes[rows].tolist()], "categories")
    if raw is not None and raw.kind == "image":
        paths = [Path(path) for path in _cells(raw.items, rows)]
        yield _coded("folder", "colour", [path.parent.name for path in paths])
        if not is_named:
            yield _coded("file", "name", [path.name for path in paths])


def _features(model: Any, X: Any, rows: np.ndarray) -> Iterator[Column]:
    if X is None or model.n_features_in_ > _NARROW:
        return
    table = as_rows(X)
    for name, cells in table.categories.items():
        yield _column(name, "detail", cells, rows)
    if table.n_columns:
        for at, values in enumerate(densify(table.take(rows)).T.tolist()):
            cells = ["" if value != value else f"{value:.7g}" for value in values]
            yield _coded(table.names[at] if table.names else f"column {at}", "detail", cells)


def _column(name: str, role: str, column: Any, rows: np.ndarray) -> Column:
    return _coded(name, role, _cells(column, rows))


def _cells(column: Any, rows: np.ndarray) -> list[str]:
    if hasattr(column, "to_pylist"):
        values = column.take(rows).to_pylist()
    elif hasattr(column, "shape"):
        values = getattr(column, "iloc", column)[rows]
    else:
        values = [column[row] for row in rows.tolist()]
    return [text if (text := str(value)) not in _GAPS or isinstance(value, str) else "" for value in values]


def _coded(name: str, role: str, cells: Sequence[str], scale: str | None = None) -> Column:
    numbers: dict[str, int] = {}
    codes = [numbers.setdefault(cell, len(numbers)) for cell in cells]
    values, repeats = list(numbers), len(numbers) < len(codes)
    return Column(name, role, scale or _scale(values, repeats), values, codes if repeats else None)


def _scale(values: list[str], repeats: bool) -> str | None:
    try:
        numbers = np.array([value for value in values if value], float)
    except ValueError:
        numbers = np.empty(0)
    is_code = len(values) <= 20 and (numbers % 1 == 0).all()  # as classes often are
    if len(numbers) > 1 and not (is_code and repeats):
        return "numbers"
    return "categories" if repeats and 1 < len(values) <= _MAX_COLOURS else None


def _is_prose(column: Column) -> bool:
    words = np.median([len(value.split(maxsplit=_PROSE_WORDS)) for value in column.values[:100]])
    return column.role != "colour" and column.scale is None and bool(words >= _PROSE_WORDS)
