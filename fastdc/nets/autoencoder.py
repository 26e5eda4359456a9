"""A fully connected autoencoder with its backward pass written out, so that a step needs no autograd."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True)
class Layer:
    weight: Tensor  # (outputs, inputs)
    bias: Tensor
    relu: bool

    def __call__(self, x: Tensor) -> Tensor:
        y = torch.addmm(self.bias, x, self.weight.T)
        return y.relu_() if self.relu else y

    def backward(self, x: Tensor, y: Tensor, dy: Tensor, to_input: bool = True) -> Tensor:
        """Overwrite the parameters' gradients, and return x's if `to_input`."""
        if self.relu:
            dy = torch.ops.aten.threshold_backward.default(dy, y, 0)
        torch.mm(dy.T, x, out=self.weight.grad)
        torch.sum(dy, 0, out=self.bias.grad)
        return dy @ self.weight if to_input else dy


class Stack(list[Layer]):
    """Layers in a row, with ReLU after all but the last."""

    @classmethod
    def random(cls, widths: Sequence[int], generator: torch.Generator, device: torch.device) -> "Stack":
        """Uniform weights within ±1/√inputs, and zero biases."""
        weights = [torch.empty(outputs, inputs) for inputs, outputs in pairwise(widths)]
        for weight in weights:
            weight.uniform_(-1, 1, generator=generator).div_(weight.shape[1] ** 0.5)
        return cls.from_state([{"weight": weight, "bias": torch.zeros(len(weight))} for weight in weights], device)

    @classmethod
    def from_state(cls, state: list[dict[str, Any]], device: torch.device | str = "cpu") -> "Stack":
        """A copy that shares no memory with `state`."""
        copies = [[torch.asarray(s[name], device=device, copy=True) for name in ("weight", "bias")] for s in state]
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

    def backward(self, activations: list[Tensor], gradient: Tensor, to_input: bool = False) -> Tensor:
        gradient = gradient.to(activations[-1].dtype)
        for i in reversed(range(len(self))):
            gradient = self[i].backward(activations[i], activations[i + 1], gradient, to_input or i > 0)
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
