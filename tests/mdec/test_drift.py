"""The drift notice: given for rows of unseen classes, and not for more rows of the known ones."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import load_digits

import fastdc
from fastdc.model.drift import Drift, Reference, drift
from fastdc.model.scores import quantile_table

WIDTH = 20
CENTERS = 5 * np.eye(4, WIDTH)


def drawn(seed, n, shares=(0.25,) * 4):
    random = np.random.default_rng(seed)
    labels = random.choice(4, n, p=shares)
    return random.normal(CENTERS[labels]).astype(np.float32), labels


def assessed(points, labels):
    """What a model with those centres would hand over."""
    return np.square(points - CENTERS[labels]).mean(1), labels, lambda rows: torch.from_numpy(points[rows])


@pytest.fixture(scope="module")
def reference():
    return Reference.of(*assessed(*drawn(0, 4000)), 0.0, np.inf)


@pytest.mark.parametrize("n", [10, 100, 2000])
@pytest.mark.parametrize("shares", [(0.25,) * 4, (0.7, 0.3, 0, 0)])
def test_known_classes_in_any_mix_seldom_get_the_notice(reference, n, shares):
    notices = [drift(*assessed(*drawn(seed, n, shares)), reference).is_clear for seed in range(1, 101)]
    assert sum(notices) <= 5


def test_a_huge_sample_does_not_make_a_slight_change_clear(reference):
    points, labels = drawn(1, 300_000)
    assert not drift(*assessed(points + np.float32(0.02), labels), reference).is_clear


def test_a_new_class_is_noticed_though_its_rows_are_no_stranger_than_the_others(reference):
    points, labels = drawn(1, 1000)
    offsets = points[:100] - CENTERS[labels[:100]]
    turned = offsets + np.eye(WIDTH)[-1] * 4
    turned *= np.linalg.norm(offsets, axis=1, keepdims=True) / np.linalg.norm(turned, axis=1, keepdims=True)
    points[:100], labels[:100] = CENTERS[0] + turned, 0
    found = drift(*assessed(points, labels), reference)
    assert found.is_clear
    assert found.n_nowhere <= 1


def test_rows_that_belong_nowhere_are_counted_among_all_rows(reference):
    points, labels = drawn(1, 30_000)
    points[::10] *= 3
    points[0] = 1e15
    found = drift(*assessed(points, labels), reference)
    assert found.is_clear
    assert 3000 <= found.n_nowhere <= 3010


def test_a_table_of_quantiles_alone_shows_a_gross_change():
    reference = Reference.from_quantiles(quantile_table(assessed(*drawn(0, 4000))[0]))
    points, labels = drawn(1, 500)
    assert not drift(*assessed(points, labels), reference).is_clear
    points[:250] += 1
    assert drift(*assessed(points, labels), reference).is_clear


def test_wide_sparse_rows_count_as_their_dense_form_does():
    points, labels = drawn(0, 600)
    strangeness, wide = assessed(points, labels)[0], np.tile(points.clip(0), 10)
    dense, thin = (lambda rows: torch.from_numpy(wide[rows])), (lambda rows: sparse.csr_array(wide[rows]))
    reference = Reference.of(strangeness[:400], labels[:400], thin, 0.0, np.inf)
    first, second = (drift(strangeness, labels, inputs, reference).misfit for inputs in (dense, thin))
    assert first == pytest.approx(second, abs=1e-3)


def test_the_reference_holds_nothing_of_where_a_tiny_cluster_lies():
    points, labels = drawn(0, 300, (0.5, 0.5, 0, 0))
    labels[0] = 2
    strangeness, moved = np.ones(300), points.copy()
    moved[0] += 7
    first, second = (
        Reference.of(strangeness, labels, assessed(X, labels)[2], 0.0, np.inf) for X in (points, moved)
    )
    np.testing.assert_equal(vars(first), vars(second))


@given(st.integers(1, 60), st.integers(0, 4), st.integers(1, 5), st.integers(1, 3), st.integers(0, 99))
def test_a_models_own_rows_never_drift(n, width, n_clusters, n_values, seed):
    random = np.random.default_rng(seed)
    points, labels = (
        torch.tensor(random.integers(n_values, size=(n, width))).float(),
        random.integers(n_clusters, size=n),
    )
    own = points.square().sum(1).numpy(), labels, lambda rows: points[rows]
    found = drift(*own, Reference.of(*own, 0.0, np.inf))
    assert np.isfinite(found.misfit)
    assert not found.is_clear


def test_the_message_gives_the_verdict_and_the_count():
    assert (
        "clearly worse than its own did, and 1,200 of 9,000 belong nowhere"
        in Drift(True, 9000, 1200, 5).message()
    )
    assert (
        "no clear drift from the model's own, and 1 of 9 belongs nowhere" in Drift(False, 9, 1, 0).message()
    )


def test_a_saved_model_notices_a_digit_that_it_never_saw(tmp_path):
    X, y = load_digits(return_X_y=True)
    known = np.random.default_rng(0).permutation(X[y != 4])
    model = fastdc.MDEC(9, random_state=0).fit(known[:1100])
    model.save(tmp_path / "model")
    mixed = np.vstack([known[1100:], X[y == 4][:57]])
    assert not model.drift(known[1100:]).is_clear
    assert model.drift(mixed).is_clear
    assert fastdc.load(tmp_path / "model").drift(mixed) == model.drift(mixed)
