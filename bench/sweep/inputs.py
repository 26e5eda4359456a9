"""Synthetic rows with curved, overlapping groups of uneven size."""

from typing import NamedTuple

import numpy as np

from bench.datasets import Dataset
from bench.large_data import topics

_LATENT, _FEATURES = 12, 96


class Case(NamedTuple):
    n_rows: int
    n_columns: int
    n_clusters: int
    is_sparse: bool = False

    def __str__(self) -> str:
        return f"{self.n_rows:,} × {self.n_columns:,}{' sparse' * self.is_sparse}, K = {self.n_clusters}"

    def make(self) -> Dataset:
        """Stretched Gaussian groups in 12 dimensions, bent by a random network, with noise in each column."""
        if self.is_sparse:
            return Dataset(*topics(self.n_rows, self.n_columns, 1 / 32, self.n_clusters, share=0.25))
        rng = np.random.default_rng(self)
        shares = rng.uniform(1, 4, self.n_clusters)
        y = rng.choice(self.n_clusters, self.n_rows, p=shares / shares.sum())
        centers = rng.standard_normal((self.n_clusters, _LATENT))
        spreads = rng.uniform(0.1, 0.7, (self.n_clusters, _LATENT))
        latent = centers[y] + spreads[y] * rng.standard_normal((self.n_rows, _LATENT))
        features = np.tanh(latent @ rng.standard_normal((_LATENT, _FEATURES)) / 3).astype(np.float32)
        X = features @ rng.standard_normal((_FEATURES, self.n_columns), np.float32)
        X += rng.standard_normal(X.shape, np.float32)
        return Dataset(X, y)
