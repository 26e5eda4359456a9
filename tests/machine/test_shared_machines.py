"""Busy machines, containers, forks, and process groups that do not suit the GPUs."""

import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist

from fastdc import MDEC
from fastdc.runtime import openblas, openmp, quota, ranks
from fastdc.runtime.device import Demand
from fastdc.runtime.threads import thread_count
from tests.machine.cuda_stand_in import gpus

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="about GNU OpenMP")
FILES = {
    "0::/a/b": {
        "a/cpu.max": "100000 100000",
        "a/b/cpu.max": "max 100000",
        "a/memory.max": "3000000",
        "a/memory.current": "2500000",
        "a/memory.stat": "anon 1\nactive_file 200000\ninactive_file 300000",
        "a/b/memory.max": "max",
        "a/b/memory.current": "5",
    },
    "4:memory:/hidden\n2:cpu,cpuacct:/hidden": {
        "cpu,cpuacct/cpu.cfs_quota_us": "50000",
        "cpu,cpuacct/cpu.cfs_period_us": "50000",
        "memory/memory.limit_in_bytes": "3000000",
        "memory/memory.usage_in_bytes": "2500000",
        "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 500000",
    },
}


@pytest.fixture(params=FILES, ids=["cgroups 2", "cgroups 1"])
def container(request, tmp_path, monkeypatch):
    for name, text in (FILES[request.param] | {"own": request.param}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(quota, "GROUPS", tmp_path)
    monkeypatch.setattr(quota, "OWN_GROUPS", tmp_path / "own")
    quota.cpu_quota.cache_clear()
    yield
    quota.cpu_quota.cache_clear()


def test_a_containers_limits_hold(container, blobs):
    assert quota.available_memory() == 1_000_000
    with thread_count(None):
        assert torch.get_num_threads() == 1
    with pytest.raises(MemoryError, match="is available"):
        MDEC(5).fit(blobs[0])


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 4), (-1, 4), (-2, 3), (-9, 1), (6, 6)])
def test_n_jobs_counts_as_in_scikit_learn(n_jobs, expected, monkeypatch):
    monkeypatch.setattr("fastdc.runtime.threads.cpu_quota", lambda: np.inf)
    with thread_count(4), thread_count(n_jobs):
        assert torch.get_num_threads() == expected


@on_linux
def test_a_crowded_machine_puts_threads_to_sleep_and_changes_no_result(blobs, monkeypatch):
    X, before = np.tile(blobs[0], 4), (dict(os.environ), threading.active_count())
    quiet = MDEC(8, random_state=0, n_jobs=2).fit(X)
    monkeypatch.setattr(openmp, "_seconds_queued", lambda: {"a thread": time.monotonic()})
    monkeypatch.setattr(openmp, "_seconds_of_others", time.monotonic)
    with mock.patch.object(openmp, "_hold_idle_team", wraps=openmp._hold_idle_team) as hold:
        crowded = MDEC(8, random_state=0, n_jobs=2).fit(X)
    assert hold.called and np.array_equal(quiet.embedding_, crowded.embedding_)
    assert (dict(os.environ), threading.active_count()) == before


@on_linux
def test_forked_workers_finish_with_the_parents_result():
    script = """
import multiprocessing, numpy, fastdc
X = numpy.random.default_rng(0).normal(size=(3000, 32))
def fit(_): return fastdc.MDEC(3, random_state=0, n_jobs=2).fit(X).labels_
expected = fit(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert all((labels == expected).all() for labels in pool.map_async(fit, [0, 1]).get(60))
assert (fit(0) == expected).all()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture
def group(monkeypatch):
    """`group(config)` stands for the second of two ranks on one machine, in a group with these backends."""

    def join(config):
        for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
            monkeypatch.setattr(dist, name, lambda value=value: value)
        monkeypatch.setattr(dist, "get_backend_config", lambda: config)
        monkeypatch.setattr(dist, "all_gather_object", lambda values, value: None)
        monkeypatch.setenv("LOCAL_RANK", "1")
        monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")

    return join


def test_more_ranks_than_gpus(group):
    large = Demand(1e15, 0)
    with gpus(count=1):
        group("cpu:gloo,cuda:gloo")
        with pytest.warns(UserWarning, match="2 ranks, but has 1 GPU"):
            assert ranks.join_ranks("auto", None, large, True)[1].type == "cpu"
        with pytest.raises(ValueError, match="one rank for each GPU"):
            ranks.join_ranks("cuda", None, large, True)
        group("cuda:nccl")
        with pytest.raises(ValueError, match="one rank for each GPU"):
            ranks.join_ranks("cpu", None, large, True)


def test_a_bare_process_group_moves_cpu_tensors_through_the_ranks_own_gpu(group, monkeypatch):
    def all_reduce(values):
        assert values.device == torch.device("cuda:1")
        values *= 2

    group("cuda:nccl")  # what `init_process_group()` sets up on a machine with GPUs
    monkeypatch.setattr(dist, "all_reduce", all_reduce)
    with gpus():
        joined, device = ranks.join_ranks("cpu", None, Demand(0, 0), True)
        assert device.type == "cpu" and joined.sum(torch.ones(2)).tolist() == [2, 2]


def test_overlapping_jobs_leave_openblas_as_it_was():
    def counts():
        return {pool["num_threads"] for pool in openblas._own_pools().info()}

    if not counts():
        pytest.skip("NumPy has no OpenBLAS with threads of its own")
    with openblas._own_pools().limit(limits=2), ExitStack() as first, ExitStack() as second:
        first.enter_context(openblas.on_one_thread())
        second.enter_context(openblas.on_one_thread())
        first.close()
        assert counts() == {1}
        second.close()
        assert counts() == {2}
