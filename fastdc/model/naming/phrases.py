"""Key phrases: the words that mark a cluster of texts, joined where they usually stand together."""

from collections.abc import Iterator, Sequence
from itertools import chain, count, pairwise
from os.path import commonprefix
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastdc.data.blocks import sparsify
from fastdc.data.rows import Rows
from fastdc.features.text import words
from fastdc.model.naming.clusters import FEWEST_HOLDERS, Clusters, Description, Sample, summing

_SAMPLED_TEXTS = 20_000
_SAMPLED_WORDS = 400_000
_CHARACTERS_PER_WORD = 6
_CHARACTERS_READ = 2000  # of each text
_WORDS_IN_NAME = 4
_WORDS_IN_MARKS = 12
_MIN_SCORE = 0.15  # of a word in a name, as a share of the best word's
_MIN_TOGETHER = 0.4  # the share of the rarer word's texts in which two words of a phrase are neighbours
_STEM = 4  # letters
# In any language the score passes over words that all clusters use. These mark a style, but never a topic.
_FILLERS = frozenset(
    """a about after all also am an and any are as at be because been being but by can could d did didn do
    does doesn don for from get got had has hasn have haven he her here him his how i if im in into is isn it
    its just know let like ll m may me might my need of on or our please re s she should so some t tell than
    that the their them then there these they this those to us ve want was wasn we were what whats when where
    which who why will with would you your""".split()  # noqa: SIM905
)


class Bag(NamedTuple):
    """The words of a sample's distinct texts."""

    vocabulary: Sequence[str]
    present: sparse.csr_array  # (texts, words), ones
    cells: np.ndarray
    neighbors: sparse.csr_array  # (texts, pairs), ones
    pairs: dict[tuple[str, str], int]

    @classmethod
    def of(cls, texts: Sequence[Sequence[str]], cells: np.ndarray) -> "Bag":
        vocabulary, present = _presence(texts)
        pairs, neighbors = _presence([list(pairwise(text)) for text in texts])
        return cls(list(vocabulary), present, cells, neighbors, pairs)


def describe_texts(texts: Sequence[str], clusters: Clusters) -> list[list[Description]]:
    def read(sample: Sample) -> list[str]:
        return [texts[row][:_CHARACTERS_READ] for row in sample.rows.tolist()]

    length = np.mean([len(text) for text in read(clusters.sample(0))]) / _CHARACTERS_PER_WORD
    sample = clusters.sample(min(_SAMPLED_TEXTS, int(_SAMPLED_WORDS / (1 + length))))
    distinct = dict(zip((tuple(words(text)) for text in read(sample)), sample.cells.tolist(), strict=True))
    return describe_bag(Bag.of(list(distinct), np.array([*distinct.values()])), sample.weights, clusters)


