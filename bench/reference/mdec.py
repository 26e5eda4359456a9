"""MDEC in plain PyTorch: the baseline of the benchmarks and, after `.double()`, the tests' oracle."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import torch
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors
from torch import Tensor, nn
from torch.nn import functional as F

from bench.reference import ops

PAPER_WIDTHS = (500, 500, 2000, 10)


def mlp(widths: Sequence[int]) -> nn.Sequential:
    """Linear layers with a ReLU after each but the last."""
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class MDEC(nn.Module):
    """An autoencoder of `widths` (input to code) and its centres. Calling it gives Eq. 9 on a batch."""

    def __init__(
        self,
        widths: Sequence[int],
        centers: Tensor,
        alpha: float = 1.0,
        clustering_weight: float = 0.1,
        manifold_weight: float = 0.3,
        reconstruction_weight: float = 1.0,
    ) -> None:
        super().__init__()
        self.encoder = mlp(widths).to(centers)
        self.decoder = mlp(widths[::-1]).to(centers)
        self.centers = nn.Parameter(centers.detach().clone())
        self.alpha = alpha
        self.clustering_weight = clustering_weight
        self.manifold_weight = manifold_weight
        self.reconstruction_weight = reconstruction_weight

    def linear_layers(self) -> list[nn.Linear]:
        return [layer for layer in (*self.encoder, *self.decoder) if isinstance(layer, nn.Linear)]

    @torch.no_grad()
    def load_layers(self, layers: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Start from a weight (out, in) and a bias for each layer: the encoder's, then the decoder's."""
        for layer, (weight, bias) in zip(self.linear_layers(), layers, strict=True):
            layer.weight.copy_(weight)
            layer.bias.copy_(bias)

    def forward(self, x: Tensor, x_neighbors: Tensor, p: Tensor) -> Tensor:
        z = self.encoder(x)
        loss = self.clustering_weight * ops.clustering_loss(z, self.centers, p, self.alpha)
        if self.reconstruction_weight:
            loss = loss + self.reconstruction_weight * F.mse_loss(self.decoder(z), x)
        if self.manifold_weight:
            with torch.no_grad():
                z_neighbors = self.encoder(x_neighbors)  # (batch, k, code)
            loss = loss + self.manifold_weight * ops.manifold_loss(z, z_neighbors)
        return loss


def step(
    model: MDEC,
    optimizer: torch.optim.Optimizer,
    X: Tensor,
    neighbors: Tensor,
    P: Tensor,
    batch: Tensor,
    autocast: bool = False,
) -> Tensor:
    """One update on the rows `batch`, with `neighbors` (n, k) indexing `X`. Returns the loss before it."""
    optimizer.zero_grad()
    with torch.autocast(X.device.type, torch.bfloat16, enabled=autocast):
        loss = model(X[batch], X[neighbors[batch]], P[batch])
    loss.backward()
    optimizer.step()
    return loss.detach()


@torch.no_grad()
def refresh(model: MDEC, X: Tensor, chunk: int = 4096) -> tuple[Tensor, Tensor]:
    """P and the labels of all rows."""
    Q = torch.cat([ops.soft_assign(model.encoder(x), model.centers, model.alpha) for x in X.split(chunk)])
    return ops.target_distribution(Q), Q.argmax(1)


def shuffled_batches(n: int, steps: int, batch_size: int = 256, seed: int = 0) -> Iterator[Tensor]:
    generator = torch.Generator().manual_seed(seed)
    while steps > 0:
        epoch = torch.randperm(n, generator=generator).split(batch_size)[:steps]
        yield from epoch
        steps -= len(epoch)


def train(
    model: MDEC,
    optimizer: torch.optim.Optimizer,
    X: Tensor,
    neighbors: Tensor,
    batches: Iterable[Tensor],
    update_interval: int = 140,
    tol: float = 0.001,
) -> tuple[Tensor, list[float]]:
    """Algorithm 1, until the batches end or the labels settle. Returns the labels and each step's loss."""
    P, labels = refresh(model, X)
    losses = []
    for iteration, batch in enumerate(batches):
        if iteration > 0 and iteration % update_interval == 0:
            previous = labels
            P, labels = refresh(model, X)
            if (labels != previous).float().mean() < tol:
                break
        losses.append(step(model, optimizer, X, neighbors, P, batch))
    else:
        _, labels = refresh(model, X)
    return labels, [loss.item() for loss in losses]


def pretrain(model: MDEC, X: Tensor, steps: int, seed: int = 0) -> None:
    """Denoising with Adam: a tenth of the steps layer by layer, then the rest end to end."""
    encoder, decoder, depth = list(model.encoder), list(model.decoder), len(model.linear_layers()) // 2
    per_layer = steps // (10 * depth)
    kept_share = min(max((X.shape[0] / X.shape[1]) ** 0.5 / 10, 0.2), 0.6)
    stages = []
    for i in range(depth):
        mirror = 2 * (depth - 1 - i)
        pair = nn.Sequential(*encoder[2 * i : 2 * i + 2], *decoder[mirror : mirror + 2])
        stages.append((nn.Sequential(*encoder[: 2 * i]), pair, per_layer))
    stages.append((nn.Sequential(), nn.Sequential(*encoder, *decoder), steps - per_layer * depth))
    for stage, (below, trained, count) in enumerate(stages):
        optimizer = torch.optim.Adam(trained.parameters())
        for done, batch in enumerate(shuffled_batches(len(X), count, seed=seed + stage)):
            optimizer.param_groups[0]["lr"] = 1e-3 * min(1, 3 * (1 - done / count))
            with torch.no_grad():
                clean = below(X[batch])
            optimizer.zero_grad()
            F.mse_loss(trained(F.dropout(clean, 1 - kept_share)), clean).backward()
            optimizer.step()


def fit(
    X: Tensor,
    n_clusters: int,
    pretrain_steps: int,
    max_iter: int,
    seed: int = 0,
    optimizer: Callable[..., torch.optim.Optimizer] = torch.optim.Adam,
    update_interval: int = 140,
) -> Tensor:
    """A whole fit's labels, by default with the paper's MNIST settings.

    scikit-learn gives the graph and the start.
    """
    X = X / X.square().mean().sqrt()
    neighbors = torch.from_numpy(NearestNeighbors(n_neighbors=3).fit(X.numpy()).kneighbors()[1])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model = MDEC((X.shape[1], *PAPER_WIDTHS), torch.zeros(n_clusters, PAPER_WIDTHS[-1]))
        pretrain(model, X, pretrain_steps, seed)
    with torch.no_grad():
        codes = torch.cat([model.encoder(x) for x in X.split(4096)])
        kmeans = KMeans(n_clusters, n_init=20, random_state=seed).fit(F.normalize(codes).numpy())
        start = torch.from_numpy(kmeans.labels_)
        model.centers.copy_(torch.stack([codes[start == j].mean(0) for j in range(n_clusters)]))
    batches = shuffled_batches(len(X), max_iter, seed=seed)
    return train(model, optimizer(model.parameters()), X, neighbors, batches, update_interval)[0]
