"""The report: one HTML page with no scripts and nothing to fetch."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastdc import __version__
from fastdc.data.blocks import densify
from fastdc.data.rows import Rows
from fastdc.io.extras import require_extra
from fastdc.plot import drawing, view
from fastdc.plot.profiles import image_side, profile
from fastdc.runtime.atomic import atomic_path
from fastdc.runtime.device import own_torch_state

MAX_CARDS = 100
SURE = 0.9
_CLEAR_STABILITY = 0.8
_FEWEST_ROWS = 20
_SHOWN_COUNTS = 16
_TYPICAL_ROWS = 5
_STRANGE_ROWS = 8
_TEXT_LENGTH = 160


class _Row(NamedTuple):
    name: str
    details: str
    picture: str | None


def report(
    model: Any,
    X: Any,
    path: str | os.PathLike[str],
    *,
    adjacency: Any = None,
    title: str = "Clusters",
    row_info: Mapping[str, Any] | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Write a page on the clusters that `model` found in `X` (and `adjacency`), the data it was fitted on.

    `row_info` maps names to columns with one value a row, such as ids or texts. The first column names the
    rows, and the next three describe them. `notes` are lines of text for the page's foot.
    """
    require_extra("plot", "the report")
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    labels = view.fitted_labels(model)
    info = list(dict(row_info if row_info is not None else {}).items())[:4]
    if wrong := [name for name, column in info if len(column) != len(labels)]:
        raise ValueError(f"row_info[{wrong[0]!r}] must have one value for each of {len(labels):,} rows")
    if X is None and adjacency is None:
        raise ValueError("give the X or the adjacency that the model was fitted on")
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "amount": drawing.amount,
        "colour": drawing.colour,
        "count": "{:,}".format,
        "fixed": lambda value: f"{value:z.2f}".replace("-", "−"),
        "percent": drawing.percent,
    }
    with atomic_path(path) as partial, own_torch_state(model.n_jobs):
        rows = None if X is None else view.fitted_rows(model, X)
        page = environment.get_template("report.html.jinja").render(
            title=title,
            notes=notes,
            **_summary(model, rows),
            **_map(model, rows, adjacency is not None),
            **_clusters(model, rows, info),
        )
        partial.write_text(page, encoding="utf-8", errors="replace")


def _summary(model: Any, rows: Rows | None) -> dict[str, Any]:
    n_noise, *sizes = np.bincount(model.labels_ + 1).tolist()
    return {
        "n_rows": len(model.labels_),
        "n_noise": n_noise,
        "n_columns": 0 if rows is None else model.n_features_in_,
        "n_clusters": len(sizes),
        "verdict": _verdict(model, sizes),
        "selection": _thinned(model.selection_, len(sizes)),
        "sizes": sizes,
        "largest": max(sizes),
        "confidences": (np.bincount(model.labels_ + 1, model.confidence_)[1:] / sizes).tolist(),
        "stabilities": model.stability_.tolist(),
        "levels": _levels(model),
        "sure": SURE,
        "confident": float(np.mean(model.confidence_ >= SURE)),
        "curves": [drawing.curve(*term) for term in drawing.series(model.history_) if len(term[1]) > 1],
        "method": type(model).__name__,
        "version": __version__,
        "parameters": {name: value for name, value in model.params_.items() if value is not None},
    }


def _verdict(model: Any, sizes: list[int]) -> str:
    """From the evidence that the fit itself gathered, and that its confidence rests on."""
    structure = model._model.structure
    if structure is None or sum(sizes) < _FEWEST_ROWS:
        return "unknown"
    if not structure.is_found:
        return "none"
    if structure.dependence != "shared":
        return "single columns"
    return "clear" if np.average(model.stability_, weights=sizes) >= _CLEAR_STABILITY else "weak"


