"""The paper's pre-training: a denoising autoencoder, layer by layer and then end to end."""

from functools import partial

import torch
from torch import Tensor

from fastdc.data.inputs import Inputs
from fastdc.nets.autoencoder import Stack, squared_error
from fastdc.training.settings import Settings
from fastdc.training.stage import Job, Schedule, train

_LAYERWISE_SHARE = 0.1
_MASKED_SHARE = 0.4
_LEARNING_RATE = 1e-3
_DECAY_SHARE = 0.33
_BLOCK = 25


def pretrain(job: Job, inputs: Inputs, settings: Settings) -> tuple[Stack, Stack]:
    """A trained encoder and its mirror image, the decoder."""
    widths = [inputs.width, *settings.hidden_dims, settings.embedding_dim]
    generator = torch.Generator().manual_seed(job.seed)
    encoder = Stack.random(widths, generator, job.device)
    decoder = Stack.random(widths[::-1], generator, job.device)

    def denoise(below: Stack, trained: Stack) -> Tensor:
        clean = below(inputs.take(job.draw(len(inputs), settings.batch_size))).float()
        kept = torch.rand(clean.shape, generator=job.generator, device=job.device).ge_(_MASKED_SHARE)
        activations = trained.forward(kept.mul_(clean).div_(1 - _MASKED_SHARE))
        loss, gradient = squared_error(activations[-1], clean)
        trained.backward(activations, gradient)
        return loss

    def run(stage: str, below: Stack, trained: Stack, n_steps: int) -> None:
        schedule = Schedule(n_steps, _BLOCK, _LEARNING_RATE, _DECAY_SHARE)
        train(job, stage, partial(denoise, below, trained), trained.parameters, schedule)

    per_layer = int(_LAYERWISE_SHARE * settings.pretrain_steps / len(encoder))
    for depth, pair in enumerate(zip(encoder, reversed(decoder), strict=True)):
        run(f"pre-training layer {depth + 1}", Stack(encoder[:depth]), Stack(pair), per_layer)
    run("pre-training", Stack(), Stack([*encoder, *decoder]), settings.pretrain_steps - per_layer * len(encoder))
    return encoder, decoder
