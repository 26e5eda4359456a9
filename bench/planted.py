"""Random graphs with known communities."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bench.datasets import Dataset


def planted_graph(
    sizes: Sequence[int],
    degree: float = 20,
    inside: float = 0.6,
    n_features: int = 64,
    separation: float = 2.0,
    hubs: bool = False,
    seed: int = 0,
) -> Dataset:
    """Nodes in random order, with unit Gaussian noise on their community's mean.

    The share `inside` of the edges is drawn within a community and the rest anywhere. The means have length
    near `separation`. With `hubs`, degrees follow a power law.
    """
    rng = np.random.default_rng(seed)
    n, ends = sum(sizes), np.cumsum([0, *sizes])
    groups = np.repeat(np.arange(len(sizes)), sizes)
    reach = np.concatenate([[0], np.cumsum(1 + rng.pareto(1.5, n) if hubs else np.ones(n))])

    def draw(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.searchsorted(reach, rng.uniform(reach[low], reach[high]), side="right") - 1

    n_edges = round(n * degree / 2)
    sources = draw(np.zeros(n_edges, int), np.full(n_edges, n))
    stays, own = rng.random(n_edges) < inside, groups[sources]
    targets = draw(np.where(stays, ends[own], 0), np.where(stays, ends[own + 1], n))
    names = rng.permutation(n).astype(np.int32)
    one_way = sparse.csr_array((np.ones(n_edges, bool), (names[sources], names[targets])), (n, n))
    y = groups[np.argsort(names)]
    means = rng.standard_normal((len(sizes), n_features), np.float32) * (separation / n_features**0.5)
    X = rng.standard_normal((n, n_features), np.float32)
    X += means[y]
    return Dataset(X, y, (one_way + one_way.T).astype(np.float32))
