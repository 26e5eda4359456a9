"""EGAE's tables: `python -m bench.graphs {accuracy,paper,ablations,dense,gae,pyagc,leiden,planted}`."""

import argparse
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from bench import datasets
from bench.datasets import Dataset
from bench.memory import PeakMemory
from bench.planted import planted_graph
from bench.ratios import markdown
from bench.reference import egae as reference
from fastdc import EGAE, MDEC, metrics
from fastdc.data.blocks import densify
from fastdc.data.rows import as_rows
from fastdc.egae.training import ROW_LENGTH
from fastdc.features.scaling import FeatureConfig, Scaling
from fastdc.graph.partition import communities

Table = Iterator[list[str]]  # the header, then the rows
Result = TypeVar("Result")

PUBLISHED = {
    "cora": "68.6 / 53.6 / 67.2",
    "citeseer": "67.4 / 40.5 / 62.6",
    "yale": "45.3 / 52.4",
    "umist": "47.5 / 69.0",
}
WITH_FEATURES = (*datasets.GRAPH_SETS, "amazon_photo", "coauthor_physics", "blogcatalog", "wisconsin")
EDGES_ALONE = ("football", "email_eu_core", "lastfm_asia")
ABLATIONS = {"clustering_weight=0": {"clustering_weight": 0}, "cut_weight=0": {"cut_weight": 0}}


def accuracy(options: argparse.Namespace) -> Table:
    """The defaults with K and without, beside MDEC on the features alone and Leiden on the edges alone."""
    yield ["graph", "K", "ACC", "ARI", "MDEC's ACC", "Leiden's ACC", "no K: clusters", "no K: ARI"]
    for name in WITH_FEATURES + EDGES_ALONE:
        data, seeds = datasets.load(name, options.data), options.seeds
        given = [model.labels_ for model in fits(data, seeds)]
        auto = [model.labels_ for model in fits(data, seeds, n_clusters="auto")]
        plain = [MDEC(data.n_classes, random_state=seed, verbose=False) for seed in seeds]
        yield [
            name,
            str(data.n_classes),
            *scores(data, given, metrics.clustering_accuracy, adjusted_rand_score),
            "" if data.X is None else scores(data, [model.fit_predict(data.X) for model in plain])[0],
            scores(data, [communities(data.adjacency, seed=seed) for seed in seeds])[0],
            f"{np.mean([labels.max() + 1 for labels in auto]):.1f}",
            *scores(data, auto, adjusted_rand_score),
        ]


def paper(options: argparse.Namespace) -> Table:
    """The paper preset beside the paper's figures."""
    yield ["set", "ACC", "NMI", "precision", "the paper's"]
    for name, published in PUBLISHED.items():
        data = datasets.load(name, options.data)
        yield [name, *scores(data, [m.labels_ for m in fits(data, options.seeds, preset="paper")]), published]


def ablations(options: argparse.Namespace) -> Table:
    """The paper preset without each of its two clustering terms."""
    yield ["graph", "setting", "ACC", "NMI", "precision"]
    for name in ("cora", "citeseer"):
        data = datasets.load(name, options.data)
        for setting, params in ABLATIONS.items():
            models = fits(data, options.seeds, preset="paper", **params)
            yield [name, f"`{setting}`", *scores(data, [model.labels_ for model in models])]


