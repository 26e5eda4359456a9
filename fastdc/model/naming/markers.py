"""Marker genes: those that a cluster expresses, and the other cells do not."""

from itertools import combinations

import numpy as np

from fastdc.data.blocks import sparsify
from fastdc.data.rows import Rows
from fastdc.model.naming.clusters import (
    FEWEST_FOR_FIGURES,
    FEWEST_HOLDERS,
    Clusters,
    Description,
    best_columns,
    inside_and_outside,
)

_SAMPLED_VALUES = 300_000
_GENES_IN_NAME = 3
_GENES_IN_MARKS = 8


def describe_genes(rows: Rows, is_counts: bool, clusters: Clusters) -> list[list[Description]]:
    assert rows.names is not None
    sample = clusters.sample(_SAMPLED_VALUES // rows.numbers_per_row)
    block = sparsify(rows.take(sample.rows))
    values, lengths = block.data, np.diff(block.indptr)
    if is_counts or (values == values.round()).all():
        totals = np.maximum(block.sum(axis=1), 1)
        values = np.log1p(values * np.repeat(np.median(totals) / totals, lengths))
    shape = len(sample.weights), rows.n_columns
    places = np.repeat(sample.cells * shape[1], lengths) + block.indices
    sums, holders = (np.bincount(places, of, np.prod(shape)).reshape(shape) for of in (values, values > 0))

    described = []
    for level in clusters.levels:
        merging = level.merging(sample.weights)
        inside, outside = inside_and_outside(merging @ sums, level.sizes)
        shares, elsewhere = inside_and_outside(merging @ holders, level.sizes)
        # The second factor passes over genes that every cell has plenty of, such as the ribosome's.
        scores = (inside - outside) * (1 - outside / np.maximum(inside, np.maximum(outside, 1e-9)))
        scores *= merging.sign() @ holders >= FEWEST_HOLDERS
        found = []
        for cluster, best in enumerate(best_columns(scores, _GENES_IN_MARKS)):
            best = best[scores[cluster, best] > 0]
            marks = genes = [rows.names[gene] for gene in best]
            if level.sizes[cluster] >= FEWEST_FOR_FIGURES:
                figures = zip(genes, shares[cluster, best], elsewhere[cluster, best], strict=True)
                marks = [f"{gene} in {own:.0%} (others {rest:.0%})" for gene, own, rest in figures]
            names = map(", ".join, combinations(genes, min(len(genes), _GENES_IN_NAME)))
            found.append(Description(names, "; ".join(marks)))
        described.append(found)
    return described
