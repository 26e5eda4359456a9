"""The start, steered by a few rows whose classes are known."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import normalize

from fastdc import _core
from fastdc.data.sparse_matrix import SparseMatrix
from fastdc.data.tags import spread_within
from fastdc.graph.weights import coarsen
from fastdc.start.partition import Partition
from fastdc.start.seed_evidence import Evidence, Seeds, by_clusters, by_features, by_graph
from fastdc.start.voting import cross_table

_MOST_SEEDS = 3000
_STAND_INS = 20  # rows that speak for a class with no seed
_SMOOTHING_HOPS = 3
_LOYALTY = 4.0  # log odds for a row to stay with the cluster that the data alone gave it
_WRONG_ODDS = 0.1  # of a seed, before any evidence
_PLAINLY_WRONG = 0.1  # a seed that is believed less goes with the rows around it


def seeded_labels(
    links: sparse.csr_array, points: Tensor, free: Partition, known: np.ndarray, n_clusters: int | None
) -> np.ndarray:
    """Gapless labels in which cluster c is class c of `known`, and later clusters are classes with no seed.

    `free` is the start that the data gives alone, and `known` is -1 for rows that are not seeds.
    """
    clusters, n_seeded = free.labels, int(known.max()) + 1
    presumed = _presumed_classes(clusters.numpy(), known, n_clusters)
    seeds = _with_stand_ins(known, presumed)
    is_given = seeds.classes < n_seeded
    walk, graph_weight = _walk(links), _assortativity(links, clusters.numpy()) ** 2
    if free.trust == "both":  # a node's own features are noisier than its neighbourhood's
        points = normalize(_smoothed(points, walk, 1))

    def weigh(seeds: Seeds) -> Evidence:
        found = by_clusters(clusters, seeds)
        if points.shape[1] == 0:
            return found
        more = by_features(points, clusters, seeds)
        return Evidence(found.of_rows.add_(more.of_rows), found.of_seeds + more.of_seeds)

    # The graph has no say on the seeds, since each one's own class would come back to it.
    checks = weigh(seeds).of_seeds
    loyalty = _loyalty(clusters, seeds, checks.argmax(1), is_given)
    if points.shape[1] == 0:  # the clusters were then compared with themselves
        loyalty.zero_()
    belief = _belief(checks + loyalty[clusters[seeds.rows]], seeds.classes)
    seeds = seeds._replace(weights=torch.where(is_given, belief, seeds.weights))

    scores = weigh(seeds).of_rows.add_(loyalty[clusters]).add_(by_graph(walk, seeds), alpha=graph_weight)
    chances = _chances(scores)
    chances[seeds.rows] = (1 - seeds.weights[:, None]) * chances[seeds.rows] + seeds.votes
    labels = _smoothed(chances, walk, graph_weight).argmax(1).numpy()
    # Seeds say nothing of the borders between classes that have none.
    labels = np.where((labels >= n_seeded) & (presumed >= 0), presumed, labels)

    held = known.copy()
    held[seeds.rows.numpy()] = seeds.classes.where(seeds.weights >= _PLAINLY_WRONG, -1).numpy()
    return np.where(held >= 0, held, labels)


def _presumed_classes(clusters: np.ndarray, known: np.ndarray, n_clusters: int | None) -> np.ndarray:
    """The clusters that the seeds explain least become further classes. All other rows get -1."""
    is_seed, sizes, n_seeded = known >= 0, np.bincount(clusters), known.max() + 1
    shared = cross_table(known[is_seed], clusters[is_seed], max(n_seeded, len(sizes)))
    shared = shared[:n_seeded, : len(sizes)]
    # A class's main cluster shows how many rows each of its seeds stands for. A lone stray counts half.
    homes = (shared + sizes / (sizes.sum() + 1)).argmax(axis=1)
    rows_per_seed = sizes[homes] / shared.sum(axis=0)[homes]
    unexplained = sizes - rows_per_seed @ (shared - 0.5).clip(0)
    unexplained[homes] = np.minimum(unexplained[homes], 0)

    candidates = np.unique(clusters[~is_seed])
    if n_clusters is None:
        new = candidates[(unexplained > sizes / 2)[candidates]]
    else:
        new = candidates[np.argsort(-unexplained[candidates], kind="stable")[: n_clusters - n_seeded]]
    classes = np.full(len(sizes), -1)
    classes[new] = n_seeded + np.arange(len(new))
    return np.where(is_seed, -1, classes[clusters])


def _with_stand_ins(known: np.ndarray, presumed: np.ndarray) -> Seeds:
    """The seeds, or a sample if there are thousands, and some rows of each presumed class."""
    classes, n_seeded = np.maximum(known, presumed), known.max() + 1
    quotas = np.full(classes.max() + 1, max(_MOST_SEEDS // (classes.max() + 1), _STAND_INS))
    quotas[n_seeded:] = np.clip((known >= 0).sum() // n_seeded, _STAND_INS, quotas[0])
    rows = spread_within(classes + 1, np.append(0, quotas))
    return Seeds(torch.from_numpy(rows), torch.from_numpy(classes[rows]), torch.ones(len(rows)))


def _loyalty(clusters: Tensor, seeds: Seeds, guesses: Tensor, is_given: Tensor) -> Tensor:
    """Scores for each cluster's matching class: high if the clusters get more seeds right than `guesses`.

    A few seeds draw worse borders than a start that was right already.
    """
    homes, size = clusters[seeds.rows], (int(clusters.max()) + 1, seeds.n_classes)
    shared = torch.zeros(size).index_add_(0, homes, seeds.votes)
    partners = torch.from_numpy(_core.hungarian(-shared.double().numpy()))
    matches = ((partners[:, None] == torch.arange(size[1])) & (shared > 0)).float()
    wins = (matches[homes, seeds.classes] - (guesses == seeds.classes).float())[is_given]
    lead = wins.sum() / (wins.abs().sum() + 1).sqrt()  # in standard errors, as in a sign test
    # Classes with no seed may also hide in seeded clusters, and their rows would scatter.
    unseeded_share = 1 - is_given.float().mean()
    return _LOYALTY * (torch.sigmoid(2 * lead) + 2 * unseeded_share) * matches


def _belief(checks: Tensor, classes: Tensor) -> Tensor:
    """The chance that each seed is right. A class's best seed gets 1, so that no class is lost."""
    count = checks.shape[1]
    chance = _chances(checks).gather(1, classes[:, None])[:, 0] + 1e-6
    belief = chance / (chance + _WRONG_ODDS * (1 - chance) / count)
    return belief / torch.zeros(count).scatter_reduce_(0, classes, belief, "amax")[classes]


def _chances(scores: Tensor) -> Tensor:
    """The kinds of evidence overlap, so their sum overstates the odds."""
    return (scores / 2).softmax(1)


def _walk(links: sparse.csr_array) -> SparseMatrix:
    """Its product with any values gives each row the mean of its neighbours'."""
    steps = sparse.diags_array(1 / links.sum(axis=1).clip(1e-30)) @ links
    return SparseMatrix.from_scipy(steps.astype(np.float32))


def _smoothed(values: Tensor, walk: SparseMatrix, weight: float) -> Tensor:
    smooth = values
    for _ in range(_SMOOTHING_HOPS):
        smooth = torch.add(values, walk @ smooth, alpha=weight)
    return smooth


def _assortativity(links: sparse.csr_array, labels: np.ndarray) -> float:
    """1 if all links lie inside the clusters, and 0 if no more do than by chance."""
    table = coarsen(links, labels)
    total = table.sum() or 1
    chance = np.square(table.sum(axis=1) / total).sum()
    return float(np.clip((table.trace() / total - chance + 1e-6) / (1 - chance + 1e-6), 0, 1))
