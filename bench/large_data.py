"""Large inputs for `bench.scale`, written once as files that can be mapped."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from torch.nn import functional as F

from bench import datasets

Batch = tuple[np.ndarray, np.ndarray]
Source = Callable[[np.random.Generator, int], Batch]
_BATCH = 50_000


def blobs(width: int, shares: np.ndarray, spread: float = 1.0) -> Source:
    """Gaussian groups whose centres lie `spread` standard deviations from the origin in each column."""
    centers = spread * np.random.default_rng(0).standard_normal((len(shares), width), np.float32)

    def draw(rng: np.random.Generator, count: int) -> Batch:
        y = rng.choice(len(shares), count, p=shares / shares.sum())
        return centers[y] + rng.standard_normal((count, width), np.float32), y

    return draw


def noisy_news(folder: Path) -> Source:
    """`news20_minilm`, resampled with noise half as large as the data's own spread."""
    X, y, _ = datasets.load("news20_minilm", folder)
    deviation = np.float32(X.std(axis=0).mean() / 2)

    def draw(rng: np.random.Generator, count: int) -> Batch:
        rows = rng.integers(len(y), size=count)
        return X[rows] + deviation * rng.standard_normal((count, X.shape[1]), np.float32), y[rows]

    return draw


def moved_mnist(folder: Path) -> Source:
    """MNIST, shifted by up to a pixel and a half and rotated by up to 10 degrees."""
    X, y, _ = datasets.load("mnist", folder)

    def draw(rng: np.random.Generator, count: int) -> Batch:
        rows, angle = rng.integers(len(y), size=count), np.radians(rng.uniform(-10, 10, count))
        dx, dy = rng.uniform(-1.5, 1.5, (2, count)) / 14
        moves = np.stack([np.cos(angle), -np.sin(angle), dx, np.sin(angle), np.cos(angle), dy], axis=1)
        images = torch.from_numpy(X[rows]).float().view(count, 1, 28, 28)
        grid = F.affine_grid(torch.from_numpy(moves).float().view(count, 2, 3), list(images.shape), False)
        return F.grid_sample(images, grid, align_corners=False).view(count, -1).numpy(), y[rows]

    return draw


def mapped(path: Path, source: Callable[[], Source], n_rows: int, dtype: str) -> Batch:
    """A read-only map of `n_rows` drawn rows, and their labels."""
    labels_path = path.with_suffix(".labels.npy")
    if not labels_path.exists():
        draw, rng = source(), np.random.default_rng(1)
        X = np.lib.format.open_memmap(path, "w+", dtype, (n_rows, draw(rng, 1)[0].shape[1]))
        y = np.empty(n_rows, np.int32)
        for start in range(0, n_rows, _BATCH):
            X[start : start + _BATCH], y[start : start + _BATCH] = draw(rng, min(_BATCH, n_rows - start))
        X.flush()
        np.save(labels_path, y)
    return np.load(path, mmap_mode="r"), np.load(labels_path)


def topics(
    n_rows: int, n_columns: int, density: float, n_topics: int, share: float = 0.1
) -> tuple[sparse.csr_array, np.ndarray]:
    """A weighted word from each stretch of the vocabulary; `share` of them follow the row's topic."""
    rng, count = np.random.default_rng(0), round(n_columns * density)
    stretch, y = n_columns // count, rng.integers(n_topics, size=n_rows)
    columns = rng.integers(stretch, size=(n_rows, count), dtype=np.int32)
    favourites = rng.integers(stretch, size=(n_topics, count), dtype=np.int32)
    np.copyto(columns, favourites[y], where=rng.random(columns.shape, np.float32) < share)
    columns += np.arange(count, dtype=np.int32) * stretch
    entries = (
        rng.random(columns.size, np.float32),
        columns.ravel(),
        np.arange(n_rows + 1, dtype=np.int32) * count,
    )
    return sparse.csr_array(entries, (n_rows, n_columns)), y
