"""The edges in a table: a list of them, or an adjacency matrix."""

import re
import statistics
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastdc.data.roles import ID_WORDS, NUMBER_WORDS, words
from fastdc.io import numerals
from fastdc.io.delimited import DelimitedGrid
from fastdc.io.grid import Grid, filled_length
from fastdc.io.node_ids import Edges, as_ids, ids_of
from fastdc.io.source import ReadOptions, Source, find_columns, listed, loose
from fastdc.io.text_table import open_grid
from fastdc.io.typed_table import typed_table

SOURCES = {"source", "src", "from", "start", "citing", "origin", "node1", "id1", "u"}
TARGETS = {"target", "dst", "to", "end", "cited", "destination", "dest", "tgt", "node2", "id2", "v"}
WEIGHTS = {"weight", "weights", "w", "value", "count", "strength", "score", "similarity"}
_EDGE_ID = {*ID_WORDS, *NUMBER_WORDS, "edge", "link", "row", "unnamed", "0"}
_FILLERS = {*_EDGE_ID, "node", "vertex", "name"}
_ATTRIBUTES = re.compile(rb"\{(?<=[ \t,;]\{)(?:'.*)?\}(?=\r?$)", re.MULTILINE)
_WEIGHT = re.compile(rb"'weight': (?:np\.\w+\()?([^,)}]+)")
_MAX_WIDTH = 8  # of a list without a header


def read_edge_table(path: Path, kind: str, options: ReadOptions, nodes: Source | None) -> Edges:
    if kind in ("csv", "excel"):
        grid = (
            DelimitedGrid(path, options, _only_weights) if kind == "csv" else open_grid(path, kind, options)
        )
        if _is_matrix(grid.top) and not options.edge_columns:
            return _matrix_edges(grid, options)
        (names, start, width), doubts = _layout(grid, options, nodes), grid.doubts
        batches, separator = grid.batches(start, width), grid.separator
    else:
        table = typed_table(path, kind, options.encoding)
        names = ["" if at in table.index else name for at, name in enumerate(table.names)]
        width, batches, doubts, separator = len(names), table.batches, [], None
    columns = [pa.concat_arrays(chunks) for chunks in zip(*batches, strict=True)]
    columns = columns or [pa.array([], pa.string())] * width
    source, target, weight = _places(path, names, columns, options, doubts)
    weights = None if weight is None else _weights(columns[weight], options, separator)
    ends = (names[source], names[target]) if names else None
    return Edges(
        columns[source], columns[target], weights, ends, doubts, are_ends=_named_ends(list(ends or ()))
    )


def _only_weights(lines: bytes) -> bytes:
    """NetworkX ends each line with a dictionary of the edge's attributes."""
    return _ATTRIBUTES.sub(lambda found: m[1] if (m := _WEIGHT.search(found[0])) else b"1", lines)


def _weights(cells: pa.Array, options: ReadOptions, separator: str | None) -> np.ndarray:
    """NaN where a cell is no number."""
    text = cells.cast(pa.string())
    spelling = numerals.spelling_of(text[:20_000], separator)
    mark = options.decimal or numerals.decimal_mark({"weight": spelling})
    return numerals.to_numbers(text, mark).to_numpy(zero_copy_only=False)


def _is_comment(row: list[str]) -> bool:
    return bool(re.match(r"[#%]+(\s|$)|%%", row[0]))


def _is_matrix(top: list[list[str]]) -> bool:
    """Rows of numbers that are too long for edges, or as long as they are many."""
    rows = [row for row in top if not _is_comment(row)]
    width = filled_length(rows[-1]) if rows else 0
    if (
        width <= 3
        or _named_ends(rows[0])
        or not numerals.matches(rows[-1][1:width], numerals.ANY_NUMBER).all()
    ):
        return False
    return width > _MAX_WIDTH or abs(len(rows) - width) <= 1


