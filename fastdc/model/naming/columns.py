"""Which of a matrix's columns mean something to a reader, and what to call them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fastdc.data.blocks import sparsify
from fastdc.data.columns import Group
from fastdc.data.roles import are_positions
from fastdc.data.rows import Rows

_MOST_UNNAMED = 32  # in a wider matrix, "column 213" tells nobody anything
_WIDE = 64  # this many columns that differ only by a number are one vector, such as a picture of 8 × 8
_PROBED_ROWS = 16
_NO_DIGITS = str.maketrans("", "", "0123456789")
_PIXEL = re.compile(r"(pix(el)?|px)?[\d_ .x-]+", re.IGNORECASE)


class Column(NamedTuple):
    place: int
    name: str
    value: str | None = None  # of a category


def are_genes(rows: Rows, groups: Sequence[Group], is_counts: bool) -> bool:
    """Named counts, or anything that looks like expression: wide, never negative and mostly zeros."""
    if not rows.names or groups or all(map(_PIXEL.fullmatch, rows.names)):
        return False
    if is_counts or rows.n_columns < _WIDE:
        return is_counts
    probe = sparsify(rows.spread(_PROBED_ROWS).take())
    return bool((probe.data >= 0).all()) and probe.count_nonzero() < probe.shape[0] * probe.shape[1] / 2


def telling_columns(rows: Rows, groups: Sequence[Group]) -> list[Column]:
    if rows.names is None or are_positions(rows.names):
        count = rows.n_columns if rows.n_columns <= _MOST_UNNAMED else 0
        return [Column(place, f"column {place}") for place in range(count)]
    grouped = {place for group in groups for place in range(group.start, group.stop)}
    stems = {at: name.translate(_NO_DIGITS) for at, name in enumerate(rows.names) if at not in grouped}
    alike = Counter(stems.values())
    numbers = [Column(at, rows.names[at]) for at, stem in stems.items() if alike[stem] < _WIDE]
    return numbers + [
        Column(place, group.name, rows.names[place].removeprefix(f"{group.name}="))
        for group in groups
        if group.kind == "category"
        for place in range(group.start, group.stop)
    ]
