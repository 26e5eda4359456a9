"""One call that reads any supported file."""

from pathlib import Path

import numpy as np
from scipy import sparse

from fastdc.io import matrices
from fastdc.io.formats import input_format
from fastdc.io.source import ReadOptions, Source, as_text, find_columns, unique_names

# The formats to which each option applies. Elsewhere it is refused, so that it is never ignored.
APPLIES_TO = {
    "id": ("csv", "parquet", "h5ad", "10x"),
    "labels": ("csv", "parquet", "h5ad"),
    "one_hot": ("csv", "parquet"),
    "separator": ("csv",),
    "decimal": ("csv",),
    "header": ("csv",),
    "layer": ("h5ad",),
    "use_rep": ("h5ad",),
}


def read_source(path: Path, options: ReadOptions) -> Source:
    """Read `path`. Dense matrices come back as memory maps, so their size is bounded by the disk."""
    kind = input_format(path)
    for name, kinds in APPLIES_TO.items():
        if getattr(options, name) is not None and kind not in kinds:
            raise ValueError(f"--{name.replace('_', '-')} applies to {', '.join(kinds)} input, not to {path}")
    if kind in ("csv", "parquet"):
        source = _read_table(path, kind, options)
    else:
        source = matrices.read_matrix(path, kind, options)
        _select_columns(source, options)
    if source.matrix.shape[0] == 0:
        raise ValueError(f"{path} has 0 rows of data")
    return _transposed(source) if options.transpose else source


def _read_table(path: Path, kind: str, options: ReadOptions) -> Source:
    # Imported here because they need the `tables` extra.
    from fastdc.io.csv_table import CsvTable
    from fastdc.io.parquet_table import ParquetTable
    from fastdc.io.tables import read_table

    return read_table(CsvTable(path, options) if kind == "csv" else ParquetTable(path), options)


def _select_columns(source: Source, options: ReadOptions) -> None:
    """Apply --id, --labels, --columns and --ignore to a matrix, whose unnamed columns count from 0."""
    carried = list(source.carried)
    if options.id:
        source.id_column = carried[find_columns([options.id], carried, "--id")[0]]
    if options.labels:
        source.label_column = carried[find_columns([options.labels], carried, "--labels")[0]]
    if options.columns or options.ignore:
        names = source.columns or [str(position) for position in range(source.matrix.shape[1])]
        ignored = set(find_columns(options.ignore, names, "--ignore"))
        chosen = find_columns(options.columns, names, "--columns") or range(len(names))
        kept = [position for position in chosen if position not in ignored]
        source.matrix = source.matrix[:, kept]
        source.columns = source.columns and [names[position] for position in kept]


def _transposed(source: Source) -> Source:
    """Columns become rows under their names, and the ids name the new columns."""
    if source.categories or source.label_column:
        raise ValueError("--transpose cannot be combined with --labels or --one-hot")
    names = unique_names(as_text(source.carried[source.id_column])) if source.id_column else None
    carried = {"id": np.array(source.columns)} if source.columns and source.has_header else {}
    matrix = source.matrix.T
    return Source(
        matrix.tocsr() if sparse.issparse(matrix) else matrix,
        names,
        carried=carried,
        id_column="id" if carried else None,
        is_counts=source.is_counts,
        notes=source.notes,
    )