def describe_word_counts(rows: Rows, clusters: Clusters) -> list[list[Description]]:
    assert rows.names is not None
    sample = clusters.sample(min(_SAMPLED_TEXTS, _SAMPLED_WORDS // rows.numbers_per_row))
    present = (sparsify(rows.take(sample.rows)) > 0).astype(np.float64)
    distinct = np.unique(present @ np.random.default_rng(0).random(rows.n_columns), return_index=True)[1]
    bag = Bag(rows.names, present[distinct], sample.cells[distinct], sparse.csr_array((len(distinct), 0)), {})
    return describe_bag(bag, sample.weights, clusters)


def describe_bag(
    bag: Bag, weights: np.ndarray, clusters: Clusters, min_gap: float = 0.0
) -> list[list[Description]]:
    """A word's share of a cluster's texts must pass its share of the others by `min_gap`."""
    by_cell = summing(bag.cells, len(weights), np.ones(len(bag.cells)))
    holders, together, n_texts = by_cell @ bag.present, by_cell @ bag.neighbors, np.diff(by_cell.indptr)
    is_topical = np.array([_is_topical(word) for word in bag.vocabulary], bool)
    described = []
    for level in clusters.levels:
        merging = level.merging(weights)
        counts, joint, sizes = merging @ holders, merging @ together, merging @ n_texts
        seen, seen_joint = merging.sign() @ holders, merging.sign() @ together
        for matrix in (counts, joint, seen, seen_joint):
            matrix.sort_indices()
        joint.data *= seen_joint.data >= FEWEST_HOLDERS
        own = np.repeat(sizes, np.diff(counts.indptr))
        shares = counts.data / own
        elsewhere = (counts.sum(axis=0)[counts.indices] - counts.data + 1) / (sizes.sum() - own + 2)
        scores = shares * np.log(shares / elsewhere) * is_topical[counts.indices]
        scores *= (seen.data >= FEWEST_HOLDERS) & (shares - elsewhere > min_gap)
        found = []
        for cluster, (start, stop) in enumerate(pairwise(counts.indptr)):
            best = start + np.argsort(-scores[start:stop], kind="stable")[: 2 * _WORDS_IN_MARKS]
            keys = [
                Key(bag.vocabulary[counts.indices[at]], scores[at], counts.data[at])
                for at in best[scores[best] > 0]
            ]
            span = slice(*joint.indptr[cluster : cluster + 2])
            links = dict(zip(joint.indices[span].tolist(), joint.data[span].tolist(), strict=True))
            found.append(_description(_one_of_each_stem(keys)[:_WORDS_IN_MARKS], bag.pairs, links))
        described.append(found)
    return described


class Key(NamedTuple):
    word: str
    score: float
    count: float


def _description(keys: list[Key], pairs: dict[tuple[str, str], int], links: dict[int, float]) -> Description:
    strengths = {
        (left.word, right.word): links.get(pairs.get((left.word, right.word), -1), 0)
        / min(left.count, right.count)
        for left in keys
        for right in keys
    }
    joins = sorted(
        (pair for pair in strengths if strengths[pair] >= _MIN_TOGETHER), key=strengths.__getitem__
    )
    ranked = [key.word for key in keys]
    n_strong = sum(key.score >= _MIN_SCORE * keys[0].score for key in keys)
    return Description(
        _names(ranked, min(n_strong, _WORDS_IN_NAME), joins[::-1]), _joined(ranked, joins[::-1])
    )


def _names(ranked: list[str], count: int, joins: list[tuple[str, str]]) -> Iterator[str]:
    while count and len(" ".join(ranked[:count]).split()) > _WORDS_IN_NAME:  # a column may hold a phrase
        count -= 1
    head = ranked[: min(count, _WORDS_IN_NAME - 1)]
    offers = (
        _joined(chosen, joins) for chosen in (ranked[:count], *([*head, last] for last in ranked[count:]))
    )
    return (name for name in offers if len(name.split()) <= _WORDS_IN_NAME)


def _joined(chosen: list[str], joins: list[tuple[str, str]]) -> str:
    """The words as phrases, with the strongest joins made first, in the order of each phrase's best word."""
    phrases = {word: (word,) for word in chosen}
    for left, right in joins:
        first, second = phrases.get(left, ()), phrases.get(right, ())
        if first != second and first[-1:] + second[:1] == (left, right):
            phrases.update(dict.fromkeys(first + second, first + second))
    return ", ".join(map(" ".join, dict.fromkeys(phrases.values())))


def _one_of_each_stem(keys: list[Key]) -> list[Key]:
    """Without "cards" after "card", or "charging" after "charged"."""
    kept: list[Key] = []
    for key in keys:
        if not any(_share_stem(key.word, other.word) for other in kept):
            kept.append(key)
    return kept


def _share_stem(word: str, other: str) -> bool:
    if word[:3] != other[:3]:
        return False
    return (
        len(commonprefix([word, other])) >= max(_STEM, min(len(word), len(other)) - 2)
        or other + "s" == word
        or word + "s" == other
    )


def _is_topical(word: str) -> bool:
    return word not in _FILLERS and any(map(str.isalpha, word))


def _presence(texts):  # type: ignore
    numbers = dict(zip(dict.fromkeys(chain.from_iterable(texts)), count()))
    columns = np.fromiter(map(numbers.__getitem__, chain.from_iterable(texts)), np.int64)
    ends = np.cumsum([0, *map(len, texts)])
    matrix = sparse.csr_array((np.ones(len(columns)), columns, ends), (len(texts), len(numbers)))
    matrix.sum_duplicates()
    return numbers, matrix.sign()
