"""The report: one HTML page to explore, with nothing to fetch."""

import base64
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastdc import __version__
from fastdc.data.raw import as_raw
from fastdc.io.extras import require_extra
from fastdc.plot import drawing, listing, payload, thumbnails, view
from fastdc.plot.row_columns import columns_of
from fastdc.runtime.atomic import atomic_path
from fastdc.runtime.device import own_torch_state

MAX_BYTES = 8_000_000
_WEB = Path(__file__).parent / "web"
_SCRIPTS = ("data.js", "colouring.js", "map.js", "gestures.js", "cards.js", "export.js", "explorer.js")
_CLEAR_STABILITY = 0.8
_FEWEST_ROWS = 20
_SHOWN_COUNTS = 16
_MAX_NOTES = 100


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
    rows, and the next three describe them. Any that holds numbers or categories can colour the map.
    `notes` are lines of text for the page's foot.
    """
    require_extra("plot", "the report")
    n_rows, info = len(view.fitted_labels(model)), dict(row_info if row_info is not None else {})
    if wrong := [name for name, column in info.items() if len(column) != n_rows]:
        raise ValueError(f"row_info[{wrong[0]!r}] must have one value for each of {n_rows:,} rows")
    if X is None and adjacency is None:
        raise ValueError("give the X or the adjacency that the model was fitted on")
    with atomic_path(path) as partial, own_torch_state(model.n_jobs):
        raw = None if X is None else as_raw(X)
        table = None if X is None or raw else model._model.columns.align(X)
        if X is not None and (count := len(raw or table)) != n_rows:
            raise ValueError(f"X has {count:,} rows, but the model was fitted on {n_rows:,}")

        shown = view.map_of(model, X if adjacency is None else None)
        levels, main = listing.levels_of(model, shown), listing.main_level(model)
        strangest = np.searchsorted(shown.rows, view.strangest_rows(model)).tolist()
        wanted = thumbnails.by_need(
            [level.clusters for level in (levels[main], *levels)], strangest, len(shown.rows)
        )
        pictures = {}
        if raw and raw.kind == "image":
            pictures = thumbnails.of_photographs(raw, shown.rows, wanted)
        elif table is not None:
            pictures = thumbnails.of_pixels(
                table.subset(shown.rows), wanted, levels[main].labels, levels[main].clusters
            )
        columns = columns_of(model, X, raw, info, shown.rows)

        facts = _summary(model) | {
            "title": str(title),
            "notes": [str(note) for note in notes][:_MAX_NOTES],
            "unit": {"text": "texts", "image": "pictures"}[raw.kind] if raw else "rows",
            "n_columns": 0 if table is None else model.n_features_in_,
            "n_shown": len(shown.rows),
            "is_graph": adjacency is not None,
            "largest": levels[main].clusters,
        }
        room = MAX_BYTES - len(_render(facts, data=""))
        data = payload.as_json(model, shown, levels, main, columns, pictures, strangest, room)
        partial.write_bytes(_render(facts, data))


def _render(facts: dict[str, Any], data: str) -> bytes:
    from jinja2 import Environment, StrictUndefined

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "amount": drawing.amount,
        "count": "{:,}".format,
        "cut": payload.cut,
        "percent": drawing.percent,
    }
    template, style, *scripts = (
        (_WEB / name).read_text("utf-8") for name in ("report.html.jinja", "report.css", *_SCRIPTS)
    )
    script = "\n".join(scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()  # no other script may run
    page = environment.from_string(template).render(
        facts, style=style, script=script, digest=digest, data=data
    )
    return page.encode(errors="replace")


def _summary(model: Any) -> dict[str, Any]:
    counts = np.bincount(model.labels_ + 1)
    return {
        "n_rows": len(model.labels_),
        "n_noise": int(counts[0]),
        "n_clusters": model.n_clusters_,
        "levels": model.levels_,
        "verdict": _verdict(model, counts[1:]),
        "selection": _thinned(model.selection_, model.n_clusters_),
        "confidence": float(np.mean(model.confidence_)),
        "curves": [drawing.curve(*term) for term in drawing.series(model.history_) if len(term[1]) > 1],
        "method": type(model).__name__,
        "version": __version__,
        "parameters": {name: str(value) for name, value in model.params_.items() if value is not None},
    }


def _verdict(model: Any, sizes: np.ndarray) -> str:
    """From the evidence that the fit itself gathered, and that its confidence rests on."""
    structure = model._model.structure
    if structure is None or sizes.sum() < _FEWEST_ROWS:
        return "unknown"
    if not structure.is_found:
        return "none"
    if structure.dependence != "shared":
        return "single columns"
    live = np.flatnonzero(sizes)
    return "clear" if np.average(model.stability_[live], weights=sizes[live]) >= _CLEAR_STABILITY else "weak"


def _thinned(selection: dict[str, list[Any]] | None, n_clusters: int) -> dict[str, list[Any]] | None:
    """Few enough numbers of clusters for one row of a table, the chosen one among them."""
    if not selection:
        return None
    counts = np.array(selection["n_clusters"])
    shown = np.flatnonzero((counts - n_clusters) % -(-len(counts) // _SHOWN_COUNTS) == 0)
    return {name: [values[at] for at in shown] for name, values in selection.items()}
