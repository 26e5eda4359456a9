"""Any table as a `Source`: its features in a matrix, and every other column carried beside it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastdc.data import roles
from fastdc.data.roles import Column
from fastdc.data.vectors import element_names, stack_vectors, vector_spans, wrong_length
from fastdc.io import numerals
from fastdc.io.choices import choose
from fastdc.io.source import ReadOptions, Source, as_text, listed, respell
from fastdc.io.spool import Gap, spool
from fastdc.io.totals import find_totals


@dataclass
class Table:
    path: Path
    names: list[str]
    batches: Iterator[list[pa.Array]]  # every column, exactly as stored
    index: set[int] = field(default_factory=set)  # the columns that are a stored index
    unnamed: set[int] = field(default_factory=set)
    is_typed: bool = True  # False where every cell is text, and a row may hold totals
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # whole only once the batches have been read


def read_table(table: Table, options: ReadOptions) -> Source:
    has_header = len(table.unnamed) < len(table.names)
    wanted = [*options.model_columns, *vector_spans(options.model_columns)]
    names = respell(table.names, [*wanted, *(options.one_hot or ())] if options.is_prediction else [])
    is_named = has_header and not roles.are_positions(options.model_columns)
    if options.transpose or not (is_named or set(options.model_columns) <= set(names)):
        options = replace(options, model_columns=())
    head, batches = _peek(table)
    spellings = (
        {} if table.is_typed else dict(enumerate(numerals.spelling_of(c, table.separator) for c in head))
    )
    columns = [
        _column(name, cells, spellings.get(at))._replace(is_index=at in table.index)
        for at, (name, cells) in enumerate(zip(names, head, strict=True))
    ]
    chosen = choose(columns, options)
    if not (chosen.numbers or chosen.categories or options.text or options.has_edges):
        if options.model_columns:
            raise ValueError(f"{table.path} has none of the model's columns: {listed(options.model_columns)}")
        found = " ".join([f"{chosen.describe(names)}.", *table.doubts])
        found += f" {chosen.text_advice(columns) or 'To cluster texts, give --text COLUMN.'}"
        raise ValueError(f"{table.path} has no column of numbers to cluster on: {found}")
    spelt = {names[at]: spellings[at] for at in chosen.numbers if at in spellings}
    mark = options.decimal or numerals.decimal_mark(spelt, options.model_decimal)
    readers = {at: partial(_numbers, columns[at], spellings.get(at), mark) for at in chosen.numbers}
    dtype = _dtype(readers[at](head[at][: roles.head_rows(columns[at].width)], 0) for at in readers)
    matrix, kept, gaps = spool(batches, readers, list(chosen.carried), dtype)
    # A separator at the end of each line makes a column of nothing.
    unused = table.unnamed.difference(chosen.roles.values())
    kept = {at: c for at, c in kept.items() if at not in unused or c.null_count < len(c)}
    chosen.carried = {at: chosen.carried[at] for at in kept}
    late = [at for at in kept if chosen.carried[at] == roles.EMPTY and kept[at].null_count < len(matrix)]
    if late and not options.text:
        chosen.doubts.append(f"Not clustering on {chosen.describe(names, late)}; see --columns.")

    totals, said = ([], []) if table.is_typed or options.text else find_totals(matrix, list(kept.values()))
    if gaps := [gap for gap in gaps if gap.row not in totals]:
        said.append(_describe_gaps(table.path, gaps, names, kept, chosen.roles.get("id"), options))
    if totals:
        rows = np.delete(np.arange(len(matrix)), totals)
        matrix, kept = matrix[rows], {at: cells.take(rows) for at, cells in kept.items()}
    advice = None if options.text or options.is_prediction else chosen.text_advice(columns)
    carried = listed([names[at] for at in kept], 40) if options.text else chosen.describe(names)
    source = Source(
        matrix,
        [
            name
            for column in (columns[at] for at in chosen.numbers)
            for name in (
                element_names(column.name, column.width) if column.kind == "vector" else [column.name]
            )
        ],
        categories={names[at]: np.array(as_text(kept[at]), object) for at in chosen.categories},
        carried={names[at]: cells for at, cells in kept.items()},
        has_header=has_header,
        decimal=mark,
        notes=[
            *table.notes,
            *([f"Carried to the output: {carried}."] if kept else []),
            *([advice] if advice else []),
        ],
        doubts=[*table.doubts, *chosen.doubts, *said],
    )
    source.give_roles({role: names[at] for role, at in chosen.roles.items()})
    return source


def _peek(table: Table) -> tuple[list[pa.Array], Iterator[list[pa.Array]]]:
    """The first rows, and all the batches."""
    first: deque[list[pa.Array]] = deque()
    wanted, batches = roles.head_rows(len(table.names)), (batch for batch in table.batches if len(batch[0]))
    for batch in batches:
        first.append(batch)
        if sum(len(batch[0]) for batch in first) >= wanted or any(_is_list(cells.type) for cells in batch):
            break
    if not first:
        raise ValueError(f"{table.path} has 0 rows of data")
    head = [pa.concat_arrays([c[:wanted] for c in chunks])[:wanted] for chunks in zip(*first, strict=True)]
    return head, chain((first.popleft() for _ in range(len(first))), batches)


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in (*tests, pa.types.is_null))


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _flattened(cells: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The values inside lists of any depth, and how many each cell has."""
    ends = np.arange(len(cells) + 1)
    while _is_list(cells.type):
        ends = np.r_[0, np.cumsum(cells.value_lengths().fill_null(0))][ends]
        cells = cells.flatten()
    return cells, np.diff(ends)


