"""Topics without K, beside BERTopic's defaults on the same encoder, and pictures from a folder.

    python -m bench.topics stored      # ARI, and the time after the embedding
    python -m bench.topics raw         # from texts to named topics, each run in a new process
    python -m bench.topics tfidf       # without a network
    python -m bench.topics pictures    # CIFAR-10 from a folder, beside its stored vectors

Times are CPU seconds, so set OMP_NUM_THREADS=1 and NUMBA_NUM_THREADS=1. BERTopic's outliers count as one
cluster. Results are kept in the file of --results, and what is there is not run again.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from bench.datasets import DEFAULT_FOLDER
from bench.results import Results

TEXT_SETS = ("banking77", "clinc150", "stackoverflow", "agnews", "googlenews_t", "reddit")
_WARM_UP_ROWS = 4500  # UMAP compiles other code from 4,096 rows on
Run = tuple[np.ndarray, float]  # labels and seconds


def fastdc_labels(X: Any, seed: int, n_clusters: int | str = "auto", **more: Any) -> np.ndarray:
    import fastdc

    return fastdc.MDEC(n_clusters, random_state=seed, verbose=False, **more).fit(X).labels_


def bertopic_labels(texts: list[str], seed: int, vectors: np.ndarray | None = None) -> np.ndarray:
    from fastdc.features.hub import quiet_transformers

    with quiet_transformers():
        from bertopic import BERTopic

        np.random.seed(seed)  # noqa: NPY002, because its UMAP takes no seed by default
        return np.array(BERTopic().fit_transform(texts, vectors)[0])


def timed(fit: Callable[[], np.ndarray]) -> Run:
    began = time.process_time()
    return fit(), time.process_time() - began


def timed_afresh(fit: Callable[[], np.ndarray]) -> Run:
    """With the imports, the loading of the encoder and any compiling, as in a user's script."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(timed, fit).result()


def methods(part: str, data: Any, seed: int, folder: Path) -> dict[str, Callable[[], np.ndarray]]:
    vectors, n_classes = data["X"].astype(np.float32), int(data["y"].max()) + 1
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    if part == "pictures":
        inputs = {"folder": _saved(data["images"], folder), "stored": vectors}
        return {
            f"{name}, K={k}": partial(fastdc_labels, X, seed, k)
            for name, X in inputs.items()
            for k in ("auto", n_classes)
        }
    texts = data["text"].tolist()
    if part == "tfidf":
        return {
            "no K": partial(fastdc_labels, texts, seed, encoder="tfidf"),
            "with K": partial(fastdc_labels, texts, seed, n_classes, encoder="tfidf"),
        }
    return {
        "fastdc": partial(fastdc_labels, texts if part == "raw" else vectors, seed),
        "BERTopic": partial(bertopic_labels, texts, seed, None if part == "raw" else vectors),
    }


def _saved(pictures: np.ndarray, folder: Path) -> Path:
    from PIL import Image

    for row, picture in enumerate(pictures):
        Image.fromarray(picture).save(folder / f"{row:05}.png")
    return folder


def _warm_up(folder: Path) -> None:
    """So that neither side is timed while it imports or compiles."""
    data = np.load(folder / f"{TEXT_SETS[0]}.npz")
    for fit in methods("stored", {key: data[key][:_WARM_UP_ROWS] for key in data}, 0, folder).values():
        fit()


def main() -> None:
    import pandas as pd

    from bench.suite.sets import ari

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("stored", "raw", "tfidf", "pictures"))
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER)
    parser.add_argument("--sets", nargs="+", choices=TEXT_SETS, default=TEXT_SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12])
    parser.add_argument("--only", nargs="+", metavar="METHOD")
    parser.add_argument("--results", type=Path, default=Path("build/topics.jsonl"))
    args = parser.parse_args()
    results, measure = Results(args.results), timed_afresh if args.part == "raw" else timed
    if args.part == "stored":
        _warm_up(args.data)
    for name in ["cifar10_dino"] if args.part == "pictures" else args.sets:
        data = np.load(args.data / f"{name}.npz")
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder:
                for method, fit in methods(args.part, data, seed, Path(folder)).items():
                    key = {"part": args.part, "set": name, "method": method, "seed": seed}
                    if method in (args.only or [method]) and not results.find(**key):
                        labels, seconds = measure(fit)
                        found = {"clusters": int(labels.max()) + 1, "unplaced": float(np.mean(labels < 0))}
                        results.add(**key, ari=ari(data["y"], labels), seconds=seconds, **found)
    table = pd.DataFrame(results.find(part=args.part))
    table = table.pivot_table(["ari", "seconds", "clusters", "unplaced"], "set", "method")
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(2).to_string())


if __name__ == "__main__":
    main()
