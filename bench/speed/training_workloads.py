"""The paper's training step and refresh, ours and the reference's, from the same rows and weights."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from bench.reference import mdec as reference
from bench.speed.op_workloads import Workload
from fastdc.data.rows import as_rows
from fastdc.features.inputs import Inputs
from fastdc.features.scaling import Scaling
from fastdc.mdec import algorithm1
from fastdc.mdec.config import MDECConfig
from fastdc.mdec.network import Network, Stack
from fastdc.mdec.objective import Objective
from fastdc.pipeline.config import configure
from fastdc.pipeline.parameters import default_parameters
from fastdc.pipeline.presets import PAPER
from fastdc.runtime.device import has_fast_bfloat16
from fastdc.runtime.job import Job
from fastdc.runtime.runner import StepRunner

N_CLUSTERS = 10
REPLAYED = "fastdc, as a CUDA graph"


class Training:
    """A network about to start Algorithm 1. It is good for one workload, which changes its weights.

    The weights and the neighbours are random, since a step's work does not depend on which they are.
    """

    def __init__(self, X: Any, device: str = "cpu", widths: Sequence[int] = reference.PAPER_WIDTHS) -> None:
        place, rows, generator = torch.device(device), as_rows(X), torch.Generator().manual_seed(0)
        given = {
            "preset": "paper",
            "scale": "uniform",
            "hidden_dims": widths[:-1],
            "embedding_dim": widths[-1],
        }
        config = configure("MDEC", default_parameters("MDEC") | given, rows, has_graph=False)
        assert isinstance(config.training, MDECConfig)
        inputs = Inputs(rows, Scaling.fit(rows, config.features), place)
        self.X, self.widths = inputs.take(slice(None)), [inputs.width, *widths]
        self.neighbors = torch.randint(len(rows), (len(rows), 3), generator=generator).to(place)
        encoder, decoder = (Stack.random(w, generator).to(place) for w in (self.widths, self.widths[::-1]))
        centers = encoder(self.X[:N_CLUSTERS])

        self.model = reference.MDEC(self.widths, centers)
        self.model.load_layers((layer.weight, layer.bias) for layer in encoder.layers + decoder.layers)

        draws = torch.Generator(place).manual_seed(0)
        self.job = Job(0, place, draws, has_fast_bfloat16(place))
        self.objective = Objective(
            self.job, inputs, self.neighbors, Network(encoder, decoder, centers), config.training
        )

    def refresh(self, variant: str) -> Workload:
        """Gives the labels."""
        if variant == "fastdc":
            self._runner()  # during training the weights are in the format it chose
            return self._refresh
        return lambda: reference.refresh(self.model, self.X)[1]

    def steps(self, variant: str, count: int) -> Workload:
        """`count` steps, which give their mean loss."""
        if variant == "matrix products alone":
            return self._products(count)
        if variant in ("fastdc", REPLAYED):
            self._refresh()
            run = partial(self._runner(variant == REPLAYED).run, count, PAPER["learning_rate"])
            return lambda: sum(run())

        P, _ = reference.refresh(self.model, self.X)
        # The tuned baselines also get the fused optimiser, as their users would give them.
        optimizer = torch.optim.Adam(self.model.parameters(), fused=variant != "reference" or None)
        if variant == "torch.compile":
            self.model.compile(mode="reduce-overhead" if self.X.is_cuda else None, dynamic=False)
        step = partial(reference.step, self.model, optimizer, self.X, self.neighbors, P)

        def steps() -> float:
            total = self.X.new_zeros(())
            for _ in range(count):
                total += step(self.job.draw(len(self.X), PAPER["batch_size"]), autocast=variant == "autocast")
            return total.item() / count

        return steps

    def _refresh(self) -> Tensor:
        return algorithm1.refresh(self.objective)

    def _runner(self, replays: bool = False) -> StepRunner:
        weights = self.objective.weights
        lowered = weights if self.job.bfloat16 else ()
        parameters, replay = (
            [*weights, self.objective.network.centers],
            self.job.generator if replays else None,
        )
        return StepRunner(self.objective, parameters, "benchmark", lowered=lowered, replay=replay)

    def _products(self, count: int) -> Workload:
        """Every product of a step, in the number format that fastdc uses here, into memory that is ready."""
        new = partial(torch.randn, device=self.X.device, dtype=torch.bfloat16 if self.job.bfloat16 else None)
        batch, products = PAPER["batch_size"], []
        for depth, (inputs, outputs) in enumerate([*pairwise(self.widths), *pairwise(self.widths[::-1])]):
            x, weight, dy = new(batch, inputs), new(outputs, inputs), new(batch, outputs)
            products += [(x, weight.T), (dy.T, x)]
            if depth > 0:
                products.append((dy, weight))
            if depth < len(self.widths) - 1:
                products.append((new(batch * self.neighbors.shape[1], inputs), weight.T))
        ready = [(a, b, a @ b) for a, b in products]
        return lambda: [torch.mm(a, b, out=out) for _ in range(count) for a, b, out in ready]
