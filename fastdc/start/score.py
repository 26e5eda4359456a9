"""The label-free scores: `quality` compares partitions of one size, and `support` compares sizes.

Both rest on conductance: the share of a group's edge weight that leaves it.
"""

import numpy as np
from scipy import sparse

from fastdc.start.communities import Communities
from fastdc.start.space import Space
from fastdc.start.tree import Tree

_COMPACTNESS = 0.3  # its weight, which grows in few dimensions, and by the next number with distrust
_COMPACTNESS_IN_DOUBT = 3.0
_MOST_EXPLAINED = 0.98
_MODULARITY = 5.0  # its weight in many dimensions
_FEW_DIMENSIONS = 2.1  # at which that weight is halved
_EASY_CUT, _EASY_POWER = 2.0, 12
_STRAY_ROWS = 0.5  # added to any cut, since few edges leave a very small group by chance alone


def quality(space: Space, clusters: Communities) -> float:
    """Σ √volume × log(1 / conductance) on both graphs, and how compact the clusters are.

    Modularity would rather halve a large group than keep a small one, and a normalised cut would rather
    chip off crumbs. The square root lies between.
    """
    separation, floor = 0.0, space.geometry.clean_cut
    for graph in clusters.graphs:
        volumes = graph.sum(axis=1)
        outward = _conductance(space, volumes - graph.diagonal(), volumes * (1 - volumes))
        separation += np.sqrt(volumes / len(volumes)) @ np.log((1 + floor) / (outward + floor))
    share = clusters.sizes @ clusters.means.square().sum(1).numpy() / (len(space) * space.variance)
    weight = _COMPACTNESS + _COMPACTNESS_IN_DOUBT * space.geometry.distrust + _flatness(space)
    return float(separation - weight * np.log1p(-min(share, _MOST_EXPLAINED)))


def support(space: Space, found: Communities, tree: Tree) -> np.ndarray:
    """For the tree's cuts into 1, 2, ... clusters: their persistence on both graphs, and their modularity.

    Modularity is high wherever cuts are cheap, and in few dimensions or between the values of a flag all are.
    So it counts less there, and clusters that leave almost no variance unexplained pay for it.
    """
    (volumes, insides, near), (wide_volumes, _, wide) = (
        persistence(space, graph, tree) for graph in found.graphs
    )
    weight = _MODULARITY * (1 - space.geometry.coarse_share) * (1 - _flatness(space))
    scores = tree.over_cuts(volumes * near + wide_volumes * wide + weight * (insides - volumes**2))
    return scores - _EASY_CUT * explained(space, found, tree) ** _EASY_POWER


def explained(space: Space, found: Communities, tree: Tree) -> np.ndarray:
    """The share of the variance that lies between the clusters, for the cuts into 1, 2, ... of them."""
    sums = tree.totals(found.means.numpy() * found.sizes[:, None])
    return tree.over_cuts(np.square(sums).sum(axis=1) / tree.totals(found.sizes)) / (
        len(space) * space.variance
    )


def persistence(
    space: Space, graph: sparse.csr_array, tree: Tree
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's volume, its inner weight, and log(the conductance of its own split / that of its border).

    A true cluster is far harder to split than to part from the rest. For any other piece, both are alike.
    """
    m, joins, inner = len(tree.leaves), tree.joins(graph), graph.diagonal()
    volumes, running = tree.totals(graph.sum(axis=1)), np.cumsum(np.append(0, joins[tree.seams]))
    insides = tree.totals(inner) + 2 * (running[tree.extents[:, 1] - 1] - running[tree.extents[:, 0]])
    sides = np.append(volumes[:m], volumes[tree.children].prod(axis=1) / np.maximum(volumes[m:], 1e-12))
    inward = _conductance(space, np.append(inner, joins), sides)
    outward = _conductance(space, volumes - insides, volumes * (1 - volumes))
    floor = space.geometry.clean_cut * (1 - _flatness(space))
    return volumes, insides, np.log((inward + floor) / (outward + floor))


def _flatness(space: Space) -> float:
    """Near 1 in one or two dimensions, where any cut crosses few edges, and near 0 from four on."""
    return 1 / (1 + (space.dimension / _FEW_DIMENSIONS) ** 3)


def _conductance(space: Space, cuts: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    return ((cuts + _STRAY_ROWS / len(space)) / np.maximum(volumes, 1e-12)).clip(0, 1)
