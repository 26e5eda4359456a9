"""The words that mark a cluster of texts: common in it, and rare elsewhere."""

from collections.abc import Iterator, Sequence
from itertools import chain, count, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastdc.data.blocks import sparsify
from fastdc.data.rows import Rows
from fastdc.features.text import words
from fastdc.model.naming.clusters import FEWEST_HOLDERS, Clusters, Description, Sample, summing
from fastdc.model.naming.phrases import Keys

_SAMPLED_TEXTS = 30_000
_SAMPLED_WORDS = 300_000
_CHARACTERS_PER_WORD = 6
_CHARACTERS_READ = 2000  # of each text
_KEYS = 16
_MIN_LIFT = 1.5  # how much commoner a key word is in its cluster; words such as "the" fail in any language
# These English words can pass that test by marking a way of asking, but they never name a topic.
_FILLERS = frozenset(
    """a about after all also am an and any are aren as at be because been before being but by can could did
    didn do does doesn don for from get got had has hasn have haven he her here him his i if im in into is isn
    it its just know let like may me might my need of on or our please she should so some tell than that the
    their them then there these they this those to too us very want was wasn we were what whats which will
    with won't would your""".split()  # noqa: SIM905
)


class Bag(NamedTuple):
    """The words of a sample's distinct texts."""

    vocabulary: Sequence[str]
    cells: np.ndarray
    present: sparse.csr_array  # (texts, words), ones
    pairs: np.ndarray  # sorted numbers for pairs of neighbours: left word × vocabulary size + right word
    has_pair: sparse.csr_array  # (texts, pairs), ones

    @classmethod
    def of(cls, texts: Sequence[Sequence[str]], cells: Sequence[int]) -> "Bag":
        places = dict(zip(sorted(set(chain.from_iterable(texts))), count()))
        found = np.fromiter(map(places.__getitem__, chain.from_iterable(texts)), np.int64)
        rows = np.repeat(np.arange(len(texts)), [*map(len, texts)])
        is_pair = rows[:-1] == rows[1:]
        pairs, columns = np.unique((found[:-1] * len(places) + found[1:])[is_pair], return_inverse=True)
        present = _ones(rows, found, (len(texts), len(places)))
        has_pair = _ones(rows[1:][is_pair], columns, (len(texts), len(pairs)))
        return cls(list(places), np.array(cells), present, pairs, has_pair)


def describe_texts(texts: Sequence[str], clusters: Clusters) -> list[list[Description]]:
    def read(sample: Sample) -> list[str]:
        return [texts[row][:_CHARACTERS_READ] for row in sample.rows.tolist()]

    length = np.mean([len(text) for text in read(clusters.sample(0))]) / _CHARACTERS_PER_WORD
    sample = clusters.sample(min(_SAMPLED_TEXTS, int(_SAMPLED_WORDS / (1 + length))))
    distinct = dict(zip((tuple(words(text)) for text in read(sample)), sample.cells.tolist(), strict=True))
    return describe_bag(Bag.of(list(distinct), list(distinct.values())), sample.weights, clusters)


def describe_word_counts(rows: Rows, clusters: Clusters) -> list[list[Description]]:
    assert rows.names is not None
    sample = clusters.sample(min(_SAMPLED_TEXTS, _SAMPLED_WORDS // rows.numbers_per_row))
    present = (sparsify(rows.take(sample.rows)) > 0).astype(np.float64)
    distinct = np.unique(present @ np.random.default_rng(0).random(rows.n_columns), return_index=True)[1]
    no_pairs = np.empty(0, np.int64), sparse.csr_array((len(distinct), 0))
    bag = Bag(rows.names, sample.cells[distinct], present[distinct], *no_pairs)
    return describe_bag(bag, sample.weights, clusters)


def describe_bag(
    bag: Bag, weights: np.ndarray, clusters: Clusters, min_gap: float = 0.0
) -> list[list[Description]]:
    """A word's share of a cluster's texts must pass its share of the others by `min_gap`."""
    by_cell = summing(bag.cells, len(weights), np.ones(len(bag.cells)))
    holders, pair_holders, n_texts = by_cell @ bag.present, by_cell @ bag.has_pair, np.diff(by_cell.indptr)
    is_topical = bag.present.sum(axis=0) >= FEWEST_HOLDERS
    is_topical[is_topical] = [_is_topical(bag.vocabulary[at]) for at in np.flatnonzero(is_topical).tolist()]
    described = []
    for level in clusters.levels:
        merging = level.merging(weights)
        counts, sizes = (merging @ holders).sorted_indices(), merging @ n_texts
        seen, seen_pairs = ((merging.sign() @ matrix).sorted_indices() for matrix in (holders, pair_holders))
        own = np.repeat(sizes, np.diff(counts.indptr))
        shares, others = counts.data / own, counts.sum(axis=0)[counts.indices] - counts.data
        elsewhere = others / np.maximum(sizes.sum() - own, 1) + 1 / sizes.sum()
        is_key = is_topical[counts.indices] & (seen.data >= FEWEST_HOLDERS)
        is_key &= shares > np.maximum(_MIN_LIFT * elsewhere, elsewhere + min_gap)
        scores = shares * np.log(shares / elsewhere) * is_key
        described.append([keys.describe() for keys in _keys(bag, scores, seen, seen_pairs)])
    return described


def _keys(
    bag: Bag, scores: np.ndarray, seen: sparse.csr_array, seen_pairs: sparse.csr_array
) -> Iterator[Keys]:
    """`scores` go with the entries of `seen`, which counts each cluster's sampled texts by word."""
    for (start, stop), (first, last) in zip(pairwise(seen.indptr), pairwise(seen_pairs.indptr), strict=True):
        best = start + np.flatnonzero(scores[start:stop] > 0)
        best = best[np.argsort(-scores[best], kind="stable")[:_KEYS]]
        chosen = seen.indices[best].astype(np.int64)
        wanted = chosen[:, None] * len(bag.vocabulary) + chosen
        pairs = np.append(bag.pairs[seen_pairs.indices[first:last]], np.iinfo(np.int64).max)
        places = np.searchsorted(pairs, wanted)
        together = np.append(seen_pairs.data[first:last], 0)[places] * (pairs[places] == wanted)
        together[together < FEWEST_HOLDERS] = 0
        yield Keys([bag.vocabulary[at] for at in chosen.tolist()], scores[best], seen.data[best], together)


def _is_topical(word: str) -> bool:
    return _FILLERS.isdisjoint((word, word.partition("'")[0])) and any(map(str.isalpha, word))


def _ones(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape).sign()