def dense(options: argparse.Namespace) -> Table:
    """The paper preset against the dense reference, which needs over 10 GB for Pubmed."""
    yield ["job", "fastdc, s", "dense reference, s", "ratio", "fastdc's ACC", "the reference's ACC"]
    data = datasets.load("cora", options.data)
    fits(data, [0], preset="paper", max_iter=10)
    ours, models = timed(partial(fits, data, [0], preset="paper", max_iter=10 * options.rounds))
    model = models[0]
    rate = model.params_["learning_rate"]
    theirs, labels = timed(lambda: dense_twin(data, model).fit_predict(options.rounds, 10, rate, seed=0))
    both = [scores(data, [found])[0] for found in (model.labels_, labels)]
    yield [
        f"Cora, a fit of {options.rounds} rounds",
        f"{ours:.2f}",
        f"{theirs:.1f}",
        f"{theirs / ours:.0f}",
        *both,
    ]

    # Our step carries its share of the whole fit; the reference is spared its eigendecomposition.
    data = datasets.load("pubmed", options.data)
    ours, models = timed(partial(fits, data, [0], preset="paper", max_iter=10 * options.rounds))
    model = models[0]
    ours /= model.n_iter_
    twin = dense_twin(data, model)
    P = torch.linalg.qr(torch.randn(len(data.y), data.n_classes)).Q
    step = partial(twin.step, torch.optim.Adam(twin.parameters(), rate), P, P.T @ twin().detach())
    theirs = timed(step)[0]
    yield ["Pubmed, a step", f"{ours:.4f}", f"{theirs:.1f}", f"{theirs / ours:.0f}", "", ""]


def gae(options: argparse.Namespace) -> Table:
    """The defaults against PyTorch Geometric's GAE and k-means, both warm."""
    from bench.reference.gae import fit_predict

    yield ["graph", "fastdc, s", "GAE, s", "ratio", "fastdc's ACC", "GAE's ACC"]
    for name in ("cora", "pubmed"):
        data = datasets.load(name, options.data)
        assert data.adjacency is not None
        x, edges = (
            torch.from_numpy(data.X.toarray()).float(),
            torch.tensor(np.array(data.adjacency.nonzero())),
        )
        peer = partial(fit_predict, x, edges.long(), data.n_classes)
        fits(data, [0])
        peer(0, n_epochs=2)
        ours, models = timed(partial(fits, data, range(options.repeats)))
        runs = [timed(partial(peer, seed)) for seed in range(options.repeats)]
        ours, theirs = ours / options.repeats, float(np.mean([seconds for seconds, _ in runs]))
        both = scores(data, [m.labels_ for m in models])[0], scores(data, [labels for _, labels in runs])[0]
        yield [name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}", *both]


def pyagc(options: argparse.Namespace) -> Table:
    """The defaults against PyAGC's spectral methods, which need no training, with their own defaults."""
    from pyagc.models import s2cag

    def ours(data: Dataset, seed: int) -> np.ndarray:
        return fits(data, [seed])[0].labels_

    def peer(name: str, data: Dataset, seed: int) -> np.ndarray:
        assert data.adjacency is not None
        torch.manual_seed(seed)
        x, edges = (
            torch.from_numpy(data.X.toarray()).float(),
            torch.tensor(np.array(data.adjacency.nonzero())),
        )
        points = getattr(s2cag, name)(data.n_classes).embed(x, edges.long())
        return s2cag.snem_rounding(points, data.n_classes).numpy()

    yield ["graph", "method", "seconds", "ACC"]
    for name in ("amazon_photo", "coauthor_physics"):
        data = datasets.load(name, options.data)
        for method in ("fastdc", "S2CAG", "MS2CAG"):
            run = partial(ours, data) if method == "fastdc" else partial(peer, method, data)
            seconds, runs = zip(*(timed(partial(run, seed)) for seed in options.seeds), strict=True)
            yield [name, method, f"{np.median(seconds):.2f}", scores(data, list(runs))[0]]


def leiden(options: argparse.Namespace) -> Table:
    """With no features and no K, against igraph's Leiden: two iterations, and as many as still improve it."""
    import igraph

    yield ["graph", "nodes", "fastdc, s", "igraph, s", "ratio", "igraph to the end, s", "ratio"]
    graphs = {
        name: datasets.load(name, options.data)
        for name in ("lastfm_asia", "amazon_photo", "coauthor_physics")
    }
    for name, data in (graphs | {"planted": planted_graph([10_000] * 10)}).items():
        graph = igraph.Graph(len(data.y), np.transpose(sparse.triu(data.adjacency).nonzero()))
        peers = [partial(graph.community_leiden, "modularity", n_iterations=count) for count in (2, -1)]
        jobs = [partial(fits, data._replace(X=None), [0], n_clusters="auto"), *peers]
        ours, *theirs = np.median([[timed(job)[0] for job in jobs] for _ in options.seeds], axis=0)
        cells = [cell for seconds in theirs for cell in (f"{seconds:.3f}", f"{ours / seconds:.1f}")]
        yield [name, f"{len(data.y):,}", f"{ours:.3f}", *cells]


