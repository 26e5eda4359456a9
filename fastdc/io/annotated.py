"""Take a matrix out of an AnnData, and put a clustering back. Needs no import of anndata."""

from typing import Any

import numpy as np
from scipy import sparse

from fastdc.data.tags import Tags
from fastdc.io.source import unique_names

_MAX_LOGARITHM = 21  # log2 of counts per million stays below it


def matrix_of(adata: Any, layer: str | None, use_rep: str | None) -> tuple[Any, list[str] | None]:
    """`X`, a layer or an entry of `obsm`, with its genes' names unless it is from `obsm`."""
    if layer is not None and use_rep is not None:
        raise ValueError("give a layer or a representation from obsm, not both")
    if use_rep not in (None, "X"):
        matrix = entry_of(adata.obsm, "obsm", use_rep)
        return matrix if sparse.issparse(matrix) else np.asarray(matrix), None
    matrix = adata.X if layer is None else entry_of(adata.layers, "layers", layer)
    if matrix is None:
        raise ValueError("the AnnData has no X: name a layer or a representation from obsm")
    if hasattr(matrix, "to_memory"):  # sparse, and backed by a file
        matrix = matrix.to_memory()
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    return matrix, unique_names(map(str, adata.var_names))


def expression_of(adata: Any) -> tuple[Any, list[str]] | None:
    """Where marker genes can be read. Scanpy's recipe scales `X`, and keeps the logarithms in `raw`."""
    holder = adata if adata.raw is None else adata.raw
    if holder.X is None or not holder.X.shape[1]:
        return None
    matrix, genes = matrix_of(holder, None, None)
    return matrix, genes or []


def holds_counts(matrix: Any) -> bool:
    """Whether some rows look like raw counts, which may have gaps or, once corrected, fractions."""
    step = max(matrix.shape[0] // 1000, 1)
    rows = sparse.csr_array(matrix[::step].astype(np.float32))
    rows.data = np.nan_to_num(rows.data)
    if np.any(rows.data < 0):
        return False
    if np.all(rows.data % 1 == 0):
        return True
    # Logarithms stay small, and scaling leaves even the commonest genes a variance of 1.
    means = rows.mean(axis=0)
    variances = (rows.power(2).mean(axis=0) - means**2)[np.argsort(-means)[:10]]
    has_zeros = rows.count_nonzero() < 0.9 * np.prod(rows.shape)
    return bool(has_zeros and rows.data.max() > _MAX_LOGARITHM and np.median(variances) > 4)


def annotate(adata: Any, columns: dict[str, Any], obsm_key: str, embedding: np.ndarray) -> None:
    """Store `columns` in `obs`. Labels, which are the whole numbers, become categories as in scanpy."""
    import pandas as pd  # comes with anndata

    for name, values in columns.items():
        if isinstance(values, Tags):
            names, codes = np.unique(values.names, return_inverse=True)
            cells = pd.Categorical.from_codes(np.append(codes, -1)[values.codes], names.tolist())
            adata.obs[name] = cells.remove_unused_categories()
        elif values.dtype.kind in "iu":
            first = min(int(values.min()), 0)  # -1 is noise, where pandas would take it for a gap
            numbers = [str(label) for label in range(first, int(values.max()) + 1)]
            adata.obs[name] = pd.Categorical.from_codes(values - first, numbers)
        else:
            adata.obs[name] = values
        adata.uns.pop(f"{name}_colors", None)  # scanpy's colours for an earlier clustering
    adata.obsm[obsm_key] = embedding


def entry_of(entries: Any, slot: str, key: str | None) -> Any:
    if key not in entries:
        raise ValueError(f"{slot} has no {key!r}; it has: {', '.join(map(str, entries)) or 'nothing'}")
    return entries[key]
