"""Single-cell counts: equal depth, log1p, and the genes that vary most."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.blocks import Block, sparsify
from fastdc.runtime.state_file import storable

N_VARIABLE_GENES = 2000
_GENES_PER_BIN = 500


@storable
@dataclass(frozen=True)
class Counts:
    depth: float
    genes: Tensor

    @classmethod
    def fit(cls, block: Block) -> "Counts":
        counts = _as_counts(block)
        totals = counts.sum(axis=1)
        depth = float(np.median(totals[totals > 0])) if totals.any() else 1.0
        return cls(depth, torch.from_numpy(_variable_genes(_at_depth(counts, depth))))

    def apply(self, block: Block) -> sparse.csr_array:
        return _at_depth(_as_counts(block), self.depth)[:, self.genes.numpy()].log1p()


def _as_counts(block: Block) -> sparse.csr_array:
    counts = sparsify(block)
    if counts.nnz and counts.data.min() < 0:
        raise ValueError(f'scale="counts" needs raw counts, but X holds {counts.data.min():g}')
    return counts.astype(np.float32, copy=False)


def _at_depth(counts: sparse.csr_array, depth: float) -> sparse.csr_array:
    totals = counts.sum(axis=1)
    return sparse.diags_array(depth / np.where(totals > 0, totals, 1), dtype=np.float32) @ counts


def _variable_genes(counts: sparse.csr_array) -> np.ndarray:
    """The genes whose variance-to-mean ratio stands out most among genes of a similar mean."""
    mean = counts.mean(axis=0, dtype=np.float64)
    seen = np.flatnonzero(mean > 0)
    if len(seen) <= N_VARIABLE_GENES:
        return seen if len(seen) else np.arange(len(mean))
    variance = counts.power(2).mean(axis=0, dtype=np.float64) - mean**2
    by_mean = seen[np.argsort(mean[seen], kind="stable")]
    dispersion = np.log(np.maximum(variance[by_mean] / mean[by_mean], 1e-6))
    bins = np.array_split(dispersion, len(seen) // _GENES_PER_BIN)
    excess = np.concatenate([values - np.median(values) for values in bins])
    return np.sort(by_mean[np.argsort(-excess, kind="stable")[:N_VARIABLE_GENES]])
