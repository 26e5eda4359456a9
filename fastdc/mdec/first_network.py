"""A network that already gives nearly the start's labels, built without a training step."""

import torch
from torch import Tensor

from fastdc.mdec.network import Layer, Stack
from fastdc.ops.components import principal_axes
from fastdc.ops.ridge import ridge

_GAP = 3 * 2**0.5  # between neighbouring centres
_PEAK = 1.5
_RIDGE = 1e-3
_RIVALS = 16  # rows drawn for each unit, of which the nearest in another cluster is used


def place_centers(means: Tensor, size: int, generator: torch.Generator) -> Tensor:
    """Codes for clusters with these means: at right angles, or, with too little room, laid out as they are.

    Then the code is nearly linear in the row, which a small network learns for any number of clusters.
    """
    if size >= len(means):
        return torch.eye(len(means), size).to(means) * (_GAP / 2**0.5)
    mean, axes, _ = principal_axes(means, size)
    centers = torch.nn.functional.pad((means - mean) @ axes, (0, size - axes.shape[1]))
    centers *= _GAP / typical_gap(centers).clamp_min(1e-6)
    # Two clusters may share a mean, as rings do.
    return centers + torch.randn(centers.shape, generator=generator).to(means) * (0.1 / size**0.5)


def typical_gap(points: Tensor) -> Tensor:
    return torch.cdist(points, points).fill_diagonal_(torch.inf).amin(1).median()


def hidden_layers(widths: tuple[int, ...], rows: Tensor, labels: Tensor, generator: torch.Generator) -> Stack:
    """Each unit switches on half way between two nearby rows of different clusters."""
    layers: list[Layer] = []
    for width in widths:
        rows = layers[-1](rows) if layers else rows
        drawn = torch.randint(len(rows), (width, 1 + _RIVALS), generator=generator).to(rows.device)
        own, rivals = drawn[:, :1], drawn[:, 1:]
        offsets = rows[rivals].sub_(rows[own])
        lengths = offsets.norm(dim=2).masked_fill_(labels[rivals] == labels[own], torch.inf)
        offset = offsets[torch.arange(width), lengths.argmin(1)]
        # A row drawn against itself or a copy gives no direction.
        weight = offset + 1e-3 * torch.randn(offset.shape, generator=generator).to(rows)
        layer = Layer(weight, -(weight * (rows[own[:, 0]] + offset / 2)).sum(1), relu=True)
        # By the peak and not the spread, or each step would throw a distant group's codes about.
        scales = _PEAK / layer(rows).amax(0).clamp_min(1e-4)
        layers.append(Layer(weight * scales[:, None], layer.bias * scales, relu=True))
    return Stack(layers)


def with_last_layer(hidden: Stack, rows: Tensor, targets: Tensor) -> Stack:
    weights, bias = ridge(hidden(rows), targets, _RIDGE)
    return Stack([*hidden.layers, Layer(weights.T.contiguous(), bias, relu=False)])
