"""Every way to write a graph down means the same graph, and a wrong one is named."""

import networkx as nx
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from fastdc.graph.adjacency import as_adjacency, is_weighted, tempered

N = 7
edge_lists = st.lists(st.tuples(st.integers(0, N - 1), st.integers(0, N - 1), st.integers(0, 4)), max_size=25)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(edge_lists)
def test_all_forms_give_the_same_graph(edges):
    *ends, weights = np.array(edges, np.int64).reshape(-1, 3).T
    index, one_way = np.array(ends), np.zeros((N, N))
    np.maximum.at(one_way, tuple(index), weights)
    wanted = np.maximum(one_way, one_way.T) * (1 - np.eye(N))
    wanted /= wanted.max() or 1
    forms = [
        (index, weights),
        (index[::-1].tolist(), 1e-60 * weights),
        (torch.tensor(np.tile(index, 2)), torch.tensor(np.tile(weights, 2)).bfloat16()),
        (sparse.coo_matrix((weights, tuple(index)), (N, N)), None),
        (sparse.csc_array(2 * one_way), None),
        (one_way.astype(np.uint8), None),
        (torch.tensor(one_way).to_sparse(), None),
    ]
    for adjacency, edge_weight in forms:
        read = as_adjacency(adjacency, edge_weight, N)
        assert read.dtype == np.float32
        assert read.data.all()
        np.testing.assert_allclose(read.toarray(), wanted, rtol=1e-6)


def test_constant_weights_mean_a_plain_graph():
    index = np.array([[0, 1, 1, 2], [1, 0, 2, 2]])
    assert not is_weighted(as_adjacency(index, [3, 3, 3, 9]))  # the 9 is on a self-loop
    assert is_weighted(as_adjacency(index, [3, 3, 2, 9]))


def test_one_huge_weight_does_not_erase_the_rest():
    path = np.array([np.arange(20), np.arange(1, 21)])
    weights = np.tile([1.0, 2.0], 10)
    weights[0] = 1e9
    assert set(tempered(as_adjacency(path, weights, 25)).data) == {0.5, 1}


@pytest.mark.parametrize(
    ("adjacency", "edge_weight", "message"),
    [
        ([[0, 1, 2], [1, 2, 9]], None, "names node 9"),
        ([[0, 1, -1], [1, 2, 0]], None, "names node -1"),
        ([["a", "b", "c"], ["b", "c", "a"]], None, r"\('a', 'b'\)"),
        ([[0, 1, 2], [1, 2, 0]], [1, -2, 1], r"edge \(1, 2\) has weight -2"),
        ([[0, 1, 2], [1, 2, 0]], [1, 1, np.nan], r"edge \(2, 0\) has weight nan"),
        ([[0, 1, 2], [1, 2, 0]], [1, 1], "there are 3 edges"),
        (-sparse.eye_array(3, k=1), None, r"edge \(0, 1\) has weight -1"),
        (sparse.eye_array(4), None, "4 nodes, but X has 3 rows"),
        (sparse.eye_array(3), [1, 1, 1], "holds its own weights"),
        (np.zeros((5, 2), int), None, r"shape \(5, 2\)"),
    ],
)
def test_a_fault_is_named(adjacency, edge_weight, message):
    with pytest.raises(ValueError, match=message):
        as_adjacency(adjacency, edge_weight, 3)


def test_networkx_nodes_are_rows_in_order_unless_they_are_row_numbers():
    wanted = [[0, 0.5, 0], [0.5, 0, 1], [0, 1, 0]]
    named = nx.MultiDiGraph([("x", "y"), ("z", "y", {"weight": 2}), ("y", "x")])
    assert as_adjacency(named).toarray().tolist() == wanted
    with pytest.warns(UserWarning, match="row numbers"):
        read = as_adjacency(nx.Graph([(2, 1, {"weight": 2}), (1, 0)]), None, 4)
    assert read.toarray().tolist() == np.pad(wanted, (0, 1)).tolist()
    with pytest.raises(ValueError, match="3 nodes, but X has 4 rows"):
        as_adjacency(named, None, 4)


def test_an_igraph_graph():
    graph = pytest.importorskip("igraph").Graph(4, [(0, 1), (2, 1)])
    assert as_adjacency(graph).sum(axis=0).tolist() == [1, 2, 1, 0]
    graph.es["weight"] = [1, 2]
    assert as_adjacency(graph).sum(axis=0).tolist() == [0.5, 1.5, 1, 0]
