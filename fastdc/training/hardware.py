"""Which device, number format and thread count a job uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from fastdc.ops.threads import thread_count

_NUMBERS_WORTH_A_GPU = 1_000_000


def pick_device(choice: str | torch.device, matrix: Any) -> torch.device:
    """The device for work on `matrix`. "auto" moves only large input to a GPU."""
    if choice == "auto":
        if isinstance(matrix, torch.Tensor) and matrix.is_cuda:
            return matrix.device
        is_large = matrix.shape[0] * matrix.shape[1] >= _NUMBERS_WORTH_A_GPU
        choice = "cuda" if is_large and torch.cuda.is_available() else "cpu"
    if str(choice).partition(":")[0] not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu' or a CUDA device, got {choice!r}")
    device = torch.device(choice)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device is {choice!r}, but torch sees {torch.cuda.device_count()} CUDA devices")
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 itself. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def own_torch_state(n_jobs: int | None = None) -> Iterator[None]:
    """Run in float32 on `n_jobs` threads whatever the caller has set, and put their settings back."""
    dtype = torch.get_default_dtype()
    try:
        torch.set_default_dtype(torch.float32)
        with (
            thread_count(n_jobs),
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
