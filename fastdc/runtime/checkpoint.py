"""What a fit has finished so far, kept in memory and, if asked, in a file to resume from."""

import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fastdc.runtime.ranks import ALONE, Ranks
from fastdc.runtime.state_file import read_state, write_state

SECONDS_BETWEEN_SAVES = 5.0
_MAX_SHARE_SPENT_SAVING = 0.05


class Checkpoint:
    """The state of each stage, by name. `identity` tells one fit from another."""

    def __init__(
        self, path: str | os.PathLike[str] | None, identity: dict[str, Any], ranks: Ranks = ALONE
    ) -> None:
        self.path, self.ranks = path, ranks
        self.identity = {name: _signature(value) for name, value in identity.items()}
        self.stages: dict[str, Any] = ranks.once(self._read)
        self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES

    def once(self, stage: str, compute: Callable[[], Any]) -> Any:
        """The stage's result: the stored one, or else computed on the first rank and stored."""
        if stage not in self.stages:
            self.save(stage, self.ranks.once(compute))
        return self.stages[stage]

    @property
    def is_due(self) -> bool:
        return self.path is not None and time.monotonic() >= self._next_save

    def save(self, stage: str, state: Any) -> None:
        self.stages[stage] = state
        began = time.monotonic()
        if self.path is not None and self.ranks.is_first:
            write_state(self.path, {"identity": self.identity, "stages": self.stages}, kind="checkpoint")
        took = time.monotonic() - began
        self._next_save = time.monotonic() + max(SECONDS_BETWEEN_SAVES, took / _MAX_SHARE_SPENT_SAVING)

    def _read(self) -> dict[str, Any]:
        if self.path is None or not Path(self.path).exists():
            return {}
        stored = read_state(self.path, kind="checkpoint")
        if changed := [
            name for name, value in self.identity.items() if stored["identity"].get(name) != value
        ]:
            raise ValueError(
                f"the checkpoint {self.path} is from a fit with other data or settings "
                f"({', '.join(changed)}); give another path, or delete it to start again"
            )
        return stored["stages"]


def _signature(value: Any) -> str:
    return hashlib.sha256(value.tobytes()).hexdigest() if isinstance(value, np.ndarray) else str(value)
