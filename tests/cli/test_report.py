"""The report and the pictures say true things, and keep users' text as text."""

import base64
import io
import json
from functools import partial
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fastdc.data.raw import Raw
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs
from sklearn.neighbors import KNeighborsClassifier

import fastdc
from fastdc.data.rows import as_rows
from fastdc.plot import listing, payload, row_columns, thumbnails, view
from fastdc.plot.listing import Cluster

SHORT = {"pretrain_steps": 20, "max_iter": 20, "random_state": 0}


class Page(HTMLParser):
    """A report as a parser sees it, without running its script."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.addresses = [], [], []
        self.feed(path.read_text(encoding="utf-8"))
        self.data = json.loads(next(text for text in self.texts if text.startswith('{"')))
        self.levels = [[Cluster(*fields) for fields in level["clusters"]] for level in self.data["levels"]]
        self.clusters = self.levels[self.data["main"]]
        self.columns = {column["name"]: column for column in self.data["columns"]}

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())

    def cells(self, name):
        column = self.columns[name]
        return [column["values"][code] for code in column["codes"]] if column["codes"] else column["values"]


@pytest.fixture(scope="module")
def fitted():
    X, y = make_blobs(240, 3, centers=[[0, 0, 0], [9, 0, 0], [0, 9, 0]], random_state=0)
    frame = pd.DataFrame(X * [1000, 1, 1], columns=["<i>pay</i>", "{{ 7 * 7 }}", "a & b"])
    return fastdc.MDEC(3, **SHORT).fit(frame), frame, y


def test_the_page_is_self_contained_and_text_stays_text(fitted, tmp_path):
    model, frame, _ = fitted
    info = {"id": [f"{row:04}" for row in range(240)], "<u>": ['"></script><!--<script>\ud800'] * 240}
    fastdc.plot.report(model, frame, tmp_path / "r.html", title="</title><em>", row_info=info, notes=["<hr>"])
    page = Page(tmp_path / "r.html")
    assert not {*page.tags} & {"u", "em", "hr", "link"}
    assert page.tags.count("script") == 2
    assert page.addresses == []
    assert {"</title><em>", "<hr>", "Clear structure."} <= set(page.texts)
    assert list(page.columns) == [*info, *frame.columns]
    assert page.cells("id") == info["id"]
    assert page.cells("<u>") == ['"></script><!--<script>?'] * 240
    assert np.allclose(np.array(page.cells("<i>pay</i>"), float), frame.iloc[:, 0])


def test_the_page_holds_the_summary_and_the_coordinates(fitted, tmp_path):
    model, frame, _ = fitted
    fastdc.plot.report(model, frame, tmp_path / "r.html")
    page, summary, places = Page(tmp_path / "r.html"), model.summary(), fastdc.plot.coordinates(model, frame)
    for cluster in page.clusters:
        at = list(summary["cluster"]).index(cluster.number)
        assert (cluster.name, cluster.size, cluster.marks) == tuple(
            summary[key][at] for key in ("name", "size", "marks")
        )
        assert cluster.stability == pytest.approx(summary["stability"][at], abs=1e-3)
        assert cluster.typical == model.typical_rows_[cluster.number][:5].tolist()
    assert np.allclose(
        np.c_[page.data["xs"], page.data["ys"]] / 1e5, np.c_[places["x"], places["y"]], atol=1e-5
    )
    assert np.array_equal(places["cluster"], model.labels_)


def test_coordinates_of_a_sample_or_of_every_row(fitted):
    model, frame, _ = fitted
    some = fastdc.plot.coordinates(model, frame, max_rows=50)
    assert 50 <= len(some["x"]) < 120
    assert np.array_equal(some["cluster"], model.labels_[some["row"]])
    assert fastdc.plot.coordinates(model, max_rows=None)["row"].tolist() == [*range(240)]
    with pytest.raises(ValueError, match="max_rows"):
        fastdc.plot.coordinates(model, max_rows=0)


def test_retired_numbers_are_left_out(fitted, tmp_path):
    model, frame, _ = fitted
    merged = model.merge([0, 1])
    fastdc.plot.report(merged, frame, tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert [(cluster.number, cluster.size) for cluster in page.clusters] == [(0, 160), (2, 80)]
    assert "Clear structure." in page.texts
    assert [text.get_text() for text in fastdc.plot.clusters(merged, ax=Figure().subplots()).texts] == [
        "0",
        "2",
    ]


@pytest.mark.parametrize(
    "form",
    [
        list,
        np.array,
        pd.Index,
        pd.Categorical,
        pl.Series,
        pa.array,
        partial(pd.Series, index=range(1, 241)),
    ],
)
def test_any_column_is_read_by_position_and_gaps_are_empty(fitted, form):
    cells = ["a", None, "None"] * 80
    (column,) = row_columns.columns_of(fitted[0], None, None, {"kind": form(cells)}, np.array([0, 1, 2, 3]))
    assert (column.values, column.codes, column.scale) == (["a", "", "None"], [0, 1, 2, 0], "categories")


def test_later_columns_are_kept_only_to_colour_the_map(fitted):
    rows, words = np.arange(240), [f"secret{row}" for row in range(240)]
    info = {"id": words, "a": rows % 3, "body": [f"so many {word}" for word in words], "b": rows / 7}
    info |= {"mail": [f"{word}@" for word in words], "c": rows % 2 == 0}
    assert [column[:3] for column in row_columns.columns_of(fitted[0], None, None, info, rows)] == [
        ("body", "text", None),
        ("id", "name", None),
        ("a", "detail", "categories"),
        ("b", "detail", "numbers"),
        ("c", "colour", "categories"),
    ]


@pytest.mark.parametrize(
    ("kind", "width"), [("normal", 10), ("normal", 2), ("uniform", 5), ("uniform", 2), ("normal", 64)]
)
def test_the_page_says_when_there_is_no_structure(tmp_path, kind, width):
    X = getattr(np.random.default_rng(0), kind)(size=(700, width))
    fastdc.plot.report(fastdc.MDEC(4, **SHORT).fit(X), X, tmp_path / "r.html")
    assert "No structure found." in Page(tmp_path / "r.html").texts


def test_heavy_tails_are_not_called_clear_structure(tmp_path):
    X = np.random.default_rng(0).lognormal(size=(700, 6))
    fastdc.plot.report(fastdc.MDEC(4, **SHORT).fit(X), X, tmp_path / "r.html")
    assert {"No structure found.", "Weak structure."} & set(Page(tmp_path / "r.html").texts)


def test_shuffled_columns_are_never_clear_structure(tmp_path):
    rng = np.random.default_rng(0)
    flags = pd.DataFrame(
        {"a": rng.normal(size=900), "b": rng.integers(4, size=900), "c": rng.choice([*"xy"], 900)}
    )
    for X in (flags, rng.permuted(make_blobs(900, 2, random_state=0, cluster_std=0.2)[0], axis=0)):
        fastdc.plot.report(fastdc.MDEC(4, one_hot=True, **SHORT).fit(X), X, tmp_path / "r.html")
        assert {"No structure found.", "Weak structure."} & set(Page(tmp_path / "r.html").texts)


def test_levels_and_noise_are_shown(tmp_path):
    X = np.r_[load_digits().data, 100 * np.eye(5, 64)]
    model = fastdc.MDEC(noise=True, random_state=0).fit(X)
    fastdc.plot.report(model, X, tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    for clusters, labels in zip(page.levels, model.level_labels_.T, strict=True):
        assert [cluster.size for cluster in clusters] == sorted(np.bincount(labels + 1)[1:], reverse=True)
        assert all({*labels[[cluster.anchor, *cluster.typical]]} == {cluster.number} for cluster in clusters)
    assert f"{(model.labels_ == -1).sum()} rows belong nowhere" in " ".join(page.texts)
    assert set(page.data["strangest"]) >= {*range(1797, 1802)}
    assert len(fastdc.plot.clusters(model, ax=Figure().subplots()).texts) == model.n_clusters_


def test_a_random_graph_has_no_structure(tmp_path):
    ends = np.random.default_rng(0).integers(0, 600, (2, 3000))
    model = fastdc.EGAE(3, random_state=0).fit(None, adjacency=ends)
    fastdc.plot.report(model, None, tmp_path / "r.html", adjacency=ends)
    assert "No structure found." in Page(tmp_path / "r.html").texts


@pytest.mark.parametrize(("shape", "n_clusters"), [((3, 2), 3), ((40, 1), 1), ((40, 60), 2)])
def test_odd_shapes_get_a_page(tmp_path, shape, n_clusters):
    X = sparse.csr_array(np.random.default_rng(0).random(shape))
    fastdc.plot.report(fastdc.MDEC(n_clusters, **SHORT).fit(X), X, tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert len(page.clusters) == n_clusters
    assert "nan" not in page.texts


def test_the_map_keeps_digits_apart_far_better_than_pca():
    X, y = load_digits(return_X_y=True)
    places = view.places_of(X.astype(np.float32))
    assert KNeighborsClassifier().fit(places[::2], y[::2]).score(places[1::2], y[1::2]) > 0.95  # PCA: 0.6
    assert thumbnails.image_side(as_rows(X)) == 8
    assert thumbnails.image_side(as_rows(make_blobs(300, 64, random_state=0)[0])) is None


def test_a_large_map_is_a_sample_that_shows_rare_clusters():
    labels = np.r_[np.zeros(500_000, int), np.ones(30, int), 2]
    shown = view.sample(labels)
    assert len(set(shown)) == len(shown) <= view.MAP_ROWS + 21
    assert np.bincount(labels[shown]).tolist()[1:] == [20, 1]


@given(st.lists(st.integers(-1, 30), min_size=1, max_size=400), st.integers(1, 50))
def test_a_sample_holds_every_cluster_and_no_row_twice(labels, count):
    shown = view.sample(np.array(labels, np.int16), count)
    assert len(set(shown)) == len(shown) >= min(count, len(labels))
    assert {labels[row] for row in shown} == set(labels)


def test_the_largest_input_leaves_room_in_8_mb(monkeypatch):
    """No test can wait for such a fit, so this makes up the most that one could hand over."""
    random, n_rows, wide = np.random.default_rng(0), 50_000_000, "<\U0001f600"
    finest = np.r_[np.zeros(10**6, np.int16), np.arange(32_767, dtype=np.int16)]
    n_shown = len(view.sample(finest)) + 5008  # with the typical and the strangest rows
    shown = view.Map(np.arange(n_rows - n_shown, n_rows), np.empty((n_shown, 3)), random.random((n_shown, 2)))
    cluster = Cluster(32_000, 10**7, 0.123, 0.123, n_shown - 1, [n_shown - 1], wide * 50, wide * 200)
    level = listing.Level(32_767, np.full(n_shown, 32_000), [cluster] * listing.MAX_LISTED)
    texts = [row_columns.Column("text", "text", None, [wide * 20] * n_shown, None)]
    model = SimpleNamespace(labels_=np.broadcast_to(0, n_rows), confidence_=np.broadcast_to(1.0, n_rows))
    monkeypatch.setattr(payload, "_DETAILS", payload._DETAILS[-1:])
    room = 5_000_000  # the notes and the rest take under 1 MB
    text = payload.as_json(model, shown, [level] * 5, 0, texts, {"0": "x" * thumbnails.MAX_BYTES}, [], room)
    assert len(text.encode()) <= room


def test_long_texts_and_notes_are_cut_to_fit(tmp_path):
    X = make_blobs(3000, 2, random_state=0)[0]
    model, texts = fastdc.MDEC(3, **SHORT).fit(X), [f"{row} " + "語 <" * 2000 for row in range(3000)]
    fastdc.plot.report(
        model, X, tmp_path / "r.html", title="<" * 10**7, row_info={"text": texts}, notes=texts
    )
    page = Page(tmp_path / "r.html")
    assert 5e6 < (tmp_path / "r.html").stat().st_size <= 8e6
    lengths, kept = [len(cell) for cell in page.cells("text")], page.data["cutAt"]
    assert min(lengths) == kept + 1 > 200
    assert lengths[page.clusters[0].typical[0]] > 2 * kept


def test_photographs_stop_at_their_budget_and_carry_no_notes(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).integers(256, size=(200, 300, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.jpg", comment="taken at home")
    (tmp_path / "broken.jpg").write_text("not a picture")
    monkeypatch.setattr(thumbnails, "MAX_BYTES", 50_000)
    raw = Raw("image", [tmp_path / "a.jpg"] * 99 + [tmp_path / "broken.jpg"])
    pictures = thumbnails.of_photographs(raw, np.arange(100), [*range(99, -1, -1)])
    assert list(pictures)[:2] == ["98", "97"]
    assert 40_000 < sum(map(len, pictures.values())) <= 50_000
    small = Image.open(io.BytesIO(base64.b64decode(pictures["98"].partition(",")[2])))
    assert (small.size, small.info.get("comment")) == ((96, 96), None)


def test_figures_draw_every_row_and_term(fitted):
    model, frame, _ = fitted
    for X in (frame, None):
        ax = fastdc.plot.clusters(model, X, ax=Figure().subplots())
        assert len(ax.collections[0].get_offsets()) == 240
        assert sorted(text.get_text() for text in ax.texts) == ["0", "1", "2"]
    lines = fastdc.plot.history(model, ax=Figure().subplots()).lines
    assert lines
    assert {line.get_label().replace(" ", "_") for line in lines} < set(model.history_)


def test_other_rows_and_loaded_models_are_refused(fitted, tmp_path):
    model, frame, _ = fitted
    with pytest.raises(ValueError, match="fitted on 240"):
        fastdc.plot.report(model, frame[:9], tmp_path / "r.html")
    assert not list(tmp_path.iterdir())
    model.save(tmp_path / "m")
    with pytest.raises(ValueError, match="loaded model"):
        fastdc.plot.clusters(fastdc.load(tmp_path / "m"))
