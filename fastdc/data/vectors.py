"""Columns that hold a vector in each cell, as an array, a list, or the text that prints one."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_WRAPPERS = re.compile(r"(np\.\w+|array|tensor)\(|dtype=[\w.]+")
_PUNCTUATION = str.maketrans("[](){},;", " " * 8)
_MIN_BARE = 8  # without brackets, fewer numbers may be a phone's or a date's


def is_enclosed_vector(cell: str) -> bool:
    return cell.rstrip().endswith(("]", ")", "}")) and len(numbers_in(cell)) >= 2


def is_written_vector(cell: str) -> bool:
    return is_enclosed_vector(cell) or len(numbers_in(cell)) >= _MIN_BARE


def numbers_in(cell: Any) -> np.ndarray:
    """The cell's numbers, flattened. There are none in a gap, or in anything but a vector."""
    try:
        if not isinstance(cell, str):
            return np.asarray(cell if np.ndim(cell) else (), np.float64).ravel()
        text = _WRAPPERS.sub("", cell) if "(" in cell else cell
        # An abbreviated vector still counts as one, so that it is refused and not passed over as text.
        return np.array(text.replace("...", "nan").translate(_PUNCTUATION).split(), np.float64)
    except (TypeError, ValueError):
        return np.empty(0)


def stack_vectors(name: str, cells: Sequence[Any], width: int, first_row: int = 0) -> np.ndarray:
    """Shape (cells, width). Messages count rows from `first_row`."""
    is_narrow = all(getattr(cell, "dtype", None) in (np.float32, np.float16) for cell in cells)
    matrix = np.empty((len(cells), width), np.float32 if is_narrow else np.float64)
    for row, cell in enumerate(cells):
        if isinstance(cell, str) and "..." in cell:
            raise ValueError(
                f"column {name!r}, row {first_row + row:,}: the vector was cut short with '...' as it was "
                "printed; save it in full, as a list or in Parquet"
            )
        if len(numbers := numbers_in(cell)) != width:
            raise wrong_length(name, first_row + row, len(numbers), width)
        matrix[row] = numbers
    return matrix


def wrong_length(name: str, row: int, length: int, width: int) -> ValueError:
    return ValueError(f"column {name!r}: row {row:,} has {length} numbers, not {width}")


def element_names(name: str, width: int) -> list[str]:
    return [f"{name}[{position}]" for position in range(width)]


def vector_spans(names: Sequence[str]) -> dict[str, range]:
    """Where `element_names` lie among `names`, by their vector's name."""
    spans = {}
    for start in [start for start, name in enumerate(names) if name.endswith("[0]")]:
        name, stop = names[start].removesuffix("[0]"), start
        while stop < len(names) and names[stop] == f"{name}[{stop - start}]":
            stop += 1
        spans[name] = range(start, stop)
    return spans
