"""Saving and loading."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.datasets import load_wine, make_blobs

import fastdc
from fastdc.runtime.state_file import FORMAT_VERSION

RELEASED = Path(__file__).parent / "released"
TINY = {"hidden_dims": (16,), "pretrain_steps": 20, "max_iter": 10, "random_state": 0}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    X = load_wine(as_frame=True).data.assign(cellar=np.resize(["a", "b"], 178))
    model = fastdc.MDEC("auto", one_hot=True, missing="mean", **TINY).fit(X)
    model.save(path := tmp_path_factory.mktemp("model") / "wine.safetensors")
    return X, model, path


def test_a_loaded_model_is_whole(saved):
    X, model, path = saved
    loaded = fastdc.load(path)
    for method in ("predict", "predict_proba", "transform", "outlier_score"):
        assert np.array_equal(getattr(loaded, method)(X), getattr(model, method)(X))
    assert loaded.get_params() == model.get_params()
    for name in ("params_", "history_", "selection_", "n_iter_", "n_clusters_"):
        assert getattr(loaded, name) == getattr(model, name)
    assert list(loaded.feature_names_in_) == list(X.columns)
    assert loaded.recluster(X, 4).n_clusters_ == 4


def test_a_new_process_predicts_the_same(saved, tmp_path):
    X, model, path = saved
    X.to_pickle(tmp_path / "X")
    script = (
        "import sys, fastdc, pandas;"
        "print(fastdc.load(sys.argv[1]).predict(pandas.read_pickle(sys.argv[2])).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path, tmp_path / "X"])
    assert json.loads(printed) == model.labels_.tolist()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_released_format_opens(version):
    expected = json.loads((RELEASED / f"version{version}.json").read_text())
    for name, case in expected.items():
        model = fastdc.load(RELEASED / f"version{version}-{name}.safetensors")
        X = case.get("texts") or pd.DataFrame(case["rows"])
        given = {"adjacency": np.array(case["edges"])} if "edges" in case else {}
        given |= {"batch": case["batch"]} if "batch" in case else {}
        assert "names" not in case or model.cluster_names_ == case["names"]
        assert model.predict(X, **given).tolist() == case["labels"]
        np.testing.assert_allclose(model.transform(X, **given), case["codes"], rtol=1e-3, atol=1e-3)
        np.testing.assert_allclose(model.outlier_score(X, **given), case["outlier_scores"], atol=0.01)


def test_the_file_holds_no_rows_and_does_not_grow(tmp_path):
    X = make_blobs(30_000, 8, centers=5, random_state=0)[0].astype(np.float32)
    sizes = []
    for n in (1000, 30_000):
        model = fastdc.MDEC(5, **TINY, update_interval=5).fit(X[:n])
        model.save(path := tmp_path / f"{n}.safetensors")
        sizes.append(path.stat().st_size)
        scaled = model._model.labeller.scaling.apply(torch.as_tensor(X[:n])).numpy()
        stored = np.vstack([a for a in load_file(path).values() if a.ndim == 2 and a.shape[1] == 8])
        assert not np.isin(stored, [X[:n], scaled]).all(axis=1).any()
    assert sizes[1] < 1.02 * sizes[0]


def test_foreign_truncated_and_newer_files_are_told_apart(saved, tmp_path):
    path, whole = tmp_path / "bad", saved[2].read_bytes()

    def refused(message):
        with pytest.raises(ValueError, match=message):
            fastdc.load(path)

    for content in (b"", b"a,b\n1,2\n", pickle.dumps(saved[1])):
        path.write_bytes(content)
        refused("not a fastdc model")
    save_file({"weight": np.zeros(3)}, path)
    refused("not a fastdc model")
    for length in (100, len(whole) - 1):
        path.write_bytes(whole[:length])
        refused("truncated")
    with safe_open(saved[2], "numpy") as file:
        save_file(load_file(saved[2]), path, file.metadata() | {"format_version": str(FORMAT_VERSION + 1)})
    refused("newer fastdc")


@settings(max_examples=300)
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_mutated_file_is_refused_or_harmless(saved, place, change):
    X, model, path = saved
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= change
    (mutant := path.with_name("mutant")).write_bytes(content)
    try:
        loaded = fastdc.load(mutant)
    except ValueError as error:
        assert str(mutant) in str(error)
    else:
        assert np.array_equal(loaded.transform(X), model.embedding_)


def test_a_full_disk_leaves_the_earlier_file(saved, tmp_path, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError("No space left on device")

    (path := tmp_path / "model").write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match="No space"):
        saved[1].save(path)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]
