"""From an estimator's parameters and the data's shape to one frozen config, with a part for each stage."""

from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from fastdc.data.rows import Rows
from fastdc.egae.config import EGAEConfig
from fastdc.features.inputs import MAX_RESIDENT_NUMBERS
from fastdc.features.scaling import FeatureConfig
from fastdc.mdec.config import MDECConfig, NetworkConfig
from fastdc.pipeline.presets import EGAE_PRESETS, FAST, MDEC_PRESETS, Shape

_CLUSTERS_UNTIL_KNOWN = 10
Part = TypeVar("Part")


@dataclass(frozen=True)
class GraphConfig:
    count: int  # of neighbours; 0 where no stage needs them
    quick_search: bool
    learns_metric: bool = False


@dataclass(frozen=True)
class StartConfig:
    n_clusters: int | str
    source: str | None  # "neighbors", "edges" or "kmeans"; None where training finds its own
    counts_only: bool  # a search of the neighbours only settles "auto"
    n_searches: int = 1
    n_starts: int = 1


@dataclass(frozen=True)
class Config:
    values: dict[str, Any]  # every parameter, as resolved
    n_samples: int
    features: FeatureConfig
    graph: GraphConfig
    start: StartConfig
    training: MDECConfig | EGAEConfig


def configure(estimator: str, parameters: dict[str, Any], rows: Rows, has_graph: bool) -> Config:
    return (_for_egae if estimator == "EGAE" else _for_mdec)(parameters, rows, has_graph)


def with_clusters(
    config: Config, count: int, estimator: str, parameters: dict[str, Any], rows: Rows, has_graph: bool
) -> Config:
    """Once the number of clusters is known, training is sized for it. The earlier stages stand."""
    settled = {name: config.values[name] for name in ("n_components", "max_samples", "init")}
    later = configure(estimator, parameters | settled | {"n_clusters": count}, rows, has_graph)
    return replace(config, values=later.values, training=later.training)


def _for_mdec(parameters: dict[str, Any], rows: Rows, has_graph: bool) -> Config:
    preset, shape = MDEC_PRESETS[parameters["preset"]], _shape(parameters, rows)
    values = _with_preset(parameters, preset, shape)
    n_samples = len(rows) if has_graph else values["max_samples"]  # a graph links rows that a sample lacks
    if not (has_graph or parameters["max_samples"] or values["n_components"]):
        n_samples = min(n_samples, MAX_RESIDENT_NUMBERS // rows.numbers_per_row)
    n_samples = min(len(rows), max(n_samples, shape.n_clusters))
    values = _with_preset(parameters, preset, shape._replace(n_rows=n_samples))
    values |= {"max_samples": n_samples, "n_neighbors": min(values["n_neighbors"], n_samples - 1)}

    is_imitation = values["pretraining"] == "imitation"
    source = "neighbors" if values["init"] == "graph" else "kmeans" if is_imitation else None
    n_searches = 1 if has_graph else values["n_searches"]  # later ones would outvote a given graph
    counts_only = values["n_clusters"] == "auto" and source != "neighbors"
    count = values["n_neighbors"] if values["manifold_weight"] or is_imitation else 0
    if counts_only or source == "neighbors":
        count = max(count, min(FAST["n_neighbors"], n_samples - 1))
    return Config(
        values,
        n_samples,
        _part(FeatureConfig, values),
        GraphConfig(count, values["quick_search"], values["learns_metric"] and not has_graph),
        StartConfig(values["n_clusters"], source, counts_only, n_searches, values["n_starts"]),
        _part(MDECConfig, values, network=_part(NetworkConfig, values), n_clusters=shape.n_clusters),
    )


def _for_egae(parameters: dict[str, Any], rows: Rows, has_edges: bool) -> Config:
    shape = _shape(parameters, rows)._replace(has_edges=has_edges)
    values = _with_preset(parameters, EGAE_PRESETS[parameters["preset"]], shape)
    if values["init"] == "random":
        if "auto" in (values["n_clusters"], values["n_hops"]):
            raise ValueError("n_clusters='auto' and n_hops='auto' need init='smoothing', as in preset='fast'")
    elif values["n_components"] == 0:
        raise ValueError("init='smoothing' works on principal components, so n_components must be at least 1")
    # Eq. 27 measures from one further neighbour. Its edges come from the features, and so add no evidence.
    count = 0 if has_edges or len(rows) < 3 else min(values["n_neighbors"] + 1, len(rows) - 1)
    source = None if values["init"] == "random" else "neighbors" if count else "edges"
    return Config(
        values,
        len(rows),
        _part(FeatureConfig, values, keeps_texts_short=True),
        GraphConfig(count, quick_search=False),
        StartConfig(values["n_clusters"], source, counts_only=False),
        _part(EGAEConfig, values, has_edges=has_edges, n_clusters=shape.n_clusters),
    )


def _shape(parameters: dict[str, Any], rows: Rows) -> Shape:
    count = parameters["n_clusters"]
    return Shape(
        len(rows), rows.n_columns, min(_CLUSTERS_UNTIL_KNOWN, len(rows)) if count == "auto" else count
    )


def _with_preset(parameters: dict[str, Any], preset: dict[str, Any], shape: Shape) -> dict[str, Any]:
    """`parameters`, with each None taken from `preset`."""
    table = {name: entry(shape) if callable(entry) else entry for name, entry in preset.items()}
    values = parameters | table | {name: value for name, value in parameters.items() if value is not None}
    weights = tuple((values["column_weights"] or {}).items())
    return values | {"hidden_dims": tuple(values["hidden_dims"]), "column_weights": weights}


def _part(kind: type[Part], values: dict[str, Any], **others: Any) -> Part:
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in values.items() if name in names} | others)
