"""Leading eigenvectors of a symmetric operator that is never stored: block LOBPCG (Knyazev, 2001)."""

from collections.abc import Callable

import torch
from torch import Tensor


def leading_eigenvectors(
    apply: Callable[[Tensor], Tensor],
    start: Tensor,
    stiffness: Tensor | None = None,
    tol: float = 1e-3,
    max_iter: int = 50,
) -> tuple[Tensor, Tensor]:
    """The algebraically largest eigenvalues, descending, and their vectors, from a full-rank `start`.

    It stops when no residual exceeds `tol` × the largest of those eigenvalues' sizes, so a start near the
    answer costs one product. `stiffness` (n, 1) ≥ 0 is what the operator subtracts on its diagonal, where
    that is uneven: dividing it out keeps a graph's hubs from slowing the search.
    """
    vectors = torch.linalg.qr(start).Q.contiguous()
    count = vectors.shape[1]
    images = apply(vectors)
    values, rotation = _descending_eigh(vectors.T @ images)
    vectors, images = vectors @ rotation, images @ rotation
    last_move = vectors[:, :0]
    for _ in range(max_iter):
        residuals = torch.addcmul(images, vectors, values, value=-1)
        scale = values.abs().max()
        if not _column_lengths(residuals).max() > tol * scale:
            break
        if stiffness is not None:
            residuals *= scale / (stiffness + scale)
        search = _new_directions(torch.cat([residuals, last_move], dim=1), vectors)
        if search.shape[1] == 0:
            break
        search_images = apply(search)
        projected = torch.block_diag(values.diag(), search.T @ search_images)
        projected[count:, :count] = search.T @ images  # eigh reads the lower triangle
        values, rotation = _descending_eigh(projected)
        values, kept, added = values[:count], rotation[:count, :count], rotation[count:, :count]
        last_move = search @ added
        vectors = torch.addmm(last_move, vectors, kept)
        images = (search_images @ added).addmm_(images, kept)
    return values, vectors


def _descending_eigh(matrix: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(matrix.double())
    return values.flip(0).to(matrix), vectors.flip(1).to(matrix)


def _column_lengths(block: Tensor) -> Tensor:
    return (block.T @ block).diagonal().sqrt()  # one pass and no copy; torch reduces narrow columns slowly


def _new_directions(block: Tensor, known: Tensor) -> Tensor:
    """An orthonormal basis for what `block` adds to the orthonormal `known`; overwrites `block`."""
    limits = torch.finfo(block.dtype)
    block /= _column_lengths(block).clamp_min(limits.tiny**0.5)
    for _ in range(2):  # one pass leaves errors of rounding × the Gram matrix's condition
        block.addmm_(known, known.T @ block, alpha=-1)
        spreads, axes = _descending_eigh((block.T @ block).cpu())  # one wait for a GPU, and not three
        real = spreads > 100 * limits.eps
        block = block @ (axes[:, real] * spreads[real].rsqrt()).to(block, non_blocking=True)
    return block
