"""Single-cell counts: equal depth, log1p, and the genes that vary most."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, sparsify, with_values
from fastdc.runtime.state_file import storable

N_VARIABLE_GENES = 2000
_GENES_PER_BIN = 500
_DEPTH = 10_000.0  # the field's usual total; at a shallow sample's own, log1p leaves rare genes little say
_MOST_INFLATION = 3.0  # times the median total, or a small panel would say only which genes were seen


@storable
@dataclass(frozen=True)
class Counts:
    depth: float
    genes: Tensor

    @classmethod
    def fit(cls, block: Block) -> "Counts":
        counts = _as_counts(block)
        totals = counts.sum(axis=1)
        median = float(np.median(totals[totals > 0])) if totals.any() else 1.0
        depth = min(_DEPTH, _MOST_INFLATION * median)
        return cls(depth, torch.from_numpy(_variable_genes(_at_depth(counts, totals, depth))))

    def apply(self, block: Block) -> sparse.csr_array:
        counts = _as_counts(block)
        kept = counts if len(self.genes) == counts.shape[1] else counts[:, self.genes.numpy()]
        values = _at_depth(kept, counts.sum(axis=1), self.depth)
        np.log1p(values.data, out=values.data)
        return values


def _as_counts(block: Block) -> sparse.csr_array:
    counts = sparsify(block)
    if counts.nnz and counts.data.min() < 0:
        raise ValueError(f'scale="counts" needs raw counts, but X holds {counts.data.min():g}')
    return counts.astype(np.float32, copy=False)


def _at_depth(counts: sparse.csr_array, totals: np.ndarray, depth: float) -> sparse.csr_array:
    factors = (depth / np.where(totals > 0, totals, 1)).astype(np.float32)
    return with_values(counts, counts.data * factors.repeat(np.diff(counts.indptr)))


def _variable_genes(counts: sparse.csr_array) -> np.ndarray:
    """The genes whose variance-to-mean ratio stands out most among genes of a similar mean."""
    n, width = counts.shape
    mean = np.bincount(counts.indices, counts.data, width) / n
    seen = np.flatnonzero(mean > 0)
    if len(seen) <= N_VARIABLE_GENES:
        return seen if len(seen) else np.arange(len(mean))
    variance = np.bincount(counts.indices, np.square(counts.data, dtype=np.float64), width) / n - mean**2
    by_mean = seen[np.argsort(mean[seen], kind="stable")]
    dispersion = np.log(np.maximum(variance[by_mean] / mean[by_mean], 1e-6))
    bins = np.array_split(dispersion, len(seen) // _GENES_PER_BIN)
    excess = np.concatenate([values - np.median(values) for values in bins])
    return np.sort(by_mean[np.argsort(-excess, kind="stable")[:N_VARIABLE_GENES]])
