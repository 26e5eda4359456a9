"""Views of a graph for the shared start: by its smoothed features, or by its edges alone."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from fastdc.graph.partition import communities, modularity
from fastdc.graph.smoothing import Graph
from fastdc.ops import nearest_center
from fastdc.ops.kmeans import cluster_means
from fastdc.start.candidates import Search
from fastdc.start.communities import Communities
from fastdc.start.edge_score import EdgeScore
from fastdc.start.search import space_of
from fastdc.start.space import Geometry, Space
from fastdc.start.tree import KINDS, Tree
from fastdc.start.voting import one_hot

ON_SPHERE = Geometry(cosine=True)
_SKETCH_WIDTH, _SKETCH_HOPS = 16, 4
_MOST_COMPONENTS = 1000
_CLEAR = 1.5  # gain over entropy; no partition of a random graph has much more than 1
_MARGIN, _MARGIN_PER_ROOT_EDGE = 0.015, 0.4  # of modularity, over a rewired graph's
_REWIRED_EDGES, _MOST_REWIRINGS, _REDRAWS = 20_000, 8, 10
_POLISHING_STEPS = 8
_INERTIA = 0.3  # without it, linked nodes swap clusters for ever


class View(NamedTuple):
    """A search among some of the nodes. The others follow the community that they are nearest to."""

    search: Search
    nodes: np.ndarray
    groups: Tensor  # every node's community
    points: Tensor

    @classmethod
    def of_points(cls, points: Tensor, nodes: Tensor, n_clusters: int, seed: int) -> "View":
        search = Search.of(space_of(points[nodes], ON_SPHERE, np.ones(len(nodes)), seed), n_clusters, seed)
        groups = torch.from_numpy(search.found.labels)
        return cls(search, nodes.numpy(), extended(groups, points, nodes), points)

    def spread(self, labels: np.ndarray) -> Tensor:
        """From the labels of the searched nodes to those of all."""
        votes = sparse.csr_array((np.ones(len(labels)), (self.search.found.labels, labels)))
        spread = votes.toarray().argmax(axis=1)[self.groups.numpy()]
        spread[self.nodes] = labels
        return torch.from_numpy(spread)


def extended(labels: Tensor, points: Tensor, nodes: Tensor) -> Tensor:
    """The `labels` of `nodes`, and for every other point the label with the nearest mean."""
    if len(nodes) == len(points):
        return labels
    means = cluster_means(points[nodes], labels, int(labels.max()) + 1)[0]
    return nearest_center(points, means, rough=True)[0].index_put_((nodes,), labels)


def edge_space(graph: Graph, nodes: np.ndarray, seed: int) -> Space:
    edges = graph.stored if len(nodes) == len(graph) else graph.stored[nodes][:, nodes]
    # Smoothed noise puts linked nodes near each other, which is all that the trees ask of points.
    noise = torch.randn(len(graph), _SKETCH_WIDTH, generator=torch.Generator().manual_seed(seed))
    points = unit_rows(graph.smooth(noise.to(graph.degrees), _SKETCH_HOPS).cpu()[nodes])
    points = points - points.mean(0)
    return Space(points, points, 1.0, (edges, edges), ON_SPHERE, np.ones(len(nodes)))


def edge_views(score: EdgeScore, n_clusters: int, seed: int) -> Iterator[View]:
    """Leiden on the edges, at resolution 1 and then ever higher, until every node is alone."""
    graph, nodes = score.graph, _core(score.graph.stored, n_clusters)
    space, resolution = edge_space(graph, nodes, seed), 1.0
    while True:
        found = Communities.of(space, communities(space.graphs[0], resolution, seed))
        groups = torch.full((len(graph),), int(found.sizes.argmax()))
        groups[nodes] = torch.from_numpy(found.labels)
        yield View(
            Search(space, found, [Tree.build(found, kind) for kind in KINDS]), nodes, groups, space.points
        )
        if len(found) == len(nodes):
            return
        resolution = max(2 * resolution, _resolution(*score(groups).rates))


def has_clear_communities(score: EdgeScore, view: View) -> bool:
    """Whether the edges save far more nats than it takes to name each node's community."""
    evidence = score(view.groups)
    return bool(evidence.gain > _CLEAR * evidence.entropy > 0)


