"""Where an op runs, and in which precision."""

import functools
import importlib
import importlib.util
from types import ModuleType

import torch
from torch import Tensor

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


@functools.cache
def has_triton(device: torch.device) -> bool:
    if device.type != "cuda" or importlib.util.find_spec("triton") is None:
        return False
    return torch.cuda.get_device_capability(device) >= (8, 0)  # the oldest that Triton supports
