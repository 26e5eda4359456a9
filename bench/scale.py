"""Large inputs under the defaults: `python -m bench.scale [PART ...]`. The files take 6 GB of disk."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import faiss
import numpy as np

import fastdc
from bench import datasets, large_data, peers
from bench.memory import PeakMemory
from bench.ratios import markdown
from fastdc.metrics import clustering_accuracy

MILLION = 1_000_000
Row = list[str]


def measured(data: str, method: str, y: np.ndarray, job: Callable[[], Any]) -> Row:
    with PeakMemory() as memory:
        began = time.perf_counter()
        labels = job()
        seconds = time.perf_counter() - began
    return [
        data,
        method,
        f"{seconds:.1f}",
        f"{memory.peak / 1e9:.2f}",
        f"{100 * clustering_accuracy(y, labels):.1f}",
    ]


def sampled_kmeans(X: np.ndarray, n_clusters: int) -> np.ndarray:
    """On the 256 rows a cluster that faiss would keep, and then each row to its nearest centre."""
    kmeans = faiss.Kmeans(X.shape[1], n_clusters)
    kmeans.train(X[:: max(len(X) // (256 * n_clusters), 1)].astype(np.float32))
    blocks = np.array_split(X, len(X) // 65_536 + 1)
    return np.concatenate([kmeans.assign(block.astype(np.float32))[1] for block in blocks])


def compare(name: str, X: Any, y: np.ndarray, n_clusters: int, rivals: list[str]) -> Iterator[Row]:
    name = f"{name}, {X.shape[0]:,} × {X.shape[1]:,}, K = {n_clusters:,}"
    model = fastdc.MDEC(n_clusters, random_state=0, verbose=False)
    yield measured(name, "fastdc: fit", y, partial(model.fit_predict, X))
    if "faiss" in rivals:
        yield measured("", "fastdc: predict", y, partial(model.predict, X))
        yield measured("", "faiss: fit", y, partial(sampled_kmeans, X, n_clusters))
    if "EVoC" in rivals:
        peers.evoc(X[:5000], n_clusters, 0)
        yield measured("", "EVoC: fit", y, partial(peers.evoc, X, n_clusters, 0))


def parts(options: argparse.Namespace) -> dict[str, Callable[[], Iterator[Row]]]:
    def on_map(
        name: str, source: Callable[[], Any], n_rows: int, dtype: str, n_clusters: int, rivals: list[str]
    ) -> Iterator[Row]:
        X, y = large_data.mapped(options.out / f"{name} {n_rows} {n_clusters}.npy", source, n_rows, dtype)
        return compare(f"{name}, {dtype}", X, y, n_clusters, rivals)

    def growth() -> Iterator[Row]:
        for n_rows in (MILLION, 10 * MILLION):
            yield from on_map(
                "blobs", partial(large_data.blobs, 128, np.ones(100)), n_rows, "float16", 100, options.rivals
            )

    def sparse() -> Iterator[Row]:
        X, y = large_data.topics(200_000, 30_000, 0.02, 20)
        return compare(f"CSR of {(X.data.nbytes + X.indices.nbytes) / 1e9:.2f} GB", X, y, 20, [])

    wide = partial(large_data.blobs, 384, np.ones(100), 0.5)
    zipf = partial(large_data.blobs, 128, 1 / np.arange(1, 1001))
    news, mnist = partial(large_data.noisy_news, options.data), partial(large_data.moved_mnist, options.data)
    return {
        "wide": partial(on_map, "wide blobs", wide, MILLION, "float16", 100, options.rivals),
        "news": partial(on_map, "noisy news", news, MILLION, "float16", 20, options.rivals),
        "mnist": partial(on_map, "moved MNIST", mnist, MILLION, "uint8", 10, options.rivals),
        "growth": growth,
        "many": partial(on_map, "blobs of Zipf sizes", zipf, MILLION, "float16", 1000, options.rivals),
        "sparse": sparse,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="wide, news, mnist, growth, many or sparse; by default all")
    parser.add_argument("--rivals", nargs="*", choices=["faiss", "EVoC"], default=["faiss"])
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER)
    parser.add_argument("--out", type=Path, default=Path("build/scale"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    fastdc.MDEC(10).fit(datasets.load("digits").X)
    print(markdown(["data", "job", "seconds", "GB beyond the input", "ACC"], []))
    for name in options.parts or parts(options):
        for row in parts(options)[name]():
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
