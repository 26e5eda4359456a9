"""Which of a table's columns are no features. Frames and files are judged here alike.

A column of numbers is set aside only on plain evidence: a stored index, a counter, or a whole word of its
name together with its values. In doubt it is used, and the user is told.
"""

import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fastdc.data.vectors import is_written_vector, numbers_in

MAX_CATEGORIES = 50
_LONGEST_CATEGORY = 30  # letters
EMBEDDING_WIDTH = 5  # shorter vectors, such as places and colours, are measurements like any others

# The reasons that callers tell apart.
KEYS = ID, INDEX, COUNTER, CODE, TEXT = "an id", "an index", "a counter", "a code", "text"
CATEGORIES, EMPTY = "categories", "empty in the first rows"

ID_WORDS = {"id", "uid", "uuid", "guid", "hash"}
CODE_WORDS = {"sku", "zip", "zipcode", "postcode", "phone", "barcode", "isbn", "ean", "upc", "ssn"}
# These also end the names of measurements (heat index, atomic number), so they need more evidence.
NUMBER_WORDS = {"index", "idx", "key", "no", "nr", "num", "number", "code", "ref", "#"}
THINGS = set(
    "account article author case client cust customer device doc document employee invoice item member movie "  # noqa: SIM905
    "node order paper participant patient person postal product record respondent row sample serial session "
    "shop store student subject ticket transaction user".split()
)
TIME_WORDS = set(
    "at created date datetime day dob dt epoch joined login modified posted published seen signup time "  # noqa: SIM905
    "timestamp ts unix updated when".split()
)
_LINKS = {"per", "by", "to", "since", "until", "before", "after"}  # sales_to_date are sales
_JOINED = re.compile(rf"\b({'|'.join(THINGS | CODE_WORDS)})({'|'.join(ID_WORDS | NUMBER_WORDS)})\b")
_DATE = re.compile(r"\s*(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)")
_NUMERAL = re.compile(r"\s*[+-]?\d*[.,]?\d+([eE][+-]?\d+)?\s*")
_PHRASE = re.compile(r"[^\W\d]{2}\S*\s+\S*[^\W\d]{2}|[\u0e00-\u109f\u1780-\u17ff\u3040-\u9fff]{2}")
_RESULTS = {"cluster", "confidence", "outlier_score"}


class Column(NamedTuple):
    """A column's first rows, without their gaps."""

    name: str
    kind: Literal["number", "vector", "text", "date", "other"]
    values: np.ndarray  # float64 numbers, the vectors' lengths, or objects
    is_index: bool = False
    padded_to: int = 0  # the digits of numbers written with leading zeros

    @property
    def width(self) -> int:
        return int(np.median(self.values)) if self.kind == "vector" and len(self.values) else 1

    @property
    def is_distinct(self) -> bool:
        return len(set(self.values.tolist())) == len(self.values)


def text_column(name: str, cells: Sequence[str]) -> Column:
    """Text may spell out vectors or dates."""
    filled = [cell for cell in cells if cell.strip()]
    first = filled[:50]
    if 2 * sum(map(is_written_vector, first)) > len(first):
        return Column(name, "vector", np.array([len(numbers_in(cell)) for cell in first]))
    is_date = first and all(map(_DATE.match, first))
    return Column(name, "date" if is_date else "text", np.array(filled, object))


def is_free_text(column: Column) -> bool:
    """Phrases that are too varied, or too long, for categories."""
    cells = column.values[:200].tolist()
    if column.kind != "text" or not are_phrases(cells):
        return False
    return _reason(column._replace(name="")) == TEXT or np.median([*map(len, cells)]) > _LONGEST_CATEGORY


def are_phrases(cells: Sequence[str]) -> bool:
    """Whether most have two words, or are in a script without spaces."""
    return 2 * sum(bool(_PHRASE.search(cell[:200])) for cell in cells) > len(cells)


