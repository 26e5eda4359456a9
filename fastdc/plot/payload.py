"""The data behind the report's script, as JSON of a bounded size."""

import json
from itertools import islice
from typing import Any

import numpy as np

from fastdc.io.writing import FORMULA
from fastdc.plot.drawing import colour
from fastdc.plot.listing import Level
from fastdc.plot.row_columns import MAX_COLUMNS, Column
from fastdc.plot.view import Map

_GRID = 100_000  # places are whole numbers up to this
_N_COLOURS = 500
_FEATURED = 100  # clusters whose marks and typical rows may be longer than the others'
_FEATURED_FACTOR = 4
# Characters of a text, number of columns and share of the pictures, tried in turn.
# The last always fits: it leaves under 5 MB of the largest map and listing.
_DETAILS = (
    *((length, MAX_COLUMNS, 1) for length in (1000, 500, 350, 250, 180)),
    *((120, 12, 1), (80, 8, 1), (50, 6, 1), (30, 4, 1), (30, 2, 0.5), (10, 1, 0.25), (0, 0, 0)),
)


def cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}…"


def as_json(
    model: Any,
    shown: Map,
    levels: list[Level],
    main: int,
    columns: list[Column],
    pictures: dict[str, str],
    strangest: list[int],
    max_bytes: int,
) -> str:
    """Safe inside a script element. Texts are shortened, and then columns and pictures dropped, until it fits."""
    xs, ys = np.round(shown.places.T * _GRID).astype(int).tolist()
    featured = {
        *strangest,
        *(row for cluster in levels[main].clusters[:_FEATURED] for row in cluster.typical),
    }
    fixed = {
        "nRows": len(model.labels_),
        "nNoise": int(np.count_nonzero(model.labels_ < 0)),
        "grid": _GRID,
        "rows": shown.rows.tolist(),
        "isLaidOut": shown.points.shape[1] > 2,
        "xs": xs,
        "ys": ys,
        "confidences": np.round(100 * model.confidence_[shown.rows]).astype(int).tolist(),
        "main": main,
        "strangest": strangest,
        "palette": [colour(number) for number in range(_N_COLOURS)],
        "noiseColour": colour(-1),
        "formula": FORMULA.pattern.replace(r"\Z", "$"),
    }
    for length, n_columns, share in _DETAILS:
        data = fixed | {
            "levels": [_level(level, length) for level in levels],
            "columns": [_column(column, length, featured) for column in columns[:n_columns]],
            "pictures": dict(islice(pictures.items(), int(share * len(pictures)))),
            "nDropped": len(columns[n_columns:]),
            "cutAt": length if any(max(map(len, column.values)) > length for column in columns) else None,
        }
        text = json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        text = text.replace("<", "\\u003c")
        if len(text.encode(errors="replace")) <= max_bytes:
            break
    return text


def _level(level: Level, length: int) -> dict[str, Any]:
    clusters = [
        cluster._replace(
            name=cut(cluster.name, _FEATURED_FACTOR * length),
            marks=cut(cluster.marks, length * (_FEATURED_FACTOR if rank < _FEATURED else 1)),
        )
        for rank, cluster in enumerate(level.clusters)
    ]
    return {"count": level.count, "labels": level.labels.tolist(), "clusters": clusters}


def _column(column: Column, length: int, featured: set[int]) -> dict[str, Any]:
    values = [cut(value, length) for value in column.values]
    for code in featured if column.codes is None else {column.codes[row] for row in featured}:
        values[code] = cut(column.values[code], _FEATURED_FACTOR * length)
    return column._replace(name=cut(column.name, 100), values=values)._asdict()
