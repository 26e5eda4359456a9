"""Maps, samples, many clusters and limits."""

import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import make_blobs

from bench import large_data
from bench.reference import ops as reference
from bench.speed.training_workloads import Training
from fastdc import MDEC
from fastdc.data.order import take_census
from fastdc.data.rows import Rows
from fastdc.mdec.algorithm1 import refresh
from fastdc.metrics import clustering_accuracy
from fastdc.model import labeller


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


def test_a_maps_codes_are_made_on_demand_and_never_from_changed_rows(tmp_path):
    np.save(tmp_path / "X.npy", make_blobs(6000, 8, centers=3, random_state=0)[0])
    X = np.load(tmp_path / "X.npy", mmap_mode="r+")
    first, second, third = (MDEC(3, max_samples=1000, random_state=0).fit(X) for _ in range(3))
    expected = first.transform(X)
    np.testing.assert_array_equal(first.merge([0, 1]).embedding_, expected)
    pickled = pickle.dumps(second)
    X[17] += 1
    np.testing.assert_array_equal(pickle.loads(pickled).embedding_, expected)
    with pytest.raises(ValueError, match="X has changed since the fit"):
        _ = third.embedding_


@given(st.integers(1, 400), st.integers(1, 60), st.integers(1, 50), st.integers(0, 99))
def test_the_sample_is_evenly_spaced_in_the_order_of_the_keys(n, n_values, count, seed):
    X = np.random.default_rng(seed).integers(-n_values, n_values, (n, 1))
    census = take_census(Rows(X))
    sample, places = census.spread(count), np.linspace(0, n - 1, min(count, n)).astype(int)
    assert len(set(sample)) == len(places) and census.n_distinct(n + 1) == len(np.unique(X))
    np.testing.assert_array_equal(census.keys[sample], np.sort(census.keys)[places])


@pytest.mark.parametrize("n_clusters", [1, 3, 40])
def test_rounding_to_bfloat16_changes_no_label(monkeypatch, n_clusters):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 12)) * random.lognormal(size=(20_000, 1))  # many rows lie on borders
    model = MDEC(n_clusters, max_samples=2000, random_state=0).fit(X)
    model._model = replace(model._model, labeller=replace(model._model.labeller, may_round=True))
    monkeypatch.setattr(labeller, "MANY_ROWS", 1)
    monkeypatch.setattr(labeller, "has_fast_bfloat16", lambda device: True)
    rough = model.describe(X)
    np.testing.assert_array_equal(rough.labels, model.labels_)
    np.testing.assert_array_equal(model.transform(X), model.embedding_)
    assert (n_clusters > 1) == (0 < abs(rough.confidence - model.confidence_).max() < 0.05)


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


def test_the_paper_preset_never_decomposes_a_matrix_of_all_the_columns(monkeypatch):
    sizes, eigh = [], torch.linalg.eigh
    monkeypatch.setattr(torch.linalg, "eigh", lambda matrix: sizes.append(len(matrix)) or eigh(matrix))
    short = {"hidden_dims": (16,), "pretrain_steps": 10, "max_iter": 2}
    MDEC(3, preset="paper", random_state=0, **short).fit(large_data.topics(600, 1500, 0.05, 3)[0])
    assert 0 < max(sizes) < 300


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
