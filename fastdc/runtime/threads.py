"""How many threads torch and the native code use."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

import torch

from fastdc.runtime import openblas, openmp
from fastdc.runtime.quota import cpu_quota

_WORTH_SHARING = 5e7  # multiply-adds in one call
_FEWEST_BLOCKS = 2  # for each thread

Block = TypeVar("Block")
Result = TypeVar("Result")


def threads_for(multiply_adds: float) -> AbstractContextManager[None]:
    """For a run of calls of this size. Small ones gain nothing from threads, and lose much under load."""
    return thread_count(1) if multiply_adds < _WORTH_SHARING else nullcontext()


def for_blocks(job: Callable[[Block], Result], blocks: Iterable[Block], on_cpu: bool = True) -> list[Result]:
    """Many blocks go to a thread each, which is far quicker than sharing every small call among threads."""
    blocks = list(blocks)
    if on_cpu and 1 < torch.get_num_threads() <= len(blocks) // _FEWEST_BLOCKS:
        return on_single_threads(job, blocks)
    return [*map(job, blocks)]


def on_single_threads(job: Callable[[Block], Result], blocks: Iterable[Block]) -> list[Result]:
    """The rounding then does not depend on the number of threads."""
    n_threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(n_threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        return [*pool.map(job, blocks)]
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(n_threads)


@contextmanager
def thread_count(n_jobs: int | None) -> Iterator[None]:
    """Run on `n_jobs` threads, and then put torch's count back.

    None and -1 take torch's count, up to the container's quota. As in scikit-learn, -2 takes one fewer.
    """
    before = torch.get_num_threads()
    most = int(min(before, cpu_quota() + 0.5))
    wanted = most if n_jobs is None else most + 1 + n_jobs if n_jobs < 0 else n_jobs
    count = int(max(wanted, 1)) if openmp.has_threads() else 1
    try:
        if count != before:
            torch.set_num_threads(count)
        with openblas.on_one_thread(), openmp.giving_way(count):
            yield
    finally:
        if count != before:
            torch.set_num_threads(before)
