"""MDEC's losses and assignments with analytic gradients: Triton on CUDA, torch's own ops elsewhere.

`soft_assign`, `target_distribution`, `clustering_loss` and `manifold_loss` check their input and work with
autograd. The others are for inner loops: they check nothing, and take tensors that need no gradient (or run
under `torch.no_grad()`). Results are float32, or float64 for float64 input.
"""

from fastdc.ops.assignment import assignment_summary, soft_assign
from fastdc.ops.clustering import clustering_gradients, clustering_loss
from fastdc.ops.manifold import NORM_FLOOR, manifold_gradients, manifold_loss
from fastdc.ops.nearest import nearest_center
from fastdc.ops.target import target_distribution

__all__ = [
    "NORM_FLOOR",
    "assignment_summary",
    "clustering_gradients",
    "clustering_loss",
    "manifold_gradients",
    "manifold_loss",
    "nearest_center",
    "soft_assign",
    "target_distribution",
]
