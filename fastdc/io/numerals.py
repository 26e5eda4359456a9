"""Numbers as spreadsheets spell them: decimal commas, grouped digits, currency and per cent signs."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

GAP = r"(?i)^(|-+|\.|\?|[+-]?(nan|inf|infinity)|#?n/?a|null|none|#[a-z/0]+[!?])$"
TRUTH = r"(?i)^(true|false)$"
SURE_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))([eE][+-]?\d+)?")  # unlike 1.234
ZERO_PADDED = r"^0\d+$"
ORNAMENTS = r"[\p{Sc}\p{Zs}%'’]"


def _number(point: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}\p{{Zs}}'’]\d{{3}})+)"
    digits = rf"({whole}([{point}]\d*)?|[{point}]\d+)([eE][+-]?\d+)?"
    return rf"^[+−-]?(\p{{Sc}}\p{{Zs}}?[−-]?)?{digits}(\p{{Zs}}?[\p{{Sc}}%])?$"


NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
ANY_NUMBER = f"{NUMBER['.']}|{NUMBER[',']}"


class Spelling(NamedTuple):
    """How a column's first cells are written."""

    kind: str  # "plain", "formatted", "truth" or "text"
    point: str | None = None  # a cell that is a number only with a decimal point
    comma: str | None = None  # ... only with a decimal comma
    either: str | None = None  # a cell such as 1,234


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Which cells match, ignoring spaces around them. An empty cell is ""."""
    return np.asarray(pc.match_substring_regex(pc.utf8_trim_whitespace(cells.fill_null("")), pattern))


def plain_numbers(cells: pa.Array) -> pa.Array | None:
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def spelling_of(cells: pa.Array) -> Spelling:
    """A column is of numbers if half of its filled cells are, so a stray word cannot make it text."""
    if plain_numbers(cells) is not None:  # the usual case, which wide tables cannot afford to search
        if sure := next(filter(SURE_POINT.fullmatch, cells[:16].drop_null().to_pylist()), None):
            return Spelling("plain", sure)
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return Spelling("plain" if cells.null_count < len(cells) else "text")
    filled = int(np.count_nonzero(~matches(cells, GAP)))
    point, comma = matches(cells, NUMBER["."]), matches(cells, NUMBER[","])
    if 2 * np.count_nonzero(point | comma) < max(filled, 1):
        return Spelling("truth" if 2 * matches(cells, TRUTH).sum() > filled else "text")

    def first(mask: np.ndarray) -> str | None:
        return cells[int(mask.argmax())].as_py() if mask.any() else None

    is_formatted = matches(cells.filter(point | comma), r"[^\d.eE+-]").any()
    return Spelling(
        "formatted" if is_formatted else "plain",
        first(point & ~comma),
        first(comma & ~point),
        first(point & comma & matches(cells, ",")),
    )


def decimal_mark(spellings: Sequence[Spelling], names: Sequence[str]) -> str:
    """The one mark that fits these columns. Where both or neither do, the user must say."""
    point, comma, either = (
        next((f"{cell!r} in column {name!r}" for name, cell in zip(names, cells, strict=True) if cell), None)
        for cells in ([getattr(s, field) for s in spellings] for field in ("point", "comma", "either"))
    )
    if point and comma:
        raise ValueError(f"{point} has a decimal point, but {comma} a decimal comma; give --decimal")
    if either and not (point or comma):
        raise ValueError(
            f"the comma of {either} may mark decimals or thousands; give --decimal , or --decimal ."
        )
    return "," if comma else "."


def number_sql(cell: str, spelling: Spelling, mark: str) -> str:
    """SQL for the number in `cell`, or NULL."""
    if spelling.kind == "truth":
        return f"TRY_CAST(trim({cell}) AS BOOLEAN)::DOUBLE"
    if spelling.kind == "plain" and mark == ".":
        return f"TRY_CAST({cell} AS DOUBLE)"
    ornaments, pattern = (text.replace("'", "''") for text in (ORNAMENTS, NUMBER[mark]))
    bare = f"replace(regexp_replace({cell}, '{ornaments}', '', 'g'), '{',' if mark == '.' else '.'}', '')"
    number = f"TRY_CAST(translate({bare}, '−,', '-.') AS DOUBLE)"
    return f"CASE WHEN regexp_matches(trim({cell}), '{pattern}') THEN {number} END"
