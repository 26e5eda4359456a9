"""The command from end to end, called in this process."""

import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs

import fastdc
from fastdc.cli import main
from fastdc.io import extras
from fastdc.metrics import clustering_accuracy

X, Y = make_blobs(150, 4, centers=3, cluster_std=0.5, random_state=1)
SHORT = "--set pretrain_steps=20 --set max_iter=20"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X, columns=["a", "b", "<b>", "d"]).assign(kind=np.array(list("xyz"))[Y])
    frame.insert(0, "id", [f"{row:03}" for row in range(len(X))])
    frame.to_csv("data.csv", index=False)
    np.save("data.npy", X)
    return frame


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        try:
            assert main(line.split()) == status, capsys.readouterr().err
        except SystemExit as stop:
            assert stop.code == status
        return capsys.readouterr()

    return run


def clusters(name):
    return pd.read_csv(name)["cluster"].to_numpy()


@pytest.mark.parametrize(
    "arguments", ["--help", "fit --help", "fit a.csv -k many", "fit absent.csv -o out.csv"]
)
def test_help_and_mistakes_import_neither_torch_nor_numpy(arguments):
    line = [sys.executable, "-X", "importtime", "-m", "fastdc", *arguments.split()]
    done = subprocess.run(line, capture_output=True, text=True)
    imported = {entry.rpartition("|")[2].strip() for entry in done.stderr.splitlines()}
    assert "fastdc.cli.arguments" in imported
    assert not imported & {"torch", "numpy"}
    assert (done.returncode == 0) == ("--help" in arguments)


def test_demo_and_npy_need_no_extras(run, monkeypatch):
    for module in ("openpyxl", "anndata", "matplotlib", "jinja2"):
        monkeypatch.setitem(sys.modules, module, None)
    ours, kmeans = (line.split() for line in run("demo").out.splitlines())
    assert float(ours[2]) > float(kmeans[2]) > 0.7
    assert ours[-3] == "time"
    run(f"fit data.npy -k 3 -o out.csv {SHORT}")
    assert clustering_accuracy(Y, clusters("out.csv")) == 1


def test_fit_then_predict_on_a_differently_saved_file(run, table):
    out, err = run(f"fit data.csv -k auto --labels Kind -o out.csv --model model.safetensors {SHORT}")
    assert out.startswith("ACC 1.000")
    assert "4 column(s): a, b, <b>, d." in err
    written = pd.read_csv("out.csv", dtype={"id": str})
    assert list(written) == [
        "id",
        "kind",
        "cluster",
        "confidence",
        "outlier_score",
        "level_0",
        "level_1",
        "cluster_name",
    ]
    assert written["id"].equals(table["id"])

    later = table.iloc[::-7, ::-1].rename(columns=str.upper).assign(extra=1.5)
    later.to_csv("later.csv", sep=";", decimal=",", index=False)
    run("predict model.safetensors later.csv -o later.parquet")
    predicted = pd.read_parquet("later.parquet")
    assert predicted["ID"].tolist() == later["ID"].tolist()
    assert predicted["cluster"].tolist() == written["cluster"][::-7].tolist()
    np.testing.assert_allclose(predicted["confidence"], written["confidence"][::-7], atol=1e-4)

    pd.DataFrame(X[:1]).to_csv("bare.csv", header=False, index=False)
    for name in ("data.npy", "bare.csv"):
        assert "model's order" in run(f"predict model.safetensors {name} -o out.h5ad").err
        assert anndata.read_h5ad("out.h5ad").obs["cluster"].iloc[0] == str(written["cluster"][0])
    table.drop(columns="b").to_csv("short.csv", index=False)
    assert "'b'" in run("predict model.safetensors short.csv -o no.csv", 1).err
    assert "takes no --edges" in run("predict model.safetensors data.csv --edges data.npy -o no.csv", 1).err


def test_every_format_gives_the_labels_of_python(run, table):
    expected = fastdc.MDEC(3, pretrain_steps=20, max_iter=20, random_state=5).fit(X).labels_
    table.to_parquet("data.parquet")
    anndata.AnnData(X).write_h5ad("data.h5ad")
    for name in ("data.csv", "data.npy", "data.parquet", "data.h5ad"):
        assert run(f"fit {name} -k 3 --seed 5 -o out.csv --quiet {SHORT}") == ("", "")
        np.testing.assert_array_equal(clusters("out.csv"), expected)


