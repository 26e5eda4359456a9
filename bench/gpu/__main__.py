"""Check the kernels and whole fits on a GPU, then time them. Stops at the first failed check."""

import argparse
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

from bench.datasets import DEFAULT_FOLDER

KERNEL_PARTS = ("sizes", "huge", "repeat", "bandwidth", "chains")
DEFAULT_PARTS = ("sizes", "huge", "repeat", "fits", "bandwidth", "chains", "replay", "step")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=(*DEFAULT_PARTS, "long"), default=DEFAULT_PARTS)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="the folder of data sets")
    parser.add_argument(
        "--dry-run", action="store_true", help="tiny sizes on the CPU, in Triton's interpreter"
    )
    options = parser.parse_args()
    if options.dry_run:
        os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it on import

    import torch
    import triton

    from bench.gpu import checks, fits, kernel_times

    if not options.dry_run and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device; --dry-run works without one")
    device = "cpu" if options.dry_run else "cuda"
    machine = "Dry run: the times below mean nothing" if options.dry_run else torch.cuda.get_device_name()
    print(f"{machine}. torch {torch.__version__}, Triton {triton.__version__}")

    variants = ("fastdc", "reference") if options.dry_run else ("fastdc", "reference", "torch.compile")
    parts: dict[str, tuple[str, Callable[[], None]]] = {
        "sizes": ("Kernels against float64", lambda: checks.awkward_sizes(device)),
        "huge": ("Past 2³¹ numbers", lambda: checks.past_int32(device)),
        "repeat": ("Exact repeats", lambda: checks.repeat_exactly(device)),
        "fits": ("Whole fits against the CPU's", lambda: fits.compare(device, options.data)),
        "bandwidth": ("Bandwidth", lambda: kernel_times.bandwidth(device)),
        "chains": ("Chains", lambda: kernel_times.chains(device, variants)),
        "replay": ("Steps as CUDA graphs", lambda: fits.replay(device, options.data)),
        "step": ("The paper's step", lambda: fits.step(device, variants)),
        "long": ("Long fits", lambda: fits.long(device, options.data)),
    }
    for name in options.only:
        title, run = parts[name]
        print(f"\n## {title}\n", flush=True)
        start = time.perf_counter()
        interpret = options.dry_run and name in KERNEL_PARTS  # whole fits would take hours in the interpreter
        with mock.patch("fastdc.ops.backend.has_triton", lambda _: True) if interpret else nullcontext():
            run()
        torch.cuda.empty_cache()
        print(f"\n({time.perf_counter() - start:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
