"""Maps, samples, many clusters and limits."""

import tracemalloc

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.datasets import make_blobs

from bench import large_data
from bench.reference import ops as reference
from bench.speed.training_workloads import Training
from fastdc import MDEC
from fastdc.data.rows import Rows
from fastdc.mdec.algorithm1 import refresh
from fastdc.metrics import clustering_accuracy


@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_a_map_is_read_in_blocks(tmp_path, monkeypatch, dtype):
    X, y = large_data.mapped(tmp_path / "X.npy", lambda: large_data.blobs(64, np.ones(5), 8), 200_000, dtype)
    sizes, take = [], Rows.take
    monkeypatch.setattr(Rows, "take", lambda *given: sizes.append(len(block := take(*given))) or block)
    tracemalloc.start()
    model = MDEC(5, max_samples=3000, random_state=0).fit(X)
    labels, peak = model.predict(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(sizes) < len(X) / 10 and peak < X.size * 4 / 3
    assert clustering_accuracy(y, labels) == 1 and np.array_equal(labels, model.labels_)


@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_sparse_input_is_never_densified_whole(monkeypatch, preset):
    X, y = large_data.topics(3000, 5000, 0.05, 3)
    heights, toarray = [0], sparse.csr_array.toarray

    def watched(self, *given):
        heights.append(self.shape[0] * (self.shape[1] == 5000))
        return toarray(self, *given)

    monkeypatch.setattr(sparse.csr_array, "toarray", watched)
    short = {"hidden_dims": (16,), "pretrain_steps": 10, "max_iter": 2} if preset == "paper" else {}
    model = MDEC(3, preset=preset, random_state=0, **short).fit(X)
    assert max(heights) <= 1700
    assert preset == "paper" or clustering_accuracy(y, model.labels_) > 0.99


@pytest.mark.parametrize("width", [16, 200])
def test_a_sample_keeps_a_distant_group_of_one_row_in_2000(width):
    X, y = make_blobs([40_000] * 3 + [60], width, random_state=0)
    labels = MDEC(4, max_samples=30_000, random_state=0).fit_predict(X.astype(np.float32))
    assert np.array_equal(labels == labels[y == 3][0], y == 3)


def test_hundreds_of_uneven_clusters():
    X, y = large_data.blobs(48, 1 / np.arange(1, 201), 2)(np.random.default_rng(0), 20_000)
    model = MDEC(200, random_state=0).fit(X)
    assert model.embedding_.shape[1] == 64 and model.n_clusters_ == 200
    assert clustering_accuracy(y, model.labels_) > 0.99


def test_targets_from_the_snapshot_equal_a_stored_p(blobs):
    training = Training(blobs[0], widths=(16, 4))
    objective, batch = training.objective, torch.arange(5, 2000, 7)
    codes, centers = objective.network.encoder(training.X).double(), objective.network.centers.double()
    stored = reference.target_distribution(reference.soft_assign(codes, centers, 1.0))
    refresh(objective)
    objective.network.centers.add_(1)  # training moves on; the snapshot must not
    objective.network.encoder.layers[0].weight.zero_()
    torch.testing.assert_close(objective.targets(batch), stored[batch].float())


@pytest.mark.parametrize(
    ("shape", "error", "message"),
    [
        ((2**31, 2), ValueError, "rows; the limit is"),
        ((20, 2**23), ValueError, "columns; the limit is"),
        ((2**31 - 1, 2), MemoryError, r"would need about [\d,.]+ GB"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_before_any_row_is_read(monkeypatch, shape, error, message):
    monkeypatch.setattr(Rows, "take", None)
    with pytest.raises(error, match=message):
        MDEC(10, embedding_dim=1000).fit(np.broadcast_to(np.float32(1), shape))
