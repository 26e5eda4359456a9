"""A fully connected autoencoder with its backward pass written out, so that a step needs no autograd."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

_zero_where_inactive = torch.ops.aten.threshold_backward.grad_input


@dataclass(frozen=True)
class Layer:
    weight: Tensor  # (outputs, inputs)
    bias: Tensor
    relu: bool

    def __call__(self, x: Tensor) -> Tensor:
        y = torch.addmm(self.bias, x, self.weight.T)
        return y.relu_() if self.relu else y


class Stack(list[Layer]):
    """Layers in a row, with ReLU after all but the last."""

    @classmethod
    def random(cls, widths: Sequence[int], generator: torch.Generator, device: torch.device) -> "Stack":
        """Uniform weights within ±1/√inputs, and zero biases."""
        weights = [torch.empty(outputs, inputs) for inputs, outputs in pairwise(widths)]
        for weight in weights:
            weight.uniform_(-1, 1, generator=generator).div_(weight.shape[1] ** 0.5)
        return cls.from_state(
            [{"weight": weight, "bias": torch.zeros(len(weight))} for weight in weights], device
        )

    @classmethod
    def from_state(cls, state: list[dict[str, Any]], device: torch.device | str = "cpu") -> "Stack":
        """A copy that shares no memory with `state`."""
        copies = [
            [torch.asarray(s[name], device=device, copy=True) for name in ("weight", "bias")] for s in state
        ]
        return cls(Layer(weight, bias, relu=i + 1 < len(state)) for i, (weight, bias) in enumerate(copies))

    def state(self) -> list[dict[str, Tensor]]:
        return [{"weight": layer.weight.cpu(), "bias": layer.bias.cpu()} for layer in self]

    @property
    def parameters(self) -> list[Tensor]:
        return [tensor for layer in self for tensor in (layer.weight, layer.bias)]

    @property
    def widest(self) -> int:
        return max(max(layer.weight.shape) for layer in self)

    def __call__(self, x: Tensor) -> Tensor:
        for layer in self:
            x = layer(x.to(layer.weight.dtype))
        return x

    def forward(self, x: Tensor) -> list[Tensor]:
        """The input and each layer's output, for `backward`."""
        activations = [x.to(self[0].weight.dtype)]
        for layer in self:
            activations.append(layer(activations[-1]))
        return activations

    def backward(
        self, activations: list[Tensor], gradient: Tensor, to_weights: bool = True, to_input: bool = False
    ) -> Tensor:
        """From the output's gradient, overwrite the weights' gradients, or return the input's, or both."""
        gradient = gradient.to(activations[-1].dtype, copy=self[-1].relu)
        for i, layer in reversed(list(enumerate(self))):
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
