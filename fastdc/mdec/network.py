"""A fully connected autoencoder with its backward pass written out, so that a step needs no autograd."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from fastdc.runtime.state_file import storable

_zero_where_inactive = torch.ops.aten.threshold_backward.grad_input


@storable
@dataclass(frozen=True)
class Layer:
    weight: Tensor  # (outputs, inputs)
    bias: Tensor
    relu: bool

    def __call__(self, x: Tensor) -> Tensor:
        y = torch.addmm(self.bias, x, self.weight.T)
        return y.relu_() if self.relu else y


@storable
@dataclass(frozen=True)
class Stack:
    """Layers in a row."""

    layers: list[Layer]

    @classmethod
    def random(cls, widths: Sequence[int], generator: torch.Generator) -> "Stack":
        """Uniform weights within ±1/√inputs, zero biases, and ReLU after all layers but the last."""
        layers = []
        for depth, (inputs, outputs) in enumerate(pairwise(widths), 2):
            weight = torch.empty(outputs, inputs).uniform_(-1, 1, generator=generator).div_(inputs**0.5)
            layers.append(Layer(weight, torch.zeros(outputs), relu=depth < len(widths)))
        return cls(layers)

    def to(self, device: torch.device) -> "Stack":
        return Stack([Layer(one.weight.to(device), one.bias.to(device), one.relu) for one in self.layers])

    @property
    def parameters(self) -> list[Tensor]:
        return [tensor for layer in self.layers for tensor in (layer.weight, layer.bias)]

    @property
    def widest(self) -> int:
        return max(max(layer.weight.shape) for layer in self.layers)

    def __call__(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x.to(layer.weight.dtype))
        return x

    def forward(self, x: Tensor) -> list[Tensor]:
        """The input and each layer's output, for `backward`."""
        activations = [x.to(self.layers[0].weight.dtype)]
        for layer in self.layers:
            activations.append(layer(activations[-1]))
        return activations

    def backward(
        self, activations: list[Tensor], gradient: Tensor, to_weights: bool = True, to_input: bool = False
    ) -> Tensor:
        """From the output's gradient, overwrite the weights' gradients, or return the input's, or both."""
        gradient = gradient.to(activations[-1].dtype, copy=self.layers[-1].relu)
        for i, layer in reversed(list(enumerate(self.layers))):
            if layer.relu:
                _zero_where_inactive(gradient, activations[i + 1], 0, grad_input=gradient)
            if to_weights:
                torch.mm(gradient.T, activations[i], out=layer.weight.grad)
                torch.sum(gradient, 0, out=layer.bias.grad)
            if to_input or i > 0:
                gradient = gradient @ layer.weight
        return gradient


@dataclass(frozen=True)
class Network:
    encoder: Stack
    decoder: Stack
    centers: Tensor


def squared_error(output: Tensor, target: Tensor, weight: float = 1.0) -> tuple[Tensor, Tensor]:
    """`weight` times the mean squared error, and its gradient for `output`."""
    error = output - target
    scale = weight / error.numel()
    return torch.dot(error.view(-1), error.view(-1)) * scale, error.mul_(2 * scale)
