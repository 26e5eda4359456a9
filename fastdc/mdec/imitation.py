"""How the presets other than the paper's train: a small network first learns the start, then refines it."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from fastdc import ops
from fastdc.features.inputs import Inputs
from fastdc.mdec.config import MDECConfig
from fastdc.mdec.first_network import hidden_layers, place_centers, typical_gap, with_last_layer
from fastdc.mdec.network import Network, Stack
from fastdc.mdec.objective import Objective
from fastdc.ops.kmeans import cluster_means, cluster_sizes
from fastdc.runtime.job import Job
from fastdc.runtime.steps import train

_ROWS_TO_SOLVE_ON = 4096
_ROWS_TO_SOLVE_ON_PER_CLUSTER = 30
_NEIGHBORS = 3  # as many as the paper's manifold term reads
_MAX_REACH = 0.35  # of the gap between clusters' means
_FEW_ROWS = 10  # a cluster this small is held wholly to the start
_HELD_SHARE = 0.1  # of the draws go to rows whose class the user gave
_BLOCK = 10


class Imitation(Objective):
    """Eq. 9 as in the paper, but for the four methods that are overridden here."""

    def __init__(
        self,
        job: Job,
        inputs: Inputs,
        neighbors: Tensor,
        start: Tensor,
        held: Tensor | None,
        config: MDECConfig,
    ):
        generator, sizes = job.host_generator(), cluster_sizes(start, config.n_clusters)
        # Row numbers, repeated so that batches meet a small cluster more often than its size alone would.
        repeats = (sizes.float().mean() / sizes).sqrt().round().clamp_min(1).long()[start]
        if held is not None and len(held):
            repeats[held] += int(_HELD_SHARE * len(start) / len(held))
        self.pool = torch.repeat_interleave(repeats)
        self.stride = math.ceil(
            len(self.pool) / max(_ROWS_TO_SOLVE_ON, _ROWS_TO_SOLVE_ON_PER_CLUSTER * len(sizes))
        )
        rows, labels = inputs.take(self.pool[:: self.stride]), start[self.pool[:: self.stride]]
        means = cluster_means(rows, labels, len(sizes))[0]
        centers = place_centers(means, config.network.embedding_dim, generator)
        # Each row is blended with its neighbours, or a unit's weights would be the difference of two rows.
        others = neighbors[self.pool[:: self.stride], :_NEIGHBORS].T
        blended = sum((inputs.take(column) / (rank + 1) for rank, column in enumerate(others, 1)), rows)
        blended = blended / sum(1 / (rank + 1) for rank in range(len(others) + 1))
        hidden = hidden_layers(config.network.hidden_dims, blended, labels, generator)
        encoder = with_last_layer(hidden, rows, centers[labels])
        # From a random decoder, the first steps would all serve the reconstruction, and undo the encoder.
        decoder = with_last_layer(Stack([]), centers[labels], rows)
        super().__init__(
            job, inputs, neighbors[:, :_NEIGHBORS].contiguous(), Network(encoder, decoder, centers), config
        )

        # Moved much further, rows would teach the network that no border is safe, and it would drop them all.
        self.reach = (self._neighbor_distances() * config.perturbation).clamp_max(
            _MAX_REACH * typical_gap(means)
        )
        # The start counts for less where rows are mostly noise, and for more in a cluster of a few rows.
        anchor = config.anchor * (1 - inputs.scaling.unseen_share) ** 2
        self.start, self.anchors = start, (_FEW_ROWS / sizes).clamp(anchor, 1)[start, None]
        if held is not None:
            self.anchors[held] = 1

    def pretrain(self) -> None:
        """Minimise Eq. 9 against a snapshot in which every row lies on its start cluster's centre."""
        network, config = self.network, self.config
        self.freeze(network.centers[self.start])
        others = self.pool[self.stride // 2 :: self.stride]  # not the rows solved on, if there are enough
        labels = ops.nearest_center(network.encoder(self.inputs.take(others)), network.centers)[0]
        is_learnt = bool(
            self.job.ranks.from_first((labels != self.start[others]).float().mean()) < config.tol
        )
        n_steps = 0 if is_learnt else config.network.pretrain_steps
        schedule = replace(config.schedule, n_steps=n_steps, block=_BLOCK, decay_share=0.0)
        train(self.job, "pre-training", self, self.weights, schedule)

    def refresh(self, codes: Tensor, shard: slice) -> Tensor:
        """The snapshot keeps a share of the start. P is not divided by f, which would inflate rare groups."""
        labels = ops.nearest_center(codes[shard], self.network.centers, rough=True)[0]
        self.freeze(codes.lerp_(self.network.centers[self.start], self.anchors))
        return labels

    def draw(self) -> Tensor:
        return self.pool.index_select(0, self.job.draw(len(self.pool), self.config.network.batch_size))

    def shown(self, rows: Tensor, batch: Tensor, targets: Tensor) -> Tensor:
        """Rows moved at random and then against their targets, which drives borders into the gaps."""
        encoder, reach = self.network.encoder, self.reach.index_select(0, batch)
        noise = torch.randn(rows.shape, generator=self.job.generator, device=rows.device)
        rows = torch.addcmul(rows, noise, reach, value=rows.shape[1] ** -0.5)
        encoded = encoder.forward(rows)
        uphill = ops.clustering_gradients(
            encoded[-1].float(), self.network.centers, targets, self.config.alpha, 1
        )[1]
        uphill = encoder.backward(encoded, uphill, to_weights=False, to_input=True).float()
        return rows.addcmul_(uphill, reach / uphill.norm(dim=1, keepdim=True).clamp_min_(1e-12))

    def neighbor_codes(self, neighbors: Tensor) -> Tensor:
        """From the snapshot, which spares a forward pass."""
        return self.codes.index_select(0, neighbors)

    def _neighbor_distances(self) -> Tensor:
        """Each row's distance (n, 1) to its last neighbour."""
        inputs = self.inputs
        lengths = torch.zeros(len(inputs), 1, device=inputs.device)
        for span in inputs.spans(1, range(len(inputs) if self.neighbors.shape[1] else 0)):
            lengths[span, 0] = (inputs.take(span) - inputs.take(self.neighbors[span, -1])).norm(dim=1)
        return lengths
