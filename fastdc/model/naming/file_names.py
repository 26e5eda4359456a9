"""Words in the names of pictures and their folders, where they really mark a cluster."""

import re
from collections.abc import Sequence
from pathlib import Path

from fastdc.features.text import words
from fastdc.model.naming.clusters import Clusters, Description
from fastdc.model.naming.texts import Bag, describe_bag

_SAMPLED_PATHS = 5000
_MIN_GAP = 0.4  # between a word's share of a cluster's pictures and of the others
_SEPARATORS = re.compile(r"[\d_]+")
_NO_WORD = re.compile(r"[a-z]|[a-f]{2}")  # what is left of a hash without its digits


def describe_paths(paths: Sequence[Path], clusters: Clusters) -> list[list[Description]]:
    sample = clusters.sample(_SAMPLED_PATHS)
    cells = {paths[row]: cell for row, cell in zip(sample.rows.tolist(), sample.cells.tolist(), strict=True)}
    texts = [words(_SEPARATORS.sub(" ", str(path.parent / path.stem))) for path in cells]
    everywhere = set(texts[0]).intersection(*texts)  # the user's home folder, for one
    texts = [
        [word for word in text if word not in everywhere and not _NO_WORD.fullmatch(word)] for text in texts
    ]
    return describe_bag(Bag.of(texts, list(cells.values())), sample.weights, clusters, _MIN_GAP)
