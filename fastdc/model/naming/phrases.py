"""Key words joined into phrases, where they usually stand together."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastdc.features.text import words
from fastdc.model.naming.clusters import Description

_WORDS_IN_NAME = 4
_WORDS_IN_MARKS = 10
_MIN_SCORE = 0.05  # of a word in a name, as a share of the best word's
_MIN_TOGETHER = 0.4  # the share of the rarer word's texts in which two words of a phrase are neighbours
_REPEAT_WEIGHT = 0.25  # of a second form of a word, such as "cards" beside "card"
_MIN_PLAIN_FORM = 0.5  # how common a shorter form must be to stand for the best one
_STEM, _ENDING = 4, 2  # letters


class Keys(NamedTuple):
    """A cluster's key words, best first."""

    words: list[str]
    scores: np.ndarray
    counts: np.ndarray  # of the texts that have each
    together: np.ndarray  # of the texts in which the column's word follows the row's

    def describe(self) -> Description:
        scores = self._scores_by_stem()
        ranked = np.argsort(-scores, kind="stable")[:_WORDS_IN_MARKS].tolist()
        joins = self._joins(ranked)
        n_strong = sum(scores[at] >= _MIN_SCORE * self.scores[0] for at in ranked[:_WORDS_IN_NAME])
        names = (self._phrases(chosen, joins) for chosen in _choices(ranked, n_strong))
        return Description(
            (name for name in names if len(name.split()) <= _WORDS_IN_NAME), self._phrases(ranked, joins)
        )

    def _scores_by_stem(self) -> np.ndarray:
        """Of the forms of one word, the shortest common one gets the best score, and the others fall back."""
        stems: list[list[int]] = []
        for at, word in enumerate(self.words):
            if forms := next((forms for forms in stems if _share_stem(word, self.words[forms[0]])), None):
                forms.append(at)
            else:
                stems.append([at])
        scores = self.scores * _REPEAT_WEIGHT
        for forms in stems:
            common = (at for at in forms if self.counts[at] >= _MIN_PLAIN_FORM * self.counts[forms[0]])
            scores[min(common, key=lambda at: len(self.words[at]))] = self.scores[forms[0]]
        return scores

    def _joins(self, ranked: list[int]) -> dict[int, int]:
        """The word that follows each, if any. The commonest pairs are joined first."""
        together, counts = self.together[np.ix_(ranked, ranked)], self.counts[ranked]
        lefts, rights = np.nonzero(together >= _MIN_TOGETHER * np.minimum.outer(counts, counts))
        phrases = {at: [at] for at in range(len(ranked))}
        for left, right in sorted(
            zip(lefts.tolist(), rights.tolist(), strict=True), key=lambda pair: -together[pair]
        ):
            first, second = phrases[left], phrases[right]
            if first is not second and (first[-1], second[0]) == (left, right):
                whole = first + second
                # Then some texts must hold the whole: "double charged" and "charged twice" stay apart.
                if together[whole[:-1], whole[1:]].sum() > counts[whole[1:-1]].sum():
                    phrases.update(dict.fromkeys(whole, whole))
        return {ranked[a]: ranked[b] for whole in phrases.values() for a, b in pairwise(whole)}

    def _phrases(self, chosen: list[int], joins: dict[int, int]) -> str:
        """In the order of each phrase's best word."""
        phrases = {at: [at] for at in chosen}
        for left, right in joins.items():
            if left in phrases and right in phrases:
                whole = phrases[left] + phrases[right]
                phrases.update(dict.fromkeys(whole, whole))
        return ", ".join(
            _written([self.words[at] for at in whole])
            for whole in dict.fromkeys(map(tuple, phrases.values()))
        )


def _choices(ranked: list[int], count: int) -> Iterator[list[int]]:
    """The best words; then others in the last place; then fewer, since a column may hold several words."""
    yield ranked[:count]
    yield from ([*ranked[: min(count, _WORDS_IN_NAME - 1)], last] for last in ranked[count:])
    yield from (ranked[:fewer] for fewer in range(count - 1, 0, -1))


def _written(phrase: Sequence[str]) -> str:
    """With spaces, except in scripts whose words are overlapping pairs of letters."""
    text = phrase[0]
    for left, right in pairwise(phrase):
        endings = () if right.isascii() else (right[cut:] for cut in range(1, len(right)))
        text += next((ending for ending in endings if words(left + ending) == [left, right]), " " + right)
    return text


def _share_stem(word: str, other: str) -> bool:
    short, long = (word, other) if len(word) < len(other) else (other, word)
    stem = max(_STEM, len(short) - _ENDING)
    return long[:-1] == short or long[:stem] == short[:stem]
