"""Texts as words, and as counts of them."""

import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import count

import numpy as np
from scipy import sparse

# Thai, Lao, Burmese, Khmer, kana and Chinese characters, which are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_ASCII_WORD = re.compile(r"[a-z0-9]+(?:'[a-z]+)*")


def words(text: str) -> list[str]:
    """The words in order and in lower case. A script without spaces gives overlapping pairs of letters."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    word, letter = _patterns()
    found = []
    for unspaced, spaced in word.findall(unicodedata.normalize("NFKC", text).lower().replace("’", "'")):
        letters = letter.findall(unspaced) if unspaced else ()
        found += map(str.__add__, letters, letters[1:]) if len(letters) > 1 else [unspaced or spaced]
    return found


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """A word, and a letter. `\\w` lacks the marks with which Indic and other scripts write their vowels."""
    marks = "".join(c for c in map(chr, range(0x300, 0xFE00)) if unicodedata.category(c).startswith("M"))
    unspaced = rf"(?=[^\W\d])[{_UNSPACED}][{marks}]*"
    spaced = rf"[^\W_{_UNSPACED}][{marks}]*"
    return re.compile(rf"((?:{unspaced})+)|((?:{spaced})+(?:'(?!\d)(?:{spaced})+)*)"), re.compile(unspaced)


def count_words(texts: Iterable[str]) -> tuple[sparse.csr_array, list[str]]:
    """How often each text has each word, and the word of each column."""
    return count_terms(map(words, texts))


def count_terms(rows: Iterable[Iterable[str]]) -> tuple[sparse.csr_array, list[str]]:
    places: dict[str, int] = defaultdict(count().__next__)
    columns, ends = array("i"), [0]
    for terms in rows:
        columns.extend(map(places.__getitem__, terms))
        ends.append(len(columns))
    index = np.int32 if len(columns) < 2**31 else np.int64
    stored = np.ones(len(columns), np.float32), np.asarray(columns, index), np.array(ends, index)
    counts = sparse.csr_array(stored, (len(ends) - 1, len(places)))
    counts.sum_duplicates()
    return counts, list(places)
