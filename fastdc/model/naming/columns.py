"""Which of a matrix's columns mean something to a reader, and what to call them."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fastdc.data.blocks import Block
from fastdc.data.columns import Group
from fastdc.data.roles import are_positions
from fastdc.data.rows import Rows

_MOST_UNNAMED = 32  # in a wider matrix, "column 213" tells nobody anything
_WIDE = 64  # this many columns that differ only by a number are one vector, such as a picture of 8 × 8
_PROBED_ROWS = 16
_NO_DIGITS = str.maketrans("", "", "0123456789")
_NUMBERED = re.compile(r"(pix\w*|px|dim\w*|emb\w*|feat\w*|col\w*|var|[efvx])?[\d_ .x-]*\d", re.IGNORECASE)
_MOST_MEASURES = 1000  # a wider matrix is described by its highest columns, as genes are


class Column(NamedTuple):
    place: int
    name: str
    value: str | None = None  # of a category


def are_words(rows: Rows, groups: Sequence[Group], is_words: bool) -> bool:
    """Ticks beside categories are weighted as words too, but read better as a table."""
    return is_words and not groups and not _are_only_numbered(rows.names or ())


def are_genes(rows: Rows, groups: Sequence[Group], is_counts: bool) -> bool:
    """Named counts, or what looks like expression: wide, never negative and mostly zeros; or very wide."""
    if not rows.names or groups or are_positions(rows.names):
        return False
    if is_counts or rows.n_columns < _WIDE or _are_only_numbered(rows.names):
        return is_counts
    probe = rows.spread(_PROBED_ROWS).take()
    return is_sparse_and_positive(probe) or len(telling_columns(rows, ())) > _MOST_MEASURES


def is_sparse_and_positive(block: Block) -> bool:
    return bool(block.min() >= 0 and block.count_nonzero() < block.shape[0] * block.shape[1] / 2)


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


def _are_only_numbered(names: Sequence[str]) -> bool:
    return all(map(_NUMBERED.fullmatch, names))
