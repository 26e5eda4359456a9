"""Eq. 9 on one batch, against a snapshot frozen at the last refresh."""

import torch
from torch import Tensor

from fastdc import ops
from fastdc.features.inputs import Inputs
from fastdc.mdec.config import MDECConfig
from fastdc.mdec.network import Network, squared_error
from fastdc.runtime.job import Job

TERMS = ("reconstruction", "clustering", "manifold")


class Objective:
    """Calling it draws a batch, overwrites every gradient and returns the weighted `TERMS`.

    P is never stored: a batch's rows of it follow from the frozen codes, centres and frequencies.
    """

    def __init__(self, job: Job, inputs: Inputs, neighbors: Tensor, network: Network, config: MDECConfig):
        self.job, self.inputs, self.neighbors = job, inputs, neighbors
        self.network, self.config = network, config
        self.codes = network.centers.new_empty(len(inputs), network.centers.shape[1])
        self.centers = network.centers.clone()
        self.frequency = network.centers.new_ones(len(self.centers))
        self._zero = network.centers.new_zeros(())

    @property
    def weights(self) -> list[Tensor]:
        """The network's parameters that the loss depends on."""
        decoder = self.network.decoder.parameters if self.config.reconstruction_weight else []
        return [*self.network.encoder.parameters, *decoder]

    def refresh(self, codes: Tensor, shard: slice) -> Tensor:
        """Freeze a snapshot of every row's code, and return the labels of this rank's shard."""
        labels, frequency = ops.assignment_summary(codes[shard], self.network.centers, self.config.alpha)
        self.frequency.copy_(self.job.ranks.sum(frequency))
        self.freeze(codes)
        return labels

    def freeze(self, codes: Tensor) -> None:
        self.codes.copy_(codes)
        self.centers.copy_(self.network.centers)

    def targets(self, batch: Tensor) -> Tensor:
        """Eqs. 2 and 3."""
        q = ops.soft_assign(self.codes.index_select(0, batch), self.centers, self.config.alpha)
        return ops.target_distribution(q, self.frequency)

    def __call__(self) -> Tensor:
        config, network, batch = self.config, self.network, self.draw()
        rows, targets = self.inputs.take(batch), self.targets(batch)
        encoded = network.encoder.forward(self.shown(rows, batch, targets))
        codes = encoded[-1].float()
        # Eq. 4, with Eqs. 11 and 12 as its gradients.
        clustering, gradient, center_gradient = ops.clustering_gradients(
            codes, network.centers, targets, config.alpha, config.clustering_weight / len(batch)
        )
        if network.centers.grad is not None:
            network.centers.grad.copy_(center_gradient)
        reconstruction = manifold = self._zero
        if config.manifold_weight and self.neighbors.shape[1]:  # Eq. 6, with Eq. 10 as its gradient
            others = self.neighbor_codes(self.neighbors.index_select(0, batch).flatten())
            others = others.view(len(batch), -1, codes.shape[1])
            manifold, pull, _ = ops.manifold_gradients(codes, others, config.manifold_weight / len(batch))
            gradient += pull
        if config.reconstruction_weight:  # Eq. 1
            decoded = network.decoder.forward(encoded[-1])
            reconstruction, error = squared_error(decoded[-1], rows, config.reconstruction_weight)
            gradient += network.decoder.backward(decoded, error, to_input=True)
        network.encoder.backward(encoded, gradient)
        return torch.stack([reconstruction, clustering, manifold])

    def draw(self) -> Tensor:
        return self.job.draw(len(self.inputs), self.config.network.batch_size)

    def shown(self, rows: Tensor, batch: Tensor, targets: Tensor) -> Tensor:
        """What the encoder sees of a batch."""
        return rows

    def neighbor_codes(self, neighbors: Tensor) -> Tensor:
        """Eq. 10 holds them constant, so a forward pass is all that they need."""
        return self.network.encoder(self.inputs.take(neighbors)).float()
