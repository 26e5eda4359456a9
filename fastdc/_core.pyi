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
