"""Where an op runs, and in which precision."""

import functools
import importlib
import importlib.util
import warnings
from types import ModuleType

import torch
from torch import Tensor

from fastdc.runtime.device import first_line

_on_trial: set[torch.device] = set()  # their ops take torch's path, to be compared with
MAX_KERNEL_EMBEDDING = 1024  # a longer code does not fit a tile, and its work is nearly all matrix products


def result_dtype(a: Tensor, b: Tensor) -> torch.dtype:
    return torch.float64 if torch.float64 in (a.dtype, b.dtype) else torch.float32


def triton_kernels(*tensors: Tensor, embedding_dim: int = 1) -> ModuleType | None:
    """`fastdc.kernels` if it can take these tensors, or None for torch's own ops."""
    if not has_triton(tensors[0].device) or embedding_dim > MAX_KERNEL_EMBEDDING:
        return None
    if any(tensor.dtype == torch.float64 or tensor.numel() == 0 for tensor in tensors):
        return None
    return importlib.import_module("fastdc.kernels")


def has_triton(device: torch.device) -> bool:
    if device.type != "cuda" or device in _on_trial:
        return False
    return _kernels_work(device)


@functools.cache
def _kernels_work(device: torch.device) -> bool:
    """Triton may lack a C compiler, or reject the card. So the kernels must once agree with torch on it."""
    if importlib.util.find_spec("triton") is None or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    _on_trial.add(device)
    try:
        with torch.no_grad():
            _compare_with_torch(device)
    except Exception as error:
        message = f"fastdc uses torch's own ops, as its kernels do not work on {device}: {first_line(error)}"
        warnings.warn(message, stacklevel=2)
        return False
    finally:
        _on_trial.remove(device)
    return True


def _compare_with_torch(device: torch.device) -> None:
    """In the sizes of a default fit, which then finds these kernels compiled."""
    ops, kernels = (importlib.import_module(f"fastdc.{name}") for name in ("ops", "kernels"))
    values = torch.arange(70 * 4 * 16, dtype=torch.float32, device=device).square().sin().view(70, 4, 16)
    z, neighbors, mu = values[:, 0], values[:, 1:], values[:5, 1]
    p = z[:, :5].softmax(1)
    for name, arguments, constants in (
        ("soft_assign", (z, mu, 10.0), ()),
        ("target_distribution", (p, None), ()),
        ("nearest_center", (z, mu), ()),
        ("clustering_gradients", (z, mu, p, 10.0, 1.0), ()),
        ("manifold_gradients", (z, neighbors, 1.0, False), (ops.NORM_FLOOR,)),
    ):
        found, expected = getattr(kernels, name)(*arguments, *constants), getattr(ops, name)(*arguments)
        torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4, msg=f"{name} gives a wrong result")
