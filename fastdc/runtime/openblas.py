"""Keeps NumPy's OpenBLAS to one thread during a job.

Its products here are small. But after each one its threads spin for a while, on the cores that torch's need.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit, _n_jobs = threading.Lock(), ExitStack(), 0


@contextmanager
def on_one_thread() -> Iterator[None]:
    """The limit is the whole process's, so the last job to end lifts it."""
    global _n_jobs
    with _lock:
        if _n_jobs == 0:
            _limit.enter_context(_own_pools().limit(limits=1))
        _n_jobs += 1
    try:
        yield
    finally:
        with _lock:
            _n_jobs -= 1
            if _n_jobs == 0:
                _limit.close()


@cache
def _own_pools() -> ThreadpoolController:
    """A build that runs on OpenMP shares torch's threads, and is left alone."""
    return ThreadpoolController().select(threading_layer="pthreads")
