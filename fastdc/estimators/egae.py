"""EGAE-JOCAS: a graph auto-encoder trained jointly with relaxed k-means and ratio cut."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from fastdc.data.columns import Columns
from fastdc.data.rows import Rows, check_finite
from fastdc.estimators.base import Clusterer, Description
from fastdc.graph.adjacency import as_adjacency, tempered
from fastdc.graph.smoothing import Graph
from fastdc.model.graph_labeller import GraphLabeller, Verdict
from fastdc.ops.adjacency_loss import LOSSES
from fastdc.pipeline.egae_fit import fit_egae, graph_demand
from fastdc.pipeline.egae_presets import PRESETS
from fastdc.pipeline.parameters import Rule, choice, either, number, whole
from fastdc.runtime.device import own_torch_state, pick_device
from fastdc.runtime.quota import check_memory


class EGAE(Clusterer):
    """Clusters a graph's nodes from their edges and features, in time and memory linear in both.

    Give `n_clusters`, or "auto". `preset` is "fast" or "paper", and each parameter left at None takes the
    preset's value; `params_` shows them all after a fit. docs/graphs.md describes each.

    After `fit`: `labels_`, `confidence_`, `outlier_scores_` and `embedding_` for the nodes; `n_clusters_`,
    `cluster_centers_` and `typical_rows_` for the clusters; and `start_labels_`, `selection_`, `history_` and
    `n_iter_` for how they came about.
    """

    _presets = PRESETS
    _rules: ClassVar[dict[str, Rule]] = {
        "scale": choice("auto", "tfidf", "uniform", "columns", "counts"),
        "metric": choice("auto", "euclidean", "cosine"),
        "n_components": whole(0),
        "n_neighbors": whole(1, 1000),
        "init": choice("smoothing", "random"),
        "max_samples": whole(2),
        "n_hops": either(whole(0, 1000), choice("auto")),
        "loss": choice("auto", *LOSSES),
        "cut_weight": number(0),
        "l1_weight": number(0),
        "learning_rate_decay": either(number(0, 1, positive=True), Rule(lambda value: value == 1, "1")),
    }

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        preset: str = "fast",
        scale: str | None = None,
        metric: str | None = None,
        n_components: int | None = None,
        one_hot: bool | Sequence[str] = False,
        missing: str = "error",
        n_neighbors: int | None = None,
        init: str | None = None,
        max_samples: int | None = None,
        n_hops: int | str | None = None,
        hidden_dims: Sequence[int] | None = None,
        embedding_dim: int | None = None,
        loss: str | None = None,
        clustering_weight: float | None = None,
        cut_weight: float | None = None,
        l1_weight: float | None = None,
        learning_rate: float | None = None,
        learning_rate_decay: float | None = None,
        update_interval: int | None = None,
        max_iter: int | None = None,
        tol: float | None = None,
        device: str | torch.device = "auto",
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool | int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.preset = preset
        self.scale = scale
        self.metric = metric
        self.n_components = n_components
        self.one_hot = one_hot
        self.missing = missing
        self.n_neighbors = n_neighbors
        self.init = init
        self.max_samples = max_samples
        self.n_hops = n_hops
        self.hidden_dims = hidden_dims
        self.embedding_dim = embedding_dim
        self.loss = loss
        self.clustering_weight = clustering_weight
        self.cut_weight = cut_weight
        self.l1_weight = l1_weight
        self.learning_rate = learning_rate
        self.learning_rate_decay = learning_rate_decay
        self.update_interval = update_interval
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any = None, y: Any = None, *, adjacency: Any = None, edge_weight: Any = None) -> Self:
        """Cluster the nodes; `y` is ignored.

        X has a row of features for each node, or is None. `adjacency` is a square matrix, or an integer
        `edge_index` of shape (2, edges) with optional `edge_weight`. Without it, a graph is built from X.
        """
        with self._fitting():
            if X is None:
                self._keep_columns(Columns(0, None, {}, None))
            rows = None if X is None else self._learn_columns(X)
            fit = fit_egae(rows, _read_graph(adjacency, edge_weight, rows), self.get_params())
            self._labeller, self._needs_graph = fit.labeller, adjacency is not None
            self._keep_results(fit.verdict.assessment(), fit.labeller.centers, fit.account)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, *, adjacency: Any = None, edge_weight: Any = None
    ) -> np.ndarray:
        """Fit, and return the nodes' codes."""
        self.fit(X, adjacency=adjacency, edge_weight=edge_weight)
        return self._judge(X, None, None).codes.numpy() if adjacency is None else self.embedding_.copy()

    def predict(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> np.ndarray:
        """The cluster of each node of a graph, new or not: the centre nearest to its code."""
        return self._judge(X, adjacency, edge_weight).labels.numpy()

    def predict_proba(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> np.ndarray:
        """For each node and cluster, the chance that a neighbour of the node lies in the cluster."""
        return self._judge(X, adjacency, edge_weight).probabilities.numpy()

    def transform(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> np.ndarray:
        """Each node's code, scaled to length 1, in the space of `cluster_centers_`."""
        return self._judge(X, adjacency, edge_weight).codes.numpy()

    def outlier_score(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> np.ndarray:
        """For each node, the share of the fitted nodes that are less strange than it."""
        return self.describe(X, adjacency, edge_weight).outlier_scores

    def describe(self, X: Any, adjacency: Any = None, edge_weight: Any = None) -> Description:
        """Labels, confidence and outlier scores in one pass."""
        return self._describe(self._judge(X, adjacency, edge_weight).assessment())

    def _judge(self, X: Any, adjacency: Any, edge_weight: Any) -> Verdict:
        check_is_fitted(self)
        if (encoder := self._labeller.encoder) is None:
            raise ValueError(
                "this EGAE was fitted without features, so it cannot label new nodes; "
                "labels_ holds those of the graph it was fitted on"
            )
        if X is None:
            raise ValueError("this EGAE was fitted with features, so X cannot be None")
        if adjacency is None and self._needs_graph:
            raise ValueError("this EGAE was fitted on a graph: pass adjacency= with the edges among X's rows")
        rows = self._match_columns(X, encoder.scaling)
        check_finite(rows)
        check_memory(16 * len(rows) * self._n_features_out, f"the result for {len(rows):,} nodes")
        edges = _read_graph(adjacency, edge_weight, rows)
        if edges is not None and self.params_["init"] == "smoothing":
            edges = tempered(edges)
        with own_torch_state(self.n_jobs):
            demand = graph_demand(rows, edges, self.params_, encoder.n_hops)
            graph = None if edges is None else Graph(edges, pick_device(self.device, rows.matrix, demand))
            return self._labeller.judge(rows, graph)

    def _export(self) -> dict[str, Any]:
        labeller = self._labeller.state()
        return {"labeller": labeller, "strangeness": self._strangeness, "needs_graph": self._needs_graph}

    def _restore(self, state: dict[str, Any]) -> None:
        self._labeller = GraphLabeller.from_state(state["labeller"])
        self._strangeness, self._needs_graph = state["strangeness"], state["needs_graph"]


def _read_graph(adjacency: Any, edge_weight: Any, rows: Rows | None) -> sparse.csr_array | None:
    if adjacency is not None:
        return as_adjacency(adjacency, edge_weight, None if rows is None else len(rows))
    if edge_weight is not None:
        raise ValueError("edge_weight needs an edge_index in adjacency=")
    return None