def community_strength(score: EdgeScore, view: View, seed: int) -> float:
    """At least 1 if the graph has more modularity than it has when rewired. `view` is its first."""
    if has_clear_communities(score, view):
        return _CLEAR
    edges, rng = score.graph.stored, np.random.default_rng(seed)
    copies = np.clip(_REWIRED_EDGES // score.graph.n_edges, 1, _MOST_REWIRINGS)
    graphs = chain([edges], (_rewired(edges, rng) for _ in range(copies)))
    own, *chance = (modularity(graph, communities(graph, 1, seed)) for graph in graphs)
    excess = own - np.mean(chance)
    return float(excess / (_MARGIN + _MARGIN_PER_ROOT_EDGE / score.n_edges**0.5))


def polished(score: EdgeScore, labels: Tensor) -> Tensor:
    """Each node moves to its likeliest cluster in a planted partition model, unless that empties one."""
    graph, count, (within, between) = score.graph, int(labels.max()) + 1, score(labels).rates
    if within <= between:
        return labels
    chances, degrees = one_hot(labels.to(graph.degrees.device), count), graph.degrees
    weight = math.log(within / between) * score.n_edges / (graph.mean_degree * len(graph) / 2)
    pushes = degrees * (_resolution(within, between) / (graph.mean_degree * len(graph)))
    for _ in range(_POLISHING_STEPS):
        pulls = (graph.adjacency @ chances).sub_((degrees.T @ chances - degrees * chances).mul_(pushes))
        chances = (
            pulls.mul_(weight).add_((degrees.sign().T @ chances).log()).softmax(1).lerp_(chances, _INERTIA)
        )
    moved = labels.where(degrees[:, 0].cpu() == 0, chances.argmax(1).cpu())
    return moved if moved.bincount(minlength=count).all() else labels


def unit_rows(points: Tensor) -> Tensor:
    return torch.nn.functional.normalize(points, eps=1e-30)


def _rewired(edges: sparse.csr_array, rng: np.random.Generator) -> sparse.csr_array:
    """A random graph with the same degrees. Loops and repeats would add modularity, so are redrawn."""
    upper = sparse.triu(edges, format="coo")
    ends = rng.permutation(np.concatenate(upper.coords)).reshape(2, -1).astype(np.int64)
    for _ in range(_REDRAWS):
        is_bad = np.ones(upper.nnz, bool)
        is_bad[np.unique(ends.min(axis=0) * upper.shape[0] + ends.max(axis=0), return_index=True)[1]] = False
        is_bad |= ends[0] == ends[1]
        again = np.flatnonzero(is_bad | (rng.random(upper.nnz) < is_bad.mean() / 4))
        ends[:, again] = rng.permutation(ends[:, again].ravel()).reshape(2, -1)
        if not is_bad.any():
            break
    one_way = sparse.csr_array((upper.data, tuple(ends)), edges.shape)
    return one_way + one_way.T


def _resolution(within: float, between: float) -> float:
    """The one at which modularity is the likelihood of a planted partition with these rates."""
    return (within - between) / math.log(within / between) if within > between else 1.0


def _core(edges: sparse.csr_array, n_clusters: int) -> np.ndarray:
    """The nodes, `n_clusters` at least, outside the tiny components that would each claim a cluster."""
    components = connected_components(edges, connection="strong")[1]
    sizes = np.bincount(components)
    order = np.argsort(-sizes, kind="stable")
    n_large = min(np.count_nonzero(sizes > sizes.max() ** 0.5), _MOST_COMPONENTS)
    n_kept = max(n_large, 1 + np.searchsorted(sizes[order].cumsum(), n_clusters))
    return np.flatnonzero(np.isin(components, order[:n_kept]))
