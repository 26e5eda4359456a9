"""Ridge regression, which sets a linear layer at once where training would take many steps."""

import torch
from torch import Tensor

_NUMBERS_PER_BLOCK = 1 << 21  # float32 sums stay accurate over so few rows


def ridge(inputs: Tensor, targets: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """Weights (inputs, targets) and a bias. `penalty` is a share of the inputs' mean variance."""
    width, mean = inputs.shape[1], inputs.mean(0)
    products = inputs.new_zeros(width, width + targets.shape[1], dtype=torch.float64)
    gram, right = products.split([width, targets.shape[1]], 1)
    size = max(256, _NUMBERS_PER_BLOCK // width)
    for x, y in zip(inputs.split(size), targets.split(size), strict=True):
        x = x - mean
        gram += x.T @ x
        right += x.T @ y
    gram.diagonal().add_(penalty * gram.diagonal().mean() + 1e-9)
    weights = torch.cholesky_solve(right, torch.linalg.cholesky(gram)).float()
    return weights, targets.mean(0) - mean @ weights
