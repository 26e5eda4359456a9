"""Peak memory of a block of code."""

import ctypes
import gc
import platform
import threading

import psutil


def private_bytes(process: psutil.Process) -> int:
    """Resident memory, less mapped files."""
    usage = process.memory_info()
    return usage.rss - getattr(usage, "shared", 0)


class PeakMemory:
    """How far private memory rises in a `with` block. Sampled each millisecond."""

    def __enter__(self) -> "PeakMemory":
        gc.collect()
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)  # or freed pages would be reused unseen
        self._process, self._done = psutil.Process(), threading.Event()
        self._thread = threading.Thread(target=self._watch)
        self._before, self.peak = private_bytes(self._process), 0
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def _watch(self) -> None:
        finished = False
        while not finished:
            finished = self._done.wait(0.001)
            self.peak = max(self.peak, private_bytes(self._process) - self._before)
