"""The kernels against float64, past 2³¹ numbers, and replayed from a CUDA graph."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from triton.runtime.jit import KernelInterface

from bench.gpu.cases import AWKWARD, Case, errors, make_inputs
from bench.ratios import markdown
from fastdc import ops

# What `cases.results` must launch: an op that quietly took torch's path would prove nothing about its kernel.
LAUNCHES = {
    "soft_assign_kernel": 1,
    "clustering_gradients_kernel": 2,
    "manifold_gradients_kernel": 2,
    "target_distribution_kernel": 2,
    "assignment_summary_kernel": 1,
    "nearest_center_kernel": 1,
}
HUGE_CASE_BYTES = 70e9


def awkward_sizes(device: str) -> None:
    with mock.patch("fastdc.kernels.launch.MAX_PROGRAMS", 2):  # so that each program sums several blocks
        _check(AWKWARD, device)


def past_int32(device: str) -> None:
    if device == "cuda" and torch.cuda.mem_get_info()[0] < HUGE_CASE_BYTES:
        print(f"Skipped: needs {HUGE_CASE_BYTES / 1e9:.0f} GB of free GPU memory.")
        return
    rows, width = (1009, 64) if device == "cuda" else (9, 17)
    repeats = 2**31 // (rows * width) + 2 if device == "cuda" else 2
    _check([Case(rows, width, width, k=1, repeats=repeats)], device)


def repeat_exactly(device: str) -> None:
    """A second run gives the same bits. On a GPU it replays a graph, whose capture fails on a host wait."""
    for case in [Case(100_003, 10, 10), Case(100_003, 35, 17)] if device == "cuda" else [Case(9, 3, 2)]:
        z, mu, p, neighbors = (tensor.to(device) for tensor in make_inputs(case))
        first = _step_ops(z, mu, p, neighbors)
        if device == "cuda":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                second = _step_ops(z, mu, p, neighbors)
            graph.replay()
        else:
            second = _step_ops(z, mu, p, neighbors)
        if not all(map(torch.equal, first, second)):
            raise SystemExit(f"Two runs differ at {case}")
        print(f"- {case}: identical")


def _step_ops(z: Tensor, mu: Tensor, p: Tensor, neighbors: Tensor) -> list[Any]:
    return [
        ops.target_distribution(ops.soft_assign(z, mu)),
        *ops.clustering_gradients(z, mu, p, 1.0, 0.1),
        *ops.manifold_gradients(z, neighbors, 0.3, through_neighbors=True),
        *ops.assignment_summary(z, mu, 1.0),
        *ops.nearest_center(z, mu),
    ]


def _check(cases: Iterable[Case], device: str) -> None:
    rows, failures = [], []
    for case in cases:
        with _watch_kernels() as launches:
            found = errors(case, device)
        if launches != (LAUNCHES if case.n else {}):
            failures.append(f"{case}: launched {dict(launches)}")
        failures += [
            f"{case}: {name} is off by {e:.1e}" for name, e in found.items() if e > _limit(case, name)
        ]
        worst = max(found, key=found.__getitem__)
        rows.append((str(case), str(launches.total()), f"{found[worst]:.1e}", worst))
    print(markdown(("case", "kernels launched", "largest error", "in"), rows))
    if failures:
        raise SystemExit("\n".join(failures))


def _limit(case: Case, name: str) -> float:
    # The kernels take Eqs. 11 and 12 as float32 matrix products, which err by a rounding of the coordinates.
    # That is a visible share of the gradient for codes 0.1 apart and 100 from the other centres.
    from_products = name.startswith(("soft_assign d", "clustering d"))
    return 1e-2 if case.kind == "extreme" and from_products else case.tolerance


@contextmanager
def _watch_kernels() -> Iterator[Counter[str]]:
    """Counts launches, and fills new tensors with rubbish so that a number left unwritten shows."""
    launches: Counter[str] = Counter()
    with_grid, empty = KernelInterface.__getitem__, torch.empty

    def counted(kernel: Any, grid: Any) -> Any:
        launches[kernel.fn.__name__] += 1
        return with_grid(kernel, grid)

    def poisoned(*shape: Any, **options: Any) -> Tensor:
        tensor = empty(*shape, **options)
        return tensor.fill_(torch.nan if tensor.is_floating_point() else -1)

    with mock.patch.object(KernelInterface, "__getitem__", counted), mock.patch("torch.empty", poisoned):
        yield launches
