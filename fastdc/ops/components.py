"""Principal components of dense or sparse rows."""

import torch
from torch import Tensor

from fastdc.data.blocks import Block, multiply

_SPARE_COMPONENTS = 16
_POWER_ITERATIONS = 3
_RIDGE = 1e-14  # for rows of lower rank than the basis


def principal_axes(block: Block, count: int, center: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """The mean (d,), at most `count` leading axes (d, count) and the variance along each, in float32.

    Sparse rows are centred implicitly. The result has no randomness that a caller could see.
    """
    n, d = block.shape
    count = min(count, n, d)
    if isinstance(block, Tensor):
        block = block.float()
        mean = block.mean(0) if center else block.new_zeros(d)
        block = block - mean
        offset = torch.zeros_like(mean)
        transposed = block.T
    else:
        mean = offset = torch.from_numpy(block.sum(axis=0) / n).float() if center else torch.zeros(d)
        transposed = block.T.tocsr()

    def scatter(basis: Tensor) -> Tensor:
        return multiply(transposed, multiply(block, basis) - offset @ basis)

    width = min(count + _SPARE_COMPONENTS, n, d)
    # The exact way costs d³ on top of its product, which only many rows repay.
    widest_exact = min(2 * n, _POWER_ITERATIONS * width * (2 if n > 10 * d else 1))
    if isinstance(block, Tensor) and d <= widest_exact:
        # float32 blurs only the faintest axes, and is twice as quick.
        variances, axes = torch.linalg.eigh(
            (block.T @ block).to(torch.float32 if d > 2 * count else torch.float64)
        )
    else:
        basis = torch.randn(d, width, generator=torch.Generator().manual_seed(0)).to(mean)
        for _ in range(_POWER_ITERATIONS - 1):
            basis = _decorrelated(scatter(basis))
        basis = torch.linalg.qr(scatter(basis)).Q.contiguous()
        scores = multiply(block, basis) - offset @ basis
        variances, rotation = torch.linalg.eigh((scores.T @ scores).double())
        axes = basis @ rotation.float()
    axes = axes.flip(1)[:, :count].float()
    # An axis's sign is arbitrary; fixing it keeps rounding in the input from mirroring the scores.
    signs = axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()
    return mean, (axes * signs).contiguous(), variances.flip(0)[:count].clamp_min(0).float() / n


def _decorrelated(basis: Tensor) -> Tensor:
    """The same span in nearly orthonormal columns, several times quicker than by QR."""
    basis = basis.double()
    gram = basis.T @ basis
    gram.diagonal().add_(_RIDGE * gram.trace() + torch.finfo(torch.float32).tiny)
    factor = torch.linalg.cholesky(gram).T
    return torch.linalg.solve_triangular(factor, basis, upper=True, left=False).float().contiguous()