def test_gaps_and_categories_are_learnt_by_fit_and_reused_by_predict(run, table):
    table.loc[4, "b"] = np.nan
    table.to_csv("data.csv", index=False)
    assert "row 5 (id 004), column 'b' is empty" in run("fit data.csv -k 3 -o out.csv", 1).err
    err = run(f"fit data.csv -k 3 -o out.csv --model m --missing --one-hot {SHORT}").err
    assert "kind (one-hot)" in err
    table[4:5].rename(columns=str.title).to_csv("one.csv", index=False)
    run("predict m one.csv -o one_out.csv")
    assert clusters("one_out.csv") == clusters("out.csv")[4]
    assert clustering_accuracy(Y, clusters("out.csv")) == 1


def test_a_checkpoint_is_kept_and_belongs_to_one_fit(run):
    for name in ("first.csv", "second.csv"):
        run(f"fit data.npy -k 3 -o {name} --checkpoint progress {SHORT}")
    assert Path("first.csv").read_text() == Path("second.csv").read_text()
    assert "checkpoint" in run(f"fit data.npy -k 2 -o third.csv --checkpoint progress {SHORT}", 1).err


def test_a_graph_with_text_ids_isolated_nodes_and_loops(run, table):
    pairs = np.random.default_rng(0).integers(10, 150, (3000, 2))
    pairs = pairs[Y[pairs[:, 0]] == Y[pairs[:, 1]]]
    pd.DataFrame(table["id"].to_numpy()[pairs], columns=["from", "to"]).to_csv("edges.csv", index=False)
    run("fit data.csv --edges edges.csv -k 3 -o out.csv --model m --report r.html")
    assert clustering_accuracy(Y, clusters("out.csv")) > 0.95
    assert "Clear structure" in Path("r.html").read_text(encoding="utf-8")
    run("predict m data.csv --edges edges.csv -o again.csv")
    assert np.mean(clusters("again.csv") == clusters("out.csv")) > 0.95
    run("fit --edges edges.csv -k 3 -o bare.csv --report r.html")
    assert clustering_accuracy(Y[pd.read_csv("bare.csv")["id"]], clusters("bare.csv")) > 0.95


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("fit data.csv", 2, "nothing would be written"),
        ("fit data.csv -k 0 -o out.csv", 2, "from 1 up"),
        ("fit absent.csv -o out.csv", 1, "absent.csv does not exist"),
        ("fit data.csv -o data.csv", 1, "would overwrite an input"),
        ("fit data.csv -o link.csv", 1, "would overwrite an input"),
        ("fit data.csv --model parts/../data.csv", 1, "would overwrite an input"),
        ("fit data.csv --report data.csv", 1, "would overwrite an input"),
        ("fit data.csv -o out.csv --checkpoint data.csv", 1, "would overwrite an input"),
        ("fit data.npy --edges data.csv -o data.csv", 1, "would overwrite an input"),
        ("fit parts --model parts/0.parquet", 1, "would overwrite an input"),
        ("fit parts -o parts/labels.parquet", 1, "part of the input folder"),
        ("fit data.csv -o out.csv --model OUT.csv", 1, "would overwrite the file of -o"),
        ("fit data.csv --model m --checkpoint m", 1, "would overwrite the file of"),
        ("predict data.csv data.npy -o data.csv", 1, "would overwrite the model"),
        ("predict data.csv data.npy -o out.csv", 1, "data.csv"),
        ("fit data.csv -o out.csv --report absent/r.html", 1, "absent does not exist"),
        ("fit data.csv --model parts", 1, "is a folder"),
        ("fit data.csv -o out.ods", 1, ".parquet or .h5ad"),
        ("fit data.csv -o out.csv --labels knd", 1, "did you mean 'kind'"),
        ("fit data.csv -o out.csv --columns a kind", 1, "column 'kind' holds"),
        ("fit data.csv -o out.csv --set speed=11", 1, "no parameter 'speed'"),
    ],
)
def test_a_mistake_is_one_line_before_any_fit_or_write(run, table, monkeypatch, line, status, cause):
    Path("link.csv").symlink_to("data.csv")
    Path("parts").mkdir()
    table.to_parquet("parts/0.parquet")
    monkeypatch.setattr(fastdc.MDEC, "fit", lambda *_, **__: pytest.fail("the fit began"))
    before = {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}
    (message,) = run(f"{line} --quiet", status).err.splitlines()
    assert message.startswith("fastdc: error: ")
    assert cause in message
    assert {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()} == before