def head_rows(width: int) -> int:
    """How many rows to judge the columns by."""
    return min(max(400_000 // max(width, 1), 500), 20_000)


def are_positions(names: Sequence[str]) -> bool:
    """A frame's default 0, 1, 2, ... count as names only where the other side has them too."""
    return len(names) > 0 and list(names) == [*map(str, range(len(names)))]


def words(name: str) -> list[str]:
    """`CustomerID`, `customer_id` and `customerid` all give customer and id."""
    found = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+|#", name)).lower()
    return _JOINED.sub(r"\1 \2", found).split()


def named_as_id(name: str) -> bool:
    *before, last = words(name) or [""]
    is_numbered = last in NUMBER_WORDS and not (THINGS | CODE_WORDS).isdisjoint(before[-1:])
    return _LINKS.isdisjoint(before) and (last in ID_WORDS or last in CODE_WORDS or is_numbered)


def set_aside(table: Sequence[Column], decided: Collection[int] = ()) -> dict[int, str]:
    """The columns that are no features, each with the reason. Those `decided` already are not judged."""
    has_results = {column.name for column in table} >= _RESULTS
    columns, reasons = {at: column for at, column in enumerate(table) if at not in decided}, {}
    for at, column in columns.items():
        name = re.sub("^(input_)+", "", column.name)
        if has_results and (name in _RESULTS or re.fullmatch(r"level_\d+", name)):
            reasons[at] = "an earlier result"
        elif reason := _reason(column):
            reasons[at] = reason
    left = {at: column for at, column in columns.items() if at not in reasons}
    if any(column.width >= EMBEDDING_WIDTH for column in left.values()):
        return reasons | {at: "beside an embedding" for at, column in left.items() if column.kind != "vector"}
    first, *others = [column.values for column in left.values()] or [np.empty(0)]
    if 0 in left and len(others) > 50 and all(flags.max() <= 1 for flags in others) and _is_whole(first):
        return reasons | ({0: ID} if left[0].is_distinct and len(first) >= 20 else {})  # as Cora is published
    shuffled = [at for at, column in left.items() if column.kind == "number" and _is_dealt_out(column.values)]
    are_ranks = len(shuffled) > 2 or (len(shuffled) == len(left) and not decided)
    return reasons if are_ranks else reasons | dict.fromkeys(shuffled, COUNTER)


def check_text(table: Sequence[Column], reasons: dict[int, str], advice: str) -> None:
    """One stray word makes a typed column text, and that must not pass for a reason to leave it out."""
    if any(column.width >= EMBEDDING_WIDTH for column in table):
        return
    for column in [table[at] for at, reason in reasons.items() if reason in (TEXT, CATEGORIES)]:
        stray = [cell for cell in column.values if not _NUMERAL.fullmatch(cell)]
        if 2 * len(stray) < len(column.values) and (stray or not all(map(str.isdigit, column.values))):
            cause = f"holds {stray[0][:40]!r} among its numbers" if stray else "holds numbers as text"
            raise ValueError(f"column {column.name!r} {cause}; {advice}")


def doubtful(features: Sequence[Column]) -> list[str]:
    """The names of features that resemble an id or a time. Where most do, that is how the data looks."""
    names = [repr(column.name) for column in features if _is_doubtful(column)]
    return [] if len(names) > max(3, len(features) // 2) else names


def _is_doubtful(column: Column) -> bool:
    values = column.values
    if column.kind != "number" or not _is_whole(values) or values.max() <= 1:
        return False
    *before, last = words(column.name) or [""]
    is_named = last in ID_WORDS | CODE_WORDS | NUMBER_WORDS or (last in THINGS and not before)
    is_long = values.min() >= 1e5 and len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
    is_rising = len(values) >= 20 and bool(np.all(np.diff(values) > 0))
    return is_named or column.padded_to > 2 or is_rising or _is_epoch(values) or is_long


def _reason(column: Column) -> str | None:
    values = column.values
    if len(values) == 0:
        return EMPTY
    if column.is_index or re.fullmatch(r"Unnamed: 0(\.\d+)?", column.name):
        return INDEX
    if column.kind == "number":
        return _number_reason(column)
    if column.kind == "vector":
        return None if 2 * np.sum(values == column.width) > len(values) else "lists of differing lengths"
    if column.kind == "text":
        kinds = len(set(values))
        is_few = kinds <= MAX_CATEGORIES and (kinds < len(values) or kinds == 1)
        return ID if named_as_id(column.name) else CATEGORIES if is_few else TEXT
    return "dates" if column.kind == "date" else "not numbers"


def _number_reason(column: Column) -> str | None:
    values, name = column.values, words(column.name) or [""]
    low, high, is_plain = values.min(), values.max(), _LINKS.isdisjoint(name[:-1])
    is_time = is_plain and not TIME_WORDS.isdisjoint(name)
    if is_time and _is_epoch(values):
        return "epoch times"
    if is_plain and {"date", "datetime"}.intersection(name) and low > 20_000 and high < 60_000:
        return "dates"  # Excel counts days from 1900
    if not _is_whole(values):
        return None
    if low >= 19e6 and high < 21e6:  # as in 20240131
        months, days = values // 100 % 100, values % 100
        is_valid = np.all((months >= 1) & (months <= 12) & (days >= 1) & (days <= 31))
        if is_valid and (is_time or len(np.unique(values)) >= 8):
            return "dates"
    steps = np.diff(values)
    if named_as_id(column.name):  # but has_id is a flag, and phone may count calls
        is_code = low >= 100 or column.padded_to or (len(values) >= 8 and np.all(steps > 0))
        if is_code if name[-1] in CODE_WORDS else (high > 1 or len(name) == 1):
            return ID
    if len(values) >= 8 and np.all(steps == 1):
        return COUNTER
    if column.padded_to > 4 or (column.padded_to > 2 and (column.is_distinct or name[-1] in THINGS)):
        return CODE
    is_hinted = name[0] in ID_WORDS or name[-1] in NUMBER_WORDS or (len(name) == 1 and name[0] in THINGS)
    if is_plain and is_hinted:
        counts_up = high - low >= 8 and np.all((steps == 0) | (steps == 1))
        is_key = column.is_distinct and (name[-1] != "index" or len(name) == 1)
        return ID if counts_up or is_key or (name[0] in ID_WORDS and low >= 100) else None
    return None


def _is_whole(values: np.ndarray) -> bool:
    return len(values) > 0 and bool(np.all(values == values.round()))


def _is_epoch(values: np.ndarray) -> bool:
    """From 1989 to 2049, in seconds to nanoseconds."""
    low, high = values.min(), values.max()
    return any(low >= 6e8 * unit and high <= 2.5e9 * unit for unit in (1, 1e3, 1e6, 1e9))


def _is_dealt_out(values: np.ndarray) -> bool:
    """A counter, shuffled or with rows missing. As with birthdays, measurements this dense would repeat."""
    n = len(values)
    return _is_whole(values) and n * n > 24 * (np.ptp(values) + 1) and len(np.unique(values)) == n
