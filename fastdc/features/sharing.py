"""How much each column of a table says about the others."""

import numpy as np
import torch

_ROWS_PER_CELL = 15  # of the table that crosses two columns' bins
_MOST_BINS = 6
_PARTNERS = 96
_SIGNIFICANT = 4.0  # standard errors


def binned(values: np.ndarray) -> np.ndarray:
    """Each number's bin among a few that are about equally full. Ties stay together."""
    n_bins = int(np.clip((len(values) / _ROWS_PER_CELL) ** 0.5, 2, _MOST_BINS))
    kinds, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(kinds) <= n_bins:
        return codes
    return ((counts.cumsum() - counts / 2) * n_bins / len(values)).astype(np.int64)[codes]


def sharing(codes: list[np.ndarray]) -> np.ndarray:
    """From 0 to 1 for each column of category numbers. It is exactly 0 where chance explains it all.

    Two columns share their χ² over the rows, less what chance gives. Unlike a correlation, that sees
    rings and categories. A column's sum over the others is then squashed, as 1 − exp(−sum).
    """
    n, flags = len(codes[0]), [_whitened_flags(column) for column in codes]
    partners = np.unique(np.linspace(0, len(codes) - 1, _PARTNERS).round().astype(int))
    sizes = np.array([block.shape[1] for block in flags])
    own, others = (torch.from_numpy(np.hstack(blocks)) for blocks in (flags, [flags[p] for p in partners]))
    squares = (own.T @ others).square().numpy() / n
    chi_squares = np.add.reduceat(squares, sizes.cumsum() - sizes)
    chi_squares = np.add.reduceat(chi_squares, sizes[partners].cumsum() - sizes[partners], axis=1)
    freedom = np.outer(sizes - 1, sizes[partners] - 1)
    excess = (chi_squares - freedom - _SIGNIFICANT * (np.sqrt(2 * freedom) + 2)).clip(0) / n
    excess[partners, np.arange(len(partners))] = 0
    return -np.expm1(-excess.sum(axis=1))


def _whitened_flags(codes: np.ndarray) -> np.ndarray:
    """Values too rare for χ² to be trusted are pooled with the commonest."""
    counts = np.bincount(codes)
    codes = np.unique(np.where(counts[codes] < 5, counts.argmax(), codes), return_inverse=True)[1]
    shares = np.bincount(codes) / len(codes)
    return ((np.eye(len(shares)) - shares) / np.sqrt(shares)).astype(np.float32)[codes]
