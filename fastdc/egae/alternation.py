"""EGAE's optimisation: the closed-form clustering step (Eqs. 13-14), then gradient steps (Eq. 15)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fastdc.egae.network import SmoothedFeatures, encode
from fastdc.graph.eigensolver import leading_eigenvectors
from fastdc.graph.smoothing import Graph
from fastdc.ops.adjacency_loss import adjacency_loss
from fastdc.runtime.runner import DivergenceError, StepRunner

STAGE = "joint clustering"
_RECORDED = ("step", "reconstruction", "clustering", "lasso", "cut", "changed")
_GUESS_NOISE = 0.01
_WILD_LENGTH = 1e3  # R is 1 to rounding for codes of length 5


@dataclass(frozen=True)
class Settings:
    n_clusters: int
    loss: str
    clustering_weight: float
    cut_weight: float
    l1_weight: float
    learning_rate: float
    learning_rate_decay: float
    update_interval: int
    max_iter: int
    tol: float


class Alternation:
    """Trains `layers` in place. `codes` and `indicator` are Z and P as of the last clustering step."""

    def __init__(
        self,
        inputs: SmoothedFeatures | Tensor,
        layers: Sequence[Tensor],
        graph: Graph,
        settings: Settings,
        generator: torch.Generator,
    ) -> None:
        self.inputs, self.graph, self.settings, self.generator = inputs, graph, settings, generator
        self.layers = [layer.requires_grad_() for layer in layers]
        self.runner = StepRunner(self.objective, self.layers, STAGE)
        # Z Zᵀ has eigenvalues near a cluster's size and L near the degree; their ratio makes γ portable.
        self.gamma = settings.cut_weight * len(graph) / (settings.n_clusters * (graph.mean_degree or 1))
        # The first guess at P is Z itself, with noise to give it full rank.
        noise = torch.randn(len(graph), settings.n_clusters, generator=generator).to(graph.degrees)
        z = encode(inputs, self.layers).detach()[:, : settings.n_clusters]
        self.indicator = noise.mul_(_GUESS_NOISE * (float(z.mean()) or 1))
        self.indicator[:, : z.shape[1]] += z
        self.history: dict[str, list[float]] = {name: [] for name in _RECORDED}
        self.cluster()

    def run(self, report: Callable[[int], object]) -> None:
        """Alternate until `max_iter` steps or `tol`, and `report` each round's steps."""
        settings = self.settings
        for index, done in enumerate(range(0, settings.max_iter, settings.update_interval)):
            n_steps = min(settings.update_interval, settings.max_iter - done)
            rate = settings.learning_rate * settings.learning_rate_decay**index
            terms = self.runner.run(n_steps, rate)
            before = self.codes.argmax(1)
            self.cluster()
            changed = float((self.codes.argmax(1) != before).float().mean())
            cut = float((self.indicator * self.graph.laplacian(self.indicator)).sum()) / settings.n_clusters
            for name, value in zip(_RECORDED, (done + n_steps, *terms, cut, changed), strict=True):
                self.history[name].append(value)
            report(n_steps)
            if changed < settings.tol:
                break
        self.runner.finish()
        if self.history["step"] and settings.n_clusters > 1 and not self.codes.any():
            raise DivergenceError(STAGE, "every code is zero")

    @torch.no_grad()
    def cluster(self) -> None:
        """Eq. 14's P, warm-started from the last one, and the target P C with Eq. 13's C."""
        z = self.codes = encode(self.inputs, self.layers)
        if not z.square().sum(1).mean() < _WILD_LENGTH**2:
            raise DivergenceError(STAGE, "the codes grow without bound")

        def apply(vectors: Tensor) -> Tensor:
            return self.graph.laplacian(vectors).addmm_(z, z.T @ vectors, beta=-self.gamma)

        _, self.indicator = leading_eigenvectors(apply, self.indicator, self.gamma * self.graph.degrees)
        self.target = self.indicator @ (self.indicator.T @ z)

    @torch.enable_grad()
    def objective(self) -> Tensor:
        """Write the gradient of Eq. 15 into the layers, and return its three terms, unweighted."""
        settings = self.settings
        z = encode(self.inputs, self.layers)
        reconstruction = adjacency_loss(z, self.graph.adjacency, settings.loss, self.generator)
        clustering = torch.nn.functional.mse_loss(z, self.target) * z.shape[1]
        torch.mul(self.runner.weights.sign(), settings.l1_weight, out=self.runner.gradients)
        (reconstruction + settings.clustering_weight * clustering).backward()
        return torch.stack([reconstruction, clustering, self.runner.weights.abs().sum()])
