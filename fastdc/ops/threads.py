"""torch's thread count, which the native code follows too."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def thread_count(n_jobs: int | None) -> Iterator[None]:
    """Run on `n_jobs` threads and then put the count back. None and -1 leave it alone."""
    before = torch.get_num_threads()
    if n_jobs is None or n_jobs in (-1, before):
        yield
        return
    torch.set_num_threads(int(n_jobs))
    try:
        yield
    finally:
        torch.set_num_threads(before)
