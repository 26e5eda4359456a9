"""The start on a graph: decide what to trust, gather partitions from many views, and let the best vote."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from fastdc.graph.knn import knn_graph
from fastdc.graph.smoothing import Graph
from fastdc.ops import nearest_center
from fastdc.ops.components import principal_axes
from fastdc.ops.kmeans import kmeans
from fastdc.start import metric
from fastdc.start.candidates import Search, candidates
from fastdc.start.communities import Communities
from fastdc.start.edge_score import EdgeScore
from fastdc.start.edge_views import (
    ON_SPHERE,
    View,
    community_strength,
    edge_space,
    edge_views,
    extended,
    has_clear_communities,
    polished,
    unit_rows,
)
from fastdc.start.levels import Outline, outline
from fastdc.start.partition import Partition
from fastdc.start.search import N_NEIGHBORS, start_on_vectors, survey
from fastdc.start.space import Geometry
from fastdc.start.structure import Structure
from fastdc.start.voting import agreement, majority, near_the_best

_DEPTHS = (1, 2, 4, 8, 16, 32)
_SEARCHED_DEPTHS = (2, 8, 0)
_SEARCHED_NODES, _SEARCHED_WIDTH = 1 << 14, 32
_KMEANS_NODES, _NODES_PER_CLUSTER = 4096, 100
_SPECTRAL_STARTS, _MOST_EIGENVECTORS = 5, 32
_PLAIN_WIDTH, _PLAIN_SEARCHES = 64, 3
_PROBES = (2, 4, 8)  # numbers of clusters in the test of features against edges
_RELATED = 0.3  # degree × assortativity²; below 1, a node's neighbours alone could not place it
_STANDARD_ERRORS = 2
_VOTING_SHARE = 0.8  # of the best partition's quality
_LARGE_STARTS, _LARGE_VOTERS = 3, 3  # on a large graph, where each partition costs much
_SETTLED = 0.99  # the share of nodes that keep their cluster from one depth to the next
_COARSENESS = 0.15  # a further power of the entropy, without which sparse graphs are cut very fine
_FEWEST_NODES = 3  # in a cluster, on average
_NEXT_SCALE = 1.5  # times as many clusters


def start_on_edges(
    graph: Graph, features: Tensor, geometry: Geometry, n_clusters: int | str, seed: int
) -> Partition:
    """`features` may have no columns. They and the edges both count only if they tell of the same groups."""
    if n_clusters == 1 or len(graph) == 1:
        return Partition.single(len(graph))
    generator, is_auto = torch.Generator().manual_seed(seed), isinstance(n_clusters, str)
    score, count = EdgeScore(graph, features, generator), 1 if is_auto else int(n_clusters)
    n_searched = _KMEANS_NODES if score.is_large else _SEARCHED_NODES
    nodes = graph.sample_nodes(max(n_searched, _NODES_PER_CLUSTER * count), generator)
    if graph.n_edges == 0:
        return _on_features(features.cpu(), nodes, geometry, n_clusters, seed)

    ladder, strength = edge_views(score, count, seed), _relatedness(score, generator)
    if strength >= 1:
        trust, depths = "both", _SEARCHED_DEPTHS[: 1 + is_auto] if score.is_large else _SEARCHED_DEPTHS
        views = [
            View.of_points(_smoothed(score, depth, nodes, count), nodes, count, seed) for depth in depths
        ]
        views += [] if score.is_large else [next(ladder)]
    else:
        trust, views = "edges", [next(ladder)]
        strength = community_strength(score, views[0], seed)
        can_part = score.width and len(features[nodes, :1].cpu().unique()) >= count
        if can_part and not has_clear_communities(score, views[0]):
            plain = _on_features(features.cpu(), nodes, geometry, n_clusters, seed)
            has_groups = plain.structure is not None and plain.structure.is_found
            if (has_groups or strength < 1) and plain.n_clusters >= count:
                return plain
        while len(views[0].search.found) < (_most_needed(score, views) if is_auto else count):
            if (finer := next(ladder, None)) is None:
                break
            views.insert(0, finer)

    structure, selection = Structure(0.0, 0.0, 0.0, "shared", strength), None
    if is_auto:
        worths = _worths(score, views, trust)
        selection = {"n_clusters": list(range(1, len(worths) + 1)), "worth": worths.tolist()}
        count = int(worths.argmax()) + 1 if structure.is_found else 1
    if count == 1:
        return replace(Partition.single(len(graph)), selection=selection, structure=structure, trust=trust)
    labels, view = _vote(score, views, trust, count, generator), views[0]
    # Finer levels are predicted from the features, so there are none where those are no guide.
    with_finer = is_auto and (trust == "both" or not features.shape[1])
    found = outline(view.search, labels.numpy()[view.nodes], "links", with_finer)
    return Partition(
        labels, selection, replace(found, cells=view.spread(found.cells).numpy()), structure, trust
    )


def survey_on_edges(
    graph: Graph, points: Tensor, labels: Tensor, geometry: Geometry | None, seed: int
) -> Partition:
    """The levels, stability and structure of clusters that training found from random layers.

    With a `geometry`, the graph was built from `points`, and so adds no evidence. Otherwise they are codes.
    """
    generator = torch.Generator().manual_seed(seed)
    firsts = np.unique(labels.numpy(), return_index=True)[1]
    nodes = np.union1d(graph.sample_nodes(_KMEANS_NODES, generator).numpy(), firsts)
    found = survey(points[nodes].cpu(), labels[nodes], geometry or ON_SPHERE, seed)
    if geometry is not None or graph.n_edges == 0:
        return found
    score = EdgeScore(graph, graph.degrees[:, :0], generator)
    strength = community_strength(score, next(edge_views(score, 1, seed)), seed)
    return replace(found, structure=Structure(0.0, 0.0, 0.0, "shared", strength))


def outline_on_edges(
    graph: Graph, features: Tensor, labels: np.ndarray, geometry: Geometry, trust: str, seed: int
) -> Outline:
    """For clusters that the user steered. It has no finer levels."""
    if trust == "features" or graph.n_edges == 0 or labels.max() == 0:
        found = survey_on_edges(graph, features, torch.from_numpy(labels), geometry, seed).outline
        assert found is not None
        return replace(found, cells=np.argsort(found.levels[:, found.chosen])[labels])
    score = EdgeScore(graph, graph.degrees[:, :0], torch.Generator().manual_seed(seed))
    space, groups = edge_space(graph, np.arange(len(graph)), seed), next(edge_views(score, 1, seed)).groups
    return outline(
        Search(space, Communities.of(space, groups.numpy()), []), labels, "links", with_finer=False
    )


def partition(points: Tensor, n_clusters: int, n_starts: int, generator: torch.Generator) -> Tensor:
    """k-means on a sample, then each node to its nearest centre."""
    sample = torch.randperm(len(points), generator=generator)[
        : max(_KMEANS_NODES, _NODES_PER_CLUSTER * n_clusters)
    ]
    seed, few = int(torch.randint(2**31, (), generator=generator)), points[sample].cpu()
    centers = kmeans(few, n_clusters, seed, n_starts).centers
    return nearest_center(points, centers.to(points, non_blocking=True), rough=points.is_cuda)[0]


def _relatedness(score: EdgeScore, generator: torch.Generator) -> float:
    """At least 1 if the edges follow clusters that were found from the features alone."""
    signal = 0.0
    for count in _PROBES if score.width else ():
        if count < len(score.graph):
            evidence = score(partition(unit_rows(score.features[:, : 2 * count]), count, 1, generator))
            sure = max(float(evidence.assortativity) - _STANDARD_ERRORS / score.n_edges**0.5, 0)
            signal += float(2 * evidence.edges_per_node * sure**2) / len(_PROBES)
    return signal / _RELATED


def _on_features(
    points: Tensor, nodes: Tensor, geometry: Geometry, n_clusters: int | str, seed: int
) -> Partition:
    """MDEC's start, with no edges."""
    points = points[:, :_PLAIN_WIDTH]
    plain = points = unit_rows(points) if geometry.cosine else points.contiguous()
    points = metric.from_neighbors(points, geometry) if geometry.cosine else points
    neighbors = knn_graph(points[nodes], min(N_NEIGHBORS, len(nodes) - 1), random_state=seed % 2**32)[0]
    found = start_on_vectors(
        points[nodes], neighbors, geometry, n_clusters, _PLAIN_SEARCHES, seed, plain[nodes]
    )
    assert found.outline is not None
    cells = extended(torch.from_numpy(found.outline.cells), points, nodes).numpy()
    labels = torch.from_numpy(found.outline.levels[cells, found.outline.chosen])
    return replace(found, labels=labels, outline=replace(found.outline, cells=cells), trust="features")


