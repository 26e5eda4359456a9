"""The encoder that needs no network: weighted counts of words, and of pieces of words.

Pieces let `refund` match `refunds` and `refunded` in any language, without a stemmer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from fastdc.features.text import count_terms
from fastdc.runtime.state_file import storable

_MAX_TERMS = 30_000
_PIECE_LETTERS = 4
_LONGEST_WORD = 40  # longer ones are hashes and encoded files
# At the usual power of 1, words such as "the" and "how" take the leading components of short texts.
_RARITY_POWER = 1.5


@storable
@dataclass(frozen=True)
class Terms:
    """The commonest terms that at least two rows have."""

    names: list[str]  # sorted, because the order in which they came would spell out rows
    weights: np.ndarray

    @classmethod
    def fit(cls, counts: sparse.csr_array, found: Sequence[str]) -> Self:
        n_rows = np.bincount(counts.indices, minlength=len(found))
        commonest = np.argsort(-n_rows, kind="stable")[:_MAX_TERMS]
        kept = sorted(commonest[n_rows[commonest] > 1].tolist(), key=found.__getitem__)
        rarities = np.log((counts.shape[0] + 1) / n_rows[kept])
        return cls([found[at] for at in kept], (rarities**_RARITY_POWER).astype(np.float32))

    def apply(self, counts: sparse.csr_array, found: Sequence[str]) -> sparse.csr_array:
        """Rows of length 1, or empty ones."""
        places, absent = {name: at for at, name in enumerate(found)}, len(found)
        counts = sparse.csr_array((counts.data, counts.indices, counts.indptr), (counts.shape[0], absent + 1))
        rows = counts[:, [places.get(name, absent) for name in self.names]]
        rows.sort_indices()
        rows.data = np.log1p(rows.data) * self.weights[rows.indices]
        rows.data /= np.repeat(np.sqrt(rows.power(2).sum(axis=1)), np.diff(rows.indptr))
        return rows


Counts = tuple[sparse.csr_array, list[str]]  # of each term in each row, and the terms


def with_pieces(counts: sparse.csr_array, words: list[str]) -> list[Counts]:
    """The counts of words, and those of their pieces."""
    pieces_of_words, pieces = count_terms(map(_pieces, words))
    return [(counts, words), (counts @ pieces_of_words, pieces)]


def weighted(vocabulary: Sequence[Terms], tallies: Sequence[Counts]) -> sparse.csr_array:
    parts = [terms.apply(*counts) for terms, counts in zip(vocabulary, tallies, strict=True)]
    return sparse.hstack(parts, format="csr")


def _pieces(word: str) -> list[str]:
    spaced = f" {word[:_LONGEST_WORD]} "
    return [spaced[at : at + _PIECE_LETTERS] for at in range(max(len(spaced) - _PIECE_LETTERS + 1, 1))]
