"""Each op with its backward pass, and the whole chain, beside the plain-PyTorch reference."""

from collections.abc import Callable

import pytest

from bench.speed.op_workloads import chain, clustered, op, with_neighbors
from fastdc import ops

variants = pytest.mark.parametrize("variant", ["fastdc", "reference"])
sizes = pytest.mark.parametrize(("n", "K", "rounds"), [(256, 10, 200), (20_000, 100, 3)])


@pytest.mark.parametrize("variant", ["fastdc", "reference", "reference, cdist", "torch.compile"])
def test_chain(measure: Callable, variant: str) -> None:
    workload = chain(variant, *clustered(100_000, 100, 10))
    measure("assign → target → KL → backward, n = 100,000, K = 100", variant, workload, rounds=3)


@variants
@sizes
def test_soft_assign(measure: Callable, variant: str, n: int, K: int, rounds: int) -> None:
    workload = op(variant, "soft_assign", *clustered(n, K, 10), backward_for=2)
    measure(f"soft_assign and backward, n = {n:,}, K = {K}", variant, workload, rounds)


@variants
@sizes
def test_target_distribution(measure: Callable, variant: str, n: int, K: int, rounds: int) -> None:
    workload = op(variant, "target_distribution", ops.soft_assign(*clustered(n, K, 10)))
    measure(f"target_distribution, n = {n:,}, K = {K}", variant, workload, rounds)


@variants
@sizes
def test_clustering_loss(measure: Callable, variant: str, n: int, K: int, rounds: int) -> None:
    z, mu = clustered(n, K, 10)
    p = ops.target_distribution(ops.soft_assign(z, mu))
    workload = op(variant, "clustering_loss", z, mu, p, backward_for=2)
    measure(f"clustering_loss and backward, n = {n:,}, K = {K}", variant, workload, rounds)


@variants
@pytest.mark.parametrize(("n", "k", "rounds"), [(256, 3, 200), (100_000, 15, 3)])
def test_manifold_loss(measure: Callable, variant: str, n: int, k: int, rounds: int) -> None:
    workload = op(variant, "manifold_loss", *with_neighbors(n, k, 10), backward_for=1)
    measure(f"manifold_loss and backward, n = {n:,}, k = {k}", variant, workload, rounds)


@variants
def test_assignment_summary(measure: Callable, variant: str) -> None:
    workload = op(variant, "assignment_summary", *clustered(20_000, 100, 10), 1.0)
    measure("assignment_summary, n = 20,000, K = 100", variant, workload, rounds=3)


@variants
def test_nearest_center(measure: Callable, variant: str) -> None:
    workload = op(variant, "nearest_center", *clustered(1_000_000, 100, 10))
    measure("nearest_center, n = 1,000,000, K = 100", variant, workload, rounds=3)
