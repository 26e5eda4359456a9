"""Squared distances from a block of codes to a tile of centres, accurate even next to a centre."""

import triton
import triton.language as tl

from .tiles import load_tile

# Up to this embedding size, plain differences cost less than a matrix product and its repair.
DIRECT_DIMENSIONS = tl.constexpr(16)
# An expanded distance under this share of the squared norms has lost six bits or more to cancellation.
CANCELLED = tl.constexpr(1 / 64)


@triton.jit
def squared_distances(
    z: tl.tensor, mu: tl.tensor, row: tl.tensor, center: tl.tensor, n: tl.tensor,
    K: tl.tensor, D: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_D: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """(BLOCK_N, BLOCK_K) from `row` and `center` on. Columns past K are infinitely far."""
    if D <= DIRECT_DIMENSIONS:
        distances = tl.zeros((BLOCK_N, BLOCK_K), tl.float32)
        centers = center + tl.arange(0, BLOCK_K)[None, :]
        for feature in tl.static_range(D):
            coordinates = tl.load(mu + centers * D + feature, centers < K, other=0.0).to(tl.float32)
            difference = load_tile(z, row, feature, n, D, BLOCK_N, 1) - coordinates
            distances += difference * difference
    else:
        distances = _expanded_distances(z, mu, row, center, n, K, D, BLOCK_N, BLOCK_K, BLOCK_D)
    return tl.where(center + tl.arange(0, BLOCK_K)[None, :] < K, distances, float("inf"))


@triton.jit
def load_shifted(
    points: tl.tensor, mu: tl.tensor, top: tl.tensor, feature: tl.tensor, height: tl.tensor,
    D: tl.constexpr, ROWS: tl.constexpr, BLOCK_D: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Points as seen from the first centre, so that an offset common to all costs no digits in a product."""
    origin = load_tile(mu, 0, feature, 1, D, 1, BLOCK_D)
    return load_tile(points, top, feature, height, D, ROWS, BLOCK_D) - origin


@triton.jit
def _expanded_distances(
    z: tl.tensor, mu: tl.tensor, row: tl.tensor, center: tl.tensor, n: tl.tensor,
    K: tl.tensor, D: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_D: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    products = tl.zeros((BLOCK_N, BLOCK_K), tl.float32)
    code_norms, center_norms = tl.zeros((BLOCK_N,), tl.float32), tl.zeros((BLOCK_K,), tl.float32)
    for feature in range(0, D, BLOCK_D):
        codes = load_shifted(z, mu, row, feature, n, D, BLOCK_N, BLOCK_D)
        centers = load_shifted(mu, mu, center, feature, K, D, BLOCK_K, BLOCK_D)
        products += tl.dot(codes, tl.trans(centers), input_precision="tf32x3")  # plain TF32 keeps 10 bits
        code_norms += tl.sum(codes * codes, 1)
        center_norms += tl.sum(centers * centers, 1)
    norms = code_norms[:, None] + center_norms[None, :]
    distances = tl.abs(norms - 2 * products)  # rows past n are never redone, and must not go negative

    # Redo cancelled distances by differences, one in each row a round. Few rows have more than one.
    rows, columns = row + tl.arange(0, BLOCK_N)[:, None], center + tl.arange(0, BLOCK_K)[None, :]
    pending = tl.where((distances < CANCELLED * norms) & (rows < n) & (columns < K), columns, K)
    chosen = tl.min(pending, 1)
    while tl.min(chosen) < K:
        exact = tl.zeros((BLOCK_N,), tl.float32)
        for feature in range(0, D, BLOCK_D):
            features = feature + tl.arange(0, BLOCK_D)[None, :]
            wanted = (chosen[:, None] < K) & (features < D)
            own = tl.load(mu + chosen[:, None].to(tl.int64) * D + features, wanted, other=0.0).to(tl.float32)
            difference = load_tile(z, row, feature, n, D, BLOCK_N, BLOCK_D) - own
            exact += tl.sum(difference * difference, 1)
        done = columns == chosen[:, None]
        distances = tl.where(done, exact[:, None], distances)
        pending = tl.where(done, K, pending)
        chosen = tl.min(pending, 1)
    return distances


@triton.jit
def keep_nearest(
    nearest: tl.tensor, labels: tl.tensor, distances: tl.tensor, center: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """Each row's smallest distance and its centre, after one more tile. The first of a tie stays."""
    smallest = tl.min(distances, 1)
    columns = tl.arange(0, distances.shape[1])[None, :]
    column = tl.min(tl.where(distances == smallest[:, None], columns, distances.shape[1]), 1)
    closer = smallest < nearest
    return tl.where(closer, smallest, nearest), tl.where(closer, center + column, labels)
