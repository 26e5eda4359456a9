"""Whole training steps as CUDA graphs, which spare the host a launch for each small kernel."""

import os
from collections.abc import Callable

import torch
from torch import Tensor

SWITCH = "FASTDC_CUDA_GRAPHS"

Step = Callable[[], Tensor]


def is_replay_wanted(device: torch.device) -> bool:
    """It has not run on a GPU yet, so it is off unless asked for."""
    return device.type == "cuda" and os.environ.get(SWITCH) == "1"


class Replay:
    """The first call takes the step and records it, and later calls replay the record.

    A record fixes addresses and Python numbers. So `step` may read nothing back to the host, and whatever
    changes between calls must change in place. The result is overwritten by the next call.
    """

    def __init__(self, step: Step, generator: torch.Generator) -> None:
        self.step, self.generator = step, generator
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self) -> Tensor:
        if self.graph is not None:
            self.graph.replay()
            return self.result
        # Kernels must be compiled, and cuBLAS set up for the stream, before a recording begins.
        main, side = (
            torch.cuda.current_stream(self.generator.device),
            torch.cuda.Stream(self.generator.device),
        )
        side.wait_stream(main)
        with torch.cuda.stream(side):
            first = self.step()
        main.wait_stream(side)
        self.graph = torch.cuda.CUDAGraph()
        self.graph.register_generator_state(self.generator)
        with torch.cuda.graph(self.graph, stream=side):
            self.result: Tensor = self.step()
        return first
