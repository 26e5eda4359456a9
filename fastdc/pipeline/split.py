"""Splitting a cluster: a whole fit of its rows alone, which the model then keeps as an edit."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from fastdc.data.order import take_census
from fastdc.model.edits import divided
from fastdc.model.model import Model
from fastdc.model.reading import Query
from fastdc.ops.kmeans import cluster_means
from fastdc.pipeline.finish import Fitted
from fastdc.pipeline.fit import fit
from fastdc.pipeline.naming import evidence_of, with_names
from fastdc.pipeline.parameters import check_parameters
from fastdc.pipeline.reading import Groundwork, Request


def split(
    model: Model, own: Fitted | None, query: Query, cluster: Any, n_clusters: Any, expression: Any = None
) -> Fitted:
    """The result describes the rows of `query`. If those are `own`, the fit's, their labels are reused."""
    number, chosen = model.catalog.checked(cluster), model.catalog.chosen
    check_parameters(model.estimator, {"n_clusters": n_clusters})
    if n_clusters == 1:
        raise ValueError("a split needs n_clusters of 2 or more, or 'auto'")
    reading, groundwork = model.read(query), own.groundwork if own else Groundwork()
    fingerprint = take_census(reading.rows).fingerprint
    if own and fingerprint == groundwork.fingerprint and len(own.codes) == reading.n_given:
        reading = replace(reading, rows=replace(reading.rows, batches=groundwork.batches))
        result, codes = own.rows.subset(reading.usable), own.codes[reading.usable]
    else:
        result, found = model.examine(reading, query, keep_codes=True)
        codes, own = found.codes, None
        groundwork = Groundwork(
            {},
            fingerprint,
            len(codes),
            None,
            reading.given_edges,
            reading.rows.batches,
            None,
            reading.embedding,
        )

    members = np.flatnonzero(result.description.labels == number)
    if len(members) < (2 if n_clusters == "auto" else n_clusters):
        raise ValueError(
            f"only {len(members)} of X's rows are in cluster {number}, which is too few to split it"
        )
    settings = {"n_clusters": n_clusters, "noise": False, "random_state": model.resolved["random_state"]}
    parameters = model.parameters | settings | {"device": query.device, "n_jobs": query.n_jobs}
    inner = fit(Request(model.estimator, parameters, None), reading.subset(members))
    parts, confidence, _ = inner.rows.description
    if parts.max() == 0:
        raise ValueError(f"cluster {number} shows no groups of its own; give n_clusters to split it anyway")

    catalog, edit = divided(model.catalog, number, inner.model.labeller, np.bincount(parts))
    level_labels = result.level_labels.astype(catalog.label_type)
    level_labels[members] = edit.paths[parts]
    numbers = edit.paths[:, chosen].tolist()
    catalog = catalog.described(
        numbers,
        model.catalog.stability[number] * inner.model.catalog.stability,
        cluster_means(torch.from_numpy(codes[members]), torch.from_numpy(parts), len(numbers))[0].numpy(),
        [reading.places(members[rows]) for rows in inner.model.catalog.typical_rows],
    )
    catalog = with_names(
        catalog, evidence_of(reading, model.labeller.scaling, expression), level_labels, numbers
    )
    result = result.relabelled(level_labels, chosen)
    lowered = result.description.confidence.copy()
    lowered[members] *= confidence
    return Fitted(
        replace(model, catalog=catalog, edits=[*model.edits, edit]),
        result._replace(description=result.description._replace(confidence=lowered)).spread(reading),
        reading.spread(codes, 0),
        own.start_labels if own else None,
        groundwork,
    )
