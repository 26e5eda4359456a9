"""Marker genes: those that a cluster expresses, and the other cells do not."""

from itertools import combinations

import numpy as np
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, sparsify, with_values
from fastdc.data.rows import Rows
from fastdc.model.naming.clusters import (
    FEWEST_FOR_FIGURES,
    FEWEST_HOLDERS,
    Clusters,
    Description,
    inside_and_outside,
)
from fastdc.model.naming.columns import is_sparse_and_positive

_SAMPLED_VALUES = 300_000
_GENES_IN_NAME = 3
_GENES_IN_MARKS = 8


def describe_genes(rows: Rows, is_counts: bool, clusters: Clusters) -> list[list[Description]]:
    assert rows.names is not None
    sample = clusters.sample(_SAMPLED_VALUES // rows.numbers_per_row)
    block = _expression(rows.take(sample.rows), is_counts)
    values, lengths = block.data, np.diff(block.indptr)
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
        scores *= np.count_nonzero(level.sizes) > 1
        found = []
        for cluster, best in enumerate(map(_best, scores)):
            marks = genes = [rows.names[gene] for gene in best]
            if level.sizes[cluster] >= FEWEST_FOR_FIGURES:
                figures = zip(genes, shares[cluster, best], elsewhere[cluster, best], strict=True)
                marks = [f"{gene} in {own:.0%} (others {rest:.0%})" for gene, own, rest in figures]
            names = map(", ".join, combinations(dict.fromkeys(genes), min(len(set(genes)), _GENES_IN_NAME)))
            found.append(Description(names, "; ".join(marks)))
        described.append(found)
    return described


def _best(scores: np.ndarray) -> np.ndarray:
    count = min(_GENES_IN_MARKS, len(scores))
    best = np.flatnonzero((scores > 0) & (scores >= np.partition(scores, -count)[-count]))
    return best[np.argsort(-scores[best], kind="stable")[:count]]


def _expression(block: Block, is_counts: bool) -> sparse.csr_array:
    """Log counts at equal depth. A dense matrix, such as scaled genes, gives what lies above each mean."""
    if isinstance(block, Tensor) and not (is_counts or is_sparse_and_positive(block)):
        return sparsify(((block - block.mean(0)) / block.std(0, correction=0)).nan_to_num_(0, 0, 0).relu_())
    block = sparsify(block)
    block = with_values(block, np.fmax(block.data, 0))
    if not (is_counts or (block.data == block.data.round()).all()):
        return block
    totals = np.maximum(block.sum(axis=1), 1)
    return with_values(
        block, np.log1p(block.data * np.repeat(np.median(totals) / totals, np.diff(block.indptr)))
    )
