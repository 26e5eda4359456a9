"""Names of clusters, from each kind of evidence."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse

import fastdc
from bench import datasets
from bench.names import share_named
from fastdc.data.columns import Columns, Group, feature_rows
from fastdc.data.rows import Named, as_rows
from fastdc.data.vectors import element_names
from fastdc.model.naming import Evidence, name_clusters
from fastdc.model.naming.clusters import Clusters
from fastdc.runtime.state_file import read_state, write_state

KINDS = np.arange(300) % 3
NUMBERED = ["cluster 0", "cluster 1", "cluster 2"]


def named(labels=KINDS, **evidence):
    return name_clusters(Evidence(**evidence), np.asarray(labels, int)[:, None])[0]


def table(frame):
    rows = feature_rows(frame, True)
    columns = Columns.fit(rows, True, "mean")
    return {"rows": columns.align(rows), "groups": columns.groups}


def customers(kinds=KINDS):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": random.normal(np.array([30e3, 90e3, 30e3])[kinds], 4e3),
            "visits": random.poisson(np.array([30, 3, 3])[kinds]),
            "height_cm": random.normal(170, 9, len(kinds)),
            "region": random.choice(["north", "south"], len(kinds)),
        }
    )


def sentences(*templates):
    """A text for each of `KINDS`, made distinct by a word of its own."""
    return [f"{templates[kind]} ref{row}" for row, kind in enumerate(KINDS)]


def counts(n_genes=200):
    """Genes 0-2, 3-5 and 6-8 mark the kinds. Gene 9 is plentiful everywhere, and kind 0 is read deepest."""
    rates = np.full((300, n_genes), 0.1)
    rates[:, :9][np.arange(9) // 3 == KINDS[:, None]], rates[:, 9] = 4, 50
    return np.random.default_rng(0).poisson(rates * np.array([5, 1, 1])[KINDS, None])


def test_a_table_is_named_in_plain_words_with_figures_in_its_own_units():
    frame = customers()
    naming = named(**table(frame))
    assert naming.names[0] == "many visits, low income"
    assert naming.names[1] == "high income, few visits"
    assert set(naming.names[2].split(", ")) == {"low income", "few visits"}
    own, overall = (
        f"{round(mean, -2):,.0f}" for mean in (frame.income[KINDS == 1].mean(), frame.income.mean())
    )
    assert naming.marks[1].startswith(f"income {own} (overall {overall})")
    assert not re.search("height|region", " ".join(naming.marks))


def test_categories_flags_and_units():
    frame = pd.DataFrame(
        {
            "plan": np.array(["free", "premium", None])[KINDS],
            "smoker": KINDS == 1,
            "body_mass_kg": np.where(KINDS == 2, 90.5, 60.5),
        }
    )
    naming = named(**table(frame))
    assert [set(name.split(", ")) for name in naming.names[1:]] == [
        {"plan: premium", "smoker: yes"},
        {"plan: empty", "high body mass"},
    ]
    assert named(**table(frame), is_words=True) == naming
    assert "plan: premium in 100% (overall 33%)" in naming.marks[1]


def test_a_second_trait_does_not_repeat_the_first():
    kinds, random = np.arange(400) % 4, np.random.default_rng(0)
    size = random.normal(kinds // 2, 0.05)
    frame = pd.DataFrame({"width": size, "area": 2 * size, "price": random.normal(kinds % 2, 0.3)})
    assert all("price" in name for name in named(kinds, **table(frame)).names)


def test_a_wild_value_or_a_large_offset_does_not_spoil_the_words():
    frame = customers()[["income"]]
    frame.loc[0, "income"] = 1e15
    assert named(KINDS == 1, **table(frame)).names == ["low income", "high income"]
    years = pd.DataFrame({"year": 2001.0 + 4 * KINDS})
    naming = named(**table(years))
    assert naming.names == ["low year", "medium year", "high year"]
    assert naming.marks[0] == "year 2,001.0 (overall 2,005.0)"


def test_a_lone_row_is_not_given_away():
    frame, labels = customers(), np.r_[3, KINDS[1:]]
    frame.loc[0, ["income", "region"]] = 777_000, "Atlantis"
    naming = named(labels, **table(frame))
    assert "high income" in naming.names[3]
    assert not re.search("777|Atlantis", str(naming))


def test_vectors_and_pixels_make_no_names():
    X = np.random.default_rng(0).normal(5 * np.eye(64)[KINDS]).clip(0.5) - 0.5
    for rows in (
        X,
        Named(X, [f"pixel{at}" for at in range(64)]),
        Named(X - 1, [f"h{at}" for at in range(64)]),
    ):
        assert named(rows=as_rows(rows)).names == NUMBERED
    pixels = as_rows(Named(X > 2, [f"pixel{at}" for at in range(64)]))
    assert named(rows=pixels, is_words=True).names == NUMBERED
    assert named(rows=as_rows(X[:, :3])).names[2].startswith("high column 2")
    names = [*element_names("embedding", 8), "price"]
    rows, groups = (
        as_rows(Named(np.c_[X[:, :8], 9.5 * (KINDS == 1)], names)),
        [Group("embedding", "vector", 0, 8)],
    )
    assert named(KINDS == 1, rows=rows, groups=groups).names == ["low price", "high price"]


@pytest.mark.parametrize("form", ["counts", "dense counts", "unflagged counts", "log", "scaled"])
def test_marker_genes(form):
    X = counts(1200 if form == "scaled" else 200)
    if form in ("log", "scaled"):
        X = np.log1p(100 * X / X.sum(axis=1, keepdims=True))
    X = (X - X.mean(axis=0)) / X.std(axis=0) if form == "scaled" else X
    genes = [f"{chr(65 + at % 26)}G{at}" for at in range(X.shape[1])]
    rows = as_rows(Named(X if form in ("dense counts", "scaled") else sparse.csr_array(X), genes))
    naming = named(rows=rows, is_counts=form in ("counts", "dense counts"))
    assert [set(name.split(", ")) for name in naming.names] == [set(genes[at : at + 3]) for at in (0, 3, 6)]
    assert re.match(r"\w+ in (9\d|100)% \(others \d+%\); ", naming.marks[1])


def test_counts_without_gene_names_are_numbered():
    assert named(rows=as_rows(counts()), is_counts=True).names == NUMBERED


@pytest.mark.parametrize(
    ("templates", "expected"),
    [
        (("What is my exchange rate?", "My card was stolen", "I can't reset my PIN"), "exchange rate"),
        (("Wo ist die neue Karte?", "Wo ist die Rechnung?", "Wo ist die Filiale?"), "neue karte"),
        (("где мой возврат денег", "где мой заказ", "где мой пароль"), "возврат денег"),
        (("申请退款", "忘记密码", "快递太慢"), "申请退款"),
    ],
)
def test_key_phrases_in_any_language(templates, expected):
    assert named(texts=sentences(*templates)).names[0] == expected


def test_a_phrase_is_one_that_some_text_has():
    texts = sentences("", "late parcel", "wrong size")
    texts[::3] = [f"{('double charged', 'charged twice')[row % 2]} ref{row}" for row in range(100)]
    assert named(texts=texts).names[0] in ("double charged, twice", "charged twice, double")


def test_a_word_of_one_text_is_never_shown_however_often_it_is_copied():
    texts = sentences("refund", "password", "parcel")
    texts[:240:3] = ["Refund for Zebulon", "refund for zebulon!"] * 40
    naming = named(texts=texts)
    assert naming.names[0] == "refund"
    assert not re.search(r"zebulon|ref\d", str(naming))


def test_word_counts():
    X = np.column_stack([np.eye(3)[KINDS], np.ones(300), np.eye(300)])
    vocabulary = ["refund", "password", "late parcel", "hello", *(f"ref{row}" for row in range(300))]
    naming = named(rows=as_rows(Named(sparse.csr_array(X), vocabulary)), is_words=True)
    assert naming.names == naming.marks == vocabulary[:3]


def test_a_table_names_what_the_texts_cannot():
    naming = named(texts=sentences("refund", "", ""), **table(customers()))
    assert naming.names[:2] == ["refund", "high income, few visits"]
    assert naming.marks[0].startswith("refund; visits ")


def test_pictures_are_named_only_by_words_that_mark_them():
    folders = np.array(["red_pandas", "cats", "misc"])
    paths = [Path("/home/ann/photos", folders[kind], f"IMG_{row}.jpg") for row, kind in enumerate(KINDS)]
    assert named(paths=paths).names == ["red pandas", "cats", "misc"]
    assert named(np.random.default_rng(0).permutation(KINDS), paths=paths).names == NUMBERED


def test_levels_noise_and_unused_numbers(tmp_path):
    levels = np.column_stack([KINDS == 1, np.array([0, 3, 1])[KINDS]])
    levels[:30] = -1
    coarse, fine = name_clusters(Evidence(**table(customers())), levels)
    assert coarse.names[1] == fine.names[3] == "high income, few visits"
    assert fine.names[2] == fine.marks[2] == ""
    write_state(tmp_path / "names", [coarse, fine])
    assert read_state(tmp_path / "names")[1] == [coarse, fine]


def test_a_sample_is_bounded_keeps_small_clusters_and_gives_fair_figures():
    kinds = np.repeat([0, 1, 2], [300_000, 100_000, 20])
    sample = Clusters.of(kinds[:, None]).sample(2000)
    assert len(sample.rows) < 2200
    assert np.sum(sample.cells == 2) == 20
    frame = customers(kinds)[["income", "visits"]]
    overall = re.search(r"visits [\d.]+ \(overall ([\d.]+)\)", named(kinds, **table(frame)).marks[1])[1]
    assert float(overall) == pytest.approx(frame.visits.mean(), rel=0.01)


@st.composite
def any_evidence(draw):
    n = draw(st.integers(1, 30))
    fine = draw(arrays(np.int16, n, elements=st.integers(-1, 6)))
    texts = draw(
        st.lists(
            st.lists(
                st.sampled_from(["ab", "cd", "ef", "gh", "ij", "kl", "the", "7", "é", "退款"]), max_size=6
            ).map(" ".join),
            min_size=n,
            max_size=n,
        )
    )
    X = draw(arrays(np.float64, (n, 3), elements=st.integers(0, 2) | st.floats(0, 1e30), fill=st.nothing()))
    rows = as_rows(
        Named(draw(st.sampled_from([np.asarray, sparse.csr_array]))(X), ["ab", "cd ef", "gh ij kl"])
    )
    choices = [{"texts": texts}, {"paths": [Path("x", text) for text in texts]}, {}, {"rows": rows}]
    choices += [{"rows": rows, "is_counts": True}, {"rows": rows, "is_words": True}]
    return Evidence(**draw(st.sampled_from(choices))), np.column_stack([fine // 3, fine])


@settings(max_examples=150)
@given(any_evidence())
@pytest.mark.filterwarnings("error")
def test_every_cluster_with_rows_has_a_name_of_its_own(case):
    evidence, levels = case
    for naming, labels in zip(name_clusters(evidence, levels), levels.T, strict=True):
        used = [cluster for cluster, name in enumerate(naming.names) if name]
        assert used == sorted(set(labels.tolist()) - {-1})
        assert len(naming.marks) == len(naming.names) == labels.max() + 1
        assert len({naming.names[cluster] for cluster in used}) == len(used)
        if evidence.rows is None or evidence.is_words:
            assert all(len(name.split()) <= 4 for name in naming.names)


def test_names_of_real_questions_share_a_word_with_their_class(real_data):
    data = real_data("banking77")
    with np.load(datasets.DEFAULT_FOLDER / "banking77.npz") as file:
        texts, classes = file["text"].tolist(), file["label_names"]
    labels = fastdc.MDEC(77, random_state=0, verbose=False).fit(data.X).labels_
    assert share_named(named(labels, texts=texts).names, labels, data.y, classes) >= 85
