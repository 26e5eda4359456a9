"""One resumable stage of training: blocks of steps, with a look at the model before each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from fastdc.runtime.job import Job
from fastdc.runtime.runner import DivergenceError, StepRunner

_RUNAWAY_LOSS = 1e4  # inputs have a mean square of 1


@dataclass(frozen=True)
class Schedule:
    n_steps: int
    block: int
    learning_rate: float
    decay_share: float = 0.0  # the last part of the steps, in which the rate falls to zero
    optimizer: str = "adam"
    momentum: float = 0.9
    warm_up: int = 0  # steps, in which the rate rises from zero
    block_decay: float = 1.0  # a factor on the rate after each block

    def rate(self, step: float) -> float:
        left = 1 - step / self.n_steps
        decay = 1.0 if left >= self.decay_share else left / self.decay_share
        decay *= self.block_decay ** (step // self.block)
        return self.learning_rate * decay * min(1.0, step / max(self.warm_up, 1e-9))


@dataclass
class Record:
    """What a stage has seen. It is saved with the weights."""

    step: int = 0
    losses: list[float] = field(default_factory=list)  # means over the last block
    notes: dict[str, Any] = field(default_factory=dict)
    finished: bool = False


def train(
    job: Job,
    stage: str,
    objective: Callable[[], Tensor],
    weights: Sequence[Tensor],
    schedule: Schedule,
    centers: Tensor | None = None,
    look: Callable[[Record], bool] = lambda record: False,
) -> Record:
    """Train `weights`, and `centers` if given. `look` runs around each block, and may end the stage."""
    runner = StepRunner(
        objective,
        [*weights, *([] if centers is None else [centers])],
        stage,
        schedule.optimizer,
        schedule.momentum,
        lowered=weights if job.bfloat16 else (),
        ranks=job.ranks,
        replay=job.generator if job.replays else None,
    )
    record, key = Record(), job.key_of(stage)
    if stored := job.checkpoint.find(key):
        record = Record(**stored["record"])
        runner.restore(stored["runner"])

    with job.progress.bar(stage, schedule.n_steps, record.step) as bar:
        while not record.finished and not look(record) and record.step < schedule.n_steps:
            count = min(schedule.block, schedule.n_steps - record.step)
            job.reseed(stage, record.step)
            record.losses = runner.run(count, schedule.rate(record.step + count / 2))
            if (worst := max(record.losses[:2])) > _RUNAWAY_LOSS:  # later terms are bounded, or are no error
                raise DivergenceError(stage, f"the loss grew to {worst:.3g}")
            record.step += count
            bar.update(count)
            if job.checkpoint.is_due:
                job.checkpoint.save(key, {"record": vars(record), "runner": runner.state()})
    if not record.finished:
        record.finished = True
        job.checkpoint.save(key, {"record": vars(record), "runner": {"weights": runner.weights.cpu()}})
    runner.finish()
    return record
