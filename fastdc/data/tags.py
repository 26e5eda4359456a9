"""A name for each row beside its values: its batch, or its known class."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

_COUNTED_AT_ONCE = 1 << 20
_GAPS = {"", "nan", "<NA>", "None"}
_UNKNOWN_CLASSES = {"", "nan", "<na>", "na", "n/a", "null", "-1"}


class Tags(NamedTuple):
    names: list[str]
    codes: np.ndarray  # each row's place in `names`, or -1

    def texts(self, index: slice = slice(None)) -> np.ndarray:
        return np.array([*self.names, ""], object)[self.codes[index]]

    def subset(self, index: np.ndarray | slice) -> "Tags":
        """Without the names that none of these rows has."""
        used, codes = np.unique(np.append(-1, self.codes[index]), return_inverse=True)
        return Tags([self.names[code] for code in used[1:]], (codes[1:] - 1).astype(np.int32))


def read_batches(values: Any, n_rows: int) -> Tags:
    """One name or number stands for the batch of every row."""
    if isinstance(values, str | Real):
        values = np.broadcast_to(np.array(values), n_rows)
    batches = _read(values, n_rows, "batch", lambda text: None if text in _GAPS else text)
    if (batches.codes < 0).any():
        raise ValueError(f"batch has no value at row {batches.codes.argmin()}; give every row a batch")
    return batches


def read_seeds(values: Any, n_rows: int) -> Tags:
    """Classes that differ only in letter case are one."""
    return _read(
        values, n_rows, "seeds", lambda text: None if text.lower() in _UNKNOWN_CLASSES else text.lower()
    )


def count_each(codes: np.ndarray, length: int = 0) -> np.ndarray:
    """`np.bincount`, which would first copy all the codes to 64 bits."""
    counts = np.zeros(max(int(codes.max(initial=-1)) + 1, length), np.int64)
    for block in np.array_split(codes, len(codes) // _COUNTED_AT_ONCE + 1):
        counts += np.bincount(block, minlength=len(counts))
    return counts


def spread_within(codes: np.ndarray, quotas: np.ndarray) -> np.ndarray:
    """In order, the numbers of evenly spaced rows of each code: as many as its quota, or all that it has."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes, minlength=len(quotas))
    quotas = np.minimum(quotas, sizes)
    owners = np.repeat(np.arange(len(sizes)), quotas)
    ranks = np.arange(len(owners)) - (quotas.cumsum() - quotas)[owners]
    return np.sort(order[(sizes.cumsum() - sizes)[owners] + ranks * sizes[owners] // quotas[owners]])


def _read(values: Any, n_rows: int, what: str, key_of: Callable[[str], str | None]) -> Tags:
    """The names are sorted, numbers first."""
    cells = np.array(values, object) if isinstance(values, list | tuple) else np.asarray(values)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        found = f"{len(cells):,}" if cells.ndim == 1 else f"a {type(values).__name__} of shape {cells.shape}"
        raise ValueError(f"{what} must have one value for each of the {n_rows:,} rows, got {found}")
    kinds: Any
    places: np.ndarray
    if cells.dtype == object:
        kinds = {}
        places = np.fromiter((kinds.setdefault(_text(cell), len(kinds)) for cell in cells.ravel()), np.int32)
    else:
        kinds, places = np.unique(cells.ravel(), return_inverse=True)
    texts, spellings = list(map(_text, kinds)), dict[str, str]()
    for text in sorted(texts, key=lambda text: (not text.isdecimal(), text.isdecimal() * len(text), text)):
        if (key := key_of(text)) is not None:
            spellings.setdefault(key, text)
    codes = {key: code for code, key in enumerate(spellings)}
    return Tags(
        [*spellings.values()], np.array([codes.get(key_of(t) or "", -1) for t in texts], np.int32)[places]
    )


def _text(cell: Any) -> str:
    """A column with gaps turns 1 into 1.0."""
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell).strip()
