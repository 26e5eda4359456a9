"""Cluster an AnnData in place, as scanpy's tools do."""

from typing import Any

from fastdc.data.rows import Named
from fastdc.estimators.mdec import MDEC
from fastdc.io.annotated import annotate, entry_of, expression_of, holds_counts, matrix_of
from fastdc.start.levels import MAX_LEVELS


def cluster_anndata(
    adata: Any,
    n_clusters: int | str | None = None,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    batch_key: str | None = None,
    seeds_key: str | None = None,
    key_added: str = "fastdc",
    previous: Any = None,
    model: MDEC | None = None,
    **parameters: Any,
) -> MDEC:
    """Cluster the cells of `adata`, store the result in it, and return the fitted model.

    Reads `X`, or `layers[layer]`, or `obsm[use_rep]`. Raw counts get `scale="counts"` unless `scale` is
    given; `parameters` go to `MDEC`, and `n_clusters` defaults to "auto". With a fitted `model` nothing is
    trained: the cells are assigned to its clusters, with genes matched by name.
    `batch_key` and `seeds_key` name the columns of `obs` that hold `fit`'s `batch` and `seeds`.

    Writes `obs[key_added]` and `obs[key_added + "_name"]` (categorical), `obs[key_added + "_confidence"]`,
    `obs[key_added + "_outlier_score"]` and `obsm["X_" + key_added]`. With several levels, it also
    writes `obs[key_added + "_level_0"]` and so on.
    """
    if not hasattr(adata, "obsm"):
        raise TypeError(f"adata must be an AnnData, got {type(adata).__name__}")
    if adata.isbacked and adata.is_view:
        raise ValueError("a view of a backed AnnData cannot store the result; pass adata.to_memory()")
    matrix, genes = matrix_of(adata, layer, use_rep)
    X = matrix if genes is None else Named(matrix, genes)
    batch, seeds = (
        None if key is None else entry_of(adata.obs, "obs", key) for key in (batch_key, seeds_key)
    )
    if model is None:
        if genes is not None and holds_counts(matrix):
            parameters.setdefault("scale", "counts")
        expression = None if genes else expression_of(adata)
        model = MDEC("auto" if n_clusters is None else n_clusters, **parameters)
        own = model._fit(X, previous, batch=batch, seeds=seeds, expression=expression)._own_fit()
        assert own is not None
        found, embedding = own.rows, own.codes
    elif n_clusters is not None or parameters or seeds_key or previous:
        raise ValueError("a fitted model has its own n_clusters and parameters; give one or the other")
    else:
        found, embedding = (
            model._fitted_model().assess(model._query(X, batch=batch)),
            model.transform(X, batch=batch),
        )
    columns = {
        f"{key_added}_{name}".replace(f"{key_added}_cluster", key_added, 1): values
        for name, values in found.as_columns(model.cluster_names_).items()
    }
    for level in range(MAX_LEVELS):  # an earlier clustering may have had more
        adata.obs.drop(columns=f"{key_added}_level_{level}", errors="ignore", inplace=True)
    annotate(adata, columns, f"X_{key_added}", embedding)
    return model
