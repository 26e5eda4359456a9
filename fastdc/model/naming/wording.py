"""How a column's traits read: in plain words for a name, and in the user's units for the marks."""

import math
import re
from typing import NamedTuple

from fastdc.model.naming.columns import Column

_UNIT = re.compile(r" (\(.{1,8}\)|mm|cm|km|mg|g|kg|lbs?|ml|ms|usd|eur|gbp)$", re.IGNORECASE)
_PLURAL = re.compile(r"[^\W\d_]{2}[^\W\d_aisu]s$")
_NO_QUESTION = re.compile(r"\b(sex|gender|class|type|group|column \d+)$", re.IGNORECASE)  # 1 is no "yes"
_MAX_LOWEST_COUNT = 10  # whole numbers that start higher are measurements


class Band(NamedTuple):
    """The values between two of a column's cuts, of which 0 is -inf, 3 the mean and 6 inf."""

    low: int
    high: int
    word: str
    for_counts: str
    appeal: float  # a plainer word wins a near tie


BANDS = (  # a flag has only the first two
    Band(3, 6, "high", "many", 1.0),
    Band(0, 3, "low", "few", 1.0),
    Band(4, 6, "high", "many", 1.0),
    Band(0, 2, "low", "few", 1.0),
    Band(5, 6, "very high", "very many", 0.9),
    Band(0, 1, "very low", "very few", 0.9),
    Band(2, 4, "medium", "some", 0.8),
)


class Wording(NamedTuple):
    """Of one column."""

    words: list[str]  # for each band
    for_zero: str  # in place of them, where every row has 0
    subject: str  # of the figures
    overall: str
    extent: float | None  # of a number's values

    @classmethod
    def of_flag(cls, column: Column, share: float) -> "Wording":
        name = _plain(column.name)
        if column.value is None:
            yes, no = ("1", "0") if _NO_QUESTION.search(name) else ("yes", "no")
        else:
            yes = "empty" if column.value in ("", "nan", "<NA>") else " ".join(column.value.split())
            no = f"not {yes}"
        return cls([f"{name}: {yes}", f"{name}: {no}"], "", f"{column.name}: {yes} in", f"{share:.0%}", None)

    @classmethod
    def of_number(cls, column: Column, mean: float, low: float, high: float, is_whole: bool) -> "Wording":
        name = _UNIT.sub("", _plain(column.name))
        is_count = is_whole and 0 <= low <= _MAX_LOWEST_COUNT and bool(_PLURAL.search(name))
        words = [f"{band.for_counts if is_count else band.word} {name}" for band in BANDS]
        return cls(words, f"no {name}" * is_count, column.name, _rounded(mean, high - low), high - low)

    def trait(self, band: int, mean: float) -> str:
        return (mean == 0 and self.for_zero) or self.words[band]

    def figures(self, mean: float) -> str:
        own = f"{mean:.0%}" if self.extent is None else _rounded(mean, self.extent)
        return f"{self.subject} {own} (overall {self.overall})"


def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").split())


def _rounded(value: float, extent: float) -> str:
    """Three digits, or more where the column varies little beside its size, as years do."""
    scale = min(abs(value), 10 * extent) or abs(value)
    if not 1e-4 < scale < 1e15:
        return f"{value:.3g}"
    decimals = 2 - math.floor(math.log10(scale))
    return f"{value:,.{decimals}f}" if decimals >= 0 else f"{round(value, decimals):,.0f}"