def _column(name: str, cells: pa.Array, spelling: numerals.Spelling | None) -> Column:
    if _is_number(cells.type) or (spelling and spelling.kind != "text"):
        mark = "," if spelling and spelling.comma else "."  # roughly right is enough to tell an id
        values = _numbers(Column(name, "number", np.empty(0)), spelling, mark, cells, 0).astype(np.float64)
        padded = []
        if spelling and not (spelling.point or spelling.comma):
            padded = cells.filter(pc.match_substring_regex(cells, r"^0\d+$"))[:1].to_pylist()
        return Column(name, "number", values[np.isfinite(values)], padded_to=len("".join(padded)))
    cells = cells.drop_null()
    if _is_text(cells.type):
        return roles.text_column(name, cells.to_pylist())
    inner, lengths = _flattened(cells)
    kind = "vector" if _is_number(inner.type) and lengths.any() else "other"
    return Column(name, "date" if pa.types.is_temporal(cells.type) else kind, lengths)  # type: ignore[arg-type]


def _numbers(
    column: Column, spelling: numerals.Spelling | None, mark: str | None, cells: pa.Array, first_row: int
) -> np.ndarray:
    """One number a cell, or a row of them for a vector. NaN stands for a gap."""
    is_vector = column.kind == "vector"
    if _is_text(cells.type):
        if is_vector:
            return stack_vectors(column.name, cells.to_pylist(), column.width, first_row + 1)
        cells = numerals.to_numbers(cells, mark, spelling.kind if spelling else "number")
    elif is_vector:
        cells, lengths = _flattened(cells)
        for row in np.flatnonzero(lengths != column.width).tolist():
            raise wrong_length(column.name, first_row + row + 1, lengths[row], column.width)
    if not (pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)):
        if not _is_number(cells.type):
            raise ValueError(f"column {column.name!r} holds {cells.type}, not numbers")
        cells = cells.cast(pa.float64(), safe=False)
    values = cells.to_numpy(zero_copy_only=False)
    return values.reshape(-1, column.width) if is_vector else values


def _dtype(samples: Iterator[np.ndarray]) -> type:
    """The narrowest float that loses nothing: half the bytes make the fit quicker."""
    narrowest: type = np.float16
    for sample in (sample for sample in samples if sample.dtype != np.float16):
        with np.errstate(over="ignore"):
            if sample.dtype != np.float32 and not np.array_equal(sample.astype("f4"), sample, equal_nan=True):
                return np.float64
        narrowest = np.float32
    return narrowest


def _describe_gaps(
    path: Path, gaps: list[Gap], names: list[str], kept: dict, id_column: int | None, options: ReadOptions
) -> str:
    gap = gaps[0]
    where = f"row {gap.row + 1:,}"
    if id_column is not None:
        where += f" ({names[id_column]} {as_text(kept[id_column][gap.row : gap.row + 1])[0][:40]})"
    what = f"holds {gap.text[:40]!r}, which is not a number" if gap.text.strip() else "is empty"
    cell, count = f"{where}, column {names[gap.column]!r} {what}", sum(gap.cells for gap in gaps)
    if not options.allow_gaps:
        raise ValueError(
            f"{path}: {cell} ({count:,} such cell(s) in all); correct it, "
            "fill gaps with `fit --missing mean`, or leave the column out with --ignore"
        )
    return f"Filling {count:,} gap(s) with the column's mean; the first: {cell}."
