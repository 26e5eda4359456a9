from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastdc.graph.partition import communities, modularity
from fastdc.metrics import clustering_accuracy


def planted(n=2000, n_groups=10, mixing=0.4, seed=0):
    random = np.random.default_rng(seed)
    sources = np.repeat(np.arange(n), 8)
    inside = random.integers(n // n_groups, size=8 * n) * n_groups + sources % n_groups
    targets = np.where(random.random(8 * n) < mixing, random.integers(n, size=8 * n), inside)
    one_way = sparse.csr_array((np.ones(8 * n), (sources, targets)), (n, n))
    return one_way + one_way.T, np.arange(n) % n_groups


def test_planted_groups_are_found():
    graph, y = planted()
    labels = communities(graph)
    assert clustering_accuracy(y, labels) > 0.99
    assert modularity(graph, labels) >= modularity(graph, y)


def test_the_karate_club_reaches_its_known_optimum():
    networkx = pytest.importorskip("networkx")
    graph = networkx.to_scipy_sparse_array(networkx.karate_club_graph(), weight=None)
    scores = [modularity(graph, communities(graph, seed=seed)) for seed in range(9)]
    assert np.median(scores) == pytest.approx(0.4198, abs=1e-4)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.integers(1, 80), st.floats(0, 0.2), st.sampled_from([0, 0.3, 1, 4]), st.integers(0, 2**32))
def test_properties_on_random_graphs(n, density, resolution, seed):
    graph = sparse.random_array((n, n), density=density, rng=seed)  # with self-loops and isolated nodes
    graph = graph + graph.T
    initial = np.random.default_rng(seed).integers(-2, 3, n)
    labels = communities(graph, resolution, seed, initial)

    dense, together = graph.toarray(), labels[:, None] == labels
    np.testing.assert_equal(connected_components(dense * together > 0)[1], labels)
    degrees, total = dense.sum(axis=1), dense.sum() or 1
    expected = ((dense - resolution * np.outer(degrees, degrees) / total) * together).sum() / total
    assert modularity(graph, labels, resolution) == pytest.approx(expected, abs=1e-9)
    assert expected >= modularity(graph, initial, resolution) - 1e-6


def test_resolution_sets_the_number_of_communities():
    graph, _ = planted()
    counts = [communities(graph, resolution).max() + 1 for resolution in (0, 1, 20, 1e6)]
    assert counts[0] == 1 < counts[1] < counts[2] < counts[3] == graph.shape[0]


def test_a_seed_repeats_in_any_thread_and_at_any_scale():
    graph, _ = planted(mixing=0.9)
    expected = communities(graph, seed=5)
    assert (communities(graph, seed=6) != expected).any()
    forms = [graph * 2.0**-200, graph * 2.0**200, graph.astype(np.int8), sparse.coo_matrix(graph)]
    with ThreadPoolExecutor(2) as pool:
        for labels in pool.map(lambda form: communities(form, seed=5), forms):
            np.testing.assert_equal(labels, expected)


@pytest.mark.parametrize(
    ("adjacency", "options", "message"),
    [
        ([[0, 1], [0, 0]], {}, "symmetric"),
        ([[0, -1], [-1, 0]], {}, r"edge \(0, 1\) has -1"),
        ([[0, 0], [0, np.nan]], {}, r"edge \(1, 1\) has nan"),
        ([[0, 1, 1], [1, 0, 1]], {}, "square"),
        ([[0, 1], [1, 0]], {"initial": [0]}, "each of 2 nodes"),
        ([[0, 1], [1, 0]], {"resolution": -1}, "resolution"),
        ([[0, 1], [1, 0]], {"n_iterations": 0}, "n_iterations"),
    ],
)
def test_bad_input(adjacency, options, message):
    with pytest.raises(ValueError, match=message):
        communities(sparse.csr_array(adjacency), **options)
