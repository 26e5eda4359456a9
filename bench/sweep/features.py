"""The other estimators and presets, prediction, neighbours, scores and the model file."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import NearestNeighbors

import fastdc
from bench import peers
from bench.planted import planted_graph
from bench.reference import mdec as reference
from bench.sweep.fits import default_fit
from bench.sweep.inputs import Case
from bench.sweep.timing import Job, compare

USUAL = Case(20_000, 128, 50)
SIZES = (Case(200, 8, 2), USUAL, Case(20_000, 4096, 20, is_sparse=True), Case(200_000, 128, 500))


def estimators() -> None:
    X, y, _ = USUAL.make()
    count = USUAL.n_clusters
    evoc = {"EVoC": partial(peers.evoc, X, count, 0)}
    peers.evoc(X[:5000], count, 0)
    compare(f"thorough, {USUAL}", partial(default_fit, X, count, preset="thorough"), evoc, y)
    compare(f"auto K, {USUAL}", partial(default_fit, X, "auto"), evoc, y)
    compare(
        f"EGAE with no graph, {USUAL}", partial(fastdc.EGAE(count, verbose=False).fit_predict, X), evoc, y
    )
    fitted = fastdc.MDEC(count + 10, verbose=False).fit(X)
    compare(f"recluster, {USUAL}", lambda: fitted.recluster(X, count).labels_, evoc, y)

    schedule: dict[str, Any] = {"pretrain_steps": 40, "max_iter": 20}
    plain = {"plain PyTorch": lambda: reference.fit(torch.from_numpy(X[:2000]), count, **schedule)}
    for estimator in (fastdc.MDEC, fastdc.IDEC, fastdc.DEC):
        model = estimator(count, preset="paper", verbose=False, **schedule)
        compare(f"{estimator.__name__}, paper, 60 steps on 2,000 rows", partial(model.fit, X[:2000]), plain)

    X, y, adjacency = planted_graph([2000] * 10)
    leiden = {"igraph's Leiden, edges alone": partial(peers.graph_leiden, adjacency, 10)}
    for preset in ("fast", "paper"):
        graph_model = fastdc.EGAE(10, preset=preset, verbose=False)
        fit = partial(graph_model.fit_predict, X, adjacency=adjacency)
        compare(f"EGAE, {preset}, 20,000 nodes, K = 10", fit, leiden, y)


def steering() -> None:
    for case in (Case(2000, 8, 3), USUAL):
        X, y, _ = case.make()
        model, places = fastdc.MDEC(case.n_clusters, verbose=False), np.arange(len(y))
        plain, old = {"a plain fit": partial(model.fit, X)}, clone(model).fit(X[places % 6 > 0])
        seeds = np.where(places % (len(y) // (5 * case.n_clusters)) == 0, y, -1)
        options: dict[str, Any] = {"seeds": seeds, "batch": places % 4, "previous": old}
        for name, value in options.items():
            compare(f"fit with `{name}`, {case}", partial(model.fit, X, **{name: value}), plain)
        compare(f"split, {case}", partial(model.fit(X).split, X, 0), plain)
        compare(f"merge, {case}", partial(model.merge, [0, 1]), plain)
        compare(f"drift, {case}", partial(old.drift, X), {"`describe`": partial(old.describe, X)})


def fitted_models() -> None:
    for case in SIZES:
        X = case.make().X
        model = fastdc.MDEC(case.n_clusters, verbose=False).fit(X[:20_000])
        k_means = KMeans(case.n_clusters, init="random", n_init=1, max_iter=1).fit(X[:20_000])
        compare(f"predict, {case}", partial(model.predict, X), {"k-means": partial(k_means.predict, X)})
        if case == USUAL:
            distances = {"k-means' distances": partial(k_means.transform, X)}
            for method in (model.predict_proba, model.transform, model.outlier_score):
                compare(f"{method.__name__}, {case}", partial(method, X), distances)
            _model_file(model)


def neighbors() -> None:
    for case in (*SIZES, Case(200_000, 8, 5)):
        X = case.make().X
        baseline: dict[str, Job]
        if case.n_rows > 20_000:
            baseline = {"hnswlib": partial(peers.hnswlib_neighbors, X, 10, 0)}
        else:
            baseline = {"scikit-learn": partial(_exact_neighbors, X)}
        compare(f"knn_graph, {case}", partial(fastdc.knn_graph, X, 10), baseline)


def metrics() -> None:
    for n_rows, n_clusters in ((200, 2), (200_000, 500)):
        y, labels = np.random.default_rng(0).integers(n_clusters, size=(2, n_rows))
        matching = {"scikit-learn and SciPy": partial(_matching, y, labels)}
        information = {"scikit-learn": partial(normalized_mutual_info_score, y, labels)}
        for name, baseline in (
            ("clustering_accuracy", matching),
            ("precision", matching),
            ("nmi", information),
        ):
            score = partial(getattr(fastdc.metrics, name), y, labels)
            compare(f"{name}, {n_rows:,} rows, K = {n_clusters}", score, baseline)


def _model_file(model: fastdc.MDEC) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder, "model.safetensors"), Path(folder, "model.pt")
        state = model._model
        compare("save", partial(model.save, ours), {"torch.save": partial(torch.save, state, theirs)})
        unpickle = partial(torch.load, theirs, weights_only=False)
        compare("load", partial(fastdc.load, ours), {"torch.load": unpickle})


def _exact_neighbors(X: Any) -> object:
    return NearestNeighbors(n_neighbors=10).fit(X).kneighbors()


def _matching(y: np.ndarray, labels: np.ndarray) -> object:
    return linear_sum_assignment(contingency_matrix(y, labels), maximize=True)
