import numpy as np
from numpy.typing import ArrayLike, NDArray

def hungarian(cost: ArrayLike) -> NDArray[np.int64]:
    """Each row's column in the cheapest matching, or -1 for the rows left over."""

def leiden(
    offsets: ArrayLike,
    targets: ArrayLike,
    weights: ArrayLike,
    initial: ArrayLike,
    resolution: float,
    n_iterations: int,
    seed: int,
) -> NDArray[np.int32]:
    """Communities of a symmetric CSR graph, starting from `initial`."""

def agglomerate(affinity: ArrayLike, weights: ArrayLike, groups: ArrayLike, ward: bool) -> NDArray[np.int32]:
    """Each merge's two nodes, by weighted average linkage or Ward's method, within groups first."""

def simd_paths() -> list[str]:
    """The instruction sets that the neighbour search can use on this processor, fastest first."""

def approximate_neighbors(
    rows: ArrayLike,
    projection: ArrayLike | None,
    k: int,
    recall: float,
    min_width: int,
    max_width: int,
    seed: int,
    n_threads: int,
    simd_path: int = 0,
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Each row's k nearest others, and their distances. Squared distances must be finite in float32."""
