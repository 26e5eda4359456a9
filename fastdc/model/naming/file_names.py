"""Words in the names of pictures and their folders, where they really mark a cluster."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fastdc.features.text import words
from fastdc.model.naming.clusters import Clusters, Description
from fastdc.model.naming.phrases import Bag, describe_bag

_SAMPLED_PATHS = 5000
_MIN_GAP = 0.4  # between a word's share of a cluster's pictures and of the others
_SEPARATORS = re.compile(r"[\d_]+")


def describe_paths(paths: Sequence[Path], clusters: Clusters) -> list[list[Description]]:
    sample = clusters.sample(_SAMPLED_PATHS)
    cells = {paths[row]: cell for row, cell in zip(sample.rows.tolist(), sample.cells.tolist(), strict=True)}
    texts = [words(_SEPARATORS.sub(" ", str(path.parent / path.stem))) for path in cells]
    everywhere = set(texts[0]).intersection(*texts)  # the user's home folder, for one
    texts = [[word for word in text if word not in everywhere] for text in texts]
    return describe_bag(Bag.of(texts, np.array([*cells.values()])), sample.weights, clusters, _MIN_GAP)
