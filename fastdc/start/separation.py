"""Label-free measures of how well groups of rows stand apart."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_WINDOWS = 4  # between the two means
_SHRINKAGE = 0.05


def separation(graph: sparse.csr_array, labels: np.ndarray, noise: float, doubt: float = 0.0) -> float:
    """Σ √volume × log(1 / conductance) over the clusters.

    Modularity would rather halve a large group than keep a small one, and a normalised cut would rather
    chip off crumbs; this lies between. Conductances below `noise` count as equally good. The share `doubt`
    of the graph's weight is added to each cut, since few edges leave a very small group by chance alone.
    """
    sources = labels.repeat(np.diff(graph.indptr))
    crosses = sources != labels[graph.indices]
    weights = graph.data / max(graph.data.sum(dtype=np.float64), 1e-12)
    volumes = np.bincount(sources, weights, labels.max() + 1)
    cuts = np.bincount(sources[crosses], weights[crosses], len(volumes)) + doubt
    conductances = (cuts / np.maximum(volumes * (1 - volumes), 1e-12)).clip(0, 1)
    return float(-np.sqrt(volumes) @ np.log((conductances + noise) / (1 + noise)))


def valley_depth(first: Tensor, second: Tensor) -> float:
    """How far the density dips between two groups, in standard errors, along the line that best parts them.

    Each half of the rows is projected on the line fitted to the other half, so the fit cannot make a valley.
    """
    if min(len(first), len(second)) < 4:
        return 0.0
    places = []
    for fitted, tested in ((0, 1), (1, 0)):
        groups = first[fitted::2].double(), second[fitted::2].double()
        origin, gap = groups[0].mean(0), groups[1].mean(0) - groups[0].mean(0)
        within = torch.cat([group - group.mean(0) for group in groups])
        scatter = within.T @ within
        shrinkage = _SHRINKAGE + within.shape[1] / len(within)
        scatter.diagonal().add_(shrinkage * scatter.diagonal().mean() + 1e-12)
        direction = torch.linalg.solve(scatter, gap)
        rows = torch.cat([first[tested::2], second[tested::2]]).double()
        places.append((rows - origin) @ direction / (gap @ direction).clamp_min(1e-300))  # means at 0 and 1
    fine = np.histogram(torch.cat(places).numpy(force=True), 8 * _WINDOWS, (-0.5, 1.5))[0]
    counts = np.convolve(fine, np.ones(4), "valid")
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return float(((peaks - counts) / np.sqrt(peaks + counts + 1)).max())
