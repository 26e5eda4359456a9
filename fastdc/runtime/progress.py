"""Progress on standard error."""

import sys
import time
from typing import Any

from tqdm import tqdm

_QUIET_SECONDS = 10.0


class Progress:
    """Shows each stage if `verbose`, nothing if it is false, and by default only a long fit's stages."""

    def __init__(self, verbose: bool | int | None) -> None:
        self.silent = verbose is not None and not verbose
        self.shown_from = time.monotonic() + (0 if verbose else _QUIET_SECONDS)

    def note(self, text: str) -> None:
        if not self.silent and time.monotonic() >= self.shown_from:
            print(text, file=sys.stderr, flush=True)

    def bar(self, stage: str, total: int, initial: int = 0, unit: str = "step") -> Any:
        return _Bar(
            desc=stage,
            total=total,
            initial=initial,
            unit=unit,
            disable=self.silent,
            delay=max(0.0, self.shown_from - time.monotonic()),
            mininterval=0.2 if sys.stderr.isatty() else 10,
        )


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would otherwise leave a thread running
