"""Cluster an AnnData in place, as scanpy's tools do."""

from typing import Any

from fastdc.data.rows import Named
from fastdc.estimators.mdec import MDEC
from fastdc.io.annotated import annotate, holds_counts, matrix_of
from fastdc.model.model import Description, Result
from fastdc.start.levels import MAX_LEVELS


def cluster_anndata(
    adata: Any,
    n_clusters: int | str | None = None,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    key_added: str = "fastdc",
    model: MDEC | None = None,
    **parameters: Any,
) -> MDEC:
    """Cluster the cells of `adata`, store the result in it, and return the fitted model.

    Reads `X`, or `layers[layer]`, or `obsm[use_rep]`. Raw counts get `scale="counts"` unless `scale` is
    given; `parameters` go to `MDEC`, and `n_clusters` defaults to "auto". With a fitted `model` nothing is
    trained: the cells are assigned to its clusters, with genes matched by name.

    Writes `obs[key_added]` (categorical), `obs[key_added + "_confidence"]`,
    `obs[key_added + "_outlier_score"]` and `obsm["X_" + key_added]`. With several levels, it also
    writes `obs[key_added + "_level_0"]` and so on.
    """
    if not hasattr(adata, "obsm"):
        raise TypeError(f"adata must be an AnnData, got {type(adata).__name__}")
    if adata.isbacked and adata.is_view:
        raise ValueError("a view of a backed AnnData cannot store the result; pass adata.to_memory()")
    matrix, genes = matrix_of(adata, layer, use_rep)
    X = matrix if genes is None else Named(matrix, genes)
    if model is None:
        if genes is not None and holds_counts(matrix):
            parameters.setdefault("scale", "counts")
        model = MDEC("auto" if n_clusters is None else n_clusters, **parameters).fit(X)
        found, embedding = (
            Result(Description(model.labels_, model.confidence_, model.outlier_scores_), model.level_labels_),
            model.embedding_,
        )
    elif n_clusters is not None or parameters:
        raise ValueError("a fitted model has its own n_clusters and parameters; give one or the other")
    else:
        found, embedding = model._fitted_model().assess(model._query(X)), model.transform(X)
    columns = {
        key_added if name == "cluster" else f"{key_added}_{name}": values
        for name, values in found.as_columns().items()
    }
    for level in range(MAX_LEVELS):  # an earlier clustering may have had more
        adata.obs.drop(columns=f"{key_added}_level_{level}", errors="ignore", inplace=True)
    annotate(adata, columns, f"X_{key_added}", embedding)
    return model
