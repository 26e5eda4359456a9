"""How well a partition explains a graph's edges and features, judged without labels."""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from scipy.special import entr, rel_entr
from torch import Tensor

from fastdc.graph.smoothing import Graph
from fastdc.ops.kmeans import cluster_sums
from fastdc.start.tree import Tree

SAMPLED_NODES = 1 << 16
_SAMPLED_EDGES = 1 << 20
_FLAT = 1e-4  # a component with this share of the total spread is rounding
_TINY = 1e-6


class Evidence(NamedTuple):
    """Sums over a partition's clusters: numbers, or arrays for many partitions."""

    explained: np.ndarray  # of the whitened features' variance, beyond what any partition of the size does
    inside: np.ndarray  # the share of the edges' weight inside clusters
    chance: np.ndarray  # that share in a random graph with the same degrees
    entropy: np.ndarray  # of the linked nodes' labels
    edges_per_node: float

    @property
    def assortativity(self) -> np.ndarray:
        """1 if no edge leaves a cluster and 0 by chance. Unlike modularity, it does not favour even sizes."""
        return (self.inside - self.chance) / np.maximum(1 - self.chance, _TINY)

    @property
    def gain(self) -> np.ndarray:
        """The log-likelihood that the edges gain in a planted partition model, in nats a node."""
        chance = np.clip(self.chance, _TINY, 1 - _TINY)
        inside = np.clip(self.inside, chance, 1)
        return self.edges_per_node * (rel_entr(inside, chance) + rel_entr(1 - inside, 1 - chance))

    @property
    def rates(self) -> tuple[float, float]:
        """How many times as many edges as by chance lie inside clusters, and between them."""
        return float(self.inside / self.chance), max(1 - self.inside, _TINY) / max(1 - self.chance, _TINY)

    def quality(self, trust: str) -> np.ndarray:
        """For comparing partitions of one size. In a product, many edges cannot drown the features."""
        if trust == "edges":  # even sizes have the most to gain, so the root is divided out, as in NMI
            return self.gain / np.sqrt(self.entropy + _TINY)
        return np.maximum(self.explained, _TINY) * (self.assortativity if trust == "both" else 1)


class EdgeScore:
    """Judges partitions of `graph`, on the CPU; a large one's from a sample of its nodes and edges."""

    def __init__(self, graph: Graph, features: Tensor, generator: torch.Generator) -> None:
        """`features` are centred principal components; there may be none."""
        self.graph, self.features = graph, features
        self.nodes = graph.sample_nodes(SAMPLED_NODES, generator)
        self.is_large = len(self.nodes) < len(graph)
        self.sources, self.targets, weights = graph.sample_edges(_SAMPLED_EDGES, generator)
        self.shares = weights / (weights.sum(dtype=np.float64) or 1)
        self.linked = np.flatnonzero(np.diff(graph.stored.indptr))
        # Edges of very uneven weight say as much as fewer even ones.
        self.n_edges = graph.n_edges / max(len(weights) * np.square(self.shares).sum(), 1)
        sampled = features[self.nodes]
        spreads = sampled.square().mean(0).sqrt()
        self.whitening = torch.where(spreads > _FLAT * spreads.norm(), 1 / spreads, 0)
        self.whitened = (sampled * self.whitening).cpu()
        self.width = int(self.whitened.any(0).sum())

    def __call__(self, labels: Tensor, tree: Tree | None = None) -> Evidence:
        """With a `tree` over the groups in `labels`, it covers that tree's cuts into 1, 2, ... clusters."""
        labels = labels.cpu()
        groups, count, n_linked = labels.numpy(), int(labels.max()) + 1, max(len(self.linked), 1)
        sources, targets, sampled = groups[self.sources], groups[self.targets], labels[self.nodes]
        parts = [
            cluster_sums(self.whitened, sampled, count).numpy(),
            np.bincount(sampled.numpy(), minlength=count),
            np.bincount(sources, self.shares, count),
            np.bincount(groups[self.linked], minlength=count) / n_linked,
        ]
        sums, sizes, volumes, shares = parts if tree is None else map(tree.totals, parts)
        inside = self.shares @ (sources == targets)
        if tree is not None:
            joins = tree.joins(sparse.csr_array((self.shares, (sources, targets)), (count, count)))
            inside = inside + 2 * np.append(0, joins).cumsum()[::-1]
        total = np.sum if tree is None else tree.over_cuts
        explained = total(np.square(sums).sum(axis=1) / np.maximum(sizes, 1) - self.width) + self.width
        entropy = total(entr(shares)).clip(0)
        return Evidence(explained / len(sampled), inside, total(volumes**2), entropy, self.n_edges / n_linked)
