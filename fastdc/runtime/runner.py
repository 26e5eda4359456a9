"""The one step runner: gradients from an objective, then a fused update of all parameters at once."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fastdc.runtime.ranks import ALONE, Ranks
from fastdc.runtime.replay import Replay, Step

_STEPS_BETWEEN_FLUSHES = 128
_NEGLIGIBLE_MOMENT = 1e-25


class DivergenceError(ValueError):
    """Training left the range of numbers, or merged every row into one cluster."""

    def __init__(self, stage: str, symptom: str) -> None:
        super().__init__(stage, symptom)

    def __str__(self) -> str:
        return f"training diverged during {self.args[0]}: {self.args[1]}. Try a lower learning_rate"


class StepRunner:
    """Trains `parameters` in place, with Adam or SGD with momentum.

    Each parameter and its `.grad` become views of one flat buffer, so that a step is one fused update
    and, across ranks, one reduction. Those in `lowered` are bfloat16 copies of float32 master weights
    until `finish`.

    `objective` overwrites every parameter's `.grad` and returns a vector of loss terms. With `replay`,
    the generator that it draws from, steps run as a CUDA graph.
    """

    def __init__(
        self,
        objective: Step,
        parameters: Sequence[Tensor],
        stage: str,
        optimizer: str = "adam",
        momentum: float = 0.9,
        lowered: Sequence[Tensor] = (),
        ranks: Ranks = ALONE,
        replay: torch.Generator | None = None,
    ) -> None:
        self.objective = objective
        self._replay = None if replay is None else Replay(self._step, replay)
        self.stage, self.optimizer, self.momentum, self.ranks = stage, optimizer, momentum, ranks
        self.parameters = [*lowered, *(p for p in parameters if not any(p is other for other in lowered))]
        # Unlike machines round differently, and averaged gradients would never close that gap.
        self.weights = ranks.from_first(torch.cat([p.detach().flatten() for p in self.parameters]))
        self.gradients = torch.zeros_like(self.weights)
        self.moments = [torch.zeros_like(self.weights) for _ in range(2 if optimizer == "adam" else 1)]
        self.n_steps = self.weights.new_zeros((), dtype=torch.float32)
        self.rate = self.weights.new_zeros(())  # a tensor, so that a replayed step sees it change
        self.n_lowered = sum(p.numel() for p in lowered)
        self.low_weights = self.weights[: self.n_lowered].bfloat16()
        self.low_gradients = torch.zeros_like(self.low_weights)
        self._since_flush = 0
        _bind(self.parameters, self.weights, self.gradients)
        _bind(lowered, self.low_weights, self.low_gradients)

    def run(self, n_steps: int, learning_rate: float) -> list[float]:
        """Take `n_steps` steps and return the mean of each loss term."""
        self.rate.fill_(learning_rate)
        step, totals = self._replay or self._step, self.weights.new_zeros(())
        for _ in range(n_steps):
            totals = step() + totals
            self._flush_denormals()
        means = self.ranks.mean(totals.reshape(-1) / n_steps)
        *terms, weight_sum = torch.cat([means, self.weights.sum()[None]]).tolist()
        if not math.isfinite(sum(terms) + weight_sum):
            raise DivergenceError(self.stage, "the loss is no longer finite")
        return terms

    def finish(self) -> None:
        """Give each parameter its own float32 memory again."""
        del self.objective, self._replay  # either may refer back to this runner, and keep large arrays alive
        _bind(self.parameters, self.weights, self.gradients)
        for parameter in self.parameters:
            parameter.data, parameter.grad = parameter.data.clone(), None

    def state(self) -> dict[str, Tensor]:
        moments = {f"moment {order}": moment for order, moment in enumerate(self.moments, 1)}
        return {"weights": self.weights, "n_steps": self.n_steps, **moments}

    def restore(self, state: dict[str, Any]) -> None:
        """Take over what `state` gave, or only its weights."""
        for name, own in self.state().items():
            own.copy_(state.get(name, own))
        self.low_weights.copy_(self.weights[: self.n_lowered])
        self._since_flush = int(self.n_steps) % _STEPS_BETWEEN_FLUSHES

    def _step(self) -> Tensor:
        terms = self.objective().detach()
        self._update()
        return terms

    def _update(self) -> None:
        # These are the kernels behind torch.optim's fused=True, whose wrapper costs more than a small step.
        if self.n_lowered:
            self.gradients[: self.n_lowered] = self.low_gradients
        self.ranks.mean(self.gradients)
        self.n_steps += 1
        weights, gradients = [self.weights], [self.gradients]
        first, second = self.moments[:1], self.moments[1:]
        options: dict[str, Any] = {"lr": self.rate, "weight_decay": 0.0, "maximize": False}
        if self.optimizer == "adam":
            options |= {"beta1": self.momentum, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
            torch._fused_adam_(weights, gradients, first, second, [], [self.n_steps], **options)
        else:
            options |= {
                "momentum": self.momentum,
                "dampening": 0.0,
                "nesterov": False,
                "is_first_step": False,
            }
            torch._fused_sgd_(weights, gradients, first if self.momentum else [], **options)
        if self.n_lowered:
            self.low_weights.copy_(self.weights[: self.n_lowered])

    def _flush_denormals(self) -> None:
        """A dead unit's momentum decays into denormal numbers, on which many CPUs crawl."""
        self._since_flush = (self._since_flush + 1) % _STEPS_BETWEEN_FLUSHES
        if self._since_flush == 0:
            self.moments[0].copy_(torch.hardshrink(self.moments[0], _NEGLIGIBLE_MOMENT))


def _bind(parameters: Sequence[Tensor], weights: Tensor, gradients: Tensor) -> None:
    start = 0
    for parameter in parameters:
        span = slice(start, start + parameter.numel())
        parameter.grad = None
        parameter.data = weights[span].view(parameter.shape)
        parameter.grad = gradients[span].view(parameter.shape)
        start = span.stop
