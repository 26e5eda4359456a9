"""The resolved values that MDEC's training reads. docs/reference.md explains the public ones."""

from dataclasses import dataclass

from fastdc.runtime.steps import Schedule


@dataclass(frozen=True)
class NetworkConfig:
    """All that the paper's pre-training depends on."""

    pretraining: str  # the paper's "autoencoder", or "imitation" of the start
    hidden_dims: tuple[int, ...]
    embedding_dim: int
    batch_size: int
    pretrain_steps: int


@dataclass(frozen=True)
class MDECConfig:
    network: NetworkConfig
    n_clusters: int
    n_neighbors: int
    n_starts: int  # of k-means, where there is no other start
    alpha: float
    reconstruction_weight: float
    clustering_weight: float
    manifold_weight: float
    optimizer: str
    learning_rate: float
    momentum: float
    update_interval: int
    tol: float
    max_iter: int
    decay_share: float
    warm_up: int
    perturbation: float  # how far imitation moves a row, in distances to its neighbours
    anchor: float  # the start's share in the codes that imitation takes its targets from

    @property
    def schedule(self) -> Schedule:
        rates = self.learning_rate, self.decay_share, self.optimizer, self.momentum, self.warm_up
        return Schedule(self.max_iter, self.update_interval, *rates)
