"""Labelling very many rows: the network runs in bfloat16, and near-ties are settled in float32."""

from torch import Tensor

from fastdc.mdec.network import Layer, Stack
from fastdc.ops.nearest import nearest_center, squared_gaps, two_smallest

MANY_ROWS = 500_000
_SAFETY = 4.0  # times the largest error that was seen


class RoughEncoder:
    """`examples` are typical inputs, on which the rounding is measured."""

    def __init__(self, encoder: Stack, centers: Tensor, examples: Tensor) -> None:
        self.exact, self.centers = encoder, centers
        self.rough = Stack([Layer(a.weight.bfloat16(), a.bias.bfloat16(), a.relu) for a in encoder.layers])
        self.error = _SAFETY * float((self.rough(examples) - encoder(examples)).norm(dim=1).max())
        self.typical_length = float(examples.norm(dim=1).mean()) or 1.0

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The codes, the labels that float32 would give, and the squared gaps to the centres."""
        codes = self.rough(inputs).float()
        labels, first, second = two_smallest(squares := squared_gaps(codes, self.centers))
        errors = self.error * (inputs.norm(dim=1) / self.typical_length).clamp_min_(1)
        doubtful = (second.sqrt_() - first.sqrt_() > 2 * errors).logical_not_().nonzero()[:, 0]
        if len(doubtful):
            codes[doubtful] = exact = self.exact(inputs[doubtful])
            labels[doubtful] = nearest_center(exact, self.centers)[0]
            squares[doubtful] = squared_gaps(exact, self.centers)
        return codes, labels, squares
