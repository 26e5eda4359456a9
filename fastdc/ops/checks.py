"""Argument checks shared by the public ops. None reads a tensor's values, which would stall a GPU."""

import math
from functools import lru_cache

from torch import Size, Tensor, device


def check_tensors(**arguments: tuple[Tensor, str]) -> None:
    """Check tensors against shapes such as "n d", where a name means one size throughout."""
    facts = []
    for name, (tensor, shape) in arguments.items():
        if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
            found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
            raise TypeError(f"{name} must be a floating-point tensor, got {found}")
        facts.append((name, shape, tensor.shape, tensor.device))
    _check_shapes(*facts)


@lru_cache  # a training loop asks the same at every step
def _check_shapes(*facts: tuple[str, str, Size, device]) -> None:
    sizes: dict[str, int] = {}
    first_name, _, _, first_place = facts[0]
    for name, shape, found, place in facts:
        if place != first_place:
            raise ValueError(f"{name} is on {place}, but {first_name} is on {first_place}")
        axes, actual = shape.split(), tuple(found)
        if len(actual) != len(axes) or actual != tuple(map(sizes.get, axes, actual)):
            described = ", ".join(f"{axis}={sizes[axis]}" if axis in sizes else axis for axis in axes)
            raise ValueError(f"{name} must have shape ({described}), got {actual}")
        for axis, size in zip(axes, actual, strict=True):
            if size == 0 and axis != "n":
                raise ValueError(f"{name} has shape {actual}, but {axis} must be at least 1")
            sizes[axis] = size


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < math.inf:
        raise ValueError(f"alpha must be positive and finite, got {alpha}")


def reduction_scale(reduction: str, n: int) -> float:
    """The factor on a loss summed over n rows. An empty batch has a mean of zero."""
    if reduction not in ("mean", "sum"):
        raise ValueError(f'reduction must be "mean" or "sum", got {reduction!r}')
    return 1 / max(n, 1) if reduction == "mean" else 1.0