def planted(options: argparse.Namespace) -> Table:
    """The defaults on ten planted communities with 64 features, at full size and at a tenth."""
    yield ["nodes", "edges", "seconds", "time / a tenth's", "GB beyond the input", "ACC"]
    tenth = 0.0
    for n_nodes in (options.nodes // 10, options.nodes):
        n_edges, seconds, peak, score = fit_planted(n_nodes)
        tenth = tenth or seconds
        yield [
            f"{n_nodes:,}",
            f"{n_edges:,}",
            f"{seconds:.1f}",
            f"{seconds / tenth:.1f}",
            f"{peak:.2f}",
            score,
        ]


def fit_planted(n_nodes: int) -> tuple[int, float, float, str]:
    fits(planted_graph([100] * 10), [0])
    data = planted_graph([n_nodes // 10] * 10)
    assert data.adjacency is not None
    with PeakMemory() as memory:
        seconds, models = timed(partial(fits, data, [0]))
    return data.adjacency.nnz // 2, seconds, memory.peak / 1e9, scores(data, [models[0].labels_])[0]


def fits(data: Dataset, seeds: Iterable[int], **params: Any) -> list[EGAE]:
    params = {"n_clusters": data.n_classes} | params
    make = partial(EGAE, device="cpu", verbose=False, **params)
    return [make(random_state=seed).fit(data.X, adjacency=data.adjacency) for seed in seeds]


def scores(data: Dataset, runs: list[Any], *measures: Callable[..., float]) -> list[str]:
    """By default ACC, arithmetic NMI and precision, in %: the mean and standard deviation over the runs."""
    nmi = partial(metrics.nmi, average_method="arithmetic")
    measures = measures or (metrics.clustering_accuracy, nmi, metrics.precision)
    values = 100 * np.array([[measure(data.y, labels) for labels in runs] for measure in measures])
    return [f"{row.mean():.1f}" + (f" ± {row.std():.1f}" if len(runs) > 1 else "") for row in values]


def dense_twin(data: Dataset, model: EGAE) -> reference.EGAE:
    """The reference with the model's settings and scaled features."""
    assert data.adjacency is not None
    torch.manual_seed(0)
    params, rows = model.params_, as_rows(data.X)
    config = FeatureConfig("auto", params["metric"], params["n_components"], keeps_texts_short=True)
    X = densify(Scaling.fit(rows, config).apply(rows.take()))
    A = torch.from_numpy(data.adjacency.toarray()).float()
    X *= ROW_LENGTH / X.square().sum(1).mean().sqrt()
    settings = (params[name] for name in ("loss", "clustering_weight", "cut_weight", "l1_weight"))
    return reference.EGAE(X, A, data.n_classes, (*params["hidden_dims"], params["embedding_dim"]), *settings)


def timed(job: Callable[[], Result]) -> tuple[float, Result]:
    began = time.perf_counter()
    result = job()
    return time.perf_counter() - began, result


def main(arguments: list[str] | None = None) -> None:
    tables = {
        table.__name__: table for table in (accuracy, paper, ablations, dense, gae, pyagc, leiden, planted)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--data", type=Path, default=datasets.DEFAULT_FOLDER, help="the folder of .npz files")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10, 15))
    parser.add_argument("--rounds", type=int, default=10, help="for dense")
    parser.add_argument("--repeats", type=int, default=2, help="for gae")
    parser.add_argument("--nodes", type=int, default=1_000_000, help="for planted")
    options = parser.parse_args(arguments)
    for name in options.tables:
        header, *rows = tables[name](options)
        print(f"{tables[name].__doc__}\n\n{markdown(header, rows)}\n", flush=True)


if __name__ == "__main__":
    main()
