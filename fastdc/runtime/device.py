"""Which device and number format a job uses, and torch's state while it runs."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch

from fastdc.runtime.threads import thread_count

CPU = torch.device("cpu")
# About ten seconds on two cores, which is what a GPU needs to start and to compile the kernels.
WORK_WORTH_A_GPU = 1.5e11


class Demand(NamedTuple):
    """A job's rough size."""

    multiply_adds: float
    device_bytes: float


def wanted_device(choice: str | torch.device, matrix: Any, demand: Demand) -> torch.device:
    """The device that `choice` stands for. "auto" takes the one that `matrix` is on, or a GPU that pays."""
    if choice == "auto":
        if isinstance(matrix, torch.Tensor) and matrix.is_cuda:
            return matrix.device
        choice = "cuda" if demand.multiply_adds >= WORK_WORTH_A_GPU and torch.cuda.is_available() else "cpu"
    if str(choice).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu' or a CUDA device, got {choice!r}")
    device = torch.device(choice)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device is {choice!r}, but torch sees {torch.cuda.device_count()} CUDA devices")
    return device


def working_device(device: torch.device, demand: Demand) -> torch.device:
    """`device`, with its number, if it can do the job. Otherwise the CPU, with a warning."""
    if device.type != "cuda":
        return CPU
    try:
        probe = torch.ones(1, device=device).add_(1)
        probe.item()  # a card that torch has no code for fails only when a kernel runs
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        if (free := torch.cuda.mem_get_info(device)[0] + cached) >= demand.device_bytes:
            return probe.device
        reason = f"it has {free / 1e9:.2f} GB free, and the job needs {demand.device_bytes / 1e9:.2f} GB"
    except RuntimeError as error:
        reason = first_line(error)
    warnings.warn(f"fastdc runs on the CPU, not on {device}: {reason}", stacklevel=2)
    return CPU


def pick_device(choice: str | torch.device, matrix: Any, demand: Demand) -> torch.device:
    return working_device(wanted_device(choice, matrix, demand), demand)


def first_line(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def own_torch_state(n_jobs: int | None = None) -> Iterator[None]:
    """Run in float32 on `n_jobs` threads, with new tensors on the CPU, whatever the caller has set."""
    dtype = torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float32)
        with (
            thread_count(n_jobs),
            nullcontext() if torch.get_default_device() == CPU else CPU,  # the context slows every call
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