def _matrix_edges(grid: Grid, options: ReadOptions) -> Edges:
    """The nodes' names may stand above the matrix, beside it, or both."""
    start = next(at for at, row in enumerate(grid.top) if not _is_comment(row))
    first, width = grid.top[start], max(map(filled_length, grid.top[start:]))
    batches = list(grid.batches(start, width))
    columns = [pa.concat_arrays(chunks) for chunks in zip(*batches, strict=True)]
    n_rows, beside, above = (
        len(columns[0]),
        as_ids(columns[0]),
        as_ids(pa.array(first[: filled_length(first)])),
    )
    if n_rows == 2:  # an edge_index
        return Edges(above, pa.array([cells[1].as_py() for cells in columns]), None, None, grid.doubts)
    if abs(n_rows - width) > 1:
        raise ValueError(
            f"{grid.path} is {n_rows:,} × {width:,}: not a square matrix, and too wide for a list of edges; "
            "name the ends with --edge-columns"
        )
    above = above[1:] if len(above) == n_rows == width else above
    has_both = len(above.unique()) == width - 1 and set(above.to_pylist()) == set(beside[1:].to_pylist())
    top, left = int(has_both or n_rows > width), int(has_both or n_rows < width)
    sources = beside[top:] if left else above if top else pa.array(np.arange(width))
    weights = _weights(
        pa.concat_arrays([cells[top:].fill_null("0") for cells in columns[left:]]), options, None
    )
    found = np.flatnonzero(weights)
    targets, rows = np.divmod(found, len(sources))
    doubts = [f"Read {grid.path.name} as an adjacency matrix."]
    return Edges(
        sources.take(rows), (above if top else sources).take(targets), weights[found], None, doubts, sources
    )


