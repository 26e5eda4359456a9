"""The report and the pictures say true things, and keep users' text as text."""

from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs
from sklearn.neighbors import KNeighborsClassifier

import fastdc
from fastdc.data.rows import as_rows
from fastdc.plot import drawing, view
from fastdc.plot.profiles import image_side, profile

SHORT = {"pretrain_steps": 20, "max_iter": 20, "random_state": 0}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.texts.append(text.strip())


@pytest.fixture(scope="module")
def fitted():
    X, y = make_blobs(240, 3, centers=[[0, 0, 0], [9, 0, 0], [0, 9, 0]], random_state=0)
    frame = pd.DataFrame(X * [1000, 1, 1], columns=["<i>pay</i>", "{{ 7 * 7 }}", "a & b"])
    return fastdc.MDEC(3, **SHORT).fit(frame), frame, y


def test_the_page_is_self_contained_and_text_stays_text(fitted, tmp_path):
    model, frame, y = fitted
    info = {"id": [f"{row:04}" for row in range(240)], "<u>": ['"><script>1</script>'] * 240}
    fastdc.plot.report(model, frame, tmp_path / "r.html", title="</title><em>", row_info=info, notes=["<hr>"])
    page = Page(tmp_path / "r.html")
    assert not page.tags & {"script", "u", "em", "hr", "link"}
    assert all(address.startswith(("#", "data:")) for address in page.addresses)
    assert {*frame.columns, "</title><em>", "<hr>", '<u>: "><script>1</script>'} <= set(page.texts)
    assert {info["id"][rows[0]] for rows in model.typical_rows_} <= set(page.texts)
    assert f"{frame.iloc[y == 1, 0].mean():,.0f}" in page.texts  # in the column's own units
    assert "Clear structure." in page.texts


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
    text = " ".join(Page(tmp_path / "r.html").texts)
    assert all(f"Level {level} · {count} clusters" in text for level, count in enumerate(model.levels_))
    assert f"{(model.labels_ == -1).sum()} rows belong nowhere" in text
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
    texts = Page(tmp_path / "r.html").texts
    assert f"Cluster {n_clusters - 1}" in texts
    assert "nan" not in texts


def test_the_map_keeps_digits_apart_far_better_than_pca():
    X, y = load_digits(return_X_y=True)
    places = view.places_of(X.astype(np.float32))
    assert KNeighborsClassifier().fit(places[::2], y[::2]).score(places[1::2], y[1::2]) > 0.95  # PCA: 0.6
    assert image_side(as_rows(X)) == 8
    assert image_side(as_rows(make_blobs(300, 64, random_state=0)[0])) is None


def test_a_large_map_is_a_sample_that_shows_rare_clusters():
    labels = np.r_[np.zeros(500_000, int), np.ones(30, int), 2]
    shown = view.sample(labels)
    assert len(set(shown)) == len(shown) <= view.MAP_ROWS + 21
    assert np.bincount(labels[shown]).tolist()[1:] == [20, 1]
    paths = drawing.dot_paths(np.random.default_rng(0).random((len(shown), 2)), labels[shown])
    assert sum(path.count("M") for _, path in paths) == len(shown)


@pytest.mark.parametrize("form", [lambda X: X + 1e9, sparse.csr_array])
def test_traits_are_exact_means(form):
    labels = np.arange(300) % 3
    X = np.random.default_rng(0).random((300, 5)) * [1, 1, 1, 1e3, 0]
    X[labels == 2, 1] -= 3
    values = sparse.csr_array(form(X)).toarray()
    best, *others = profile(as_rows(form(X)), labels, np.array([0, 2]), 5).traits[1]
    inside, outside = values[labels == 2, 1].mean(), values[labels != 2, 1].mean()
    assert best == pytest.approx((1, inside, outside, (inside - outside) / values[:, 1].std()), abs=1e-5)
    assert 4 not in [trait.column for trait in others]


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
