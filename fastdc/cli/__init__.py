"""The `fastdc` command. Nothing here imports NumPy or torch until the arguments have been checked."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from fastdc.cli.arguments import parse
from fastdc.cli.console import Console
from fastdc.cli.paths import check_paths


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. A bad argument exits with status 2."""
    args = parse(argv)
    console = Console(args.quiet)
    atexit.register(_skip_last_collection)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: console.always(f"warning: {message}")
            check_paths(args)
            home = "edit" if args.command in ("merge", "split", "rename") else args.command
            import_module(f"fastdc.cli.{home}").run(args, console)
    except KeyboardInterrupt:
        console.always("fastdc: interrupted")
        return 130
    except Exception as error:
        if os.environ.get("FASTDC_TRACEBACK"):
            raise
        console.always(f"fastdc: error: {_describe(error)}")
        return 1
    return 0


def _skip_last_collection() -> None:
    """It takes half a second once torch is loaded. But without it, Triton reports its objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    if isinstance(error, ValueError | OSError | ImportError | MemoryError | FloatingPointError):
        return str(error) or "out of memory"
    return f"{type(error).__name__}: {error} (set FASTDC_TRACEBACK=1 to see where)"
