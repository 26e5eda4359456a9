"""The label-free scores: `quality` compares partitions of one size, and `support` compares sizes.

Both rest on conductance: the share of a group's edge weight that leaves it.
"""

import numpy as np

from fastdc.start.communities import Communities
from fastdc.start.space import Space
from fastdc.start.tree import Tree

NEAR_CLEAN_CUT = 0.0
NEAR_WEIGHT = 0.7
COMPACT_WEIGHT = 3.0
MODULARITY_WEIGHT = 5.0
EASY_CUT_WEIGHT = 2.0
_MOST_EXPLAINED = 0.98
EASY_POWER = 12
DOUBT = 0.5  # rows' worth of edges added to any cut, since few edges leave a very small group by chance


def quality(space: Space, clusters: Communities) -> float:
    """Σ √volume × log(1 / conductance) on both graphs, and how compact the clusters are.

    Modularity would rather halve a large group than keep a small one, and a normalised cut would rather
    chip off crumbs. The square root lies between.
    """
    total = 0.0
    floors = NEAR_CLEAN_CUT + space.geometry.clean_cut, space.geometry.clean_cut
    for graph, floor, weight in zip(clusters.graphs, floors, (NEAR_WEIGHT, 1), strict=True):
        volumes = graph.sum(axis=1)
        outward = _conductance(space, volumes - graph.diagonal(), volumes * (1 - volumes))
        total += weight * np.sqrt(volumes / len(volumes)) @ np.log((1 + floor) / (outward + floor))
    explained = clusters.sizes @ clusters.means.square().sum(1).numpy() / len(space)
    return float(total + COMPACT_WEIGHT * space.geometry.distrust * _compactness(space, explained))


def support(space: Space, found: Communities, tree: Tree) -> np.ndarray:
    """For the tree's cuts into 1, 2, ... clusters: their persistence on both graphs, and their modularity."""
    (volumes, insides, near), (wide_volumes, _, wide) = (
        persistence(space, graph, tree) for graph in found.graphs
    )
    # Any border between the values of a flag cuts no edge, so there modularity says little.
    modularity = MODULARITY_WEIGHT * (1 - space.geometry.coarse_share) * (insides - volumes**2)
    scores = tree.over_cuts(volumes * near + wide_volumes * wide + modularity)
    # Where clusters explain nearly all variance, the rows have few dimensions, and there any cut is cheap.
    sums = tree.totals(found.means.numpy() * found.sizes[:, None])
    explained = tree.over_cuts(np.square(sums).sum(axis=1) / tree.totals(found.sizes)) / len(space)
    return scores - EASY_CUT_WEIGHT * (explained / space.variance) ** EASY_POWER


def persistence(space: Space, graph: np.ndarray, tree: Tree) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's volume, its inner weight, and log(the conductance of its own split / that of its border).

    A true cluster is far harder to split than to part from the rest. For an arbitrary piece the two are alike.
    """
    m, joins, inner = len(tree.leaves), tree.joins(graph), graph.diagonal()
    volumes, running = tree.totals(graph.sum(axis=1)), np.cumsum(np.append(0, joins[tree.seams]))
    insides = tree.totals(inner) + 2 * (running[tree.extents[:, 1] - 1] - running[tree.extents[:, 0]])
    sides = np.append(volumes[:m], volumes[tree.children].prod(axis=1) / np.maximum(volumes[m:], 1e-12))
    inward = _conductance(space, np.append(inner, joins), sides)
    outward = _conductance(space, volumes - insides, volumes * (1 - volumes))
    floor = space.geometry.clean_cut
    return volumes, insides, np.log((inward + floor) / (outward + floor))


def _conductance(space: Space, cuts: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    return ((cuts + DOUBT / len(space)) / np.maximum(volumes, 1e-12)).clip(0, 1)


def _compactness(space: Space, explained: np.ndarray) -> np.ndarray:
    return -np.log1p(-np.minimum(explained / space.variance, _MOST_EXPLAINED))