def _layout(grid: Grid, options: ReadOptions, nodes: Source | None) -> tuple[list[str] | None, int, int]:
    """The header's names, the first edge's row and the number of columns. No edge is passed over."""
    top = [[cell.strip() for cell in row[: filled_length(row)]] for row in grid.top]
    rows = [at for at, row in enumerate(top) if len(row) > 1 and not _is_comment(row)]
    if not rows:
        raise ValueError(f"{grid.path} has one column, but an edge needs two: its source and its target")
    usual = statistics.mode(len(top[at]) for at in reversed(rows))
    is_numbered = numerals.matches(
        [c for at in rows[len(rows) // 2 :] for c in top[at][:2]], numerals.ANY_NUMBER
    ).all()
    # Below a line that may be an edge, only the plainest header is one: "start,end" may join two words.
    titles = len([*takewhile(lambda at: len(top[at]) != usual, rows)])
    named = [at for at in rows[: titles + 1] if _named_ends(top[at])]
    named = named or [at for at in rows[:10] if {"source", "target"} <= {*map(loose, top[at])}]
    start = named[0] if named and options.header is not False else rows[0]
    if is_numbered and not named:  # lines of words are titles, but the last may be the header
        edge = next(at for at in rows if numerals.matches(top[at][:2], numerals.ANY_NUMBER).any())
        start = edge - 1 if edge - 1 in rows and len(top[edge - 1]) == usual else edge
    first, width = top[start], max(len(row) for row in grid.top[start:] if not _is_comment(row))
    has_header = options.header
    if has_header is None:
        is_words = not numerals.matches(first[:2], numerals.ANY_NUMBER).any()
        has_header = bool(named) or not first[0] or bool(is_numbered and is_words)
        has_header = has_header or (not is_numbered and _is_header(grid, first, start, width, nodes))
    if not has_header and len(first) != usual:
        raise ValueError(
            f"{grid.path}: the first line, {' '.join(first)[:60]!r}, has {len(first)} cells, but the edges "
            f"below it have {usual}; correct it, or start it with '# '"
        )
    if skipped := [row for row in top[:start] if not _is_comment(row)]:
        grid.doubts.append(
            f"Skipped {len(skipped)} line(s) above the edges, from {' '.join(skipped[0])[:60]!r}."
        )
    return (first + [""] * (width - len(first)), start + 1, width) if has_header else (None, start, width)


def _is_header(grid: Grid, first: list[str], start: int, width: int, nodes: Source | None) -> bool:
    """Over ids that are text, a header names no node, and is not spelt like one."""
    known = [cells for batch in grid.batches(start + 1, width) for cells in batch[:2]]
    ids = pa.concat_arrays(
        [as_ids(pa.array([], pa.string())), *map(as_ids, known), *ids_of(nodes).values()]
    ).unique()
    stems = pc.replace_substring_regex(ids, r"\d+", "0").unique()
    own = pc.replace_substring_regex(as_ids(pa.array(first[:2])), r"\d+", "0")
    if pc.any(pc.is_in(own, stems)).as_py() or len(ids) == 0:
        return False
    # gene1,gene2 and paper a,paper b are names for two ends, where ann,bob may be an edge.
    has_weight, is_weighted = (
        numerals.matches(row[2:3], numerals.ANY_NUMBER).any() for row in (first, grid.top[-1])
    )
    names_ends = first[0][:-1] == first[1][:-1] or (is_weighted and not has_weight)
    if nodes is None and not names_ends:
        raise ValueError(
            f"{grid.path}: the first line, {', '.join(first)[:60]!r}, may be a header or an edge; "
            "give --header yes or --header no"
        )
    grid.doubts.append(
        f"Took {', '.join(first)[:60]!r} for a header; if it is an edge, give --edge-header no."
    )
    return True


def _named(names: list[str], meanings: set[str]) -> list[int]:
    """The columns that one of `meanings` names alone, as in source_node_id, or else with other words."""
    alone = [
        at
        for at, name in enumerate(names)
        if "".join(w for w in words(name) if w not in _FILLERS) in meanings
    ]
    exact = [
        at
        for at, name in enumerate(names)
        if loose(name).removesuffix("id") in meanings or loose(name) in meanings
    ]
    long = {word for word in meanings if len(word) > 1}
    return exact or alone or [at for at, name in enumerate(names) if long.intersection(words(name))]


def _named_ends(names: list[str]) -> bool:
    sources, targets = _named(names, SOURCES), _named(names, TARGETS)
    return bool(sources and targets and sources != targets)


def _places(
    path: Path, names: list[str] | None, columns: list[pa.Array], options: ReadOptions, doubts: list[str]
) -> tuple[int, int, int | None]:
    """The columns of the source, the target and the weight."""
    labels = [name or f"column{at + 1}" for at, name in enumerate(names or [""] * len(columns))]
    if options.edge_columns:
        source, target, *rest = [*find_columns(options.edge_columns, labels, "--edge-columns"), None]
        if source is None or target is None or len(rest) > 2:
            raise ValueError("--edge-columns takes a source, a target and optionally a weight")
        return source, target, rest[0]
    filled = [at for at, cells in enumerate(columns) if cells.null_count < len(cells) or len(cells) == 0]
    if names is None:
        has_ids = len(filled) > 2 and _numbers_the_edges(*columns[:3])
        ends, weights = filled[has_ids:][:2], filled[has_ids:][2:3]
    else:
        ends = [*_named(names, SOURCES), *_named(names, TARGETS)]
        if not _named_ends(names):  # the first two, past an index or the edges' own ids
            own = [at for at in filled if not names[at] or (at == 0 and _EDGE_ID.issuperset(words(names[0])))]
            ends = [at for at in filled if at not in own[: len(filled) - 2]][:2]
        is_weight = [loose(name) in WEIGHTS or "weight" in words(name) for name in names]
        weights = [at for at in np.flatnonzero(is_weight).tolist() if at not in ends][:1]
    if len(ends) != 2:
        raise ValueError(f"{path}: name the source and the target with --edge-columns, from {listed(labels)}")
    if len(filled) > 2 + len(weights) or (names and not _named_ends(names)):
        weight = f"weighted by {labels[weights[0]]!r}" if weights else "with no weights"
        doubts.append(
            f"Edges run from {labels[ends[0]]!r} to {labels[ends[1]]!r}, {weight}; see --edge-columns."
        )
    return ends[0], ends[1], next(iter(weights), None)


def _numbers_the_edges(first: pa.Array, second: pa.Array, third: pa.Array) -> bool:
    """Whether the first column counts up and the third holds nodes, not weights."""
    steps = np.diff(numerals.to_numbers(first, ".").to_numpy(zero_copy_only=False))
    if len(steps) < 8 or not np.all(steps == 1):
        return False
    nodes, others = as_ids(second).unique(), as_ids(third).unique()
    return 4 * len(others) > len(nodes) and bool(np.mean(pc.is_in(others, nodes)) > 0.5)
