"""Eq. 9 on one batch, against a snapshot frozen at the last refresh."""

import torch
from torch import Tensor

from fastdc import ops
from fastdc.features.inputs import Inputs
from fastdc.mdec.network import Network, squared_error
from fastdc.mdec.settings import Settings
from fastdc.runtime.steps import Job

TERMS = ("reconstruction", "clustering", "manifold")
_SNAPSHOT_NEIGHBORS = 3


class Objective:
    """Calling it draws a batch, overwrites every gradient and returns the weighted `TERMS`.

    P is never stored: a batch's rows of it follow from the frozen codes, centres and frequencies.
    """

    def __init__(
        self, job: Job, inputs: Inputs, neighbors: Tensor, network: Network, settings: Settings
    ) -> None:
        self.job, self.inputs, self.neighbors = job, inputs, neighbors
        self.network, self.settings = network, settings
        self.codes = network.centers.new_empty(len(inputs), settings.embedding_dim)
        self.centers = network.centers.clone()
        self.frequency = network.centers.new_ones(len(self.centers))
        self.pool = torch.arange(len(inputs), device=job.device)  # rows to draw; a row may be in it often
        self.reach: Tensor | None = None  # (n, 1) how far each row is perturbed
        self._zero = network.centers.new_zeros(())

    @property
    def weights(self) -> list[Tensor]:
        """The network's parameters that the loss depends on."""
        decoder = self.network.decoder.parameters if self.settings.reconstruction_weight else []
        return [*self.network.encoder.parameters, *decoder]

    def freeze(self, codes: Tensor, frequency: Tensor | None) -> None:
        """Take a snapshot. Without `frequency`, P does not even out the clusters' sizes."""
        self.codes.copy_(codes)
        self.centers.copy_(self.network.centers)
        if frequency is not None:
            self.frequency.copy_(frequency)

    def targets(self, batch: Tensor) -> Tensor:
        q = ops.soft_assign(self.codes.index_select(0, batch), self.centers, self.settings.alpha)
        return ops.target_distribution(q, self.frequency)

    def __call__(self) -> Tensor:
        return self.on(self.pool.index_select(0, self.job.draw(len(self.pool), self.settings.batch_size)))

    def on(self, batch: Tensor) -> Tensor:
        settings, network = self.settings, self.network
        rows = self.inputs.take(batch)
        targets = self.targets(batch)
        encoded = network.encoder.forward(self._perturbed(rows, batch, targets))
        codes = encoded[-1].float()
        clustering, gradient, center_gradient = ops.clustering_gradients(
            codes, network.centers, targets, settings.alpha, settings.clustering_weight / len(batch)
        )
        if network.centers.grad is not None:
            network.centers.grad.copy_(center_gradient)
        reconstruction = manifold = self._zero
        if settings.manifold_weight and self.neighbors.shape[1]:
            scale = settings.manifold_weight / len(batch)
            manifold, pull, _ = ops.manifold_gradients(codes, self._neighbor_codes(batch), scale)
            gradient += pull
        if settings.reconstruction_weight:
            decoded = network.decoder.forward(encoded[-1])
            reconstruction, error = squared_error(decoded[-1], rows, settings.reconstruction_weight)
            gradient += network.decoder.backward(decoded, error, to_input=True)
        network.encoder.backward(encoded, gradient)
        return torch.stack([reconstruction, clustering, manifold])

    def _perturbed(self, rows: Tensor, batch: Tensor, targets: Tensor) -> Tensor:
        """Rows moved at random and then against their targets, which drives borders into the gaps."""
        if self.reach is None:
            return rows
        encoder, reach = self.network.encoder, self.reach.index_select(0, batch)
        noise = torch.randn(rows.shape, generator=self.job.generator, device=rows.device)
        rows = torch.addcmul(rows, noise, reach, value=rows.shape[1] ** -0.5)
        encoded = encoder.forward(rows)
        uphill = ops.clustering_gradients(
            encoded[-1].float(), self.network.centers, targets, self.settings.alpha, 1
        )[1]
        uphill = encoder.backward(encoded, uphill, to_weights=False, to_input=True).float()
        return rows.addcmul_(uphill, reach / uphill.norm(dim=1, keepdim=True).clamp_min_(1e-12))

    def _neighbor_codes(self, batch: Tensor) -> Tensor:
        """Eq. 10 holds them constant: the paper encodes them afresh, and other presets read the snapshot."""
        nearest = self.neighbors.index_select(0, batch)
        if self.settings.layerwise:
            codes = self.network.encoder(self.inputs.take(nearest.flatten())).float()
        else:
            codes = self.codes.index_select(0, nearest[:, :_SNAPSHOT_NEIGHBORS].flatten())
        return codes.view(len(batch), -1, codes.shape[1])
