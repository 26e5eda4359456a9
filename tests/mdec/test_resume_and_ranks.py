"""Real kills, and two real ranks on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_blobs

from fastdc import EGAE, MDEC
from fastdc.metrics import clustering_accuracy
from fastdc.runtime.checkpoint import Checkpoint

SCRIPT = Path(__file__).with_name("fit_script.py")
SHORT = {
    "n_clusters": 5,
    "hidden_dims": [32],
    "pretrain_steps": 80,
    "update_interval": 10,
    "max_iter": 40,
    "tol": 0,
}
TINY = SHORT | {"pretrain_steps": 40, "max_iter": 20, "batch_size": 32, "random_state": 0}


@pytest.fixture
def data(tmp_path):
    X, y = make_blobs(1001, 16, centers=5, random_state=0)  # odd, so that two shards differ in size
    np.save(tmp_path / "X.npy", X)
    return X, y


def launch(folder, params, fatal_step=-1, size=1):
    """Exit codes of `size` processes, started with the variables that torchrun sets."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    group = (
        {"TORCHELASTIC_RUN_ID": "test", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
        if size > 1
        else {}
    )
    shared = os.environ | group | {"WORLD_SIZE": str(size), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, SCRIPT, folder, json.dumps(params), str(fatal_step)]
    processes = [subprocess.Popen(command, env=shared | {"RANK": str(rank)}) for rank in range(size)]
    try:
        return [process.wait(timeout=120) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_a_killed_fit_resumes_to_the_same_result(tmp_path, data):
    assert launch(tmp_path, SHORT, fatal_step=20) == [-signal.SIGKILL]
    assert launch(tmp_path, SHORT) == [0]
    result = np.load(tmp_path / "0.npz")
    assert result["steps"].tolist() == [20, 30, 40]
    assert np.array_equal(result["codes"], result["unbroken"])


def test_two_ranks_survive_a_kill_and_end_with_one_model(tmp_path, data):
    params = SHORT | {"preset": "paper", "random_state": 0}
    survivor, killed = launch(tmp_path, params, fatal_step=20, size=2)
    assert killed == -signal.SIGKILL and survivor != 0
    assert launch(tmp_path, params, size=2) == [0, 0]
    first, second = np.load(tmp_path / "0.npz"), np.load(tmp_path / "1.npz")
    assert first["steps"].tolist() == [20, 30, 40]
    assert np.array_equal(first["codes"], second["codes"]) and np.array_equal(
        first["codes"], first["unbroken"]
    )
    assert clustering_accuracy(data[1], first["labels"]) == 1


def test_two_ranks_share_the_rows_outside_the_sample(tmp_path, data):
    assert launch(tmp_path, SHORT | {"max_samples": 300, "random_state": 0}, size=2) == [0, 0]
    first, second = np.load(tmp_path / "0.npz"), np.load(tmp_path / "1.npz")
    assert all(np.array_equal(first[name], second[name]) for name in ("codes", "labels", "outlier_scores"))
    assert first["outlier_scores"].mean() == pytest.approx(0.5, abs=0.1)
    assert clustering_accuracy(data[1], first["labels"]) == 1


class Stop(BaseException):
    pass


@pytest.mark.parametrize(
    "model",
    [
        MDEC(**TINY | {"n_clusters": "auto"}),
        MDEC(**TINY, preset="paper"),
        MDEC(**TINY, precision="bfloat16"),
        EGAE(update_interval=3, tol=0, random_state=0),
        EGAE(5, preset="paper", max_iter=80, random_state=0),
    ],
    ids=["auto", "paper", "bfloat16", "EGAE", "EGAE paper"],
)
def test_a_fit_stopped_after_every_single_save_ends_the_same(tmp_path, data, monkeypatch, model):
    X = data[0][:300]
    unbroken, save = clone(model).fit(X), Checkpoint.save

    def save_and_stop(self, stage, state):
        save(self, stage, state)
        raise Stop

    monkeypatch.setattr(Checkpoint, "is_due", True)
    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    model, stops = clone(model), 0
    while not hasattr(model, "labels_"):
        try:
            model.fit(X, checkpoint=tmp_path / "checkpoint")
        except Stop:
            stops += 1
    assert stops > 10 and model.history_ == unbroken.history_ and model.selection_ == unbroken.selection_
    assert np.array_equal(model.embedding_, unbroken.embedding_)


def test_a_checkpoint_of_something_else_is_refused_and_kept(tmp_path, data):
    X, path = data[0], tmp_path / "checkpoint"
    MDEC(**SHORT).fit(X, checkpoint=path)
    before, changed = path.read_bytes(), X.copy()
    changed[500, 3] += 1e-6
    with pytest.raises(ValueError, match=r"other data or settings \(rows\)"):
        MDEC(**SHORT).fit(changed, checkpoint=path)
    with pytest.raises(ValueError, match=r"\(alpha\)"):
        MDEC(**SHORT, alpha=2).fit(X, checkpoint=path)
    with pytest.raises(ValueError, match="not a fastdc checkpoint"):
        MDEC(**SHORT).fit(X, checkpoint=tmp_path / "X.npy")
    assert path.read_bytes() == before and np.array_equal(np.load(tmp_path / "X.npy"), X)
