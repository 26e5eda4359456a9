"""Edge files: a list of (source, target, optional weight), or an adjacency matrix."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastdc.io.formats import TABLES, input_format
from fastdc.io.matrices import read_matrix
from fastdc.io.source import ReadOptions, Source, featureless


class Graph(NamedTuple):
    adjacency: sparse.coo_array
    nodes: Source  # the data's rows or, with no data, the nodes that the edges name


def read_edges(path: Path, nodes: Source | None, options: ReadOptions) -> Graph:
    """Read the edges between the rows of `nodes`. Direction and repeats are left to the estimator."""
    kind = input_format(path)
    if kind in TABLES:
        from fastdc.io.edge_table import read_edge_table  # these need the `tables` extra
        from fastdc.io.node_ids import number_nodes

        # Where there is a data file, the options for text files are about that one.
        own = ReadOptions(encoding=options.encoding, edge_columns=options.edge_columns) if nodes else options
        header = own.header if options.edge_header is None else options.edge_header
        edges = read_edge_table(path, kind, replace(own, header=header), nodes)
        (ends, nodes), weights = number_nodes(path, edges, nodes, options), edges.weights
    elif kind in ("npy", "npz", "mtx"):
        ends, weights, size = _from_matrix(path, read_matrix(path, kind, ReadOptions()).matrix, nodes)
        if nodes is None and weights is None and 2 * len(named := np.unique(ends[ends >= 0])) < size:
            ends, nodes = np.where(ends < 0, ends, np.searchsorted(named, ends)), featureless(named)  # ids
        nodes = nodes or featureless(np.arange(size))
    else:
        raise ValueError(f"--edges takes a table, .npy, .npz or .mtx, not {path}")
    size = nodes.matrix.shape[0]
    if len(outside := np.flatnonzero(((ends < 0) | (ends >= size)).any(axis=0))):
        source, target = ends[:, outside[0]]
        raise ValueError(
            f"{path}: edge {outside[0] + 1:,} joins {source} and {target}, but with no ids to match, "
            f"nodes are row numbers from 0 to {size - 1}; name the data's id column with --id"
        )
    if weights is not None and len(wrong := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        source, target = (_name(nodes, row) for row in ends[:, wrong[0]])
        cause = f"the negative weight {weights[wrong[0]]:g}" if weights[wrong[0]] < 0 else "no finite weight"
        raise ValueError(f"{path}: edge {wrong[0] + 1:,}, from {source} to {target}, has {cause}")
    values = np.ones(ends.shape[1], np.float32) if weights is None else weights
    adjacency = sparse.coo_array((values, (ends[0], ends[1])), (size, size))
    nodes.notes.append(f"Read {ends.shape[1]:,} edges among {size:,} nodes.")
    return Graph(adjacency, nodes)


def _name(nodes: Source, row: int) -> str:
    return repr(str(nodes.carried[nodes.id_column][row])) if nodes.id_column else str(row)


def _from_matrix(path: Path, matrix: Any, nodes: Source | None) -> tuple[np.ndarray, np.ndarray | None, int]:
    """The (2, m) ends, the weights and the count of nodes."""
    rows, columns = matrix.shape
    if not sparse.issparse(matrix) and 2 in matrix.shape and not np.any(matrix % 1):
        ends = np.asarray(matrix.T if columns == 2 else matrix, np.int64)
        return ends, None, int(ends.max(initial=-1)) + 1
    size = rows if nodes is None else nodes.matrix.shape[0]
    if rows != size or columns != size:
        raise ValueError(f"{path} is {rows} × {columns}; expected {size} × {size}, or pairs of row numbers")
    entries = sparse.coo_array(matrix)
    return np.stack(entries.coords), entries.data.astype(np.float64), size
