"""EGAE's optimisation: the closed-form clustering step (Eqs. 13-14), then gradient steps (Eq. 15)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fastdc.egae.config import EGAEConfig
from fastdc.egae.network import SmoothedFeatures, encode
from fastdc.graph.eigensolver import leading_eigenvectors
from fastdc.graph.smoothing import Graph
from fastdc.ops.adjacency_loss import adjacency_loss
from fastdc.runtime.job import Job
from fastdc.runtime.runner import DivergenceError
from fastdc.runtime.steps import Record, train

STAGE = "joint clustering"
_RECORDED = ("step", "reconstruction", "clustering", "lasso", "cut", "changed")
_GUESS_NOISE = 0.01
_WILD_LENGTH = 1e3  # R is 1 to rounding for codes of length 5


class Alternation:
    """Trains `layers` in place. `codes` and `indicator` are Z and P as of the last clustering step."""

    def __init__(
        self,
        job: Job,
        inputs: SmoothedFeatures | Tensor,
        layers: Sequence[Tensor],
        graph: Graph,
        config: EGAEConfig,
    ) -> None:
        self.job, self.inputs, self.graph, self.config = job, inputs, graph, config
        self.layers = [layer.requires_grad_() for layer in layers]
        # Z Zᵀ has eigenvalues near a cluster's size and L near the degree; their ratio makes γ portable.
        self.gamma = config.cut_weight * len(graph) / (config.n_clusters * (graph.mean_degree or 1))
        # The first guess at P is Z itself, with noise to give it full rank.
        noise = torch.randn(len(graph), config.n_clusters, generator=job.host_generator()).to(graph.degrees)
        self.codes = encode(inputs, self.layers).detach()
        z = self.codes[:, : config.n_clusters]
        self.indicator = noise.mul_(_GUESS_NOISE * (float(z.mean()) or 1))
        self.indicator[:, : z.shape[1]] += z

    def run(self) -> dict[str, list[float]]:
        """Alternate until `max_iter` steps or `tol`, and return a history of the rounds."""
        config = self.config

        def has_converged(record: Record) -> bool:
            notes = record.notes
            history = notes.setdefault("history", {name: [] for name in _RECORDED})
            self.indicator = notes.get("indicator", self.indicator).to(self.codes)
            self.cluster()
            previous = notes.get("leading")
            notes |= {"indicator": self.indicator, "leading": self.codes.argmax(1).cpu()}
            if previous is None:
                return False
            changed = float((notes["leading"] != previous).float().mean())
            cut = float((self.indicator * self.graph.laplacian(self.indicator)).sum()) / config.n_clusters
            for name, value in zip(_RECORDED, (record.step, *record.losses, cut, changed), strict=True):
                history[name].append(value)
            return changed < config.tol

        record = train(self.job, STAGE, self.objective, self.layers, config.schedule, look=has_converged)
        # A checkpoint may have held the whole stage.
        self._aim(encode(self.inputs, self.layers).detach(), record.notes["indicator"].to(self.codes))
        if record.step and config.n_clusters > 1 and not self.codes.any():
            raise DivergenceError(STAGE, "every code is zero")
        return record.notes["history"]

    @torch.no_grad()
    def cluster(self) -> None:
        """Eq. 14's P, warm-started from the last one."""
        z = encode(self.inputs, self.layers)
        if not z.square().sum(1).mean() < _WILD_LENGTH**2:
            raise DivergenceError(STAGE, "the codes grow without bound")

        def apply(vectors: Tensor) -> Tensor:
            return self.graph.laplacian(vectors).addmm_(z, z.T @ vectors, beta=-self.gamma)

        self._aim(z, leading_eigenvectors(apply, self.indicator, self.gamma * self.graph.degrees)[1])

    @torch.enable_grad()
    def objective(self) -> Tensor:
        """Write the gradient of Eq. 15 into the layers, and return its three terms, unweighted."""
        config, z = self.config, encode(self.inputs, self.layers)
        reconstruction = adjacency_loss(z, self.graph.adjacency, config.loss, self.job.generator)
        clustering = torch.nn.functional.mse_loss(z, self.target) * z.shape[1]
        for layer in self.layers:  # the lasso's gradient, to which autograd adds the rest
            torch.mul(layer.detach().sign(), config.l1_weight, out=layer.grad)
        (reconstruction + config.clustering_weight * clustering).backward()
        lasso = torch.stack([layer.abs().sum() for layer in self.layers]).sum()
        return torch.stack([reconstruction, clustering, lasso])

    def _aim(self, codes: Tensor, indicator: Tensor) -> None:
        """The target P C, with Eq. 13's C."""
        self.codes, self.indicator, self.target = codes, indicator, indicator @ (indicator.T @ codes)
