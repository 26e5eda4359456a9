"""A constant sparse matrix times a dense one that is trained."""

from typing import Any

import torch
from torch import Tensor

from fastdc.data.sparse_matrix import SparseMatrix


def sparse_product(matrix: SparseMatrix, transposed: SparseMatrix, dense: Tensor) -> Tensor:
    """`matrix @ dense`, differentiable in `dense`."""
    return _SparseProduct.apply(matrix, transposed, dense)


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: SparseMatrix, transposed: SparseMatrix, dense: Tensor) -> Tensor:
        ctx.transposed = transposed
        return matrix @ dense

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.transposed @ gradient
