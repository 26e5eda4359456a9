"""Take a matrix out of an AnnData, and put a clustering back. Needs no import of anndata."""

from typing import Any

import numpy as np
from scipy import sparse

from fastdc.io.source import unique_names


def matrix_of(adata: Any, layer: str | None, use_rep: str | None) -> tuple[Any, list[str] | None]:
    """`X`, a layer or an entry of `obsm`, with its genes' names unless it is from `obsm`."""
    if layer is not None and use_rep is not None:
        raise ValueError("give a layer or a representation from obsm, not both")
    if use_rep not in (None, "X"):
        matrix = _entry(adata.obsm, "obsm", use_rep)
        return matrix if sparse.issparse(matrix) else np.asarray(matrix), None
    matrix = adata.X if layer is None else _entry(adata.layers, "layers", layer)
    if matrix is None:
        raise ValueError("the AnnData has no X: name a layer or a representation from obsm")
    if hasattr(matrix, "to_memory"):  # sparse, and backed by a file
        matrix = matrix.to_memory()
    matrix = sparse.csr_array(matrix) if sparse.issparse(matrix) else np.asarray(matrix)
    return matrix, unique_names(map(str, adata.var_names))


def holds_counts(matrix: Any) -> bool:
    """Whether the first thousand rows are whole numbers from 0 up, as raw counts are."""
    values = matrix[:1000].data if sparse.issparse(matrix) else matrix[:1000]
    return bool(np.all(values >= 0) and np.all(values % 1 == 0))


def annotate(adata: Any, columns: dict[str, np.ndarray], obsm_key: str, embedding: np.ndarray) -> None:
    """Store `columns` in `obs`. The first holds the labels, which become categories as in scanpy."""
    import pandas as pd  # comes with anndata

    (key, labels), *scores = columns.items()
    adata.obs[key] = pd.Categorical.from_codes(labels, [str(label) for label in range(labels.max() + 1)])
    for name, values in scores:
        adata.obs[name] = values
    adata.obsm[obsm_key] = embedding
    adata.uns.pop(f"{key}_colors", None)  # scanpy's colours for an earlier clustering


def _entry(entries: Any, slot: str, key: str | None) -> Any:
    if key not in entries:
        raise ValueError(f"{slot} has no {key!r}; it has: {', '.join(entries) or 'nothing'}")
    return entries[key]
