"""One call that reads any supported file."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from fastdc.data.pictures import pictures_in
from fastdc.data.raw import Raw
from fastdc.io import matrices
from fastdc.io.formats import TABLES, input_format, suffix_of
from fastdc.io.source import ReadOptions, Source, as_text, find_columns, find_roles, unique_names

# The formats to which each option applies. Elsewhere it is refused, so that it is never ignored.
APPLIES_TO = {
    "id": (*TABLES, "h5ad", "10x", "h5", "pictures"),
    **dict.fromkeys(("labels", "batch", "seeds"), (*TABLES, "h5ad", "pictures")),
    "text": (*TABLES, "h5ad"),
    "one_hot": TABLES,
    "separator": ("csv",),
    "quote": ("csv",),
    "decimal": ("csv", "excel"),
    "header": ("csv", "excel"),
    "sheet": ("excel",),
    "layer": ("h5ad",),
    "use_rep": ("h5ad",),
}


def read_source(path: Path, options: ReadOptions) -> Source:
    """Read `path`. Dense matrices come back as memory maps, so their size is bounded by the disk."""
    kind = input_format(path)
    for name, kinds in APPLIES_TO.items():
        if getattr(options, name) is not None and kind not in kinds:
            raise ValueError(f"--{name.replace('_', '-')} applies to {', '.join(kinds)} input, not to {path}")
    if options.text or kind == "pictures":
        _check_raw_options(options)
    if kind in TABLES:
        source = _read_table(path, kind, options)
    else:
        source = _read_pictures(path) if kind == "pictures" else matrices.read_matrix(path, kind, options)
        _select_columns(source, options)
    if source.matrix.shape[0] == 0:
        raise ValueError(f"{path} has 0 rows of data")
    return _transposed(source, kind) if options.transpose else source


def _check_raw_options(options: ReadOptions) -> None:
    given = {
        "--columns": options.columns,
        "--one-hot": options.one_hot is not None,
        "--transpose": options.transpose,
    }
    for option in filter(given.get, given):
        raise ValueError(f"{option} cannot be combined with {'--text' if options.text else 'pictures'}")


def _read_pictures(folder: Path) -> Source:
    """The column `folder` lets the subfolders serve as --labels, --seeds or --batch."""
    paths = pictures_in(folder)
    # A name that is not UTF-8 could not be written to the output.
    names = [os.fsencode(path.relative_to(folder).as_posix()).decode(errors="replace") for path in paths]
    carried = {"path": np.array(names, object)}
    if any(folders := [name.rpartition("/")[0] for name in names]):
        carried["folder"] = np.array(folders, object)
    return Source(np.empty((len(paths), 0)), carried=carried, id_column="path", raw=Raw("image", paths))


def _read_table(path: Path, kind: str, options: ReadOptions) -> Source:
    # Imported here because they need the `tables` extra.
    from fastdc.io.lines import holds_lines, read_lines
    from fastdc.io.tables import read_table
    from fastdc.io.text_table import open_grid, text_table
    from fastdc.io.typed_table import typed_table

    if suffix_of(path) == ".txt" and path.is_file() and holds_lines(path, options):
        return read_lines(path, options)
    if kind in ("csv", "excel"):
        return read_table(text_table(open_grid(path, kind, options), options), options)
    return read_table(typed_table(path, kind, options.encoding), options)


def _select_columns(source: Source, options: ReadOptions) -> None:
    """Apply the options that name columns to a matrix, whose unnamed columns count from 0."""
    carried = list(source.carried)
    source.give_roles({role: carried[at] for role, at in find_roles(options, carried).items()})
    if options.columns or options.ignore:
        names = source.columns or [str(position) for position in range(source.matrix.shape[1])]
        ignored = set(find_columns(options.ignore, names, "--ignore"))
        chosen = find_columns(options.columns, names, "--columns") or range(len(names))
        kept = [position for position in chosen if position not in ignored]
        for position in sorted(ignored):
            column = source.matrix[:, [position]]
            *_, name = unique_names([*source.carried, names[position]])
            source.carried[name] = (column.toarray() if sparse.issparse(column) else np.asarray(column))[:, 0]
        source.matrix = source.matrix[:, kept]
        source.columns = source.columns and [names[position] for position in kept]


def _transposed(source: Source, kind: str) -> Source:
    """Columns become rows under their names, and the ids name the new columns."""
    if source.categories or source.label_column or source.batch_column or source.seeds_column:
        raise ValueError("--transpose cannot be combined with --labels, --batch, --seeds or --one-hot")
    names = unique_names(as_text(source.carried[source.id_column])) if source.id_column else None
    ids = np.array(source.columns, object) if source.columns and source.has_header else None
    matrix = source.matrix.T.tocsr() if sparse.issparse(source.matrix) else source.matrix.T
    if kind in ("csv", "excel") and ids is not None:
        from fastdc.io.totals import find_totals

        totals, said = find_totals(matrix, [ids])
        source.doubts += said
        if totals:
            matrix, ids = np.delete(matrix, totals, axis=0), np.delete(ids, totals)
    carried = {} if ids is None else {"id": ids}
    return replace(
        source,
        matrix=matrix,
        columns=names,
        carried=carried,
        id_column="id" if carried else None,
        has_header=True,
        annotated=None,
    )
