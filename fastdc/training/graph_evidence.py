"""How well a partition explains a graph's edges and features, judged without labels."""

import math

import torch
from torch import Tensor

from fastdc.graph.smoothing import Graph
from fastdc.training.kmeans import cluster_means

_FLAT = 1e-4  # a component with this share of the total spread is rounding
LABEL_COST = 0.75


class Evidence:
    def __init__(self, graph: Graph, features: Tensor) -> None:
        """`features` are centred principal components; there may be none."""
        self.graph, self.features = graph, features
        spreads = features.square().mean(0).sqrt()
        self.whitening = torch.where(spreads > _FLAT * spreads.norm(), 1 / spreads, 0)

    def gain(self, labels: Tensor) -> float:
        """The log-likelihood gained over a single cluster, in nats."""
        return self._gain_on_features(labels) + self._gain_on_edges(labels)

    def score(self, labels: Tensor) -> float:
        """For comparing partitions into equally many clusters.

        Even sizes have the most entropy and so the most to gain. As in NMI, its square root is divided out.
        """
        return self.gain(labels) / math.sqrt(_entropy(torch.bincount(labels)) or 1)

    def saving(self, labels: Tensor) -> float:
        """For comparing numbers of clusters: the gain, less the cost of stating the labels and the model."""
        (n, width), sizes = self.features.shape, torch.bincount(labels)
        means = (len(sizes) - 1) * width * math.log(n) / 2
        links = len(sizes) * (len(sizes) - 1) * math.log1p(self.graph.n_edges) / 4
        return self.gain(labels) - LABEL_COST * n * _entropy(sizes) - means - links

    def _gain_on_features(self, labels: Tensor) -> float:
        """A Gaussian's gain from a mean for each cluster, to first order, so that no column can dominate."""
        means, sizes = cluster_means(self.features, labels, int(labels.max()) + 1)
        return float(((means * self.whitening).square().sum(1) * sizes).sum()) / 2

    def _gain_on_edges(self, labels: Tensor) -> float:
        """A degree-corrected block model's gain: edges × the mutual information of their ends' clusters."""
        if self.graph.n_edges == 0:
            return 0.0
        links = block_sums(self.graph.adjacency @ one_hot(labels, int(labels.max()) + 1), labels)
        return self.graph.n_edges * (2 * _entropy(links.sum(0)) - _entropy(links))


def block_sums(columns: Tensor, labels: Tensor) -> Tensor:
    """With a column for each cluster, the square table of their sums over each cluster's nodes."""
    means, sizes = cluster_means(columns, labels, columns.shape[1])
    return means * sizes[:, None]


def one_hot(labels: Tensor, count: int) -> Tensor:
    return torch.zeros(len(labels), count, device=labels.device).scatter_(1, labels[:, None], 1)


def _entropy(counts: Tensor) -> float:
    return float(torch.special.entr(counts.double() / counts.sum()).sum())
