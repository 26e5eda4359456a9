"""Keeps GNU OpenMP, on which torch runs under Linux, from crawling on a busy machine or hanging in a fork.

Its threads spin while they wait for each other. That is quickest while each has a processor, and many times
slower once one of them has lost its processor to another process. Running on fewer threads would change the
rounding, so that a seed's result would depend on the machine's load. Instead the threads are made to sleep:
as its manual says under GOMP_SPINCOUNT, it all but stops spinning while it has more threads than processors.
"""

import ctypes
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import torch

_SECONDS_UNWATCHED, _SECONDS_BETWEEN_LOOKS = 0.005, 0.08
_TICKS = 0.02  # seconds by which the kernel's count of processor time may be off
_SECONDS_ASLEEP = 1.0  # before spinning is tried again
_CROWDED_SHARE = 0.3  # of one thread's time, spent queueing for a processor
_PAUSE_SOFT = 1

_library: Any = ctypes.CDLL(torch._C.__file__) if sys.platform == "linux" else None
_is_gnu = hasattr(_library, "GOMP_parallel")
_lost_in_fork = False
_crowded_until = 0.0


def has_threads() -> bool:
    return not _lost_in_fork


@contextmanager
def giving_way(n_threads: int) -> Iterator[None]:
    """While the block runs, waiting threads sleep whenever other work keeps ours from the processors."""
    if n_threads == 1 or not _is_gnu:
        yield
        return
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(done,), name="fastdc load watcher", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _watch(done: threading.Event) -> None:
    global _crowded_until
    if done.wait(_SECONDS_UNWATCHED):  # a look would take longer than a small prediction
        return
    sleeper: threading.Thread | None = None
    looked, queued, used = time.monotonic(), _seconds_queued(), _seconds_of_others()
    while True:
        if time.monotonic() < _crowded_until and not (sleeper and sleeper.is_alive()):
            sleeper = threading.Thread(target=_hold_idle_team, args=(done,), daemon=True)
            sleeper.start()
        if done.wait(_SECONDS_BETWEEN_LOOKS):
            break
        now, latest, total = time.monotonic(), _seconds_queued(), _seconds_of_others()
        delay = sum(seconds - queued[thread] for thread, seconds in latest.items() if thread in queued)
        # Our own threads also queue for a moment, while OpenMP's still spin and another pool starts.
        if min(delay, total - used - _TICKS) > _CROWDED_SHARE * (now - looked):
            _crowded_until = now + _SECONDS_ASLEEP
        looked, queued, used = now, latest, total
    if sleeper:
        sleeper.join()


def _hold_idle_team(done: threading.Event) -> None:
    """A team lives as long as the thread that made it. Its members run one empty call, and then sleep."""
    _library.GOMP_parallel(_library.omp_get_thread_num, None, (os.cpu_count() or 1) + 1, 0)
    while (left := _crowded_until - time.monotonic()) > 0 and not done.wait(left):
        pass


def _seconds_of_others() -> float:
    """The processor time that other processes have had."""
    machine = psutil.cpu_times()
    return machine.user + machine.nice + machine.system - time.process_time()


def _seconds_queued() -> dict[str, float]:
    """For each other thread of this process, how long it has been ready to run without a processor."""
    seconds, own = {}, str(threading.get_native_id())
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # it has ended, or the kernel keeps no such record
            if thread.name != own:
                seconds[thread.name] = int((thread / "schedstat").read_bytes().split()[1]) / 1e9
    return seconds


def _keep_to_one_thread() -> None:
    global _lost_in_fork
    _lost_in_fork = True
    torch.set_num_threads(1)


# A forked child inherits the record of a team but not its threads, and would wait for them for ever.
if hasattr(_library, "omp_pause_resource_all"):
    os.register_at_fork(before=lambda: _library.omp_pause_resource_all(_PAUSE_SOFT))
elif _is_gnu:
    os.register_at_fork(after_in_child=_keep_to_one_thread)
