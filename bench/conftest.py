"""Fixtures of the pytest-benchmark groups in bench/speed/, and the table that ends their run."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pytest
import torch

from bench import datasets, ratios
from bench.memory import PeakMemory

RESULTS = pytest.StashKey[list[ratios.Result]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--data", type=Path, default=datasets.DEFAULT_FOLDER, help="the folder of data sets")


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if results := config.stash.get(RESULTS, []):
        terminalreporter.write_line(f"\ntorch {torch.__version__}, threads: {torch.get_num_threads()}\n")
        terminalreporter.write_line(ratios.table(results))


@pytest.fixture(scope="session")
def dataset(request: pytest.FixtureRequest) -> Callable[[str], datasets.Dataset]:
    """`dataset(name)` reads a real data set once, or skips the benchmark if it is missing."""

    @cache
    def load(name: str) -> datasets.Dataset:
        try:
            return datasets.load(name, request.config.getoption("--data"))
        except FileNotFoundError as error:
            pytest.skip(f"{error.filename} is missing: pass its folder as --data")

    return load


@pytest.fixture
def measure(benchmark: Any, request: pytest.FixtureRequest) -> Callable[..., Any]:
    """`measure(group, variant, function)` times `function()`, records its peak memory, returns its result.

    The variant named "fastdc" is the one the others in its group are compared with. `note` turns the result
    into a few words for the table, such as a score. A slow function that needs no warm-up can pass
    `rounds=1, warmup=0` to run just once.
    """

    def run(
        group: str,
        variant: str,
        function: Callable[[], Any],
        rounds: int = 5,
        warmup: int = 1,
        note: Callable[[Any], str] = lambda _: "",
    ) -> Any:
        for _ in range(warmup):
            function()
        benchmark.group = group
        if rounds == 1:
            with PeakMemory() as memory:
                result = benchmark.pedantic(function)
        else:  # measuring memory empties the allocator's caches, which would slow a short function
            result = benchmark.pedantic(function, rounds=rounds)
            with PeakMemory() as memory:
                function()
        benchmark.extra_info.update(variant=variant, peak_bytes=memory.peak, note=note(result))
        if benchmark.stats:  # there are none under --benchmark-disable
            measured = ratios.Result(group, benchmark.stats["median"], **benchmark.extra_info)
            request.config.stash.setdefault(RESULTS, []).append(measured)
        return result

    return run
