"""Every estimator, preset and form of input on the CUDA stand-in. Each new feature gets a case here."""

import io
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs

import fastdc
from fastdc import DEC, EGAE, IDEC, MDEC
from fastdc.metrics import clustering_accuracy
from fastdc.runtime import device as devices
from tests.machine.cuda_stand_in import gpus, place

X, Y = make_blobs(400, 60, centers=4, random_state=0)
PAIRS = np.random.default_rng(0).integers(400, size=(2, 12_000))
EDGES = PAIRS[:, Y[PAIRS[0]] == Y[PAIRS[1]]]
COUNTS = np.random.default_rng(0).poisson(np.exp(X / 4 - 2))
SHORT = {"hidden_dims": (32,), "pretrain_steps": 150, "max_iter": 10, "update_interval": 5}
FORMS = {
    "array": lambda: (X, {}),
    "narrow": lambda: (X[:, :6], {}),
    "cuda tensor": lambda: (torch.tensor(X).cuda(), {}),
    "narrow cuda tensor": lambda: (torch.tensor(X[:, :6]).cuda(), {"missing": "mean"}),
    "skewed cuda table": lambda: (torch.tensor(np.c_[X[:, :6], np.exp(X[:, 6] / 3), X[:, 7] * 0]).cuda(), {}),
    "sparse": lambda: (sparse.csr_array(X.clip(0)), {}),
    "words": lambda: (sparse.csr_array(COUNTS), {"scale": "tfidf"}),
    "cuda counts": lambda: (torch.tensor(COUNTS).cuda(), {"scale": "counts"}),
    "frame": lambda: (
        pd.DataFrame(X[:, :6]).add_prefix("x").assign(kind=np.array(list("abcd"))[Y]),
        {"one_hot": True, "missing": "mean"},
    ),
}
ESTIMATORS = {
    "fast": lambda: MDEC(4),
    "auto": lambda: MDEC(noise=True),
    "thorough": lambda: MDEC(4, preset="thorough", max_iter=10, pretrain_steps=10),
    "paper": lambda: MDEC(4, preset="paper", **SHORT),
    "IDEC": lambda: IDEC(4, precision="bfloat16", **SHORT),
    "DEC": lambda: DEC(4, **SHORT),
    "EGAE": lambda: EGAE(4),
    "EGAE auto": EGAE,
    "EGAE paper": lambda: EGAE(4, preset="paper", max_iter=30),
    "EGAE paper, columns": lambda: EGAE(4, preset="paper", max_iter=30, n_components=0),
}


def holds_only_cpu_tensors(model):
    class Checker(pickle.Pickler):
        def persistent_id(self, value):
            found.extend([place(value)] if isinstance(value, torch.Tensor) else [])

    found = []
    Checker(io.BytesIO()).dump(model)
    return found and set(found) == {torch.device("cpu")}


def check_fit(name, form, tmp_path, **graph):
    with gpus() as stand_in:
        data, params = FORMS[form]()
        model = ESTIMATORS[name]().set_params(device="cuda:1", random_state=0, **params).fit(data, **graph)
        assert torch.device("cuda:1") in stand_in.used
        assert clustering_accuracy(torch.tensor(Y).cuda(), model.labels_) > 0.9
        assert holds_only_cpu_tensors(model)
        labels = model.predict(data, **graph)
        assert np.array_equal(model.describe(data, **graph).labels, labels)
        assert (model.predict_proba(data, **graph).argmax(1) == labels)[labels >= 0].all()
        assert (model.predict(data, level=-1, **graph) == model.level_labels_[:, -1]).mean() > 0.98
        assert model.transform(data, **graph).shape == model.embedding_.shape
        model.save(tmp_path / "model")
        assert np.array_equal(fastdc.load(tmp_path / "model").predict(data, **graph), labels)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_vectors(name, form, tmp_path):
    check_fit(name, form, tmp_path)


@pytest.mark.parametrize("form", ["array", "cuda tensor", "words"])
@pytest.mark.parametrize("name", [name for name in ESTIMATORS if "EGAE" in name])
def test_graphs(name, form, tmp_path):
    check_fit(name, form, tmp_path, adjacency=EDGES)


@pytest.mark.parametrize("params", [{}, {"n_clusters": 4, "max_samples": 200}])
def test_edges_alone(params):
    with gpus():
        weights = torch.linspace(1, 2, EDGES.shape[1]).cuda()
        model = EGAE(device="cuda", random_state=0, **params)
        model.fit(adjacency=torch.tensor(EDGES).cuda(), edge_weight=weights)
    assert clustering_accuracy(Y, model.labels_) == 1


