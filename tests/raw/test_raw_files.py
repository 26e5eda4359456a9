"""Texts, pictures, batches and seeds in the files that the command reads."""

import csv
import gzip
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fastdc.io.formats import files_of, input_format
from fastdc.io.reading import read_source
from fastdc.io.source import ReadOptions, as_text

TEXTS = ["Hello,\nmy card is lost", "", 'He said "no"; twice | today', "404", "NA", "Total", "a late refund"]
WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, index=False),
    "t.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "t.txt": lambda frame, path: frame.to_csv(path, index=False, sep=";", quoting=csv.QUOTE_ALL),
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "t.parquet": lambda frame, path: frame.to_parquet(path),
    "t.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, **options):
    return read_source(Path(name), ReadOptions(**options))


@pytest.mark.parametrize("name", WRITERS)
def test_a_column_of_text_is_read_and_everything_is_carried(name):
    frame = pd.DataFrame({"id": [f"T{row}" for row in range(7)], "Ticket Body": TEXTS})
    WRITERS[name](frame.assign(stars=["?", *"12345", None]), name)
    source = read(name, text="ticket_body")
    assert source.raw.items == TEXTS
    assert source.matrix.shape == (7, 0)
    assert list(source.carried) == ["id", "Ticket Body", "stars"]
    assert (source.id_column, source.text_column, source.doubts) == ("id", "Ticket Body", [])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.lists(st.text('ab1 ,;|"\n\t\\é', max_size=12), max_size=8), st.booleans(), st.sampled_from(",;"))
def test_any_texts_survive_a_csv_file(texts, has_ids, separator):
    frame = pd.DataFrame({"body": [*texts, "two words"]})
    frame.rename(index="T{}".format).to_csv("t.csv", index=has_ids, index_label="id", sep=separator)
    assert read("t.csv", text="body").raw.items == frame["body"].tolist()


def test_a_lone_column_needs_no_quotes():
    Path("t.csv").write_text("body\nlost card, again\nlate refund, again\n")
    assert read("t.csv", text="body").raw.items == ["lost card, again", "late refund, again"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("columns", [["id", "title", "body"], ["body"]])
def test_free_text_without_the_option_names_it(name, columns):
    bodies = [f"my order {'really ' * (row % 5)}is late{', again' * (row % 3)} {row}" for row in range(60)]
    frame = pd.DataFrame({"id": range(60), "title": [body[-16:] for body in bodies], "body": bodies})
    WRITERS[name](frame[columns], name)
    with pytest.raises(ValueError, match="--text COLUMN"):
        read(name)
    WRITERS[name](frame.assign(stars=np.arange(60) % 5), name)
    assert "--text body" in read(name).notes[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "bdy"}, "did you mean 'body'"),
        ({"text": "id,body"}, "takes one column"),
        ({"text": "body", "columns": ["stars"]}, "--columns cannot be combined with --text"),
        ({"batch": "stars", "columns": ["stars"]}, "given to --batch"),
        ({"seeds": "body", "transpose": True}, "--transpose cannot"),
    ],
)
def test_wrong_options(options, message):
    Path("t.csv").write_text("id,body,stars\na,lost card,1\nb,late refund,5\n")
    with pytest.raises(ValueError, match=message):
        read("t.csv", **options)


def test_a_txt_file_of_phrases_has_one_text_a_line():
    lines = ["lost my card", '"Why?" he asks, again', "", "order 12 is late", "a refund, please", "it broke"]
    Path("t.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    Path("t.txt.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    assert read("t.txt").raw.items == read("t.txt.gz").raw.items == lines
    Path("one.txt").write_text("hello, there\n")
    assert read("one.txt", text="text", is_prediction=True).raw.items == ["hello, there"]


@pytest.mark.parametrize("row", ["Ann Lee,New York,{}", "Ann Lee\tNew York\t{}", "Ann  Lee York {}"])
def test_a_txt_file_of_a_table_stays_one(row):
    Path("t.txt").write_text("".join(row.format(age / 2 + 0.25) + "\n" for age in range(9)))
    source = read("t.txt")
    assert (source.raw, source.matrix.shape) == (None, (9, 1))


@pytest.mark.parametrize("name", [*WRITERS, "t.h5ad"])
def test_batches_and_seeds_are_carried_and_never_clustered_on(name):
    values = np.random.default_rng(0).normal(size=(40, 1))
    frame = pd.DataFrame({"Donor": np.arange(40) % 2, "known": [None] * 37 + [3.5, None, 4.5]})
    if name == "t.h5ad":
        anndata.AnnData(values, obs=frame.rename(index=str)).write_h5ad(name)
    else:
        WRITERS[name](frame.assign(x=values), name)
    source = read(name, batch="donor", seeds="KNOWN")
    np.testing.assert_allclose(source.matrix, values, rtol=1e-6)
    assert as_text(source.carried[source.batch_column]) == ["0", "1"] * 20
    assert as_text(source.carried[source.seeds_column]) == [""] * 37 + ["3.5", "", "4.5"]
    assert source.doubts == []


def test_a_folder_of_pictures():
    names = ["cats/1.jpg", "dogs/old/2.PNG", "z.gif"]
    for name in [*names, "labels.csv"]:
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).write_text("x")
    source = read("photos", labels="folder")
    assert source.raw.items == files_of(Path("photos")) == [Path("photos", name) for name in names]
    assert as_text(source.carried[source.id_column]) == names
    assert as_text(source.carried[source.label_column]) == ["cats", "dogs/old", ""]
    with pytest.raises(ValueError, match="name the folder"):
        input_format(Path("photos/z.gif"))
    pd.DataFrame({"x": [1.5]}).to_parquet("photos/part.parquet")
    assert input_format(Path("photos")) == "parquet"
