"""Eq. 3: the target distribution."""

import torch
from torch import Tensor

from fastdc.ops.backend import result_dtype, triton_kernels
from fastdc.ops.checks import check_tensors

_TINY = {dtype: torch.finfo(dtype).tiny for dtype in (torch.float32, torch.float64)}


def target_distribution(q: Tensor, frequency: Tensor | None = None) -> Tensor:
    """P (n, K), a constant that carries no gradient.

    `frequency` (K,) defaults to the column sums of `q`. When `q` is only a batch, pass those of all rows.
    """
    if frequency is None:
        check_tensors(q=(q, "n K"))
    else:
        check_tensors(q=(q, "n K"), frequency=(frequency, "K"))
        frequency = frequency.detach()
    q = q.detach() if q.requires_grad else q
    if kernels := triton_kernels(q):
        return kernels.target_distribution(q, frequency)
    dtype = result_dtype(q, q)
    tiny = _TINY[dtype]  # an empty cluster or an all-zero row gives zeros, not 0 / 0
    frequency = q.sum(0, dtype=dtype) if frequency is None else frequency.to(dtype, copy=True)
    p = q.div(frequency.clamp_min_(tiny)).mul_(q)
    return p.div_(p.sum(1, keepdim=True).clamp_min_(tiny))
