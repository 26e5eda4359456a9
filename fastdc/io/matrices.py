"""Readers for files that hold one matrix: .npy, .npz, Matrix Market, Cell Ranger's output and .h5ad."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import io, sparse

from fastdc.io.annotated import holds_counts, matrix_of
from fastdc.io.formats import tenx_files
from fastdc.io.source import ReadOptions, Source, unique_names


def read_matrix(path: Path, kind: str, options: ReadOptions) -> Source:
    try:
        if kind == "10x":
            return _read_tenx(*tenx_files(path))
        if kind == "h5":
            return _read_tenx_h5(path)
        if kind == "h5ad":
            return _read_h5ad(path, options)
        return Source(load_matrix(path, kind))
    except (ValueError, OSError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot read {path} as {kind}: {error}") from error


def load_matrix(path: Path, kind: str) -> Any:
    """The 2-d array, memory map or CSR matrix in an npy, npz or mtx file. Never unpickles."""
    if kind == "npy":
        matrix = np.lib.format.open_memmap(path, mode="r")
    else:
        matrix = io.mmread(path) if kind == "mtx" else _load_npz(path)
    if matrix.dtype.kind not in "biuf" or matrix.ndim == 0:
        raise ValueError(f"it holds {matrix.dtype} values of shape {matrix.shape}, not rows of real numbers")
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix)
    return matrix.reshape(len(matrix), math.prod(matrix.shape[1:]))  # images become rows


def _load_npz(path: Path) -> Any:
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        if "format" in archive:
            return sparse.load_npz(path)
        if "X" not in archive and len(archive) != 1:
            raise ValueError(
                f"it holds {', '.join(archive)}; expected a sparse matrix, one array, or one named X"
            )
        return archive["X" if "X" in archive else archive.files[0]]


def _read_tenx(matrix_file: Path, barcodes_file: Path, features_file: Path) -> Source:
    barcodes, features = (
        np.loadtxt(file, dtype=str, delimiter="\t", comments=None, ndmin=2, encoding="utf-8-sig")
        for file in (barcodes_file, features_file)
    )
    return _cells(io.mmread(matrix_file), barcodes[:, 0], features)


def _read_tenx_h5(path: Path) -> Source:
    """Cell Ranger 3 and later write the group `matrix`; version 2 wrote a group for each genome."""
    import h5py

    with h5py.File(path) as file:
        groups = [group for group in file.values() if isinstance(group, h5py.Group) and "barcodes" in group]
        if len(groups) != 1:
            raise ValueError(f"it holds {len(groups)} Cell Ranger matrices, not one")
        (group,) = groups
        stored = tuple(group[key][:] for key in ("data", "indices", "indptr"))
        counts = sparse.csc_array(stored, tuple(group["shape"][:]))
        counts.check_format()
        keys = ("features/id", "features/name", "features/feature_type", "genes", "gene_names")
        features = np.column_stack([group[key].asstr("utf-8")[:] for key in keys if key in group])
        return _cells(counts, group["barcodes"].asstr("utf-8")[:], features)


def _cells(genes_by_cells: Any, barcodes: np.ndarray, features: np.ndarray) -> Source:
    """`features` has a row for each gene: its id, and then its symbol and its type if they are known."""
    counts = sparse.csr_array(genes_by_cells.T, dtype=np.float32)
    if counts.shape != (len(barcodes), len(features)):
        raise ValueError(
            f"the matrix has {counts.shape[1]} genes × {counts.shape[0]} cells, "
            f"but there are {len(features)} features and {len(barcodes)} barcodes"
        )
    notes = []
    if features.shape[1] > 2 and 0 < (is_gene := features[:, 2] == "Gene Expression").sum() < len(features):
        notes.append(f"Left out {(~is_gene).sum():,} features that are not Gene Expression.")
        counts, features = counts[:, is_gene], features[is_gene]
    symbols = features[:, min(1, features.shape[1] - 1)]
    return Source(
        counts,
        unique_names(symbols.tolist()),
        carried={"barcode": barcodes},
        id_column="barcode",
        is_counts=holds_counts(counts),
        notes=notes,
    )


def _read_h5ad(path: Path, options: ReadOptions) -> Source:
    import anndata

    annotated = anndata.read_h5ad(path)
    matrix, genes = matrix_of(annotated, options.layer, options.use_rep)
    obs = annotated.obs
    *_, id_column = unique_names([*obs.columns, obs.index.name or "obs_names"])
    carried = {id_column: obs.index.to_numpy(dtype=object)}
    carried |= {name: obs[name].astype(object).to_numpy(na_value=None) for name in obs.columns}
    return Source(
        matrix,
        genes,
        carried=carried,
        id_column=id_column,
        is_counts=genes is not None and holds_counts(matrix),
        annotated=annotated,
    )
