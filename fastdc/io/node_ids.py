"""The ids at the ends of edges, turned into row numbers."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastdc.data.roles import THINGS, words
from fastdc.io.numerals import matches
from fastdc.io.source import ReadOptions, Source, as_text, featureless

WHOLE = r"^-?\d{1,18}$"
_AS_FLOAT = r"^-?\d(\.\d+)?e\+(0\d|1[0-5])$"  # as NumPy and R write whole numbers


class Edges(NamedTuple):
    sources: pa.Array
    targets: pa.Array
    weights: np.ndarray | None
    names: tuple[str, str] | None  # of the two columns
    doubts: list[str]
    nodes: pa.Array | None = None  # a matrix has its isolated nodes too
    are_ends: bool = False  # the names say source and target


def as_ids(column: Any) -> pa.Array:
    """Text, in which 7, 7.0 and 7.000e+00 are one id, and 007 is another."""
    cells = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(as_text(column))
    cells = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    coded = cells.cast(pa.large_string()).fill_null("").dictionary_encode()
    ids = pc.replace_substring_regex(pc.utf8_trim_whitespace(coded.dictionary), r"^(-?\d+)\.0*$", r"\1")
    if (is_float := matches(ids, _AS_FLOAT)).any():
        plain = [repr(float(text)).removesuffix(".0") for text in ids.filter(is_float).to_pylist()]
        ids = pc.replace_with_mask(ids, is_float, pa.array(plain, ids.type))
    return ids.take(coded.indices)


def ids_of(nodes: Source | None) -> dict[str, pa.Array]:
    return {nodes.id_column: as_ids(nodes.carried[nodes.id_column])} if nodes and nodes.id_column else {}


def number_nodes(
    path: Path, edges: Edges, nodes: Source | None, options: ReadOptions
) -> tuple[np.ndarray, Source]:
    """The (2, m) row numbers, and the nodes. With no data, those are the ones that the edges name."""
    ends = pa.concat_arrays([as_ids(edges.sources), as_ids(edges.targets)])
    n_edges = len(ends) // 2
    if (blank := pc.index(ends, "").as_py()) >= 0:
        raise ValueError(f"{path}: edge {blank % n_edges + 1:,} lacks one of its two nodes")
    if edges.names is None and n_edges > 10 and _starts_with_sizes(ends):
        raise ValueError(
            f"{path}: the first line may give the numbers of nodes and edges, and be no edge; "
            "start it with '# ' if so, or else put a header above it"
        )
    if options.bipartite or (nodes is None and options.bipartite is None and _may_be_two_kinds(edges, ends)):
        kinds = edges.names or ("source", "target")
        if not options.bipartite:
            raise ValueError(
                f"{path}: {kinds[0]!r} and {kinds[1]!r} may each count their own kind of node; give "
                "--bipartite yes to keep them apart, or --bipartite no if equal numbers are the same node"
            )
        prefixes = pa.array([f"{kind}:" for kind in kinds], ends.type).take(np.repeat([0, 1], n_edges))
        ends = pc.binary_join_element_wise(prefixes, ends, pa.scalar("", ends.type))
    if nodes is None:
        in_order = ends.take(np.arange(len(ends)).reshape(2, -1).T.ravel())  # as they first appear
        nodes = featureless(in_order.unique() if edges.nodes is None else as_ids(edges.nodes))
    elif not options.id:
        nodes.id_column = _matching_column(nodes, ends.unique())
    nodes.doubts += dict.fromkeys(edges.doubts)  # the file may have been read twice
    return _rows(path, ends, nodes, edges.nodes), nodes


def _matching_column(nodes: Source, named: pa.Array) -> str | None:
    """The likeliest id column, unless only another of the first few holds every node."""
    for name in filter(None, [nodes.id_column, *list(nodes.carried)[:8]]):
        ids = as_ids(np.array(as_text(nodes.carried[name]), object))
        if len(ids.unique()) == len(ids) and pc.all(pc.is_in(named, ids), min_count=0).as_py():
            return name
    return nodes.id_column


def _rows(path: Path, ends: pa.Array, nodes: Source, in_matrix: pa.Array | None) -> np.ndarray:
    ids, n_edges = next(iter(ids_of(nodes).values()), None), len(ends) // 2
    if in_matrix is not None and pa.types.is_integer(in_matrix.type):  # a matrix without names
        if len(in_matrix) != nodes.matrix.shape[0]:
            raise ValueError(
                f"{path} is a matrix of {len(in_matrix):,} nodes, for {nodes.matrix.shape[0]:,} rows"
            )
        return np.asarray(ends.cast(pa.int64())).reshape(2, -1)
    if ids is not None and len(ids.unique()) < len(ids):
        counts = ids.value_counts()
        repeated = counts.field(0).filter(pc.greater(counts.field(1), 1))[0].as_py()
        raise ValueError(f"edges cannot be matched to rows: {nodes.id_column} {repeated!r} is repeated")
    rows = pa.nulls(len(ends), pa.int64()) if ids is None else pc.index_in(ends, ids)
    if rows.null_count:
        is_whole = matches(ends, WHOLE)
        # Numbers stand for rows only where they could not be ids.
        if is_whole.all() and (ids is None or not matches(ids, WHOLE).any()):
            rows = ends.cast(pa.int64())
            nodes.doubts.append("The edges' nodes are taken as row numbers, counted from 0.")
        else:
            unknown = np.flatnonzero(rows.is_null() if ids is not None else ~is_whole)
            first = unknown[(unknown % n_edges).argmin()]
            where = "the data, which has no ids" if ids is None else f"column {nodes.id_column!r} of the data"
            raise ValueError(
                f"{path}: edge {first % n_edges + 1:,} names the unknown id {ends[first].as_py()!r}, "
                f"which is not in {where}; --id names the column to match"
            )
    return np.asarray(rows, np.int64).reshape(2, -1)


def _starts_with_sizes(ends: pa.Array) -> bool:
    n_edges = len(ends) // 2
    n_nodes, count = ends[0].as_py(), ends[n_edges].as_py()
    if count != str(n_edges - 1) or not n_nodes.isdecimal():
        return False
    rest = pa.concat_arrays([ends[1:n_edges], ends[n_edges + 1 :]]).unique()
    return len(rest) <= int(n_nodes) <= 2 * len(rest)


def _may_be_two_kinds(edges: Edges, ends: pa.Array) -> bool:
    """Whether two differently named columns each count from 0 or 1, as users and items do."""
    if edges.names is None or len(ends) == 0 or not matches(ends.unique(), WHOLE).all():
        return False
    first, second = (set(words(name)) for name in edges.names)
    if first & second & THINGS or edges.are_ends or edges.names[0][:-1] == edges.names[1][:-1]:
        return False
    numbers = np.asarray(ends.cast(pa.int64())).reshape(2, -1)
    fewer, more = np.sort(numbers.max(axis=1))
    is_uneven = fewer < 0.9 * more or np.any(numbers[0] == numbers[1])
    return bool(numbers.min(axis=1).max() <= 1 and (is_uneven or (first | second) & THINGS))
