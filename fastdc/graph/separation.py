"""Label-free measures of how well groups of rows stand apart."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

_WINDOWS = 4  # between the two means
_SHRINKAGE = 0.05


def separation(graphs: Sequence[sparse.csr_array], labels: np.ndarray, noise: float) -> float:
    """Σ √volume × log(1 / conductance) over the clusters and the graphs.

    Modularity would rather halve a large group than keep a small one, and a normalised cut would rather
    chip off crumbs; this lies between. Conductances below `noise` count as equally good.
    """
    total = 0.0
    for graph in graphs:
        sources = labels.repeat(np.diff(graph.indptr))
        crosses = sources != labels[graph.indices]
        weights = np.bincount(sources, graph.data, labels.max() + 1)
        cuts = np.bincount(sources[crosses], graph.data[crosses], len(weights))
        volumes = weights / max(weights.sum(), 1e-12)
        conductances = cuts / np.maximum(weights * (1 - volumes), 1e-12)
        total -= np.sqrt(volumes) @ np.log((conductances.clip(0, 1) + noise) / (1 + noise))
    return float(total)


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
