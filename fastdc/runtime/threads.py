"""How many threads torch and the native code use."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from fastdc.runtime import openmp
from fastdc.runtime.quota import cpu_quota

_WORTH_SHARING = 1e7  # multiply-adds in one call


def threads_for(multiply_adds: float) -> AbstractContextManager[None]:
    """For a run of calls of this size. Small ones gain nothing from threads, and lose much under load."""
    return thread_count(1) if multiply_adds < _WORTH_SHARING else nullcontext()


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
        with openmp.giving_way(count):
            yield
    finally:
        if count != before:
            torch.set_num_threads(before)
