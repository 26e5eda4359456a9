"""Triton kernels and their launchers, which `fastdc.ops` calls for CUDA tensors.

Launchers take non-empty float32, float16 or bfloat16 tensors and give float32. They never wait for the
device, so they can be captured in a CUDA graph once a first call has compiled them. There are no atomics:
each program writes partial sums of its own, which are added in a fixed order, so results repeat exactly.
"""

from .assignment import assignment_summary, soft_assign
from .clustering import clustering_gradients, soft_assign_backward
from .manifold import manifold_gradients
from .nearest import nearest_center
from .target import target_distribution

__all__ = [
    "assignment_summary",
    "clustering_gradients",
    "manifold_gradients",
    "nearest_center",
    "soft_assign",
    "soft_assign_backward",
    "target_distribution",
]
