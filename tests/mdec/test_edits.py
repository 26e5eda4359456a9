"""Merging, splitting and renaming, and how they live on in predictions, levels and the model file."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import fastdc
from fastdc.cli import main


def nested(n=900, seed=0):
    """Three far groups of two each. The halves differ only in columns that hardly vary overall."""
    rng, y = np.random.default_rng(seed), np.arange(n) % 6
    X = rng.normal(size=(n, 6))
    X[:, :3] += 30 * np.eye(3)[y // 2]
    X[:, 3:] += 7 * (y % 2)[:, None]
    return X, y


def planted(n=360, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n) % 6
    chance = np.where(y[:, None] == y, 0.3, np.where(y[:, None] // 2 == y // 2, 0.05, 0.002))
    return rng.normal(size=(n, 8)) + 3 * np.eye(8)[y], rng.random((n, n)) < chance / 2, y


X, Y = nested()
MODELS = {k: fastdc.MDEC(k, random_state=0).fit(X) for k in (3, 6, "auto")}


def assert_consistent(model, X, **graph):
    summary, levels = model.summary(), model.level_labels_
    numbers, sizes = np.unique(model.labels_, return_counts=True)
    assert summary["cluster"].tolist() == numbers.tolist() and summary["size"].tolist() == sizes.tolist()
    assert model.n_clusters_ == len(numbers) and model.levels_ == [len(set(level)) for level in levels.T]
    assert [n for n, name in enumerate(model.cluster_names_) if name] == numbers.tolist()
    assert len(set(summary["name"])) == len(numbers) and np.isfinite(model.cluster_centers_[numbers]).all()
    assert all((model.labels_[model.typical_rows_[n]] == n).all() for n in numbers)
    assert len(np.unique(levels, axis=0)) == model.levels_[-1]
    for level, column in enumerate(levels.T):
        assert len(np.unique(levels[:, : level + 1], axis=0)) == model.levels_[level]  # nested
        assert (model.predict(X, level=level, **graph) == column).all()
        assert all(model.level_names_[level][n] for n in column)
    chances = model.predict_proba(X, **graph)
    assert np.allclose(chances.sum(axis=1), 1, atol=1e-4)
    assert (chances[np.arange(len(X)), model.labels_] >= model.confidence_ - 1e-3).all()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.sampled_from([3, 6, "auto"]),
    st.lists(st.tuples(st.booleans(), st.integers(0, 99)), min_size=1, max_size=3),
)
def test_any_edits_leave_other_rows_alone_and_survive_the_file(tmp_path_factory, count, edits):
    model = MODELS[count]
    for is_merge, pick in edits:
        numbers, before = model.summary()["cluster"], model.labels_.copy()
        chosen = np.roll(numbers, pick)[: 1 + (is_merge and len(numbers) > 2)]
        edited = model.merge(chosen) if len(chosen) == 2 else model.split(X, chosen[0])
        inside = np.isin(before, chosen)
        assert (model.labels_ == before).all() and (edited.labels_[~inside] == before[~inside]).all()
        assert len(set(edited.labels_[inside])) == 3 - len(chosen)
        assert set(edited.labels_[inside]).isdisjoint(before[~inside])
        model = edited
    assert_consistent(model, X)
    model.save(path := tmp_path_factory.mktemp("edits") / "model")
    loaded = fastdc.load(path)
    assert (loaded.predict(X) == model.labels_).all() and loaded.cluster_names_ == model.cluster_names_


def test_a_split_finds_groups_inside_a_cluster_and_labels_new_rows():
    model, (new, y) = MODELS[3], nested(300, seed=1)
    for cluster in range(3):
        model = model.split(X, cluster, "auto")
    assert adjusted_rand_score(Y, model.labels_) > 0.99 and adjusted_rand_score(y, model.predict(new)) > 0.99


def test_a_few_rows_that_are_all_equally_far_apart_can_be_split():
    words = [
        "today",
        "now",
        "again",
        "help",
        "urgent",
        "thanks",
        "sorry",
        "hello",
        "quickly",
        "asap",
        "soon",
        "yesterday",
    ]
    texts = [f"{topic} {word}" for topic in ("my card was stolen", "refund that order") for word in words]
    for seed in range(12):
        model = fastdc.MDEC(2, encoder="tfidf", random_state=seed).fit(texts)
        assert model.split(texts, 0).n_clusters_ == 3


def test_a_split_of_cells_chooses_its_own_genes():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    rates = np.full((3, 3000), 0.3)
    rates[0, :2000], rates[1, 2000:2015], rates[2, 2015:2030] = 3, 3, 3
    counts = rng.poisson(rates[y])
    model = fastdc.MDEC(2, scale="counts", random_state=0).fit(counts)
    assert adjusted_rand_score(y, model.split(counts, model.labels_[1]).labels_) > 0.95


def test_a_loaded_model_is_edited_without_data_and_a_retired_number_is_not_used_again(tmp_path):
    MODELS[6].save(tmp_path / "model")
    model = fastdc.load(tmp_path / "model").merge([5, 2]).rename({2: "refunds"})
    assert model.cluster_names_[2::3] == ["refunds", ""] and model.n_clusters_ == 5
    assert (model.predict(X) == np.where(MODELS[6].labels_ == 5, 2, MODELS[6].labels_)).all()
    assert sorted(set(model.split(X, 2).labels_)) == [0, 1, 2, 3, 4, 6]
    assert MODELS[6].cluster_names_[2] != "refunds"


@pytest.mark.parametrize("has_features", [True, False])
def test_a_graph_is_edited_in_the_same_way(has_features):
    features, edges, y = planted()
    features = features if has_features else None
    model = fastdc.EGAE(3, random_state=0).fit(features, adjacency=edges)
    for cluster in range(3):
        model = model.split(features, cluster)
    assert adjusted_rand_score(y, model.labels_) > 0.9
    model = model.merge([0, 4]).rename({0: "both"})
    assert model.n_clusters_ == 5 and model.summary()["name"][0] == "both"
    if has_features:
        assert_consistent(model, features, adjacency=edges)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.merge([0, 3]), "no cluster 3; the numbers run from 0 to 2"),
        (lambda model: model.merge([1, 1]), "two or more different"),
        (lambda model: model.merge([0, 1]).merge([1, 2]), "no cluster 1.*retired"),
        (lambda model: model.split(X, -1), "no cluster -1"),
        (lambda model: model.split(X, 0, 1), "2 or more"),
        (lambda model: model.split(X[:1], 0), "too few"),
        (lambda model: model.rename({"0": "a"}), "no cluster '0'"),
        (lambda model: model.rename({0: " "}), "must be some text"),
        (lambda model: fastdc.MDEC().fit(X, seeds=[0, 1]), "one value for each of the 900 rows, got 2"),
        (lambda model: fastdc.MDEC(2).fit(X, seeds=Y), "6 classes, more than n_clusters=2"),
        (lambda model: fastdc.MDEC().fit(X[:, :5], previous=model), "other columns"),
        (lambda model: model.predict(X, batch="a"), "fitted without batches"),
    ],
)
def test_a_mistake_gets_a_clear_error(edit, message):
    with pytest.raises(ValueError, match=message):
        edit(MODELS[3])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_the_command_edits_a_model_and_names_stay_text(tmp_path, monkeypatch, capsys, suffix):
    monkeypatch.chdir(tmp_path)
    known = np.where(np.arange(len(X)) < 30, np.array(["a", "b", "c"])[Y // 2], "")
    pd.DataFrame(X).add_prefix("x").assign(known=known).to_csv("X.csv", index=False)
    for command in (
        "fit X.csv -k 3 --seeds known --model 1",
        "split 1 X.csv 0 --model 2",
        "merge 2 1 2 --model 3",
        f"rename 3 1==SUM(A1) --model 4 --summary summary.{suffix}",
        f"predict 4 X.csv -o out.{suffix}",
        "fit X.csv -k 3 --ignore known --previous 4 -o again.csv",
    ):
        assert main(command.split()) == 0, capsys.readouterr().err
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet, "xlsx": pd.read_excel}[suffix]
    out, summary = read(f"out.{suffix}"), read(f"summary.{suffix}")
    assert summary["cluster"].tolist() == [0, 1, 3] and summary["size"].tolist() == [150, 600, 150]
    assert set(out["cluster_name"][Y >= 2]) == {summary["name"][1]} == {"'" * (suffix == "csv") + "=SUM(A1)"}
    assert (pd.read_csv("again.csv")["cluster"] == out["cluster"]).all()
    assert (
        main(["merge", "4", "0", "1", "--model", "4"]) == 1 and "would overwrite" in capsys.readouterr().err
    )
