"""The resolved values that EGAE's training reads. docs/graphs.md explains the public ones."""

from dataclasses import dataclass

from fastdc.runtime.steps import Schedule


@dataclass(frozen=True)
class EGAEConfig:
    n_clusters: int
    has_edges: bool  # the graph is the user's, and not Eq. 27's
    n_components: int
    max_samples: int
    n_hops: int | str
    hidden_dims: tuple[int, ...]
    embedding_dim: int
    loss: str
    clustering_weight: float
    cut_weight: float
    l1_weight: float
    learning_rate: float
    learning_rate_decay: float
    update_interval: int
    max_iter: int
    tol: float

    @property
    def schedule(self) -> Schedule:
        return Schedule(
            self.max_iter, self.update_interval, self.learning_rate, block_decay=self.learning_rate_decay
        )
