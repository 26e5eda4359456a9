"""How well a partition explains a graph's edges and features, judged without labels."""

import math

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor

from fastdc.graph.smoothing import Graph
from fastdc.start.kmeans import cluster_means
from fastdc.start.voting import cross_table

_FLAT = 1e-4  # a component with this share of the total spread is rounding
_SAMPLED_NODES = 1 << 16
_SAMPLED_EDGES = 1 << 20
_EVENNESS_FLOOR = 0.8
_CHANCE_GAIN = 0.7  # times the labels' entropy; random graphs with random features gave up to 0.62


class EdgeScore:
    """Scores partitions of `graph`, on the CPU; a large one's from a sample of its nodes and edges."""

    def __init__(self, graph: Graph, features: Tensor, generator: torch.Generator) -> None:
        """`features` are centred principal components; there may be none."""
        self.graph, self.features = graph, features
        self.nodes = graph.sample_nodes(_SAMPLED_NODES, generator)
        self.sources, self.targets, self.weights = graph.sample_edges(_SAMPLED_EDGES, generator)
        sampled = features[self.nodes]
        spreads = sampled.square().mean(0).sqrt()
        self.whitening = torch.where(spreads > _FLAT * spreads.norm(), 1 / spreads, 0)
        self.whitened = (sampled * self.whitening).cpu()

    def score(self, labels: Tensor, n_clusters: int) -> float:
        """For comparing partitions into `n_clusters`.

        Even sizes have the most entropy and so the most to gain. As in NMI, its square root is divided out,
        but only down to a floor, or a few splinters off one giant cluster would win.
        """
        labels = labels.cpu()
        floor = _EVENNESS_FLOOR * math.log(max(n_clusters, 2))
        return sum(self._gains(labels)) / math.sqrt(max(_entropy(labels.bincount().numpy()), floor))

    def worth(self, labels: Tensor, n_clusters: int) -> float:
        """For comparing numbers of clusters: the gain, less BIC's charge, over log(n_clusters + 1).

        It is 0 for a partition that noise could give.
        """
        (n, width), entropy = self.features.shape, _entropy(labels.bincount().numpy())
        on_features, on_edges = self._gains(labels)
        on_features -= (n_clusters - 1) * width * math.log(n) / (2 * n)
        on_edges -= n_clusters * (n_clusters - 1) * math.log1p(self.graph.n_edges) / (4 * n)
        # Cutting up a continuum explains ever more of the features, so they count for the entropy at most.
        gain = on_edges + min(max(on_features, 0), entropy)
        return gain / math.log(n_clusters + 1) if gain > _CHANCE_GAIN * entropy else 0.0

    def _gains(self, labels: Tensor) -> tuple[float, float]:
        """The log-likelihood that the features and the edges gain over a single cluster, in nats a node."""
        count = int(labels.max()) + 1
        # A Gaussian's gain from a mean for each cluster, to first order, so that no column can dominate.
        means, sizes = cluster_means(self.whitened, labels[self.nodes], count)
        per_node = float((means.square().sum(1) * sizes).sum()) / (2 * len(self.nodes))
        # A degree-corrected block model's gain: the mutual information of the clusters at an edge's ends.
        names = labels.numpy().astype(np.int16)
        links = cross_table(names[self.sources], names[self.targets], count, self.weights)
        per_edge = 2 * _entropy(links.sum(0) + links.sum(1)) - _entropy(links + links.T)
        return per_node, per_edge * self.graph.n_edges / len(labels)


def _entropy(counts: np.ndarray) -> float:
    return float(entr(counts / (counts.sum() or 1)).sum())
