"""PyTorch Geometric's graph auto-encoder, as in its own example, followed by k-means."""

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor, nn
from torch_geometric.nn import GAE, GCNConv


class Encoder(nn.Module):
    def __init__(self, n_features: int) -> None:
        super().__init__()
        self.first, self.second = GCNConv(n_features, 32, cached=True), GCNConv(32, 16, cached=True)

    def forward(self, x: Tensor, edge_index: Tensor) -> Tensor:
        return self.second(self.first(x, edge_index).relu(), edge_index)


def fit_predict(x: Tensor, edge_index: Tensor, n_clusters: int, seed: int, n_epochs: int = 200) -> np.ndarray:
    torch.manual_seed(seed)
    model = GAE(Encoder(x.shape[1]))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(n_epochs):
        optimizer.zero_grad()
        model.recon_loss(model.encode(x, edge_index), edge_index).backward()
        optimizer.step()
    codes = model.encode(x, edge_index).numpy(force=True)
    return KMeans(n_clusters, n_init=10, random_state=seed).fit_predict(codes)
