"""Fast deep clustering for vectors (MDEC, IDEC, DEC) and graphs (EGAE)."""

from importlib import import_module
from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

# Python started in a checkout imports this folder; `_core` and `kernels` are in the installed copy.
__path__ = extend_path(__path__, __name__)
__version__ = "0.2.0"

if TYPE_CHECKING:
    from fastdc import metrics, ops, plot
    from fastdc.estimators.annotated import cluster_anndata
    from fastdc.estimators.egae import EGAE
    from fastdc.estimators.loading import load
    from fastdc.estimators.mdec import DEC, IDEC, MDEC
    from fastdc.graph.knn import knn_graph

__all__ = ["DEC", "EGAE", "IDEC", "MDEC", "cluster_anndata", "knn_graph", "load", "metrics", "ops", "plot"]

# Names load on first use, so that `fastdc --help` does not wait for torch.
_HOMES = {
    "DEC": "estimators.mdec",
    "IDEC": "estimators.mdec",
    "MDEC": "estimators.mdec",
    "EGAE": "estimators.egae",
    "cluster_anndata": "estimators.annotated",
    "load": "estimators.loading",
    "knn_graph": "graph.knn",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"fastdc.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"fastdc.{name}")
    raise AttributeError(f"module 'fastdc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
