"""Arithmetic that reads the same for a dense and a sparse block of rows."""

from typing import TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.data.sparse_matrix import SparseMatrix

Block: TypeAlias = Tensor | sparse.csr_array


def densify(block: Block) -> Tensor:
    return block if isinstance(block, Tensor) else torch.from_numpy(block.toarray())


def sparsify(block: Block) -> sparse.csr_array:
    return sparse.csr_array(block.numpy(force=True)) if isinstance(block, Tensor) else block


def multiply(block: Block, matrix: Tensor) -> Tensor:
    """`block @ matrix`, in the matrix's type."""
    if isinstance(block, Tensor):
        return block.to(matrix) @ matrix
    rows = SparseMatrix.from_scipy(block, matrix.device)
    return rows.with_values(rows.values.to(matrix)) @ matrix


def row_lengths(block: Block) -> Tensor:
    if not isinstance(block, Tensor):
        squares = with_values(block, np.square(block.data, dtype=np.float64))
        return torch.from_numpy(squares.sum(axis=1)).sqrt().float()
    lengths = torch.linalg.vector_norm(block, dim=1)
    if not block.is_cpu or not lengths.sum().isfinite():  # a wild row's squares overflow; a GPU is not asked
        return torch.linalg.vector_norm(block.double(), dim=1).float()
    return lengths


def scale_rows_(block: Block, factors: Tensor) -> Block:
    """In place, so never for a block that may share the user's memory."""
    if isinstance(block, Tensor):
        return block.mul_(factors[:, None])
    block.data *= np.repeat(factors.numpy(), np.diff(block.indptr))
    return block


def with_values(block: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, block.indices, block.indptr), block.shape)
