"""What a fit has finished so far, kept in memory and, if asked, in a file to resume from."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastdc.runtime.ranks import ALONE, Ranks
from fastdc.runtime.state_file import FORMAT_VERSION, read_state, write_state

SECONDS_BETWEEN_SAVES = 5.0
_MAX_SHARE_SPENT_SAVING = 0.05


class Checkpoint:
    """The result of each stage, by its key.

    `identity` tells one fit's file from another's. `earlier` are another fit's results, free to be reused.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        identity: dict[str, Any],
        ranks: Ranks = ALONE,
        earlier: dict[str, Any] | None = None,
    ) -> None:
        self.path, self.ranks, self.earlier = path, ranks, earlier or {}
        self.identity = {name: str(value) for name, value in identity.items()}
        self.stages: dict[str, Any] = ranks.once(self._read)
        self._next_save = time.monotonic() + SECONDS_BETWEEN_SAVES

    def once(self, stage: str, compute: Callable[[], Any]) -> Any:
        """The stage's result: the stored one, or else computed on the first rank and stored."""
        if self.find(stage) is None:
            self.save(stage, self.ranks.once(compute))
        return self.stages[stage]

    def find(self, stage: str) -> Any:
        """The stage's stored result, or None."""
        if stage in self.earlier:
            self.stages.setdefault(stage, self.earlier[stage])
        return self.stages.get(stage)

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
        version, stored = read_state(self.path, kind="checkpoint")
        if version < FORMAT_VERSION:
            raise ValueError(
                f"the checkpoint {self.path} is from an earlier fastdc; delete it to start again"
            )
        if changed := [
            name for name, value in self.identity.items() if stored["identity"].get(name) != value
        ]:
            raise ValueError(
                f"the checkpoint {self.path} is from a fit with other data or settings "
                f"({', '.join(changed)}); give another path, or delete it to start again"
            )
        return stored["stages"]
