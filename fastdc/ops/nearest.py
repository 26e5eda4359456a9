"""The hard assignment: each code's nearest centre, which is also the argmax of Eq. 2 for any α."""

from torch import Tensor

from fastdc.ops.backend import result_dtype, triton_kernels
from fastdc.ops.blocks import Results, by_row_blocks
from fastdc.ops.student_t import squared_distances


def nearest_center(z: Tensor, mu: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's nearest centre (n,), the first of any that tie, and its squared distance (n,)."""
    if kernels := triton_kernels(z, mu):
        return kernels.nearest_center(z, mu)
    dtype, centers = result_dtype(z, mu), mu.double()

    def nearest(z: Tensor) -> Results:
        return squared_distances(z.double(), centers, dtype).min(1), ()

    (distances, labels), _ = by_row_blocks(nearest, max(mu.shape), z)
    return labels, distances
