"""Steps as CUDA graphs, on a stand-in that has their rules: fixed addresses and numbers, and no reads."""

from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
from scipy import sparse
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from fastdc import MDEC
from fastdc.mdec import training

PAPER = {"preset": "paper", "hidden_dims": (16,), "pretrain_steps": 90, "max_iter": 12, "update_interval": 5}


class Tape(TorchDispatchMode):
    """Records torch's ops with their very arguments. As on a GPU, recording leaves no effect."""

    n_replays = 0

    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def register_generator_state(self, generator):
        self.generator = generator

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags), op
        named = dict(zip((a.name for a in op._schema.arguments), args, strict=False)) | kwargs
        written = [named.get(a.name) for a in op._schema.arguments if a.alias_info and a.alias_info.is_write]
        self.overwritten += [(tensor, tensor.clone()) for tensor in tree_leaves(written)]
        self.calls.append((op, args, kwargs, result := op(*args, **kwargs)))
        return result

    @contextmanager
    def recording(self, stream):
        state = self.generator.get_state()
        with self:
            yield
        self.generator.set_state(state)
        for tensor, before in reversed(self.overwritten):
            tensor.copy_(before)

    def replay(self):
        Tape.n_replays += 1
        for op, args, kwargs, recorded in self.calls:
            for old, new in zip(tree_leaves(recorded), tree_leaves(op(*args, **kwargs)), strict=True):
                if old is not None and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@pytest.fixture
def replayed_fit(monkeypatch):
    def fit(model, X):
        monkeypatch.setattr(training, "is_replay_wanted", lambda device: True)
        monkeypatch.setattr(Tape, "n_replays", 0)
        cuda = {"Stream": mock.Mock(), "current_stream": mock.Mock(), "stream": nullcontext}
        with mock.patch.multiple(torch.cuda, CUDAGraph=Tape, graph=Tape.recording, **cuda):
            return model.fit(X)

    return fit


@pytest.mark.parametrize(
    "params",
    [{"tol": 0.0}, PAPER, PAPER | {"optimizer": "sgd"}, PAPER | {"precision": "bfloat16"}],
    ids=["fast", "paper", "sgd", "bfloat16"],
)
def test_replayed_steps_give_the_same_model(replayed_fit, params):
    X = np.random.default_rng(0).normal(size=(300, 8))
    expected = MDEC(3, random_state=0, **params).fit(X)
    model = replayed_fit(MDEC(3, random_state=0, **params), X)
    assert Tape.n_replays >= model.n_iter_ - 1 > 0
    assert np.array_equal(model.embedding_, expected.embedding_) and model.history_ == expected.history_


def test_sparse_rows_are_replayed_too(replayed_fit):
    replayed_fit(MDEC(3, **PAPER), sparse.random_array((200, 300), density=0.05, rng=0))
    assert Tape.n_replays > 0


def test_batches_that_come_from_the_host_are_not_replayed(replayed_fit, monkeypatch):
    monkeypatch.setattr("fastdc.features.inputs.MAX_RESIDENT_NUMBERS", 0)
    replayed_fit(MDEC(3, **PAPER), np.random.default_rng(0).normal(size=(300, 8)))
    assert Tape.n_replays == 0
