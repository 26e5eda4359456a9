"""The label-free score by which candidate partitions compete."""

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fastdc.start.communities import Communities
from fastdc.start.kmeans import cluster_means, cluster_sums
from fastdc.start.separation import separation


class Contest:
    """Keeps the partition that is best separated in the graphs and most compact in space."""

    def __init__(self, points: Tensor, noise: float) -> None:
        self.points, self.noise = points, noise
        self.mean = points.mean(0)
        self.variance = float((points - self.mean).square_().sum()) / len(points)
        self.winner, self.best = torch.empty(0, dtype=torch.int64), -math.inf

    def offer(self, labels: Tensor, score: float) -> None:
        if score > self.best:
            self.winner, self.best = labels, score

    def enter_communities(self, found: Communities, clusters: np.ndarray | None, factor: float = 1.0) -> None:
        if clusters is None:
            return
        groups = torch.as_tensor(clusters, device=self.points.device)
        sizes = torch.as_tensor(found.sizes).to(self.points)
        totals = cluster_sums(found.centroids * sizes[:, None], groups, int(clusters.max()) + 1)
        sizes = torch.as_tensor(np.bincount(clusters, found.sizes)).to(totals)
        score = factor * self._score(found.graphs, clusters, totals / sizes[:, None], sizes)
        if score > self.best:
            self.offer(torch.as_tensor(clusters[found.labels], device=groups.device), score)

    def score_rows(self, graphs: list[sparse.csr_array], n_clusters: int, labels: Tensor) -> float:
        means, sizes = cluster_means(self.points, labels, n_clusters)
        return self._score(graphs, labels.numpy(force=True), means, sizes) if sizes.all() else -math.inf

    def _score(
        self, graphs: list[sparse.csr_array], groups: np.ndarray, means: Tensor, sizes: Tensor
    ) -> float:
        """`groups` partition the nodes of `graphs` into clusters with these means and sizes."""
        n = len(self.points)
        explained = float((means - self.mean).square().sum(1) @ (sizes / n)) / (self.variance or 1)
        compactness = -math.sqrt(len(means)) * math.log(max(1 - explained, 0.05))
        near = separation(graphs[0], groups, self.noise, doubt=0.5 / n)
        return near + separation(graphs[1], groups, self.noise) + compactness
