"""From MDEC's parameters and the data's shape to the values of a fit, and the memory that it needs."""

from itertools import pairwise
from typing import Any

from fastdc.data.rows import NUMBERS_PER_CHUNK, Rows
from fastdc.features.inputs import MAX_RESIDENT_NUMBERS
from fastdc.pipeline.parameters import with_preset
from fastdc.pipeline.presets import FAST, PRESETS, Shape
from fastdc.runtime.device import Demand

_CLUSTERS_UNTIL_KNOWN = 10


def resolve(
    params: dict[str, Any], rows: Rows, has_graph: bool, n_found: int = _CLUSTERS_UNTIL_KNOWN
) -> dict[str, Any]:
    """Every parameter's value. `n_found` stands in for `n_clusters="auto"`."""
    preset, is_auto = PRESETS[params["preset"]], params["n_clusters"] == "auto"
    shape = Shape(len(rows), rows.n_columns, _CLUSTERS_UNTIL_KNOWN if is_auto else params["n_clusters"])
    values = with_preset(params, preset, shape)
    n_samples = values["max_samples"]
    if has_graph:  # it links rows that a sample would leave out
        n_samples = len(rows)
    elif params["max_samples"] is None and not values["n_components"]:
        n_samples = min(n_samples, MAX_RESIDENT_NUMBERS // rows.numbers_per_row)
    n_samples = min(len(rows), max(n_samples, shape.n_clusters))

    values = with_preset(
        params, preset, Shape(n_samples, rows.n_columns, n_found if is_auto else shape.n_clusters)
    )
    n_neighbors = min(values["n_neighbors"], n_samples - 1)
    graph_width = n_neighbors if values["manifold_weight"] or not values["layerwise"] else 0
    if is_auto or values["init"] == "graph":
        graph_width = max(graph_width, min(FAST["n_neighbors"], n_samples - 1))
    return values | {
        "max_samples": n_samples,
        "hidden_dims": tuple(values["hidden_dims"]),
        "n_neighbors": n_neighbors,
        "graph_width": graph_width,
    }


def bytes_needed(rows: Rows, values: dict[str, Any]) -> float:
    """An estimate of the peak beyond the input: the network, the sample, and the results for every row."""
    axes = 8 * rows.n_columns * values["n_components"]
    return demand(rows, values).device_bytes + 4 * (axes + len(rows) * (values["embedding_dim"] + 14))


def demand(rows: Rows, values: dict[str, Any]) -> Demand:
    widths, weights = _widths(rows, values), n_weights(rows, values)
    batch = 4 * values["batch_size"] * sum(widths) * (1 + values["n_neighbors"] * values["layerwise"])
    sample = values["max_samples"] * (3 * values["embedding_dim"] + 12 * values["graph_width"])
    resident = min(values["max_samples"] * widths[0], MAX_RESIDENT_NUMBERS)
    training = 6 * weights * values["batch_size"] * (values["pretrain_steps"] + values["max_iter"])
    labelling = labelling_demand(rows, values["n_components"], weights)
    return Demand(
        training + labelling.multiply_adds,
        4 * (12 * weights + batch + sample + resident) + labelling.device_bytes,
    )


def n_weights(rows: Rows, values: dict[str, Any]) -> int:
    return sum(a * b for a, b in pairwise(_widths(rows, values)))


def _widths(rows: Rows, values: dict[str, Any]) -> list[int]:
    width = min(values["n_components"] or rows.n_columns, rows.n_columns)
    return [width, *values["hidden_dims"], values["embedding_dim"]]


def labelling_demand(rows: Rows, n_components: int, n_weights: int) -> Demand:
    """Sparse rows are projected on the CPU wherever the network runs."""
    projection = 0 if rows.is_sparse else rows.n_columns * n_components
    return Demand(len(rows) * (projection + n_weights), 4 * n_weights + 32 * NUMBERS_PER_CHUNK)
