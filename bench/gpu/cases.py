"""Awkward inputs for the ops, and how far each result lies from the float64 reference."""

from collections.abc import Iterator
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor

from bench.reference import ops as reference
from fastdc import ops

SUMS = {"frequency", "clustering loss", "clustering dmu", "soft_assign dmu", "manifold loss"}


class Case(NamedTuple):
    n: int
    K: int
    d: int
    k: int = 3
    alpha: float = 1.0
    kind: str = "plain"
    dtype: torch.dtype = torch.float32
    repeats: int = 1  # the ops see the rows this many times over, and the reference once

    def __str__(self) -> str:
        sizes = f"n={self.n * self.repeats} K={self.K} d={self.d} k={self.k} alpha={self.alpha:g}"
        return f"{sizes} {self.kind} {str(self.dtype).removeprefix('torch.')}"

    @property
    def tolerance(self) -> float:
        """Autograd rounds gradients to the input's type."""
        return max(1e-4, torch.finfo(self.dtype).eps)


AWKWARD = [
    Case(1, 1, 1, k=1),
    Case(131, 10, 10),
    Case(131, 19, 2, k=50, alpha=2.5, kind="strided"),
    Case(5, 1000, 17, k=1),
    Case(3, 3, 200, alpha=0.5, kind="strided"),
    Case(30, 10, 10, kind="extreme"),
    Case(30, 35, 17, kind="extreme"),
    Case(131, 35, 17, kind="offset"),
    Case(30, 19, 2, alpha=1e6),
    Case(30, 10, 10, dtype=torch.bfloat16),
    Case(0, 10, 10),
]


class Inputs(NamedTuple):
    z: Tensor
    mu: Tensor
    p: Tensor
    neighbors: Tensor


def make_inputs(case: Case, seed: int = 0) -> Inputs:
    generator = torch.Generator().manual_seed(seed)
    shapes = (case.n, case.d), (case.K, case.d), (case.n, case.K), (case.n, case.k, case.d)
    z, mu, p, neighbors = (torch.randn(shape, generator=generator) for shape in shapes)
    p = p.relu() * (2 / case.K)  # half of it zeros, in rows that do not sum to 1
    if case.kind == "offset":
        z, mu = z + 1e4, mu + 1e4
    if case.kind == "extreme":
        mu *= 30
        mu[2] = mu[1] + 0.1  # two centres close together, far from the origin
        z[:3], z[3] = mu[:3], mu[1] + 0.04
        z[4] += 1e4
        z[5], neighbors[6, 0], p[7] = 0, 0, 0
        z[8] *= 1e-5  # under the floor on norms
    return Inputs(*(tensor.to(case.dtype) for tensor in (z, mu, p, neighbors)))


def errors(case: Case, device: str = "cpu", seed: int = 0) -> dict[str, float]:
    """Each result's largest error, as a share of the largest number in its row. NaN counts as infinite."""
    inputs = make_inputs(case, seed)
    exact = Inputs(*(tensor.double() for tensor in inputs))
    expected = dict(results(reference, exact, case.alpha))
    distances = reference.squared_distances(exact.z, exact.mu)
    expected["nearest distance"] = distances.amin(1, keepdim=True)  # cdist is too coarse for an oracle

    placed = [tensor.to(device) for tensor in inputs]
    for rows in (0, 2, 3):
        placed[rows] = torch.cat([placed[rows]] * case.repeats)
    if case.kind == "strided":
        placed = [torch.stack([tensor, tensor + 1], -1)[..., 0] for tensor in placed]

    found = {}
    for name, value in results(ops, Inputs(*placed), case.alpha):
        value = (value / case.repeats if name in SUMS else value[len(value) - case.n :]).cpu()
        wanted = expected[name]
        if name.endswith("labels"):  # near-ties may go either way, so compare the distances they lead to
            value, wanted = distances.gather(1, value.unsqueeze(1)), expected["nearest distance"]
        found[name] = _relative_error(value, wanted)
    return found


def results(module: ModuleType, inputs: Inputs, alpha: float) -> Iterator[tuple[str, Tensor]]:
    """Everything `module`'s ops compute, one op at a time, since a result may fill much of the card."""
    z, mu, neighbors = (
        tensor.detach().requires_grad_() for tensor in (inputs.z, inputs.mu, inputs.neighbors)
    )
    p = inputs.p

    def differentiate(names: str, output: Tensor, *leaves: Tensor) -> Iterator[tuple[str, Tensor]]:
        upstream = p.to(output) if output.ndim else output.new_full((), 0.5)
        gradients = torch.autograd.grad(output, leaves, upstream)
        return zip(names.split(", "), (output.detach(), *gradients), strict=True)

    yield from differentiate("q, soft_assign dz, soft_assign dmu", module.soft_assign(z, mu, alpha), z, mu)
    names = "clustering loss, clustering dz, clustering dmu"
    yield from differentiate(names, module.clustering_loss(z, mu, p, alpha, "sum"), z, mu)
    names = "manifold loss, manifold dz, manifold dneighbors"
    yield from differentiate(names, module.manifold_loss(z, neighbors, "sum"), z, neighbors)
    yield "manifold dz alone", torch.autograd.grad(module.manifold_loss(z, inputs.neighbors, "sum"), z)[0]
    yield "p", module.target_distribution(p + 0.01)
    frequency = torch.arange(1, len(mu) + 1, device=p.device, dtype=p.dtype).clamp_max(100)
    yield "p of a batch", module.target_distribution(p + 0.01, frequency)
    summary = module.assignment_summary(inputs.z, inputs.mu, alpha)
    yield from zip(("summary labels", "frequency"), summary, strict=True)
    labels, distances = module.nearest_center(inputs.z, inputs.mu)
    yield from (("nearest labels", labels), ("nearest distance", distances.unsqueeze(1)))


def _relative_error(value: Tensor, wanted: Tensor) -> float:
    if value.shape != wanted.shape:
        return torch.inf
    if wanted.numel() == 0:
        return 0.0
    size = wanted.abs().amax(-1, keepdim=True) + 0.01  # a gradient's terms may cancel to nothing
    return ((value - wanted).abs() / size).nan_to_num(torch.inf).max().item()
