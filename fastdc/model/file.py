"""The model file, and the conversion of files from earlier releases."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fastdc.data.columns import Columns
from fastdc.egae.network import NodeEncoder
from fastdc.features.counts import Counts
from fastdc.features.scaling import Scaling
from fastdc.features.words import Words
from fastdc.mdec.network import Layer, Stack
from fastdc.model.catalog import Catalog
from fastdc.model.drift import Reference
from fastdc.model.labeller import Labeller
from fastdc.model.levels import Levels
from fastdc.model.model import Model
from fastdc.model.outliers import Prototypes
from fastdc.model.scores import Confidence
from fastdc.runtime.device import own_torch_state
from fastdc.runtime.state_file import read_state, write_state


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """The file opens on any machine, so it keeps no choice of device or threads."""
    parameters = model.parameters | {"device": "auto", "n_jobs": None}
    parameters["encoder"] = parameters["encoder"] and os.fspath(parameters["encoder"])
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = None
    write_state(path, replace(model, parameters=parameters))


def load_model(path: str | os.PathLike[str]) -> Model:
    with own_torch_state(1):
        version, state = read_state(path)
        try:
            model = _from_format_1(state) if version == 1 else state
            return replace(
                model, parameters=_with_tuples(model.parameters), resolved=_with_tuples(model.resolved)
            )
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: it does not describe a whole model") from error


def _with_tuples(values: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}


def _from_format_1(state: dict[str, Any]) -> Model:
    """Format 1 held nested dictionaries of arrays, laid out differently for MDEC and EGAE."""
    results, old = state["results"], _with_tensors(state["model"]["labeller"])
    encoder: Stack | NodeEncoder | None = None
    if isinstance(layers := old["encoder"], list):
        encoder = Stack([Layer(**layer, relu=layer is not layers[-1]) for layer in layers])
        scaling, prototypes = _scaling_from_format_1(old["scaling"], is_graph=False), old["prototypes"]
    elif nodes := old["encoder"]:
        encoder = NodeEncoder(nodes["n_hops"], nodes["weights"], nodes["bias"])
        scaling, prototypes = _scaling_from_format_1(nodes["scaling"], is_graph=True), nodes["prototypes"]
    else:
        scaling, prototypes = Scaling.of_nothing(), torch.empty(len(old["centers"]), 0)
    count, quantiles = len(old["centers"]), state["model"]["strangeness"]
    levels, numbers = Levels.single(count), np.arange(count)
    catalog = Catalog.unnamed(levels.table, np.full(count, np.nan), 0, *old["centers"].shape)
    confidence, prototypes = Confidence(**old["confidence"]), Prototypes(prototypes, len(prototypes))
    return Model(
        state["estimator"],
        state["parameters"] | {"noise": False, "column_weights": None, "encoder": None},
        results["params_"],
        Columns(**state["columns"]),
        Labeller(scaling, encoder, old["centers"], confidence, prototypes, levels),
        numbers,
        catalog.described(numbers.tolist(), np.nan, old["centers"], results["typical_rows_"]),
        quantiles,
        Reference.from_quantiles(quantiles),
        state["model"].get("needs_graph", False),
        results["selection_"],
        results["history_"],
    )


def _scaling_from_format_1(old: dict[str, Any], is_graph: bool) -> Scaling:
    counts, words = old["counts"] and Counts(**old["counts"]), old["words"] and Words(**old["words"])
    unit_scores = old["cosine"] and old["axes"] is not None and not (is_graph and words)
    return replace(Scaling(**old), counts=counts, words=words, unit_scores=unit_scores)


def _with_tensors(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_tensors(entry) for name, entry in value.items()}
    if isinstance(value, list):
        return [_with_tensors(entry) for entry in value]
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value