def test_finer_levels():
    data = load_digits().data
    with gpus():
        model = MDEC(device="cuda", random_state=0).fit(data)
        assert model.levels_[-1] > model.n_clusters_ and holds_only_cpu_tensors(model)
        assert np.array_equal(model.predict(data, level=-1), model.level_labels_[:, -1])


@pytest.mark.parametrize("name", ["fast", "paper"])
def test_resuming_reclustering_a_given_graph_and_the_report(name, tmp_path):
    def stop(step, labels):
        raise KeyboardInterrupt

    with gpus():
        data, model = torch.tensor(X).cuda(), ESTIMATORS[name]().set_params(random_state=0)
        options = {"checkpoint": tmp_path / "checkpoint", "neighbors": fastdc.knn_graph(data, 10)}
        with pytest.raises(KeyboardInterrupt):
            model.fit(data, callback=stop, **options)
        assert clustering_accuracy(Y, model.fit(data, **options).labels_) == 1
        assert model.params_["device"] == "cuda:0" and model.recluster(data, 2).n_clusters_ == 2
        fastdc.plot.report(model, data, tmp_path / "report.html")


@pytest.mark.parametrize("name", ["fast", "paper", "EGAE"])
def test_the_callers_default_device_and_deterministic_mode_change_nothing(name, tmp_path):
    model = ESTIMATORS[name]().set_params(random_state=0)
    expected = model.fit(X).labels_
    torch.set_default_device("meta")  # any tensor that is made there spoils the fit
    torch.use_deterministic_algorithms(True)
    try:
        model.fit(X).save(tmp_path / "model")
        found = [model.labels_, fastdc.load(tmp_path / "model").predict(X)]
        assert fastdc.knn_graph(X, 3)[0].shape == (400, 3)
    finally:
        torch.set_default_device(None)
        torch.use_deterministic_algorithms(False)
    assert all(np.array_equal(labels, expected) for labels in found)


def waits(model, *data, **graph):
    with gpus() as stand_in:
        model.set_params(device="cuda", random_state=0).fit(*data, **graph)
    return stand_in.waits.total()


def test_the_host_seldom_waits():
    assert waits(MDEC(10), make_blobs(8000, 128, centers=10, cluster_std=12, random_state=0)[0]) <= 100
    assert waits(EGAE(4), X, adjacency=EDGES) <= 400


def test_steps_on_sparse_rows_never_wait():
    rows, params = sparse.csr_array(X.clip(0)), SHORT | {"tol": 0, "update_interval": 100}
    few, many = (waits(MDEC(4, preset="paper", **params | {"max_iter": n}), rows) for n in (10, 100))
    assert few == many


def test_auto_takes_a_gpu_only_for_much_work():
    wide = sparse.random_array((3000, 50_000), density=1e-3, rng=0)
    with gpus():
        assert MDEC(4).fit(make_blobs(8000, 128, random_state=0)[0]).params_["device"] == "cpu"
        assert MDEC(4).fit(wide).params_["device"] == "cpu"
        assert EGAE(4).fit(X, adjacency=EDGES).params_["device"] == "cpu"
        assert MDEC(4, max_iter=10**5).fit(X).params_["device"] == "cuda:0"


def test_a_gpu_without_room_is_passed_over():
    with gpus(free_bytes=1e6), pytest.warns(UserWarning, match="runs on the CPU.*GB free"):
        assert MDEC(4, device="cuda").fit(X).params_["device"] == "cpu"


def test_a_gpu_that_torch_has_no_code_for_is_passed_over(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nand a page of advice")

    monkeypatch.setattr(torch, "ones", fail)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert devices.working_device(torch.device("cuda"), devices.Demand(0, 0)).type == "cpu"
    assert [str(warning.message) for warning in caught] == [
        "fastdc runs on the CPU, not on cuda: CUDA error: no kernel image is available"
    ]


@pytest.mark.parametrize(
    "mistake",
    [
        lambda gpu: gpu + torch.ones(3),
        lambda gpu: gpu + gpu.to("cuda:1"),
        lambda gpu: gpu[1:].numpy(),
        lambda gpu: np.asarray(gpu),
        lambda gpu: torch.ones(3)[gpu.long()],
        lambda gpu: torch.rand(3, device=gpu.device, generator=torch.Generator()),
        lambda gpu: gpu.cumsum(0),
        lambda gpu: gpu.median(dim=0),
    ],
)
def test_the_stand_in_refuses_what_cuda_refuses(mistake):
    with gpus(), pytest.raises((RuntimeError, TypeError)):
        mistake(torch.ones(3).cuda())