def _thinned(selection: dict[str, list[Any]] | None, n_clusters: int) -> dict[str, list[Any]] | None:
    """Few enough numbers of clusters for one row of a table, the chosen one among them."""
    if not selection:
        return None
    counts = np.array(selection["n_clusters"])
    shown = np.flatnonzero((counts - n_clusters) % -(-len(counts) // _SHOWN_COUNTS) == 0)
    return {name: [values[at] for at in shown] for name, values in selection.items()}


def _levels(model: Any) -> list[list[tuple[int, int, list[int]]]]:
    """Each level's clusters in nested order: number, size, and the model's clusters that it meets."""
    labels = np.column_stack([model.level_labels_, model.labels_])[model.labels_ >= 0]
    paths, sizes = np.unique(labels, axis=0, return_counts=True)
    return [
        [
            (cluster, int(sizes[column == cluster].sum()), np.unique(paths[column == cluster, -1]).tolist())
            for cluster in dict.fromkeys(column.tolist())
        ]
        for column in paths.T[:-1]
    ]


def _map(model: Any, rows: Rows | None, is_graph: bool) -> dict[str, Any]:
    shown = view.sample(model.labels_)
    labels = model.labels_[shown]
    points = model.embedding_[shown] if is_graph or rows is None else view.scaled(model, rows.subset(shown))
    places = view.places_of(points, is_embedding=is_graph)
    width, height = np.maximum(places.max(axis=0) * drawing.MAP_SIZE, 1).round().astype(int).tolist()
    named = view.largest_clusters(labels, drawing.MAX_NAMES).tolist()
    spots = [drawing.densest_place(places[labels == cluster]) * drawing.MAP_SIZE for cluster in named]
    picture = {
        "width": width,
        "height": height,
        "n_rows": len(shown),
        "dot": round(float(np.clip(330 / len(shown) ** 0.5, 3.5, 14)), 1),
        "paths": drawing.dot_paths(places, labels),
        "names": [(cluster, round(x), round(y)) for cluster, (x, y) in zip(named, spots, strict=True)],
    }
    return {"map": picture, "is_graph": is_graph}


def _clusters(model: Any, rows: Rows | None, info: list[tuple[str, Any]]) -> dict[str, Any]:
    """A card for each cluster, and the strangest rows."""
    labels = model.labels_
    side = None if rows is None else image_side(rows)
    tones = np.quantile(densify(rows.spread(500).take()).numpy(force=True), [0, 1]) if rows and side else ()

    def describe(row: int) -> _Row:
        texts = [_cell(column, row) for _, column in info]
        details = " · ".join(
            f"{name}: {text}" for (name, _), text in zip(info[1:], texts[1:], strict=True) if text
        )
        if not (rows and side):
            return _Row(texts[0] if texts and texts[0] else f"row {row}", details or _values(rows, row), None)
        pixels = densify(rows.take(slice(row, row + 1))).numpy(force=True)
        return _Row(texts[0] if texts else f"row {row}", details, drawing.thumbnail(pixels, side, *tones))

    clusters = np.sort(view.largest_clusters(labels, MAX_CARDS))
    cards = [
        {
            "cluster": cluster,
            "typical": [describe(row) for row in model.typical_rows_[cluster][:_TYPICAL_ROWS].tolist()],
            "traits": [],
            "mean_picture": None,
        }
        for cluster in clusters.tolist()
    ]
    if rows is not None:
        means, traits = profile(rows, labels, clusters, n_traits=3 if side else 6)
        for card, mean, own in zip(cards, means, traits, strict=True):
            card["traits"] = [(_column_name(rows, trait.column, side), trait) for trait in own]
            card["mean_picture"] = side and drawing.thumbnail(mean, side, *tones)
    strangest = np.argsort(-model.outlier_scores_, kind="stable")[:_STRANGE_ROWS].tolist()
    return {
        "cards": cards,
        "strangest": [(describe(row), int(labels[row]), float(model.confidence_[row])) for row in strangest],
    }


def _cell(column: Any, row: int) -> str:
    value = getattr(column, "iloc", column)[row]
    value = value.as_py() if hasattr(value, "as_py") else value
    text = "" if value is None else str(value)
    return text if len(text) <= _TEXT_LENGTH else f"{text[:_TEXT_LENGTH]}…"


def _values(rows: Rows | None, row: int) -> str:
    """A narrow table's row speaks for itself."""
    if rows is None or rows.n_columns > 6:
        return ""
    values = densify(rows.take(slice(row, row + 1)))[0].tolist()
    return " · ".join(f"{_column_name(rows, column, None)} {value:g}" for column, value in enumerate(values))


def _column_name(rows: Rows, column: int, side: int | None) -> str:
    if rows.names:
        return rows.names[column]
    return f"pixel {divmod(column, side)}" if side else f"column {column}"
