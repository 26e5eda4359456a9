import signal
from functools import partial

import numpy as np
import pytest
from scipy import sparse

from fastdc import _core


def slow_matching():
    steps = np.arange(3000.0)
    return partial(_core.hungarian, np.outer(steps, steps))


def slow_partition():
    n = 100_000
    path = sparse.diags_array([1.0, 1.0], offsets=[-1, 1], shape=(n, n), format="csr")
    return partial(_core.leiden, path.indptr, path.indices, path.data, np.arange(n), 1.0, 500, 0)


def slow_search():
    rows = np.random.default_rng(0).random((100_000, 64), np.float32)
    return partial(_core.approximate_neighbors, rows, None, 10, 1.0, 64, 512, 0, 2)


@pytest.mark.parametrize("prepare", [slow_matching, slow_partition, slow_search])
def test_signal_handlers_run_during_native_loops_and_stop_them(prepare):
    job, calls = prepare(), []

    # A loop that never polled would leave one pending signal, handled once after it returned.
    def stop_on_third_call(*_):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGVTALRM, stop_on_third_call)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
            job()
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
