"""The paper's pre-training: a denoising autoencoder, layer by layer and then end to end."""

from functools import partial

import torch
from torch import Tensor

from fastdc.features.inputs import Inputs
from fastdc.mdec.network import Stack, squared_error
from fastdc.mdec.settings import Settings
from fastdc.runtime.steps import Job, Schedule, train

_LAYERWISE_SHARE = 0.1
_KEPT_SHARE = 0.6
_LEARNING_RATE = 1e-3
_DECAY_SHARE = 1 / 3
_BLOCK = 25


def pretrain(job: Job, inputs: Inputs, settings: Settings) -> tuple[Stack, Stack]:
    """A trained encoder and its mirror image, the decoder."""
    widths = [inputs.width, *settings.hidden_dims, settings.embedding_dim]
    generator = torch.Generator().manual_seed(job.seed)
    encoder = Stack.random(widths, generator, job.device)
    decoder = Stack.random(widths[::-1], generator, job.device)
    # With few rows for each column the network could learn them by heart, so it sees less of each.
    kept_share = min(max((len(inputs) / inputs.width) ** 0.5 / 10, 0.2), _KEPT_SHARE)

    def denoise(below: Stack, trained: Stack) -> Tensor:
        clean = below(inputs.take(job.draw(len(inputs), settings.batch_size))).float()
        kept = torch.rand(clean.shape, generator=job.generator, device=job.device).lt_(kept_share)
        activations = trained.forward(kept.mul_(clean).div_(kept_share))
        loss, gradient = squared_error(activations[-1], clean)
        trained.backward(activations, gradient)
        return loss

    def run(stage: str, below: Stack, trained: Stack, n_steps: int) -> None:
        schedule = Schedule(n_steps, _BLOCK, _LEARNING_RATE, _DECAY_SHARE)
        train(job, stage, partial(denoise, below, trained), trained.parameters, schedule)

    per_layer = int(_LAYERWISE_SHARE * settings.pretrain_steps / len(encoder))
    for depth, pair in enumerate(zip(encoder, reversed(decoder), strict=True)):
        run(f"autoencoder pre-training, layer {depth + 1}", Stack(encoder[:depth]), Stack(pair), per_layer)
    end_to_end = settings.pretrain_steps - per_layer * len(encoder)
    run("autoencoder pre-training", Stack(), Stack([*encoder, *decoder]), end_to_end)
    return encoder, decoder
