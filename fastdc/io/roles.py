"""Which columns of a table to cluster on, and which only to carry to the output."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from fastdc.io.source import ReadOptions, find_columns, loose

MAX_CATEGORIES = 32
ID_WORDS = {"id", "uid", "uuid", "guid", "sku", "zip", "zipcode", "postcode", "phone", "barcode"}
# These also end the names of measurements (heat index, atomic number), so the values must be distinct too.
COUNTER_WORDS = {"index", "idx", "row", "key", "no", "nr", "num", "number", "code", "unnamed"}
TIME_WORDS = {"date", "datetime", "timestamp"}


@dataclass
class Roles:
    numbers: list[int] = field(default_factory=list)  # scalars and lists
    categories: list[int] = field(default_factory=list)
    carried: dict[int, str] = field(default_factory=dict)  # with the reason
    id: int | None = None
    labels: int | None = None


def is_number(kind: pa.DataType) -> bool:
    types = pa.types
    return (
        types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) or types.is_decimal(kind)
    )


def is_vector(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and is_number(kind.value_type)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def assign_roles(
    names: Sequence[str], head: Sequence[pa.Array], unnamed: Collection[int], options: ReadOptions
) -> Roles:
    """The user's choices and a model's columns come first; the rest is judged from the first rows."""
    roles = Roles()
    reasons = _reasons_to_carry(names, head, unnamed, options.transpose)
    given = dict.fromkeys(find_columns(options.ignore, names, "--ignore"), "--ignore")
    if options.labels:
        roles.labels = find_columns([options.labels], names, "--labels")[0]
        given[roles.labels] = "--labels"
    if options.id:
        roles.id = find_columns([options.id], names, "--id")[0]
        given[roles.id] = "--id"
    chosen = find_columns(options.columns, names, "--columns")
    roles.categories = find_columns(options.one_hot or (), names, "--one-hot")
    for column in given.keys() & {*chosen, *roles.categories}:
        raise ValueError(
            f"column {names[column]!r} is given to {given[column]}, so it cannot be clustered on"
        )
    if options.one_hot is not None and not options.one_hot:
        candidates = chosen or [column for column in reasons if column not in given]
        roles.categories = [c for c in candidates if reasons.get(c) == "categories"]
    if options.model_columns:
        # The numbers of a list column are called name[0], name[1], ...
        known = {*options.model_columns, *(name.removesuffix("[0]") for name in options.model_columns)}
        chosen = [column for column, name in enumerate(names) if name in known and column not in given]
    elif not chosen:
        chosen = [column for column in range(len(names)) if column not in reasons and column not in given]
        if vectors := [column for column in chosen if is_vector(head[column].type)]:
            reasons |= {column: "beside an embedding" for column in chosen if column not in vectors}
            chosen = vectors
    encoded = set(roles.categories)
    roles.numbers = [column for column in chosen if column not in encoded]
    used = set(roles.numbers)
    roles.carried = {
        column: "--one-hot" if column in encoded else reason
        for column, reason in sorted((reasons | given).items())
        if column not in used and not (reason == "empty" and column in unnamed)
    }
    if roles.id is None:
        distinct = [
            c for c, reason in roles.carried.items() if reason in ("id", "text") and _distinct(head[c])
        ]
        roles.id = min(distinct, key=lambda c: (not _named_as_id(names[c]), c in unnamed), default=None)
    if roles.id is None and options.transpose:
        roles.id = next(iter(roles.carried), None)  # gene symbols repeat
    return roles


def _reasons_to_carry(
    names: Sequence[str], head: Sequence[pa.Array], unnamed: Collection[int], is_transposed: bool
) -> dict[int, str]:
    reasons, suspects, n_numeric = {}, {}, 0
    # A first column is likely an id if it alone has no name, or if it is unlike a wide table's others.
    is_wide = len(head) > 50 and len(head[0]) >= 20 and not any(map(_is_key_like, head[1:4]))
    leads = is_wide or (0 in unnamed and len(unnamed) < len(names))
    for column, (name, cells) in enumerate(zip(names, head, strict=True)):
        if cells.null_count == len(cells):
            reasons[column] = "empty"
        elif pa.types.is_temporal(cells.type):
            reasons[column] = "dates"
        elif is_text(cells.type):
            kinds = len(cells.drop_null().unique())
            is_few = kinds <= min(MAX_CATEGORIES, len(cells) // 2) and not _named_as_id(name)
            reasons[column] = "dates" if _is_dates(cells) else "categories" if is_few else "text"
        elif not is_number(cells.type):
            if not is_vector(cells.type):
                reasons[column] = "not numbers"
        elif column == 0 or not is_transposed:  # transposed, the other columns are samples
            values = np.asarray(cells.drop_null().cast(pa.float64(), safe=False))
            values = values[np.isfinite(values)]
            n_numeric += 1
            if _is_named_id(name, values) or (name.startswith("__index_level_") and column in unnamed):
                reasons[column] = "id"
            elif TIME_WORDS.intersection(_words(name)) and np.all(values > 10_000):  # Excel counts days
                reasons[column] = "dates"
            elif reason := _suspicion(values, column == 0, column == 0 and leads):
                suspects[column] = reason
    # Where nearly every column looks like an id or a time, that is just how the measurements look.
    if len(suspects) > 3 and len(suspects) > n_numeric * 3 / 4:
        return reasons
    return reasons | suspects


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _named_as_id(name: str) -> bool:
    words = _words(name)
    return bool(ID_WORDS.intersection(words[:1] + words[-1:]))


def _distinct(cells: pa.Array) -> bool:
    return len(cells.unique()) == len(cells)


def _is_key_like(cells: pa.Array) -> bool:
    """Whether a column holds whole numbers that seldom repeat."""
    if not is_number(cells.type):
        return False
    values = np.asarray(cells.drop_null().cast(pa.float64(), safe=False))
    return bool(np.all(values == values.round())) and 2 * len(np.unique(values)) > len(values)


def _is_dates(cells: pa.Array) -> bool:
    first = cells.drop_null()[:20].to_pylist()
    return all(re.match(r"\s*(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?:\d\d)", cell) for cell in first)


def _is_named_id(name: str, values: np.ndarray) -> bool:
    if np.any(values != values.round()):
        return False
    is_counter = COUNTER_WORDS.intersection(_words(name)[-1:]) or loose(name).endswith(("id", "#"))
    return _named_as_id(name) or (bool(is_counter) and len(np.unique(values)) == len(values))


def _suspicion(values: np.ndarray, is_first: bool, leads: bool) -> str | None:
    """Why these numbers are no measurement, going by the values alone."""
    n = len(values)
    if n < 3:
        return None
    low, high = values.min(), values.max()
    passes = high - low > 1e-7 * low or np.all(np.diff(values) >= 0)  # unlike noise around a large offset
    if passes and any(low >= 6e8 * unit and high <= 2.5e9 * unit for unit in (1, 1e3, 1e6, 1e9)):
        return "epoch times"  # 1989 to 2049, in seconds to nanoseconds
    if low < 0 or np.any(values != values.round()):
        return None
    if low >= 19e6 and high < 21e6 and np.all((values // 100 % 100 <= 12) & (values % 100 <= 31)):
        return "dates"  # as in 20240131
    if high > 2**53:  # hashes, which float64 cannot tell apart
        return "id"
    if high - low + 1 < n or len(np.unique(values)) < n:
        return None
    # As with birthdays, n measurements in so narrow a range would have repeated about this often.
    expected_repeats = n * n / (2 * (high - low + 1))
    digits = len(f"{low:.0f}")
    is_code = n >= 20 and digits == len(f"{high:.0f}") and digits >= (6 if is_first else 8)
    is_rising = n >= (8 if is_first else 20) and np.all(np.diff(values) == 1)
    is_leading = leads or (is_first and n >= 20 and np.all(np.diff(values) > 0))
    return "id" if expected_repeats > 12 or is_code or is_rising or is_leading else None
