"""Run the code in the README, docs/examples and other pages on small stand-ins for the user's files."""

import re
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from PIL import Image
from scipy import sparse
from sklearn.datasets import load_sample_image, load_wine

import fastdc
from fastdc.cli import main
from fastdc.metrics import clustering_accuracy

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


def run_page(name):
    """Run a page's Python and shell blocks in order, and return the Python's variables."""
    variables = {}
    for language, code in re.findall(
        r"```(python|sh)\n(.*?)```", (DOCS / name).read_text("utf-8"), re.DOTALL
    ):
        if language == "python":
            exec(compile(code, name, "exec"), variables)
        elif not code.startswith("pip install"):
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line)
                assert (program, main(arguments)) == ("fastdc", 0)
    return SimpleNamespace(**variables)


def cells(seed):
    random, kinds = np.random.default_rng(seed), np.arange(180) % 3
    rates = np.where(np.arange(90) // 30 == kinds[:, None], 6, 1) * random.uniform(0.5, 3, (180, 1))
    adata = anndata.AnnData(sparse.csr_matrix(random.poisson(rates).astype(np.float32)))
    adata.var_names = [f"GENE{gene}" for gene in range(90)]
    return adata, kinds


def test_csv_example():
    page = run_page("examples/csv.md")
    labels = pd.read_csv("labels.csv", dtype={"bottle": str})
    assert clustering_accuracy(labels["grape"], labels["cluster"]) >= 0.88
    assert labels["bottle"][0] == "0000"
    assert page.new_wines["cluster"].equals(pd.read_csv("new_labels.csv")["cluster"])


def test_embeddings_example(capsys):
    topics = [
        "charged twice order refund card bill",
        "login password reset locked email code",
        "late parcel lost courier delivery van",
    ]
    random, kinds = np.random.default_rng(0), np.arange(90) % 3
    texts = [" ".join(random.choice(topics[kind].split(), 8)) for kind in kinds]
    tickets = pd.DataFrame({"id": [f"T{row}" for row in range(90)], "body": texts})
    tickets.to_csv("tickets.csv", index=False)
    tickets[:6].to_csv("new_tickets.csv", index=False)
    Path("photos").mkdir()
    for at, scene in enumerate(["china.jpg", "flower.jpg"] * 4):
        Image.fromarray(load_sample_image(scene)[5 * at :, 9 * at :]).save(f"photos/{at}.jpg")
    try:
        page = run_page("examples/embeddings.md")
    except AssertionError:
        if "Hub did not give it" in capsys.readouterr().err:
            pytest.skip("the Hugging Face Hub is out of reach")
        raise
    labels = pd.read_csv("topics.csv")["cluster"]
    assert clustering_accuracy(kinds, labels) == clustering_accuracy(kinds, page.model.labels_) == 1
    assert pd.read_csv("routed.csv")["cluster"].equals(labels[:6])
    assert page.topics[0] == page.model.labels_[0]
    assert page.named.cluster_names_[page.topics[0]] == "double charges"
    assert texts[0] in Path("topics.html").read_text("utf-8")
    for found in (pd.read_csv("groups.csv")["cluster"], page.pictures.labels_):
        assert clustering_accuracy(np.arange(8) % 2, found) == 1
    assert Path("photos.html").read_text("utf-8").count("data:image/jpeg") == 8


def test_single_cell_example():
    def donor(seed):
        adata = cells(seed)[0]
        factors = np.random.default_rng(seed).choice([1, 1, 4], 90).astype(np.float32)
        adata.X = sparse.csr_matrix(adata.X.multiply(factors))
        adata.obs["donor"] = f"donor{seed}"
        return adata

    kinds, folder = cells(0)[1], Path("filtered_feature_bc_matrix")
    adata = anndata.concat([donor(0), donor(1)], index_unique="-")
    adata.obsm["X_scVI"] = np.random.default_rng(0).normal(9 * np.eye(10)[np.tile(kinds, 2)])
    adata.write_h5ad("donors.h5ad")
    donor(2)[:, ::-1].copy().write_h5ad("new_donor.h5ad")
    folder.mkdir()
    scipy.io.mmwrite(folder / "matrix.mtx", donor(9).X.T)
    (folder / "barcodes.tsv").write_text("".join(f"AC{cell}-1\n" for cell in range(180)))
    (folder / "features.tsv").write_text("".join(f"E\t{gene}\tGene Expression\n" for gene in adata.var_names))

    page = run_page("examples/single-cell.md")
    clustered, mapped = anndata.read_h5ad("clustered.h5ad"), pd.read_csv("donor9.csv")
    assert (page.adata.X != adata.X).nnz == (clustered.X != adata.X).nnz == 0
    assert page.model.scale == fastdc.load("cells.safetensors").scale == "counts"
    assert page.sample.obs["fastdc_name"].tolist() == page.adata.obs["fastdc_name"].tolist()[:180]
    assert mapped["cluster"].astype(str).tolist() == clustered.obs["cluster"].tolist()[:180]
    assert mapped.iloc[1, 0] == "AC1-1"
    for labels in (page.adata.obs["fastdc"], page.adata.obs["scvi_cluster"], clustered.obs["cluster"]):
        assert labels.cat.categories.tolist() == ["0", "1", "2"]
        assert clustering_accuracy(np.tile(kinds, 2), labels) == 1
    for names in (
        page.markers["name"],
        pd.read_csv("markers.csv")["name"],
        page.adata.obs["scvi_cluster_name"],
    ):
        assert all("GENE" in name for name in names)
    np.testing.assert_array_equal(page.adata.obsm["X_fastdc"], page.model.embedding_)


def test_cluster_anndata_takes_a_layer_and_leaves_mistakes_unwritten():
    adata, kinds = cells(0)
    adata.layers["raw"], adata.X = adata.X, None
    with pytest.raises(ValueError, match="no X"):
        fastdc.cluster_anndata(adata, 3)
    with pytest.raises(ValueError, match="layers has no 'counts'; it has: raw"):
        fastdc.cluster_anndata(adata, 3, layer="counts")
    assert adata.obs.columns.empty
    model = fastdc.cluster_anndata(adata, 3, layer="raw", pretrain_steps=20, max_iter=20, random_state=0)
    assert clustering_accuracy(kinds, adata.obs["fastdc"]) == 1
    with pytest.raises(ValueError, match="one or the other"):
        fastdc.cluster_anndata(adata, 4, layer="raw", model=model)


def test_citations_example():
    random, subjects = np.random.default_rng(0), np.arange(210) % 7
    words = random.random((210, 70)) < np.where(np.arange(70) % 7 == subjects[:, None], 0.5, 0.05)
    ids = random.choice(10**6, 210, replace=False)
    papers = pd.DataFrame(words.astype(int)).add_prefix("word").assign(subject=subjects)
    papers.set_index(pd.Index(ids, name="paper")).to_csv("papers.csv")
    pairs = random.integers(0, 210, (7000, 2))
    pairs = pairs[(subjects[pairs[:, 0]] == subjects[pairs[:, 1]]) | (random.random(7000) < 0.01)]
    pd.DataFrame(ids[pairs], columns=["source", "target"]).to_csv("citations.csv", index=False)

    page = run_page("examples/citations.md")
    communities = pd.read_csv("communities.csv").set_index("id")["cluster"][ids]
    for labels in (pd.read_csv("fields.csv")["cluster"], communities, page.labels):
        assert clustering_accuracy(subjects, labels) > 0.9


def test_report_page():
    run_page("report.md")
    sys.modules["matplotlib.pyplot"].close("all")
    assert "proline" in Path("wine.html").read_text("utf-8")
    assert all(Path(name).read_bytes().startswith(b"\x89PNG") for name in ("map.png", "training.png"))


def test_month_example(capsys):
    page = run_page("examples/month.md")
    printed = capsys.readouterr().err
    assert "fit the model clearly worse" in printed and "Cluster 9" in printed and "is new" in printed
    labels = pd.read_csv("february_labels.csv")
    fives = labels["digit"] == 5
    assert (labels["cluster_name"][labels["digit"] == 0] == "zero").mean() > 0.95
    assert (labels["cluster"][fives] == 9).mean() > 0.85 > 0.05 > (labels["cluster"][~fives] == 9).mean()
    assert page.february.changes_["new"] == [9]
    assert page.merged.n_clusters_ == 9 and page.divided.n_clusters_ == 11
    assert page.divided.cluster_names_[9] == "five"


def test_readme():
    load_wine(as_frame=True).data.to_csv("data.csv", index=False)
    page = run_page("../README.md")
    assert clustering_accuracy(page.y, page.model.labels_) > 0.85
    assert np.array_equal(page.labels, page.model.labels_[:5])
    assert pd.read_csv("again.csv")["cluster"].equals(pd.read_csv("labels.csv")["cluster"])
    assert "<html" in Path("report.html").read_text("utf-8")
