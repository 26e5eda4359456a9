"""Batch effects: removed in the fit, stored in the model, and removed again from new samples."""

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import fastdc
from fastdc.cli import main
from fastdc.features.batches import Batches
from fastdc.features.counts import Counts

N_GENES, WIDTH = 240, 32
PROFILES = np.random.default_rng(0).normal(0, 0.6, (6, N_GENES))
CENTERS = 10 * np.eye(WIDTH)[:6]


def cells(batch, types, seed=0):
    """Counts with a factor for each gene in this batch, and a smaller one for each gene in each type."""
    effects = np.random.default_rng(list(batch.encode()))
    logs = PROFILES + effects.normal(0, 0.6, N_GENES) + effects.normal(0, 0.25, PROFILES.shape)
    y = np.repeat(types, 50)
    return np.random.default_rng(seed).poisson(2 * np.exp(logs[y])).astype(np.float32), y, [batch] * len(y)


def joined(*samples):
    return tuple(map(np.concatenate, zip(*samples, strict=True)))


def blobs(kinds_by_batch, size=40, shift=8.0, own=0.0, seed=0):
    """Points, their kinds, their batches, and the points as they would be without batch effects."""
    rng, parts = np.random.default_rng(seed), []
    for code, kinds in enumerate(kinds_by_batch):
        y = np.repeat(kinds, size)
        clean = rng.normal(CENTERS[y], 0.7)
        effects = (shift * rng.normal(size=WIDTH) + own * rng.normal(size=CENTERS.shape)) / WIDTH**0.5
        parts.append((clean + effects[y], y, np.full(len(y), code), clean))
    points, y, codes, clean = joined(*parts)
    return torch.tensor(points).float(), y, codes, torch.tensor(clean).float()


def fitted(points, codes, on_sphere=False):
    return Batches.fit(points, codes, [str(code) for code in range(codes.max() + 1)], on_sphere, 0)


def distances_between(points, groups):
    means = torch.stack([points[torch.from_numpy(group)].mean(0) for group in groups])
    return torch.pdist(means)


def widest_split(points, y, codes):
    """The greatest distance between two batches' means of one kind. Different kinds are 14 apart."""
    return max(
        distances_between(points, [(y == kind) & (codes == code) for code in set(codes[y == kind])]).max()
        for kind in set(y)
        if len(set(codes[y == kind])) > 1
    )


def closest_kinds(points, y):
    return distances_between(points, [y == kind for kind in set(y)]).min()


X, Y, BATCH = joined(cells("a", [0, 1, 2, 3]), cells("b", [0, 1, 2, 4]), cells("c", [0, 1, 2]))


@pytest.fixture(scope="module")
def model():
    return fastdc.MDEC(scale="counts", random_state=0).fit(X, batch=BATCH)


def clusters_of(types, model):
    return np.array([np.bincount(model.labels_[kind == Y]).argmax() for kind in range(5)])[types]


def test_cells_cluster_by_type_and_types_of_one_batch_stay_apart(model):
    assert adjusted_rand_score(Y, model.labels_) > 0.98 and model.n_clusters_ == 5
    assert adjusted_rand_score(Y, fastdc.MDEC(scale="counts", random_state=0).fit(X).labels_) < 0.7


def test_rows_of_known_batches_are_mapped_one_by_one(model):
    np.testing.assert_array_equal(model.predict(X, batch=BATCH), model.labels_)
    new, types, _ = cells("b", [0, 1, 2, 4], seed=1)
    np.testing.assert_array_equal(model.predict(new, batch="b"), clusters_of(types, model))
    np.testing.assert_allclose(
        model.transform(new[:1], batch="b"), model.transform(new, batch="b")[:1], atol=1e-3
    )


@pytest.mark.parametrize("types", [[0, 1, 2, 3, 4], [1, 4]])
def test_an_unseen_batch_is_laid_on_the_fitted_ones(model, types):
    new, y, _ = cells("unseen", types)
    np.testing.assert_array_equal(model.predict(new, batch="unseen"), clusters_of(y, model))

    def offset(batch):
        codes = model.transform(new, batch=batch)
        return sum(np.linalg.norm(codes[y == t].mean(0) - model.embedding_[t == Y].mean(0)) for t in types)

    assert offset("unseen") < 0.6 * np.mean([offset(known) for known in "abc"])
    codes = model.transform(new, batch="unseen")
    np.testing.assert_allclose(model.transform(new[::-1], batch="unseen")[::-1], codes, atol=1e-3)


def test_known_and_unseen_batches_mix_in_a_call_and_survive_the_file(model, tmp_path):
    new, y, batch = joined(cells("d", [0, 1, 3]), cells("a", [0, 3], seed=1), cells("e", [0, 2, 4]))
    model.save(tmp_path / "model.safetensors")
    loaded = fastdc.load(tmp_path / "model.safetensors")
    codes = loaded.transform(new, batch=batch)
    np.testing.assert_array_equal(codes, model.transform(new, batch=batch))
    np.testing.assert_allclose(codes[batch == "e"], model.transform(new[batch == "e"], batch="e"), atol=1e-3)
    np.testing.assert_array_equal(loaded.predict(new, batch=batch), clusters_of(y, model))


