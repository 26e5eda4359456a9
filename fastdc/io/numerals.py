"""Numbers as spreadsheets spell them: decimal commas, grouped digits, currency and per cent signs."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

GAP = r"(?i)^(|-+|\.|\?|[+-]?(nan|inf|infinity)|#?n/?a|null|none|#[a-z/0]+[!?])$"
TRUTH = r"(?i)^(true|false)$"
SURE_POINT = re.compile(r"-?(0\.\d+|\d+\.(\d\d?|\d{4,}))([eE][+-]?\d+)?")  # unlike 1.234


def _number(point: str, group: str) -> str:
    lakhs = rf"[1-9]\d?([{group}]\d\d)+[{group}]\d{{3}}"
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}\p{{Zs}}'’]\d{{3}})+|{lakhs})"
    digits = rf"({whole}([{point}]\d*)?|[{point}]\d+)([eE][+-]?\d+)?"
    amount = rf"(\p{{Sc}}\p{{Zs}}?)?{digits}(\p{{Zs}}?[\p{{Sc}}%])?"
    return rf"^([+−-]?{amount}|\p{{Sc}}\p{{Zs}}?[−-]{digits}|\({amount}\))$"  # accountants write -5 as (5)


NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
ANY_NUMBER = f"{NUMBER['.']}|{NUMBER[',']}"


class Spelling(NamedTuple):
    """How a column's first cells are written."""

    kind: str  # "number", "truth" or "text"
    point: str | None = None  # a cell that is a number only with a decimal point
    comma: str | None = None  # ... only with a decimal comma
    either: str | None = None  # a cell such as 1,234, whose mark may as well group thousands


def matches(cells: pa.Array | list[str], pattern: str) -> np.ndarray:
    """Which cells match, ignoring spaces around them. An empty cell is ""."""
    cells = pa.array(cells, pa.string()) if isinstance(cells, list) else cells
    return np.asarray(pc.match_substring_regex(pc.utf8_trim_whitespace(cells.fill_null("")), pattern))


def spelling_of(cells: pa.Array, separator: str | None = None) -> Spelling:
    """A column is of numbers if half of its filled cells are, so a stray word cannot make it text."""
    if _plain_numbers(cells) is not None:  # the usual case, which wide tables cannot afford to search
        if sure := next(filter(SURE_POINT.fullmatch, cells[:16].drop_null().to_pylist()), None):
            return Spelling("number", sure)
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return Spelling("number")
    filled = int(np.count_nonzero(~matches(cells, GAP)))
    point, comma = matches(cells, NUMBER["."]), matches(cells, NUMBER[","])
    if 2 * np.count_nonzero(point | comma) < max(filled, 1):
        return Spelling("truth" if 2 * matches(cells, TRUTH).sum() > filled else "text")

    def first(mask: np.ndarray) -> str | None:
        return cells[int(mask.argmax())].as_py() if mask.any() else None

    # 1.234 is taken at its word, unless semicolons suggest decimal commas or its column also has 987.
    is_suspect = separator == ";" or matches(cells, r"^\D*[1-9]\d{0,2}\D*$").any()
    either = point & comma & matches(cells, "[.,]" if is_suspect else ",")
    return Spelling("number", first(point & ~comma), first(comma & ~point), first(either))


def decimal_mark(spellings: Mapping[str, Spelling], usual: str | None = None) -> str | None:
    """The one mark that these columns show, or else `usual`. Where it matters and is unclear, we ask."""
    point, comma, either = (
        next((f"{s[field]!r} in column {name!r}" for name, s in spellings.items() if s[field]), None)
        for field in (1, 2, 3)
    )
    if point and comma:
        raise ValueError(f"{point} has a decimal point, but {comma} a decimal comma; give --decimal")
    if either and not (point or comma or usual):
        raise ValueError(f"the mark of {either} may be for decimals or thousands; give --decimal , or .")
    return "," if comma else "." if point else usual


def to_numbers(cells: pa.Array, mark: str | None, kind: str = "number") -> pa.Array:
    """float64, with null where a cell is no number."""
    plain = pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".") if mark == "," else cells
    if (numbers := _plain_numbers(plain)) is not None:
        return numbers
    text = pc.utf8_trim_whitespace(cells)
    if kind == "truth":
        return pc.bit_wise_and(pc.index_in(pc.utf8_lower(text), pa.array(["false", "true", "0", "1"])), 1)
    text = pc.if_else(pc.match_substring_regex(text, NUMBER[mark or "."]), text, None)
    text = pc.replace_substring_regex(text, rf"^\+|[\p{{Sc}}\p{{Zs}}%'’){'.' if mark == ',' else ','}]", "")
    for written, meant in ("−-", "(-", ",."):
        text = pc.replace_substring(text, written, meant)
    return text.cast(pa.float64())


def _plain_numbers(cells: pa.Array) -> pa.Array | None:
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
