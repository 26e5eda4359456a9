"""The paper's pre-training: a denoising autoencoder, layer by layer and then end to end."""

from functools import partial

import torch
from torch import Tensor

from fastdc.features.inputs import Inputs
from fastdc.mdec.config import NetworkConfig
from fastdc.mdec.network import Stack, squared_error
from fastdc.runtime.job import Job
from fastdc.runtime.steps import Schedule, train

_LAYERWISE_SHARE = 0.1
_KEPT_SHARE = 0.6
_LEARNING_RATE = 1e-3
_DECAY_SHARE = 1 / 3
_BLOCK = 25


def pretrain(job: Job, inputs: Inputs, config: NetworkConfig) -> tuple[Stack, Stack]:
    """A trained encoder and its mirror image, the decoder."""
    widths = [inputs.width, *config.hidden_dims, config.embedding_dim]
    generator = job.host_generator()
    encoder, decoder = (Stack.random(w, generator).to(job.device).layers for w in (widths, widths[::-1]))
    # With few rows for each column the network could learn them by heart, so it sees less of each.
    kept_share = min(max((len(inputs) / inputs.width) ** 0.5 / 10, 0.2), _KEPT_SHARE)

    def denoise(below: Stack, trained: Stack) -> Tensor:
        clean = below(inputs.take(job.draw(len(inputs), config.batch_size))).float()
        kept = torch.rand(clean.shape, generator=job.generator, device=job.device).lt_(kept_share)
        activations = trained.forward(kept.mul_(clean).div_(kept_share))
        loss, gradient = squared_error(activations[-1], clean)
        trained.backward(activations, gradient)
        return loss

    def run(stage: str, below: Stack, trained: Stack, n_steps: int) -> None:
        schedule = Schedule(n_steps, _BLOCK, _LEARNING_RATE, _DECAY_SHARE)
        train(job, stage, partial(denoise, below, trained), trained.parameters, schedule)

    per_layer = int(_LAYERWISE_SHARE * config.pretrain_steps / len(encoder))
    for depth, pair in enumerate(zip(encoder, reversed(decoder), strict=True)):
        run(f"autoencoder pre-training, layer {depth + 1}", Stack(encoder[:depth]), Stack([*pair]), per_layer)
    end_to_end = config.pretrain_steps - per_layer * len(encoder)
    run("autoencoder pre-training", Stack([]), Stack([*encoder, *decoder]), end_to_end)
    return Stack(encoder), Stack(decoder)
