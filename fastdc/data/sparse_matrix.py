"""A constant sparse matrix on any device, and its products with tall dense ones."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag


@dataclass(frozen=True)
class SparseMatrix:
    """Compressed rows, as three tensors."""

    starts: Tensor
    columns: Tensor
    values: Tensor
    n_columns: int
    longest: int  # the most values in a row

    @classmethod
    def from_scipy(cls, matrix: sparse.sparray, device: torch.device | str = "cpu") -> "SparseMatrix":
        rows = sparse.csr_array(matrix)
        index = np.int32 if max(rows.nnz, *rows.shape) < 2**31 else np.int64
        arrays = rows.indptr.astype(index, copy=False), rows.indices.astype(index, copy=False), rows.data
        starts, columns, values = (torch.from_numpy(array).to(device) for array in arrays)
        return cls(starts, columns, values, rows.shape[1], int(np.diff(rows.indptr).max(initial=0)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __matmul__(self, dense: Tensor) -> Tensor:
        if dense.shape[1] == 0:  # on several threads, embedding_bag fails without columns
            return dense.new_zeros(len(self), 0)
        # embedding_bag prefetches rows, so it is several times quicker than torch's or SciPy's product.
        return embedding_bag(
            self.columns,
            dense.detach().contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=self.values,
            include_last_offset=True,
        )

    def dense_rows(self, index: Tensor | slice) -> Tensor:
        """No size depends on which rows they are, so the host need not wait for the device."""
        starts, stops = (
            (ends[index] if isinstance(index, slice) else ends.index_select(0, index))[:, None]
            for ends in (self.starts[:-1], self.starts[1:])
        )
        places = torch.minimum(starts + torch.arange(self.longest, device=starts.device), stops - 1)
        values = self.values.take(places) * (stops > starts)  # a short row writes its last value again
        rows = values.new_zeros(len(values), self.n_columns)
        return rows.scatter_(1, self.columns.take(places).long(), values)

    @cached_property
    def row_sums(self) -> Tensor:
        """Shape (rows, 1)."""
        return self @ self.values.new_ones(self.n_columns, 1)

    def with_values(self, values: Tensor) -> "SparseMatrix":
        return replace(self, values=values)

    def inner_products(self, z: Tensor) -> Tensor:
        """z_i · z_j for each stored entry (i, j) of a square matrix."""
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta"
            pattern = torch.sparse_csr_tensor(
                self.starts, self.columns, self.values, (len(self), len(self)), check_invariants=False
            )
            return torch.sparse.sampled_addmm(pattern, z, z.T, beta=0).values()
