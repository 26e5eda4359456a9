"""Scores of a clustering against known classes. Labels may be any hashable values."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from fastdc import _core

MAX_MATCHING_CELLS = 100_000_000  # the matching reads a dense classes × clusters table

_ENTROPY_AVERAGES: dict[str, Callable[[float, float], float]] = {
    "max": max,
    "min": min,
    "arithmetic": lambda a, b: (a + b) / 2,
    "geometric": lambda a, b: (a * b) ** 0.5,
}


def clustering_accuracy(y: ArrayLike, labels: ArrayLike) -> float:
    """The share of rows labelled right under the best one-to-one matching of clusters to classes."""
    counts = _contingency(y, labels)
    hits, _ = _match(counts)
    return float(hits.sum() / counts.sum())


def precision(y: ArrayLike, labels: ArrayLike) -> float:
    """The mean over classes of the matched cluster's precision. A class left without a cluster scores 0."""
    counts = _contingency(y, labels)
    hits, cluster_sizes = _match(counts)
    return float((hits / cluster_sizes).sum() / counts.shape[0])


def nmi(y: ArrayLike, labels: ArrayLike, average_method: str = "max") -> float:
    """Mutual information over the "max", "min", "arithmetic" or "geometric" average of the two entropies."""
    if average_method not in _ENTROPY_AVERAGES:
        raise ValueError(f"average_method must be one of {list(_ENTROPY_AVERAGES)}, got {average_method!r}")
    counts = _contingency(y, labels)
    if 1 in counts.shape:  # an entropy is zero: the two agree fully or share nothing
        return float(counts.shape == (1, 1))
    of_classes, of_clusters = _entropy(counts.sum(axis=1)), _entropy(counts.sum(axis=0))
    shared = of_classes + of_clusters - _entropy(counts.data)
    return float(np.clip(shared / _ENTROPY_AVERAGES[average_method](of_classes, of_clusters), 0.0, 1.0))


def _entropy(counts: NDArray) -> float:
    shares = np.sort(counts) / counts.sum()  # sorted, so that equal partitions score exactly 1
    return float(-(shares * np.log(shares)).sum())


def _match(counts: sparse.csr_array) -> tuple[NDArray, NDArray]:
    """For each class that gets a cluster: the rows they share, and the cluster's size."""
    n_classes, n_clusters = counts.shape
    if n_classes * n_clusters > MAX_MATCHING_CELLS:
        raise ValueError(
            f"cannot match {n_classes:,} classes with {n_clusters:,} clusters: "
            f"the limit is {MAX_MATCHING_CELLS:,} pairs"
        )
    table, sizes = counts.toarray(), counts.sum(axis=0)
    # Precision breaks ties between equally accurate matchings, so that no score depends on the labels' names.
    # Its whole contribution stays below one row.
    matched = _core.hungarian(table * -(1 + 1 / (sizes * (n_classes + 1))))
    classes = np.flatnonzero(matched >= 0)
    return table[classes, matched[classes]], sizes[matched[classes]]


def _contingency(y: ArrayLike, labels: ArrayLike) -> sparse.csr_array:
    classes, clusters = _codes(y, "y"), _codes(labels, "labels")
    if len(classes) != len(clusters):
        raise ValueError(f"y has {len(classes):,} rows but labels has {len(clusters):,}")
    return sparse.csr_array((np.ones(len(classes)), (classes, clusters)))


def _codes(values: ArrayLike, name: str) -> NDArray[np.intp]:
    """Number the distinct values from 0."""
    values = values.numpy(force=True) if hasattr(values, "is_cuda") else values  # type: ignore[union-attr]
    array = np.asarray(values)
    if array.dtype.kind in "US":  # NumPy turns a list's 1 and "1" into the same text
        array = np.asarray(values, dtype=object)
    if array.ndim != 1 or len(array) == 0:
        raise ValueError(f"{name} must hold one label for each of one or more rows, got shape {array.shape}")
    if array.dtype != object:
        return np.unique(array, return_inverse=True)[1]
    seen: dict[object, int] = {}
    # NaN differs from itself, so each one would become a class of its own.
    keys = (None if isinstance(value, float | np.floating) and np.isnan(value) else value for value in array)
    return np.fromiter((seen.setdefault(key, len(seen)) for key in keys), np.intp, len(array))