def test_anndata_and_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata = anndata.AnnData(sparse.csr_matrix(X))
    adata.obs["donor"] = pd.Categorical(BATCH)
    adata.write_h5ad("cells.h5ad")
    fastdc.cluster_anndata(adata, batch_key="donor", random_state=0)
    assert adjusted_rand_score(Y, adata.obs["fastdc"]) > 0.98

    new, y, _ = cells("unseen", [0, 1, 2, 3])
    anndata.AnnData(sparse.csr_matrix(new)).write_h5ad("new.h5ad")
    assert main(["fit", "cells.h5ad", "--batch", "donor", "-o", "old.csv", "--model", "m.safetensors"]) == 0
    assert main(["predict", "m.safetensors", "new.h5ad", "--batch-name", "d", "-o", "new.csv"]) == 0
    labels = pd.concat([pd.read_csv(name)["cluster"] for name in ("old.csv", "new.csv")])
    assert adjusted_rand_score(np.r_[Y, y], labels) > 0.98


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: fastdc.MDEC().fit(X, batch=BATCH[1:]), "one value for each of the 550 rows"),
        (lambda model: fastdc.MDEC().fit(X, batch=[None, *BATCH[1:]]), "no value at row 0"),
        (lambda model: model.predict(X), "fitted with batches"),
        (lambda model: model.predict(X, batch=np.c_[BATCH, BATCH]), "one value for each"),
    ],
)
def test_bad_batches_are_refused(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)


def test_effects_that_differ_between_kinds_are_removed():
    points, y, codes, _ = blobs([range(5)] * 3, own=3.0)
    centered = points - torch.stack([points[codes == code].mean(0) for code in range(3)])[codes]
    assert widest_split(fitted(points, codes).apply(points, codes), y, codes) < 1.5
    assert widest_split(centered, y, codes) > 4


@pytest.mark.parametrize("shift", [0.0, 4.0])
@pytest.mark.parametrize(
    "kinds_by_batch",
    [
        [[0, 1, 2, 3], [0, 1, 2, 4]],
        [[0, 1], [0, 1, 2, 3, 4, 5]],
        [[0] * 5, [1] * 4, [0, 1]],  # the smallest batch is the only link
        [[0, 1, 2], [0, 1, 2], [3, 3]],
        [[0, 1], [0, 1], [2, 3]],
    ],
)
def test_kinds_that_a_batch_lacks_are_not_merged(kinds_by_batch, shift):
    points, y, codes, _ = blobs(kinds_by_batch, shift=shift)
    moved = fitted(points, codes).apply(points, codes)
    assert closest_kinds(moved, y) > 10 and widest_split(moved, y, codes) < 1.5


def test_without_a_batch_effect_rows_hardly_move_and_one_batch_stays_put():
    points, _, codes, _ = blobs([range(5), range(4), range(1, 5)], shift=0.0)
    assert (fitted(points, codes).apply(points, codes) - points).norm(dim=1).mean() < 0.6  # the noise is 4
    assert torch.equal(fitted(points, 0 * codes, on_sphere=True).apply(points, 0 * codes), points)


def test_a_hundred_small_batches_meet_in_a_reference_of_bounded_size():
    points, _, codes, clean = blobs([range(4)] * 100, size=5)
    batches = fitted(points, codes)
    errors = batches.apply(points, codes) - clean
    assert (errors - errors.mean(0)).norm(dim=1).mean() < 1.5  # from 8
    assert len(batches.landmarks) <= 800


@settings(max_examples=30)
@given(
    sizes=st.lists(st.sampled_from([1, 2, 4, 5, 6, 11, 30, 70]), min_size=1, max_size=5),
    width=st.sampled_from([1, 2, 3, 20]),
    on_sphere=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_any_batches_give_a_row_wise_map_that_stores_no_row(sizes, width, on_sphere, seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = torch.tensor(rng.normal(rng.normal(0, 3, (len(sizes), width))[codes])).float()
    batches = fitted(points, codes, on_sphere)
    moved = batches.apply(points, codes)
    assert moved.isfinite().all() and (batches.landmark_sizes >= 5).all()
    for stored in (batches.landmarks, batches.centers):
        assert not (stored[:, None] == torch.cat([points, moved])).all(2).any()
    if on_sphere:
        torch.testing.assert_close(moved.norm(dim=1), points.norm(dim=1))
    is_tiny = np.array(sizes)[codes] < 5
    assert torch.equal(moved[is_tiny], points[is_tiny])
    assert torch.equal(batches.apply(points, np.full_like(codes, -1)), points)
    longer = batches.extended(points + 1, 0 * codes, ["new"])
    torch.testing.assert_close(longer.apply(points[::3], codes[::3]), moved[::3], atol=1e-3, rtol=1e-3)
    assert longer.apply(points + 1, np.full_like(codes, len(sizes))).isfinite().all()


def test_batches_of_identical_rows_are_laid_on_each_other():
    codes = np.arange(60) % 2
    points = torch.tensor(codes).float()[:, None].expand(60, 4)
    assert fitted(points, codes).apply(points, codes).std(0).max() < 1e-5


def test_counts_are_normalised_by_the_total_of_all_genes():
    counts = sparse.csr_array(np.array([[1, 3, 4], [0, 0, 0], [0, 2, 0]], np.float32))
    values = Counts(16.0, torch.tensor([0, 1])).apply(counts).toarray()
    np.testing.assert_allclose(np.expm1(values), [[2, 6], [0, 0], [0, 16]], rtol=1e-6)
    assert counts.data.tolist() == [1, 3, 4, 2]
    assert (Counts.fit(counts).depth, Counts.fit(counts * 10_000).depth) == (15, 10_000)
