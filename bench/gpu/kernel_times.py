"""Times of the kernels: alone against the card's copy bandwidth, and in chains against PyTorch."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bench.ratios import Result, markdown, table
from bench.speed.op_workloads import Workload, chain, clustered, op, with_neighbors
from fastdc import ops

BROADCAST_NUMBERS = 1 << 30  # of the reference's n × K × d temporary; several are alive at once


def timed(
    group: str, variant: str, workload: Workload, device: str, rounds: int = 3, calls: int = 1
) -> Result:
    """The median time of one call, warm. A round queues `calls` calls before it waits for the device."""
    on_gpu = device == "cuda"
    wait: Callable[[], None] = torch.cuda.synchronize if on_gpu else torch.cpu.synchronize
    if not on_gpu:
        rounds = calls = 1
    for _ in range(3 if on_gpu else 0):  # compiling, then recording a graph, then replaying it
        workload()
    wait()
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    before, seconds = torch.cuda.memory_allocated(), []
    for _ in range(rounds):
        start = time.perf_counter()
        for _ in range(calls):
            workload()
        wait()
        seconds.append((time.perf_counter() - start) / calls)
    return Result(group, statistics.median(seconds), variant, torch.cuda.max_memory_allocated() - before)


def bandwidth(device: str) -> None:
    """Bytes are those of inputs and outputs, each counted once. Times include the final sum over programs."""
    n = 1 << 24 if device == "cuda" else 8
    z, mu = clustered(n, 10, 10, device)
    q, frequency = ops.soft_assign(z, mu), ops.assignment_summary(z, mu, 1.0)[1]
    wide = torch.rand(n // 32 + 1, 1000, device=device)
    calls: dict[str, tuple[Any, ...]] = {
        "copy": (torch.clone, wide),
        "soft_assign": (ops.soft_assign, z, mu),
        "target_distribution": (ops.target_distribution, q, frequency),
        "target_distribution, K = 1,000": (ops.target_distribution, wide, wide.sum(0)),
        "clustering_gradients": (ops.clustering_gradients, z, mu, q, 1.0, 1.0),
        "assignment_summary": (ops.assignment_summary, z, mu, 1.0),
        "nearest_center": (ops.nearest_center, z, mu),
        "manifold_gradients, k = 3": (ops.manifold_gradients, *with_neighbors(n, 3, 10, device), 1.0),
        "manifold_gradients, k = 15": (ops.manifold_gradients, *with_neighbors(n // 4, 15, 10, device), 1.0),
    }
    rates = {}
    for name, (function, *arguments) in calls.items():
        result = function(*arguments)
        touched = [*arguments, *(result if isinstance(result, tuple) else [result])]
        n_bytes = sum(value.nbytes for value in touched if isinstance(value, Tensor))
        rates[name] = n_bytes / timed(name, "", partial(function, *arguments), device, calls=20).seconds
    rows = ((name, f"{rate / 1e9:,.0f}", f"{rate / rates['copy']:.0%}") for name, rate in rates.items())
    print(markdown(("kernel (K = d = 10 unless given)", "GB/s", "of copy"), rows))


def chains(device: str, variants: tuple[str, ...]) -> None:
    n, results = 1_000_000 if device == "cuda" else 8, []
    for K, d in [(10, 10), (1000, 64) if device == "cuda" else (3, 17)]:
        group = f"assign → target → KL → backward, n = {n:,}, K = {K:,}, d = {d}"
        z, mu = clustered(n, K, d, device)
        parts = (
            2 ** (n * K * d // BROADCAST_NUMBERS).bit_length()
        )  # equal ones, so that one compilation serves
        for variant in variants:
            workload = chain(variant, z, mu, chunk=n // parts)
            results.append(timed(group, variant, workload, device, calls=20 if parts == 1 else 1))
    for k in (3, 15):
        group = f"manifold_loss and backward, n = {n:,}, k = {k}"
        for variant in variants:
            workload = op(variant, "manifold_loss", *with_neighbors(n, k, 10, device), backward_for=1)
            results.append(timed(group, variant, workload, device, calls=20))
    print(table(results))
