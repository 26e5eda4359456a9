"""The linear-time loss, gradients and eigenvectors against the dense reference."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from bench.planted import planted_graph
from bench.reference import egae as reference
from fastdc import knn_graph
from fastdc.data.sparse_matrix import SparseMatrix
from fastdc.egae.alternation import Alternation
from fastdc.egae.config import EGAEConfig
from fastdc.egae.imitation import as_layers
from fastdc.egae.network import SmoothedFeatures, encode, random_layers
from fastdc.graph.adjacency import adaptive_adjacency, as_adjacency
from fastdc.graph.eigensolver import leading_eigenvectors
from fastdc.graph.smoothing import Graph
from fastdc.ops import adjacency_loss as op
from fastdc.runtime.job import Job

quick = settings(max_examples=30, deadline=None, derandomize=True)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def random_graph(n, density, weighted, seed):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(0.1, 1, (n, n)) if weighted else 1.0
    return as_adjacency((rng.random((n, n)) < density) * weights).astype(np.float64)


def value_and_gradient(loss, z):
    z = z.clone().requires_grad_()
    value = loss(z)
    return value.detach(), torch.autograd.grad(3 * value, z)[0]


def dense_loss(adjacency, loss):
    A = torch.from_numpy(adjacency.toarray())
    return lambda z: reference.adjacency_loss(z, A, reference.pair_weights(A), loss)


@quick
@given(
    n=st.integers(1, 40),
    width=st.sampled_from([1, 2, 17]),
    density=st.sampled_from([0, 0.1, 0.5, 1]),
    weighted=st.booleans(),
    loss=st.sampled_from(op.LOSSES),
    size=st.sampled_from([0, 1, 30]),
    seed=st.integers(0, 99),
)
def test_loss_and_gradient_equal_the_dense_ones(n, width, density, weighted, loss, size, seed):
    adjacency = random_graph(n, density, weighted, seed)
    z = size * torch.randn(n, width, dtype=torch.float64, generator=seeded(seed)).relu()
    ours = value_and_gradient(lambda z: op.adjacency_loss(z, SparseMatrix.from_scipy(adjacency), loss), z)
    torch.testing.assert_close(ours, value_and_gradient(dense_loss(adjacency, loss), z))


@pytest.mark.parametrize("loss", op.LOSSES)
def test_loss_over_several_blocks_in_float32(loss):
    adjacency = random_graph(600, 0.3, True, 0)
    z = torch.rand(600, 5, generator=seeded())
    single = SparseMatrix.from_scipy(adjacency.astype(np.float32))
    ours = value_and_gradient(lambda z: op.adjacency_loss(z, single, loss), z)
    exact = value_and_gradient(dense_loss(adjacency, loss), z.double())
    torch.testing.assert_close(ours, exact, check_dtype=False, rtol=1e-4, atol=1e-7)


def test_sampled_squared_error_is_unbiased(monkeypatch):
    monkeypatch.setattr(op, "EXACT_NODES", 0)
    adjacency, generator = random_graph(50, 0.1, True, 0), seeded()
    z = torch.rand(50, 3, dtype=torch.float64, generator=generator)
    matrix = SparseMatrix.from_scipy(adjacency)
    draws = [
        value_and_gradient(lambda z: op.adjacency_loss(z, matrix, "squared_error", generator), z)
        for _ in range(200)
    ]
    values, gradients = map(torch.stack, zip(*draws, strict=True))
    value, gradient = value_and_gradient(dense_loss(adjacency, "squared_error"), z)
    assert values.std() > 0
    assert abs(values.mean() - value) < 0.01 * value
    assert (gradients.mean(0) - gradient).norm() < 0.02 * gradient.norm()


@quick
@given(n=st.integers(1, 60), count=st.integers(1, 8), seed=st.integers(0, 99))
def test_eigensolver_finds_the_algebraically_largest(n, count, seed):
    count, generator = min(count, n), seeded(seed)
    matrix = torch.randn(n, n, dtype=torch.float64, generator=generator)
    matrix = matrix + matrix.T - 10 * torch.eye(n)  # the largest in size are negative
    start = torch.randn(n, count, dtype=torch.float64, generator=generator)
    values, vectors = leading_eigenvectors(matrix.matmul, start, tol=1e-7, max_iter=500)
    torch.testing.assert_close(values, torch.linalg.eigvalsh(matrix).flip(0)[:count])
    torch.testing.assert_close(vectors.T @ vectors, torch.eye(count, dtype=torch.float64))
    torch.testing.assert_close(matrix @ vectors, vectors * values, atol=1e-4, rtol=0)

    products = []
    leading_eigenvectors(lambda block: products.append(block) or matrix @ block, vectors)
    assert len(products) == 1  # a warm start is used


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("loss", op.LOSSES)
def test_a_round_equals_the_dense_reference(is_sparse, loss):
    data = planted_graph([50, 40, 30], degree=8, inside=0.9, n_features=12, separation=6, hubs=True)
    adjacency, X = as_adjacency(data.adjacency), torch.from_numpy(data.X)
    graph, layers = Graph(adjacency), random_layers((12, 10, 6), seeded())
    dense = reference.EGAE(
        X.double(), torch.tensor(adjacency.toarray()).double(), 3, (10, 6), loss, 0.5, 0.3, 0.01
    )
    dense.load_state_dict({f"weights.{i}": layer for i, layer in enumerate(layers)})
    inputs = SmoothedFeatures(sparse.csr_array(data.X) if is_sparse else X, graph, 2)
    config = EGAEConfig(3, True, 0, 120, 2, (10,), 6, loss, 0.5, 0.3, 0.01, 0.01, 1, 5, 5, 0)
    ours = Alternation(Job(0), inputs, layers, graph, config)
    ours.cluster()
    for layer in layers:
        layer.grad = torch.zeros_like(layer)

    P, C = dense.cluster()
    torch.testing.assert_close(ours.codes.double(), dense().detach(), atol=1e-5, rtol=1e-4)
    assert torch.linalg.svdvals(P.T @ ours.indicator.double()).min() > 0.999
    ours.target = (P @ C).float()
    objective = dense.objective(P, C)
    terms = ours.objective().detach()
    assert float(terms @ torch.tensor([1, 0.5, 0.01])) == pytest.approx(float(objective.detach()), rel=1e-4)
    gradients = torch.autograd.grad(objective, list(dense.weights))
    torch.testing.assert_close([w.grad.double() for w in layers], list(gradients), atol=1e-4, rtol=1e-3)

    ours.cluster = lambda: None  # keeps the reference's P and C
    ours.run()
    optimizer = torch.optim.Adam(dense.parameters(), 0.01)
    for _ in range(5):
        dense.step(optimizer, P, C)
    torch.testing.assert_close(ours.codes.double(), dense().detach(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("k", [1, 5])
def test_adaptive_graph_is_equation_27(k):
    X = torch.randn(60, 4, generator=seeded())
    ours = adaptive_adjacency(*knn_graph(X.numpy(), k + 1)).toarray()
    np.testing.assert_allclose(ours, reference.adaptive_adjacency(X.double(), k), atol=1e-4)


def test_tied_neighbours_weigh_the_same():
    ring = (np.arange(9)[:, None] + [1, 2, 3]) % 9
    adjacency = adaptive_adjacency(ring, np.zeros((9, 3)))
    assert adjacency.data.tolist() == [1] * 36


@pytest.mark.parametrize("widths", [(3,), (8,), (7, 3), (4, 9, 5)])
def test_layers_of_any_widths_keep_the_start(widths):
    inputs, weights = torch.randn(20, 6, generator=seeded()), torch.randn(6, 3, generator=seeded(1))
    layers = as_layers(weights, widths)
    z, wanted = encode(inputs, layers), (inputs @ weights).relu()
    assert tuple(layer.shape[1] for layer in layers) == widths
    torch.testing.assert_close(z @ z.T, wanted @ wanted.T)
