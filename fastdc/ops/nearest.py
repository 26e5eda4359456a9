"""The hard assignment: each code's nearest centre, which is also the argmax of Eq. 2 for any α."""

import torch
from torch import Tensor

from fastdc.ops.backend import result_dtype, triton_kernels
from fastdc.ops.blocks import Results, by_row_blocks


def nearest_center(z: Tensor, mu: Tensor, rough: bool = False) -> tuple[Tensor, Tensor]:
    """Each row's nearest centre (n,), the first of any that tie, and its squared distance (n,).

    `rough` is one plain product in the input's type, for points near the origin where a near-tie may go
    either way. It spares the CPU float64, and a GPU the compiling of a kernel for each width.
    """
    z, mu = z.detach(), mu.detach()
    if not rough and (kernels := triton_kernels(z, mu, embedding_dim=z.shape[1])):
        return kernels.nearest_center(z, mu)
    dtype, centers = result_dtype(z, mu), mu if rough else mu.double()
    norms, rounded = (centers * centers).sum(1), mu.to(dtype)

    def nearest(z: Tensor) -> Results:
        # ‖z‖² is the same for every centre, so only the winner's distance is worked out in full.
        labels = row_argmin(torch.addmm(norms, z.to(centers), centers.T, alpha=-2))
        return (labels, rounded.index_select(0, labels).sub_(z).square_().sum(1)), ()

    (labels, distances), _ = by_row_blocks(nearest, max(mu.shape), z)
    return labels, distances


def row_argmin(values: Tensor) -> Tensor:
    if values.is_cpu:  # NumPy's argmin is vectorised and torch's is not
        return torch.from_numpy(values.numpy().argmin(1))
    return values.argmin(1)


def smallest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's `count` smallest scores, in order, and their columns. It overwrites `scores`.

    For a few, a pass for each is several times quicker than `topk`.
    """
    values, columns = scores.new_empty(count, len(scores), 1), []
    for value in values:
        columns.append(row_argmin(scores)[:, None])
        torch.gather(scores, 1, columns[-1], out=value)
        scores.scatter_(1, columns[-1], torch.inf)
    return values[..., 0].T, torch.cat(columns, 1)


def two_smallest(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Where each row's smallest score is, that score, and the next one."""
    columns = row_argmin(scores)[:, None]
    first = scores.gather(1, columns)
    second = scores.scatter_(1, columns, torch.inf).amin(1)
    scores.scatter_(1, columns, first)
    return columns[:, 0], first[:, 0], second


def squared_gaps(points: Tensor, others: Tensor) -> Tensor:
    """Between all pairs, by one product in their own type."""
    origin = others.mean(0)  # near it, little is rounded
    points, others = points - origin, others - origin
    products = torch.mm(points, others.T.mul(-2)).add_(others.square().sum(1))
    return products.add_(points.square().sum(1, keepdim=True)).clamp_min_(0)
