import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

from fastdc import _core, knn_graph
from fastdc.graph import knn, knn_exact, knn_hnsw

K = 10


def blobs(n=1500, width=32, rank=10, seed=0):
    random = np.random.default_rng(seed)
    centres = 10 * random.normal(size=(5, width))
    return centres[random.integers(5, size=n)] + random.normal(size=(n, rank)) @ random.normal(
        size=(rank, width)
    )


def noise(*shape):
    return np.random.default_rng(1).normal(size=shape)


def check(X, graph, k, least_recall, metric="euclidean", rows=None):
    """What every back end promises. Recall is taken over `rows`, or else a sample."""
    indices, distances = graph
    n = len(X)
    assert indices.shape == distances.shape == (n, k)
    assert (indices.dtype, distances.dtype) == (np.int64, np.float32)
    assert ((indices >= 0) & (indices < n) & (indices != np.arange(n)[:, None])).all()
    assert (np.diff(np.sort(indices)) > 0).all()
    assert (np.diff(distances) >= 0).all()

    rows = np.arange(0, n, 1 + n // 300) if rows is None else np.asarray(rows)
    truth = cdist(X[rows].astype(np.float64), X.astype(np.float64), metric)
    truth[np.arange(len(rows)), rows] = np.inf
    found = np.take_along_axis(truth, indices[rows], axis=1)
    slack = 1e-6 if metric == "cosine" else 0
    np.testing.assert_allclose(distances[rows], found, rtol=1e-4, atol=slack)
    radii = np.sort(truth)[:, k - 1 : k]
    assert (found <= radii * (1 + 1e-4) + slack).mean() >= least_recall


@pytest.fixture(params=["exact", "sparse", "hnsw"])
def back_end(request, monkeypatch):
    """knn_graph held to one back end, and the recall that it owes."""
    if request.param == "hnsw":
        monkeypatch.setattr(knn, "MAX_EXACT_ROWS", 0)
        monkeypatch.setattr(knn, "EXACT_ROWS_PER_NEIGHBOR", 0)
        monkeypatch.delattr(knn, "exact_neighbors")
    else:
        monkeypatch.setitem(knn_exact.TILE_SHAPES, "cpu", (256, 701))
        monkeypatch.setattr(knn, "densify", lambda rows: rows)
        monkeypatch.delattr(knn, "hnsw_neighbors")
    convert = sparse.csr_array if request.param == "sparse" else np.asarray

    def search(X, k=K, metric="euclidean"):
        return knn_graph(convert(X), k, metric, random_state=0)

    return search, 0.98 if request.param == "hnsw" else 1.0


CASES = {
    "blobs": blobs,
    "tiny": lambda: blobs() * 1e-6,
    "huge": lambda: blobs() * 1e6,
    "squares underflow": lambda: (blobs() * 1e-30).astype(np.float32),
    "squares overflow": lambda: (blobs() * 1e30).astype(np.float32),
    "offset": lambda: blobs() + 1e6,
    "constant column": lambda: np.column_stack([blobs(), np.full(1500, 1e4)]),
    "far outlier": lambda: blobs() * np.r_[1e4, np.ones(1499)][:, None],
    "tight far clusters": lambda: (noise(1500, 32) + 1e4 * np.tile(blobs(30), (50, 1))).astype(np.float32),
    "jittered copies": lambda: (np.tile(blobs(75), (20, 1)) + 1e-3 * noise(1500, 32)).astype(np.float32),
    "5 rows, 100 copies": lambda: np.tile(blobs(5), (100, 1)),
    "all equal": lambda: np.ones((300, 20)),
    "all zero": lambda: np.zeros((300, 20)),
    "ties": lambda: noise(1500, 20) > 0,
    "one column": lambda: noise(1500, 1).astype(np.float32),
    "16 columns": lambda: blobs(width=16),
    "incompressible": lambda: noise(1500, 100),
    "k + 1 rows": lambda: blobs(K + 1),
}


@pytest.mark.parametrize("case", CASES)
def test_contract(back_end, case):
    search, recall = back_end
    X = CASES[case]()
    check(X, search(X), K, recall)


def test_cosine_ignores_length_and_puts_a_zero_row_at_distance_one(back_end):
    search, recall = back_end
    X = blobs() * np.exp(3 * noise(1500, 1))
    check(X, search(X, metric="cosine"), K, recall, "cosine")
    X[7] = 0
    indices, distances = search(X, metric="cosine")
    np.testing.assert_allclose(distances[7], 1, rtol=1e-5)
    assert 7 not in indices


def test_random_shapes(back_end):
    search, recall = back_end

    @settings(derandomize=True, deadline=None, max_examples=25, database=None)
    @given(st.integers(2, 300), st.integers(1, 140), st.integers(1, 120), st.sampled_from(knn.METRICS))
    def run(n, width, k, metric):
        X, k = blobs(n, width).astype(np.float32), min(k, n - 1)
        check(X, search(X, k, metric), k, recall, metric)

    run()


def test_a_thousand_copies_among_twenty_thousand():
    X = blobs(20_000)
    X[::20] = X[0]
    graph = knn_graph(X, K, random_state=0)
    assert not graph[1][::20].any()
    check(X, graph, K, 0.98, rows=range(1, 20_000, 100))


@pytest.mark.parametrize("spread", [1e-3, 1])
def test_a_rare_far_group_gets_its_own_true_neighbours(spread):
    X = blobs(20_000).astype(np.float32)
    X[:20] = 500 + spread * noise(20, 32)
    check(X, knn_graph(X, K, random_state=0), K, 0.98, rows=range(20))


@pytest.mark.parametrize(("quick", "recall"), [(False, 0.98), (True, 0.85)])
def test_the_search_widens_on_hard_data(quick, recall):
    X = noise(10_000, 24).astype(np.float32)
    check(X, knn_graph(X, K, random_state=0, quick=quick), K, recall)


def test_a_projection_that_hides_the_neighbours_is_not_trusted():
    X = blobs(4000, 64).astype(np.float32)
    X[:, :20] = noise(4000, 20)
    check(X, _core.approximate_neighbors(X, X[:, :20], K, *knn_hnsw.FULL, 0, 1), K, 0.98)


def test_wide_rows_are_projected_alike_on_any_threads(monkeypatch):
    monkeypatch.setattr(knn_hnsw, "MIN_PROJECTED_SHAPE", (4096, 256))
    X = (blobs(4200, 260) + 0.3 * noise(4200, 260)).astype(np.float32)
    X[:16] = X[16] + 4 * noise(16, 260)[0] + 0.5 * noise(16, 260)  # a group that the projection cannot see
    assert knn_hnsw._projection(torch.from_numpy(X)).shape == (4200, 64)
    assert knn_hnsw._projection(torch.from_numpy(noise(4200, 600)).float()) is None
    graph = knn_graph(X, K, n_jobs=1, random_state=0)
    check(X, graph, K, 0.98, rows=range(16, 4200, 40))
    check(X, graph, K, 0.98, rows=range(16))
    np.testing.assert_equal(knn_graph(X, K, n_jobs=3, random_state=0), graph)


@pytest.mark.parametrize("width", [13, 70])
def test_threads_and_simd_paths_give_one_graph(width):
    X = blobs(9000, width).round()  # with ties
    expected = _core.approximate_neighbors(X, None, K, *knn_hnsw.FULL, 0, 1)
    assert _core.simd_paths()[-1] == "portable"
    for path in range(len(_core.simd_paths())):
        graph = _core.approximate_neighbors(X, None, K, *knn_hnsw.FULL, 0, 2 + path, path)
        np.testing.assert_equal(graph, expected)


def test_seeds_and_process_state():
    X = noise(2500, 24)
    threads, state = torch.get_num_threads(), np.random.get_state()[1:3]  # noqa: NPY002

    def search(seed, n_jobs=None):
        return knn_graph(X, K, n_jobs=n_jobs, random_state=seed, quick=True)[0]

    np.testing.assert_equal(search(3, n_jobs=1), search(3, n_jobs=threads + 1))
    assert (search(3) != search(4)).any()
    assert (search(None) != search(None)).any()
    assert torch.get_num_threads() == threads
    np.testing.assert_equal(np.random.get_state()[1:3], state)  # noqa: NPY002


def read_only(X):
    X = X.astype(np.float32)
    X.flags.writeable = False
    return X


FORMS = {
    "CSR": sparse.csr_matrix,
    "CSC": sparse.csc_array,
    "COO": sparse.coo_array,
    "DataFrame": pd.DataFrame,
    "tensor": lambda X: torch.tensor(X, requires_grad=True),
    "lists": np.ndarray.tolist,
    "float16": lambda X: X.astype(np.float16),
    "int8": lambda X: X.astype(np.int8),
    "Fortran": np.asfortranarray,
    "negative strides": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n", [100, 2100])
def test_input_forms(form, n):
    X = blobs(n, 20).round()
    given = FORMS[form](X.copy())
    graph = knn_graph(given, K, random_state=0)
    assert isinstance(graph[0], torch.Tensor if form == "tensor" else np.ndarray)
    np.testing.assert_equal(np.asarray(graph[1]), knn_graph(X, K, random_state=0)[1])
    after = given.toarray() if sparse.issparse(given) else given.detach() if form == "tensor" else given
    np.testing.assert_equal(np.asarray(after), X)


def test_wide_sparse_rows_stay_sparse():
    X = sparse.random_array((400, 2000), density=0.02, format="csr", rng=0)
    spread_out = sparse.csr_array((X.data, X.indices * 2000, X.indptr), (400, 4_000_000))
    check(X.toarray(), knn_graph(spread_out, K, "cosine"), K, 1.0, "cosine")


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, torch.from_numpy])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "inf")])
def test_a_bad_value_is_located(convert, value, word):
    X = blobs(3000)
    X[2017, 5] = value
    with pytest.raises(ValueError, match=f"{word} at row 2017, column 5"):
        knn_graph(convert(X), K)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_neighbors": 20}, "got 20 for 20 rows"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"n_neighbors": 2.5}, "n_neighbors"),
        ({"metric": "manhattan"}, "metric"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"X": np.empty((0, 3))}, "0 sample"),
        ({"X": np.full((20, 3), 1e300)}, "too large"),
        ({"X": pd.DataFrame({"size": range(20), "name": ["a"] * 20})}, "name"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        knn_graph(**{"X": blobs(20), "n_neighbors": 3} | arguments)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_cuda_tensor_stays_on_its_device():
    X = blobs(5000).astype(np.float32)
    indices, distances = knn_graph(torch.from_numpy(X).cuda(), K)
    assert indices.is_cuda and distances.is_cuda
    check(X, (indices.cpu().numpy(), distances.cpu().numpy()), K, 1.0)
