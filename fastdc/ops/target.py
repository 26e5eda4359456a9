"""Eq. 3: the target distribution."""

import torch
from torch import Tensor

from fastdc.ops.backend import result_dtype, triton_kernels
from fastdc.ops.checks import check_tensors


def target_distribution(q: Tensor, frequency: Tensor | None = None) -> Tensor:
    """P (n, K), a constant that carries no gradient.

    `frequency` (K,) defaults to the column sums of `q`. When `q` is only a batch, pass those of all rows.
    """
    if frequency is None:
        check_tensors(q=(q, "n K"))
    else:
        check_tensors(q=(q, "n K"), frequency=(frequency, "K"))
        frequency = frequency.detach()
    q = q.detach()
    if kernels := triton_kernels(q):
        return kernels.target_distribution(q, frequency)
    dtype = result_dtype(q, q)
    if frequency is None:
        frequency = q.sum(0, dtype=dtype)
    tiny = torch.finfo(dtype).tiny  # an empty cluster or an all-zero row gives zeros, not 0 / 0
    p = (q / frequency.to(dtype).clamp_min(tiny)).mul_(q)
    return p.div_(p.sum(1, keepdim=True).clamp_min_(tiny))
