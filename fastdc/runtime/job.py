"""Where and how one fit runs, and the keys under which its stages keep their results."""

import hashlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from fastdc.runtime.checkpoint import Checkpoint
from fastdc.runtime.device import CPU
from fastdc.runtime.progress import Progress
from fastdc.runtime.ranks import ALONE, Ranks

Result = TypeVar("Result")


@dataclass(frozen=True)
class Job:
    seed: int
    device: torch.device = CPU
    generator: torch.Generator = field(default_factory=torch.Generator)  # on the device
    bfloat16: bool = False
    ranks: Ranks = ALONE
    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint(None, {}))
    progress: Progress = field(default_factory=lambda: Progress(False))
    replays: bool = False  # steps run as CUDA graphs
    key: str = ""  # a digest of all that the results so far depend on

    def under(self, *configs: object) -> "Job":
        """The job for a stage that depends on the stages so far and on these frozen configs."""
        return replace(self, key=hashlib.sha256(repr((self.key, configs)).encode()).hexdigest()[:16])

    def key_of(self, stage: str) -> str:
        return f"{stage} {self.key}"

    def once(self, stage: str, compute: Callable[[], Result]) -> Result:
        """The stage's result from a checkpoint or an earlier fit with the same key, or else `compute`'s."""

        def announced() -> Result:
            self.progress.note(stage)
            return compute()

        return self.checkpoint.once(self.key_of(stage), announced)

    def host_generator(self) -> torch.Generator:
        """A fresh stream for a stage, so that its draws do not depend on which stages ran before."""
        return torch.Generator().manual_seed(self.seed)

    def reseed(self, stage: str, step: int) -> None:
        """Each block of steps draws from its own stream, so that a resumed fit needs no stored state."""
        entropy = [self.seed, zlib.crc32(stage.encode()), step, self.ranks.rank]
        self.generator.manual_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))

    def draw(self, n_rows: int, count: int) -> Tensor:
        return torch.randint(n_rows, (count,), generator=self.generator, device=self.device)
