"""EGAE as a scikit-learn estimator: results, model files and errors."""

import pickle

import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import fastdc
from bench.planted import planted_graph
from fastdc import EGAE
from fastdc.metrics import clustering_accuracy

X, Y, A = planted_graph([100] * 3, degree=6, inside=0.7, n_features=12)


@pytest.fixture(scope="module")
def model():
    return EGAE(3, random_state=0).fit(X, adjacency=A)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_scikit_learn_conventions(preset):
    check_estimator(EGAE(4, preset=preset, max_iter=3))  # the sparse checks insist on 2 or 4 clusters


def test_results_agree_with_each_other(model):
    assert model.cluster_centers_.shape == (3, model.embedding_.shape[1])
    assert model.n_iter_ == model.history_["step"][-1] > 0
    losses = clone(model).set_params(tol=0).fit(X, adjacency=A).history_["reconstruction"]
    assert losses[-1] < losses[0]
    assert None not in [model.params_[name] for name in ("n_hops", "loss", "scale", "l1_weight")]
    np.testing.assert_allclose(model.transform(X, adjacency=A), model.embedding_, atol=1e-4)
    predicted, probabilities = model.predict(X, adjacency=A), model.predict_proba(X, adjacency=A)
    np.testing.assert_array_equal(predicted, model.labels_)
    np.testing.assert_array_equal(probabilities.argmax(1), predicted)
    np.testing.assert_allclose(probabilities.sum(1), 1, rtol=1e-5)
    for cluster, rows in enumerate(model.typical_rows_):
        assert set(model.labels_[rows]) == {cluster}
    sure = model.confidence_ > np.median(model.confidence_)
    assert clustering_accuracy(Y[sure], model.labels_[sure]) > clustering_accuracy(Y, model.labels_)


def test_a_strange_node_scores_highest(model):
    changed = X.copy()
    changed[7] += 20
    scores = model.outlier_score(changed, adjacency=A)
    assert scores[7] == 1
    assert 0.4 < np.median(scores) < 0.6


def test_the_same_graph_written_otherwise_gives_the_same_labels(model):
    index = np.array(sparse.triu(A).nonzero())
    loops = np.tile(np.arange(len(Y)), (2, 1))
    for adjacency in (2 * A, torch.tensor(np.hstack([index, index, loops]))):
        np.testing.assert_array_equal(clone(model).fit_predict(X, adjacency=adjacency), model.labels_)


def test_the_loss_follows_the_weights_unless_it_is_given(model):
    index = np.array(A.nonzero())
    weighted = {"adjacency": index, "edge_weight": np.linspace(1, 2, index.shape[1])}
    assert model.params_["loss"] == "cross_entropy"
    default, other = (
        EGAE(3, loss=loss, random_state=0).fit(X, **weighted) for loss in (None, "cross_entropy")
    )
    assert (default.params_["loss"], other.params_["loss"]) == ("squared_error", "cross_entropy")
    assert default.history_["reconstruction"][0] < other.history_["reconstruction"][0]


@pytest.mark.parametrize("params", [{}, {"preset": "paper", "max_iter": 20, "n_components": 0}], ids=str)
def test_a_saved_model_predicts_the_same(params, tmp_path):
    rng = np.random.default_rng(0)
    words = sparse.csr_array(rng.random((len(Y), 60)) < np.where(np.arange(60) % 3 == Y[:, None], 0.3, 0.05))
    model = EGAE(3, random_state=0, **params).fit(words, adjacency=A)
    assert model.params_["scale"] == "tfidf"
    model.save(tmp_path / "model.safetensors")
    for copy in (fastdc.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model))):
        assert copy.params_ == model.params_
        np.testing.assert_equal(copy.describe(words, adjacency=A), model.describe(words, adjacency=A))


@pytest.mark.parametrize("features", [X, None], ids=["features", "edges alone"])
def test_recluster_keeps_the_edges_and_equals_a_fresh_fit(features, tmp_path):
    model, fresh = (EGAE(count, random_state=0).fit(features, adjacency=A) for count in (3, 4))
    assert np.array_equal(model.recluster(features, 4).embedding_, fresh.embedding_)
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="pass adjacency="):
        fastdc.load(tmp_path / "model").recluster(features, 4)


def test_a_model_without_features_refuses_new_nodes(tmp_path):
    EGAE(3, random_state=0).fit(adjacency=A).save(tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="fitted without features"):
        fastdc.load(tmp_path / "model.safetensors").predict(X, adjacency=A)


def test_a_model_of_a_graph_needs_one(model):
    with pytest.raises(ValueError, match="pass adjacency="):
        model.predict(X)
    with pytest.raises(ValueError, match="NaN at row 0, column 0"):
        model.predict(X * np.nan, adjacency=A)
    assert model.predict(X[:1], adjacency=np.empty((2, 0), int)).shape == (1,)


@pytest.mark.parametrize("params", [{}, {"max_samples": 2}, {"preset": "paper", "max_iter": 20}], ids=str)
def test_a_single_edge_gives_a_result(params):
    model = EGAE(3, random_state=0, **params).fit(X, adjacency=[[0], [1]])
    assert set(model.labels_) == {0, 1, 2}
    assert np.isfinite(model.confidence_).all()


def test_a_fit_leaves_its_input_and_the_random_states_alone():
    features, adjacency, state = X.copy(), A.copy(), torch.get_rng_state()
    for preset in ("fast", "paper"):
        EGAE(3, preset=preset, max_iter=5).fit(features, adjacency=adjacency)
    np.testing.assert_equal((features, adjacency.data, adjacency.indices), (X, A.data, A.indices))
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({"loss": "hinge"}, {}, "loss must be"),
        ({"cut_weight": -1}, {}, "cut_weight must be"),
        ({"embedding_dim": 2}, {}, "at least n_clusters=3 wide"),
        ({"n_components": 0}, {}, "n_components must be at least 1"),
        ({"n_clusters": "auto", "preset": "paper"}, {}, "need init='smoothing'"),
        ({"n_clusters": 301}, {}, "fewer than n_clusters=301"),
        ({"learning_rate": 1e9}, {}, "diverged during joint clustering"),
        ({"learning_rate": 1e9, "preset": "paper"}, {}, "diverged during joint clustering"),
        ({}, {"X": np.where(np.eye(300, 12, 4), np.inf, X)}, "inf at row 0, column 4"),
        ({}, {"X": None, "adjacency": sparse.eye_array(300)}, "at least one edge"),
        ({}, {"X": np.ones((9, 2)), "adjacency": None}, "1 distinct rows"),
        ({}, {"adjacency": None, "edge_weight": [1]}, "needs an edge_index"),
    ],
)
def test_a_mistake_is_named_and_fits_nothing(params, data, message):
    model = EGAE(**{"n_clusters": 3, "random_state": 0} | params)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "adjacency": A} | data)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("preset", ["fast", "paper"])
def test_cuda_agrees_with_the_cpu(preset):
    cpu, cuda = (
        EGAE(3, preset=preset, device=d, random_state=0).fit(X, adjacency=A) for d in ("cpu", "cuda")
    )
    assert clustering_accuracy(cpu.labels_, cuda.labels_) > 0.9
    assert np.mean(cuda.predict(X, adjacency=A) == cuda.labels_) > 0.9