@pytest.mark.parametrize(
    ("line", "extra"),
    [("data.csv -o out.csv", "tables"), ("data.npy -o out.h5ad", "anndata"), ("data.npy --report r", "plot")],
)
def test_a_missing_extra_is_named_before_the_fit(run, monkeypatch, line, extra):
    monkeypatch.setitem(sys.modules, extras.MODULES[extra][0], None)
    (message,) = run(f"fit {line}", 1).err.splitlines()
    assert f'pip install ".[{extra}]"' in message


def test_the_estimators_refusals_and_ctrl_c_leave_no_traceback(run, monkeypatch):
    (message,) = run("fit data.npy -k 200 -o out.csv -q", 1).err.splitlines()
    assert "150 rows" in message

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fastdc.pipeline.fit.fit", interrupt)
    assert run("fit data.npy -o out.csv -q", 130).err == "fastdc: interrupted\n"
    assert not Path("out.csv").exists()


def test_predict_keeps_the_fits_decimal_mark_header_and_categories(run):
    sales = (np.array([400, 4000, 40_000])[Y] + np.arange(150) % 7).tolist()
    lines = [f"{'AB'[row % 2]};{value:,}".replace(",", ".") for row, value in enumerate(sales)]
    Path("sales.csv").write_text("\n".join(["plan;2024", *lines]))
    run(f"fit sales.csv -k 3 --header yes --decimal , --one-hot -o out.csv --model m {SHORT}")
    row = int(np.argmax(sales))
    Path("one.csv").write_text(f"Plan;2024;more\n{lines[row].lower()};5.5\n")
    assert "unseen" not in run("predict m one.csv -o one.xlsx").err
    (found,) = pd.read_excel("one.xlsx").itertuples()
    assert (found.cluster, found.more) == (clusters("out.csv")[row], 5.5)


def test_quiet_still_prints_guesses_and_unchosen_columns_are_written(run, table):
    table.assign(rank=range(150)).to_csv("data.csv", index=False)
    assert "rank (a counter)" in run(f"fit data.csv -k 3 -o out.csv -q {SHORT}").err
    err = run(f"fit data.csv -k 3 -o out.csv --columns a b --set max_samples=100 {SHORT}").err
    assert "a sample of 100 rows" in err
    assert list(pd.read_csv("out.csv"))[:5] == ["id", "<b>", "d", "kind", "rank"]


def test_labels_and_model_outlive_an_output_that_fails(run, monkeypatch, tmp_path):
    def refuse(*_, **__):
        raise TypeError("no such type")

    monkeypatch.setattr(anndata.AnnData, "write_h5ad", refuse)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    rescued = run(f"fit data.npy -k 3 -o out.h5ad --model m {SHORT}", 1).err.split()[-1]
    np.testing.assert_array_equal(clusters(rescued), fastdc.load("m").predict(X))
    assert "cannot write there" in run(f"fit data.npy -o {'n' * 250}.csv", 1).err


def test_a_view_of_a_backed_anndata_is_refused_before_the_fit():
    anndata.AnnData(X).write_h5ad("data.h5ad")
    with pytest.raises(ValueError, match="to_memory"):
        fastdc.cluster_anndata(anndata.read_h5ad("data.h5ad", backed="r")[:50], 3)


def test_a_frames_default_names_are_positions_for_a_named_file(run):
    model = fastdc.MDEC(3, pretrain_steps=20, max_iter=20, random_state=0).fit(pd.DataFrame(X))
    model.save("m")
    run("predict m data.csv -o out.csv")
    np.testing.assert_array_equal(clusters("out.csv"), model.labels_)


def test_a_node_table_with_no_numbers_is_clustered_on_its_edges(run, table):
    ends = np.argwhere((Y[:, None] == Y) & (np.random.default_rng(0).random((150, 150)) < 0.2))
    table[["id"]].to_csv("nodes.csv", index=False)
    np.savetxt("edges.txt", ends, "%03d")
    run("fit nodes.csv --edges edges.txt -k 3 -o out.csv --report r.html")
    with pytest.warns(UserWarning, match="'id' \\(an id"):
        model = fastdc.EGAE(3, random_state=0).fit(table[["id"]], adjacency=ends.T)
    assert clustering_accuracy(Y, clusters("out.csv")) == clustering_accuracy(Y, model.labels_) == 1
