"""Write each row's cluster beside the columns that were carried for it, a block at a time."""

import csv
import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastdc.data.tags import Tags
from fastdc.io.annotated import annotate
from fastdc.io.formats import output_format, suffix_of
from fastdc.io.source import Source, as_text
from fastdc.runtime.atomic import atomic_path

BLOCK_ROWS = 1 << 16
# A spreadsheet runs text that starts like this, unless it is only a number.
FORMULA = re.compile(r"(?![+-]?[\d.,]+([eE][+-]?\d+)?\Z)(\s*[=+\-@]|[\t\r])")


def check_output(path: Path, source: Source) -> None:
    """Refuse, before a fit, what the format could not hold after it."""
    if (kind := output_format(path)) == "excel":
        from fastdc.io.excel import check_sheet

        check_sheet(source)
    elif kind == "h5ad" and source.annotated is None:
        for name in source.carried:
            if "/" in name or name in ("_index", "."):
                raise ValueError(f".h5ad cannot hold a column named {name!r}; write CSV or Parquet")


def write_labels(path: Path, source: Source, results: dict[str, Any], embedding: Any = None) -> list[str]:
    """Write `results`, labels first, and return notes for the user. Only .h5ad takes the `embedding`."""
    renamed = {name: _free_name(name, source.carried) for name in results if name in source.carried}
    notes = [f"The input's column {old!r} is written as {new!r}." for old, new in renamed.items()]
    if output_format(path) == "h5ad":
        with atomic_path(path) as partial:
            _write_h5ad(partial, source, renamed, results, embedding)
        return notes
    return notes + write_table(
        path, {renamed.get(name, name): column for name, column in source.carried.items()}, results
    )


def write_table(path: Path, carried: dict[str, Any], results: dict[str, Any]) -> list[str]:
    """The user's own columns as they came, and then ours: arrays of numbers, and `Tags` for text."""
    with atomic_path(path) as partial:
        if (kind := output_format(path)) == "parquet":
            _write_parquet(partial, carried, results)
        elif kind == "excel":
            from fastdc.io.excel import write_sheet

            write_sheet(
                partial, carried | {name: _cells(values, slice(None)) for name, values in results.items()}
            )
        elif guarded := _write_csv(partial, path, carried, results):
            return [
                f"Put an apostrophe before {guarded:,} cell(s) that a spreadsheet would run as a formula; "
                "Parquet output keeps them exact."
            ]
    return []


def _free_name(name: str, taken: dict[str, Any]) -> str:
    while name in taken:
        name = f"input_{name}"
    return name


def _blocks(results: dict[str, Any]) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROWS) for start in range(0, len(results["cluster"]), BLOCK_ROWS))


def _write_csv(partial: Path, name: Path, carried: dict[str, Any], results: dict[str, Any]) -> int:
    """Returns how many cells needed an apostrophe."""
    guarded = 0

    def inert(cells: list[str]) -> list[str]:
        nonlocal guarded
        for position in [position for position, cell in enumerate(cells) if FORMULA.match(cell)]:
            cells[position] = f"'{cells[position]}"
            guarded += 1
        return cells

    opener: Any = gzip.open if name.suffix.lower() == ".gz" else open
    with opener(partial, "wt", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if suffix_of(name) == ".tsv" else ",")
        writer.writerow(inert([*carried, *results]))
        for block in _blocks(results):
            texts = [inert(as_text(column[block])) for column in carried.values()]
            ours = [_cells(values, block) for values in results.values()]
            texts += [inert(cells.tolist()) if cells.dtype == object else cells.tolist() for cells in ours]
            writer.writerows(zip(*texts, strict=True))
    return guarded


def _cells(values: np.ndarray | Tags, block: slice) -> np.ndarray:
    if isinstance(values, Tags):
        return values.texts(block)
    return values[block].astype(np.float64).round(6) if values.dtype.kind == "f" else values[block]


def _write_parquet(partial: Path, carried: dict[str, Any], results: dict[str, Any]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def column(values: np.ndarray | Tags) -> Any:
        if not isinstance(values, Tags):
            return values
        names, codes = np.unique(["", *values.names], return_inverse=True)
        return pa.DictionaryArray.from_arrays(np.roll(codes, -1).astype(np.int16)[values.codes], names)

    # The table only refers to the columns, which are memory maps or already in memory.
    table = pa.table({**carried, **{name: column(values) for name, values in results.items()}})
    repeating = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
    pq.write_table(table, partial, row_group_size=16 * BLOCK_ROWS, use_dictionary=repeating)


def _write_h5ad(
    partial: Path, source: Source, renamed: dict[str, str], results: dict[str, Any], embedding: Any
) -> None:
    import anndata

    annotated = source.annotated
    if annotated is None:
        is_mapped = isinstance(source.matrix, np.memmap)  # a subclass that anndata cannot write
        annotated = anndata.AnnData(np.asarray(source.matrix) if is_mapped else source.matrix)
        if source.columns:
            annotated.var_names = source.columns
        if source.id_column:
            annotated.obs_names = as_text(source.carried[source.id_column])
        for name, column in source.carried.items():
            values = np.asarray(column)
            annotated.obs[name] = values if values.dtype.kind in "biuf" else as_text(column)
    annotated.obs = annotated.obs.rename(columns=renamed)
    for frame in (annotated.obs, annotated.var, *([annotated.raw.var] if annotated.raw else [])):
        # Seurat's converter leaves a column of this name, which anndata reads but refuses to write.
        frame.rename(columns={"_index": _free_name("index", dict.fromkeys(frame))}, inplace=True)
    annotate(annotated, results, "X_fastdc", np.asarray(embedding))
    with anndata.settings.override(allow_write_nullable_strings=True):
        annotated.write_h5ad(partial)
