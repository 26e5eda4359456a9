"""Time every public feature: `python -m bench.sweep [PART ...]`."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import torch

from bench.ratios import markdown
from bench.sweep import features, fits, readers
from bench.sweep.timing import HEADER

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS"), "1")
AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


def limited(title: str, variables: dict[str, str]) -> None:
    """The libraries read these variables as they load, so this takes a new process."""
    print(f"\n{title}:", flush=True)
    subprocess.run([sys.executable, "-m", "bench.sweep", "few"], env=os.environ | variables, check=True)


def avx2_only() -> None:
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        limited("torch, MKL and oneDNN limited to AVX2", AVX2)
    else:
        print("\nThis processor has no AVX-512 to turn off.")


PARTS: dict[str, Callable[[], None]] = {
    "fits": partial(fits.run, (*fits.SMALL, *fits.MIDDLE)),
    "large": partial(fits.run, fits.LARGE),
    "estimators": features.estimators,
    "steering": features.steering,
    "predict": features.fitted_models,
    "neighbors": features.neighbors,
    "metrics": features.metrics,
    "readers": readers.run,
    "one-thread": partial(limited, "One thread", ONE_THREAD),
    "avx2": avx2_only,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}, or `few` fits; by default all")
    parts = PARTS | {"few": partial(fits.run, (fits.SMALL[0], fits.SMALL[3], *fits.MIDDLE[:2]))}
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := [name for name in chosen if name not in parts]:
        parser.error(f"no part is named {unknown[0]!r}")
    print(markdown(HEADER, []), flush=True)
    for name in chosen:
        parts[name]()


if __name__ == "__main__":
    main()