def _smoothed(score: EdgeScore, depth: int, nodes: Tensor, count: int) -> Tensor:
    """A node's own features beside its neighbours'. A deep view is whitened too."""
    weights = score.whitening if depth > _SEARCHED_DEPTHS[0] else torch.ones_like(score.whitening)
    width = max(_SEARCHED_WIDTH, 2 * count)
    return unit_rows(
        _components(score.graph.smooth(score.features, depth, True), weights, nodes, width)
    ).cpu()


def _components(features: Tensor, weights: Tensor, sample: Tensor, count: int) -> Tensor:
    mean, axes, _ = principal_axes(features[sample] * weights, count)
    return torch.addmm(-mean @ axes, features, weights[:, None] * axes)


def _worths(score: EdgeScore, views: list[View], trust: str) -> np.ndarray:
    """For 1, 2, ... clusters. A good number has good clusters, and the next scale has worse ones."""
    most = max(2, min(len(score.graph) // _FEWEST_NODES, max(len(view.search.found) for view in views)))
    best, counts = np.zeros(most), np.arange(1, most + 1)
    for view in views:
        for tree in view.search.trees:
            evidence = score(view.groups, tree)
            qualities = evidence.quality(trust)
            if trust == "edges":
                qualities /= np.maximum(evidence.entropy, 1e-6) ** _COARSENESS
            shown = slice(1, min(most, len(qualities)))
            best[shown] = np.maximum(best[shown], qualities[shown])
    is_record = best >= np.maximum.accumulate(best)
    if trust == "both":  # any further cut explains more of the features, so the clusters' mean counts
        best = np.maximum.accumulate(best) / counts
    return is_record * best**2 / np.maximum(np.interp(_NEXT_SCALE * counts, counts, best), 1e-12)


def _most_needed(score: EdgeScore, views: list[View]) -> float:
    """Enough communities to judge the best number of clusters so far, while they are clear ones."""
    if not has_clear_communities(score, views[0]):
        return 0
    return min(_NEXT_SCALE * (_worths(score, views, "edges").argmax() + 1), len(score.graph) / _FEWEST_NODES)


def _vote(score: EdgeScore, views: list[View], trust: str, count: int, generator: torch.Generator) -> Tensor:
    """Each node's cluster in most of the partitions that are near the best."""

    def judged(labels: Tensor) -> tuple[float, Tensor]:
        is_whole = labels[views[0].nodes].bincount(minlength=count).all()
        return float(score(labels).quality(trust)) if is_whole else -np.inf, labels

    entries: Iterator[Tensor] = (
        view.spread(entry.labels)
        for view in views
        if len(view.search.found) >= count
        for entry in candidates(view.search, count)
    )
    if trust == "both":
        entries = chain(entries, _at_all_depths(score, views[0].points, count, generator))
    elif count <= _MOST_EIGENVECTORS and not has_clear_communities(score, views[-1]):
        # Eigenvectors show faint communities that Leiden misses.
        points = unit_rows(score.graph.spectral_embedding(count, generator))
        entries = chain(entries, [partition(points, count, _SPECTRAL_STARTS, generator).cpu()])
    voters = near_the_best([judged(labels) for labels in entries], _VOTING_SHARE)[1]
    voters = voters[:_LARGE_VOTERS] if score.is_large else voters
    # The clusters are matched to the best voter's, which may be odd ones, and so again to the first result.
    voted = judged(majority([majority(voters, count, score.nodes), *voters], count, score.nodes))
    voted = voted if voted[0] > -np.inf else judged(voters[0])
    if score.is_large and trust == "both":
        return voted[1]
    return max(voted, judged(polished(score, voted[1])), key=lambda entry: entry[0])[1]


def _at_all_depths(
    score: EdgeScore, points: Tensor, count: int, generator: torch.Generator
) -> Iterator[Tensor]:
    """k-means on the leading components of ever smoother features. `points` are the first view's."""
    graph, before = score.graph, None
    sample = graph.sample_nodes(max(_KMEANS_NODES, _NODES_PER_CLUSTER * count), generator)
    if score.is_large:  # only the leading components are smoothed further, and only while that changes much
        for smoothed in graph.at_depths(points[:, : 2 * count].to(graph.degrees), _DEPTHS[1:], False):
            yield (labels := partition(unit_rows(smoothed), count, _LARGE_STARTS, generator).cpu())
            if before is not None and agreement(labels[sample], before, count) > _SETTLED:
                return
            before = labels[sample]
        return
    for smoothed in graph.at_depths(score.features, _DEPTHS, keeps_own=True):
        # Whitened, smoothed features lead with the directions that neighbours share most, not the largest.
        for weights in (torch.ones_like(score.whitening), score.whitening):
            points = _components(smoothed, weights, sample, 2 * count)
            # Distances can find a diffuse cluster at the centre; angles ignore how well linked a node is.
            for view in (points[:, :count], points, unit_rows(points)):
                yield partition(view, count, 1, generator).cpu()
