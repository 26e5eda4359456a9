"""The ops' workloads, for the CPU's benchmarks and the GPU's. Each gives a function that runs one variant."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from bench.reference import ops as reference
from fastdc import ops

Workload = Callable[[], Any]


def clustered(n: int, K: int, d: int, device: str = "cpu") -> tuple[Tensor, Tensor]:
    """Codes scattered around their centres."""
    generator = torch.Generator(device).manual_seed(0)
    mu = 3 * torch.randn(K, d, generator=generator, device=device)
    labels = torch.randint(K, (n,), generator=generator, device=device)
    return mu[labels] + torch.randn(n, d, generator=generator, device=device), mu


def with_neighbors(n: int, k: int, d: int, device: str = "cpu") -> tuple[Tensor, Tensor]:
    generator = torch.Generator(device).manual_seed(0)
    z = torch.randn(n, d, generator=generator, device=device)
    return z, torch.randn(n, k, d, generator=generator, device=device).add_(z.unsqueeze(1))


def _cdist_assign(z: Tensor, mu: Tensor) -> Tensor:
    """Eq. 2 as someone short of memory would write it. It loses digits next to a centre."""
    return reference.student_t(torch.cdist(z, mu).square())


def _plain(variant: str, function: Callable[..., Any]) -> Callable[..., Any]:
    if variant != "torch.compile":
        return function
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def chain(variant: str, z: Tensor, mu: Tensor, chunk: int | None = None) -> Workload:
    """assign → target → KL → backward. The baselines can take `chunk` rows at a time."""
    z, mu = z.detach().requires_grad_(), mu.detach().requires_grad_()
    assign = _cdist_assign if variant == "reference, cdist" else reference.soft_assign

    def ours() -> tuple[Tensor, ...]:
        p = ops.target_distribution(ops.soft_assign(z, mu))
        return torch.autograd.grad(ops.clustering_loss(z, mu, p), (z, mu))

    def summed_loss(z: Tensor, frequency: Tensor | None) -> Tensor:
        q = assign(z, mu)  # once, for both P and the loss
        return reference.kl_divergence(q, reference.target_distribution(q, frequency), "sum")

    loss, column_sums = _plain(variant, summed_loss), _plain(variant, lambda z: assign(z, mu).sum(0))

    def whole() -> tuple[Tensor, ...]:
        return torch.autograd.grad(loss(z, None) / len(z), (z, mu))

    def chunked() -> tuple[Tensor, ...]:
        parts = [part.requires_grad_() for part in z.detach().split(chunk or len(z))]
        with torch.no_grad():
            frequency = torch.stack([column_sums(part) for part in parts]).sum(0)
        gradients = (torch.autograd.grad(loss(part, frequency) / len(z), (part, mu)) for part in parts)
        dzs, dmus = zip(*gradients, strict=True)
        return torch.cat(dzs), torch.stack(dmus).sum(0)

    return ours if variant == "fastdc" else chunked if chunk and chunk < len(z) else whole


def op(variant: str, name: str, *arguments: Any, backward_for: int = 0) -> Workload:
    """One op by name, with the gradients of its first `backward_for` arguments."""
    function = getattr(ops, name) if variant == "fastdc" else _plain(variant, getattr(reference, name))
    if not backward_for:
        return lambda: function(*arguments)
    leaves = [tensor.detach().requires_grad_() for tensor in arguments[:backward_for]]
    upstream = torch.rand_like(function(*arguments))
    return lambda: torch.autograd.grad(function(*leaves, *arguments[backward_for:]), leaves, upstream)
