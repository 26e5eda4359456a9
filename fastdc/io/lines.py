"""A .txt file that holds one text a line, and no table."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from fastdc.data import roles
from fastdc.io.delimited import SEPARATORS, open_as_utf8
from fastdc.io.grid import TOP_ROWS
from fastdc.io.source import ROLES, ReadOptions, Source, loose

COLUMN = "text"
_NUMBER = re.compile(r"(?<!\S)[+-]?[\d.,]*\d(?!\S)")


def holds_lines(path: Path, options: ReadOptions) -> bool:
    """Phrases that no separator splits evenly. An option that describes a table rules them out."""
    described = (
        options.separator,
        options.header,
        options.one_hot,
        *(getattr(options, role) for role in ROLES if role != "text"),
    )
    if (
        any(option is not None for option in described)
        or options.columns
        or options.ignore
        or options.transpose
    ):
        return False
    top = [line for line in _read(path, options.encoding, TOP_ROWS) if line.strip()]
    if options.text:
        rows = (row for mark in SEPARATORS for row in csv.reader(top[:1], delimiter=mark))
        return loose(options.text) == COLUMN and not any(loose(c) == COLUMN for row in rows for c in row)
    lower = top[len(top) // 2 :]  # below any title
    has_numbers = all(map(_NUMBER.search, lower))
    splits = [list(csv.reader(lower, delimiter=mark)) for mark in SEPARATORS.strip(" ")]
    for rows in [*splits, *([[line.split() for line in lower]] if has_numbers else [])]:
        if any(width > 1 and 3 * n > 2 * len(rows) for width, n in Counter(map(len, rows)).items()):
            return False
    return not options.model_columns and roles.are_phrases(lower)


def read_lines(path: Path, options: ReadOptions) -> Source:
    """Blank lines are kept, so that rows and lines have the same numbers."""
    texts = np.array(_read(path, options.encoding, None), object)
    source = Source(None, carried={COLUMN: texts}, notes=[f"Reading each line of {path.name} as one text."])
    source.give_roles({"text": COLUMN})
    return source


def _read(path: Path, encoding: str, n_lines: int | None) -> list[str]:
    with open_as_utf8(path, encoding) as stream:
        return [line.rstrip("\n") for line in islice(io.TextIOWrapper(stream, "utf-8-sig"), n_lines)]
