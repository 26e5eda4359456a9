"""EGAE-JOCAS in plain, dense PyTorch: n × n matrices, autograd and a full eigendecomposition."""

from itertools import pairwise

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor, nn

EPSILON = 1e-3


def normalized_adjacency(A: Tensor) -> Tensor:
    """Eq. 3."""
    looped = A + torch.eye(len(A)).to(A)
    scale = looped.sum(1).rsqrt()
    return scale[:, None] * looped * scale


def adaptive_adjacency(X: Tensor, k: int) -> Tensor:
    """Eq. 27, with its weights rescaled into (0, 1]."""
    squares = torch.cdist(X, X).square().fill_diagonal_(torch.inf)
    nearest = squares.sort(1).values
    B = (nearest[:, k, None] - squares).relu() / (k * nearest[:, k] - nearest[:, :k].sum(1))[:, None]
    A = (B + B.T) / 2
    return A / A.max()


def pair_weights(A: Tensor) -> Tensor:
    """Edges share a weight of 1, and so do the other pairs of different nodes."""
    edges = (A > 0).to(A)
    others = (1 - edges).fill_diagonal_(0)
    return edges / edges.sum().clamp_min(1) + others / others.sum().clamp_min(1)


def adjacency_loss(Z: Tensor, A: Tensor, weights: Tensor, loss: str) -> Tensor:
    """loss(A, R) over all pairs, with R = 1 − exp(−Z Zᵀ) (Eq. 7)."""
    S = Z @ Z.T
    if loss == "squared_error":
        return (weights * (A + torch.expm1(-S)).square()).sum()
    return (weights * ((1 - A) * S - A * torch.log(-torch.expm1(-S - EPSILON)))).sum()


def indicator(Z: Tensor, laplacian: Tensor, gamma: float, n_clusters: int) -> Tensor:
    """Eq. 14."""
    return torch.linalg.eigh(Z @ Z.T - gamma * laplacian).eigenvectors[:, -n_clusters:]


class EGAE(nn.Module):
    def __init__(
        self,
        X: Tensor,
        A: Tensor,
        n_clusters: int,
        widths: tuple[int, ...],
        loss: str,
        clustering_weight: float,
        cut_weight: float,
        l1_weight: float,
    ) -> None:
        super().__init__()
        self.A, self.n_clusters, self.loss = A, n_clusters, loss
        self.alpha, self.l1_weight = clustering_weight, l1_weight
        self.gamma = cut_weight * len(A) / (n_clusters * float(A.sum(1).mean()))
        self.pair_weights = pair_weights(A)
        self.laplacian = A.sum(1).diag() - A
        smoothing = normalized_adjacency(A)
        self.smoothed = smoothing @ (smoothing @ X)  # the first layer is linear, so this is done once
        self.weights = nn.ParameterList(
            nn.init.xavier_uniform_(X.new_empty(shape)) for shape in pairwise((X.shape[1], *widths))
        )

    def forward(self) -> Tensor:
        """Eq. 5."""
        Z = self.smoothed
        for W in self.weights:
            Z = Z @ W
        return Z.relu()

    def objective(self, P: Tensor, C: Tensor) -> Tensor:
        """Eq. 15: Eq. 10 without the cut, which is constant while P is."""
        Z = self()
        lasso = sum(W.abs().sum() for W in self.weights)
        clustering = (Z - P @ C).square().sum() / len(Z)
        rebuilt = adjacency_loss(Z, self.A, self.pair_weights, self.loss)
        return rebuilt + self.alpha * clustering + self.l1_weight * lasso

    @torch.no_grad()
    def cluster(self) -> tuple[Tensor, Tensor]:
        """Eqs. 14 and 13."""
        Z = self()
        P = indicator(Z, self.laplacian, self.gamma, self.n_clusters)
        return P, P.T @ Z

    def step(self, optimizer: torch.optim.Optimizer, P: Tensor, C: Tensor) -> None:
        optimizer.zero_grad()
        self.objective(P, C).backward()
        optimizer.step()

    def fit_predict(self, n_rounds: int, n_steps: int, learning_rate: float, seed: int) -> np.ndarray:
        optimizer = torch.optim.Adam(self.parameters(), learning_rate)
        for _ in range(n_rounds):
            P, C = self.cluster()
            for _ in range(n_steps):
                self.step(optimizer, P, C)
        rows = nn.functional.normalize(self.cluster()[0]).numpy(force=True)
        return KMeans(self.n_clusters, n_init=10, random_state=seed).fit_predict(rows)
