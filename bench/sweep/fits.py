"""The default fit beside warm EVoC and UMAP + GMM, over sizes, widths and numbers of clusters."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import fastdc
from bench import peers
from bench.sweep.inputs import Case
from bench.sweep.timing import compare

SMALL = (
    Case(200, 8, 2),
    Case(200, 4096, 5),
    Case(2000, 8, 3),
    Case(2000, 384, 20),
    Case(2000, 4096, 10),
)
MIDDLE = (
    Case(20_000, 8, 2),
    Case(20_000, 128, 50),
    Case(20_000, 128, 500),
    Case(20_000, 4096, 10),
    Case(20_000, 4096, 20, is_sparse=True),
)
LARGE = (Case(200_000, 8, 5), Case(200_000, 128, 50), Case(200_000, 128, 500))
_MAX_MIXTURE_CELLS = 1_000_000  # rows × K; beyond it, the GMM alone takes far longer than EVoC


def default_fit(X: Any, n_clusters: int | str, **parameters: Any) -> np.ndarray:
    return fastdc.MDEC(n_clusters, verbose=False, **parameters).fit_predict(X)


def run(cases: Sequence[Case]) -> None:
    for n_rows in (500, 5000):  # the peers compile by size
        for method in (peers.evoc, peers.umap_gmm):
            method(Case(n_rows, 16, 4).make().X, 4, 0)
    for case in cases:
        X, y, _ = case.make()
        rivals = {"EVoC": partial(peers.evoc, X, case.n_clusters, 0)}
        if case.n_rows * case.n_clusters <= _MAX_MIXTURE_CELLS:
            rivals["UMAP + GMM"] = partial(peers.umap_gmm, X, case.n_clusters, 0)
        compare(f"fit, {case}", partial(default_fit, X, case.n_clusters), rivals, y)
