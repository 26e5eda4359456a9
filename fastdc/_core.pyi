import numpy as np
from numpy.typing import ArrayLike, NDArray

def hungarian(cost: ArrayLike) -> NDArray[np.int64]:
    """Each row's column in the cheapest matching, or -1 for the rows left over."""
