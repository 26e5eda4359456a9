"""Parquet, NumPy, Matrix Market, 10x and .h5ad in; CSV, Parquet and .h5ad out; edge files."""

import csv
import gzip
import io
import tracemalloc

import anndata
import h5py
import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
from scipy import sparse

from fastdc.io import typed_table, writing
from fastdc.io.edges import read_edges
from fastdc.io.reading import read_source
from fastdc.io.source import ReadOptions, Source, as_text
from fastdc.io.writing import write_labels

X = np.random.default_rng(0).poisson(2, (12, 5)).astype(np.float32)


def read(path, **options):
    return read_source(path, ReadOptions(**options))


def vectors(matrix):
    return pa.FixedSizeListArray.from_arrays(pa.array(matrix.ravel()), matrix.shape[1])


def test_matrix_files(tmp_path):
    np.save(tmp_path / "a.npy", X.reshape(12, 5, 1))
    np.savez(tmp_path / "dense.npz", X=X, y=X[:, 0])
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csc_array(X))
    scipy.io.mmwrite(tmp_path / "a.mtx", sparse.coo_array(X))
    assert isinstance(read(tmp_path / "a.npy").matrix, np.memmap)
    for name, is_sparse in (("a.npy", False), ("dense.npz", False), ("sparse.npz", True), ("a.mtx", True)):
        matrix = read(tmp_path / name, ignore=["1"], transpose=True).matrix
        assert sparse.issparse(matrix) == is_sparse
        np.testing.assert_array_equal(sparse.csr_array(matrix).toarray(), X[:, [0, 2, 3, 4]].T)


@pytest.mark.parametrize(
    "name",
    ["a.npy", "a.npz", "a.mtx", "a.h5ad", "a.parquet", "a.csv.gz", "a.xlsx", "a.h5", "a.jsonl", "a.arrow"],
)
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    (tmp_path / name).write_text("a,b\n1,2\n3,4\n")
    with pytest.raises(ValueError, match=f"cannot read .*{name}"):
        read(tmp_path / name)


def test_pickles_and_misplaced_options_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    np.save(tmp_path / "a.npy", X)
    with pytest.raises(ValueError, match="objects"):
        read(tmp_path / "objects.npy")
    with pytest.raises(ValueError, match="--layer applies to h5ad"):
        read(tmp_path / "a.npy", layer="counts")


@pytest.mark.parametrize(("prefix", "genes", "ending"), [("", "features", ".gz"), ("GSM1_", "genes", "")])
def test_a_tenx_folder_gives_cells_under_their_barcodes(tmp_path, prefix, genes, ending):
    matrix = io.BytesIO()
    scipy.io.mmwrite(matrix, sparse.coo_array(X.T.astype(int)))
    kinds = ["Gene Expression"] * 4 + ["Antibody Capture"]
    for name, content in {
        "matrix.mtx": matrix.getvalue(),
        "barcodes.tsv": "".join(f"AC{row}-1\n" for row in range(12)).encode(),
        f"{genes}.tsv": "".join(f"E\t{s}\t{k}\n" for s, k in zip("ABACD", kinds, strict=True)).encode(),
    }.items():
        (tmp_path / f"{prefix}{name}{ending}").write_bytes(gzip.compress(content) if ending else content)
    for path in (tmp_path, tmp_path / f"{prefix}matrix.mtx{ending}"):
        source = read(path)
        np.testing.assert_array_equal(source.matrix.toarray(), X[:, :4])
        assert source.columns == ["A", "B", "A-1", "C"]
        assert as_text(source.carried["barcode"]) == [f"AC{row}-1" for row in range(12)]
        assert source.is_counts


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_embedding_column_is_clustered_and_the_rest_carried(tmp_path, dtype):
    values = X.astype(dtype) / 3
    frame = pd.DataFrame({"stars": X[:, 0], "embedding": list(values)}, index=np.arange(12) ** 2)
    frame.to_parquet(tmp_path / "a.parquet")
    source = read(tmp_path / "a.parquet")
    np.testing.assert_array_equal(source.matrix, values, strict=True)
    assert source.columns == [f"embedding[{position}]" for position in range(5)]
    assert list(source.carried) == ["stars", "__index_level_0__"]


@pytest.mark.parametrize(
    ("last", "cause"), [([1.0], "row 3 has 1 numbers, not 2"), (None, "row 3 has 0"), ([1.0, None], "row 3")]
)
def test_a_faulty_embedding_is_named(tmp_path, last, cause):
    pq.write_table(pa.table({"e": [[1.0, 2.0], [3.0, 4.0], last]}), tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=cause):
        read(tmp_path / "a.parquet")


def test_a_parquet_folder_is_read_in_order_with_its_partitions(tmp_path):
    for part in range(12):
        (tmp_path / f"day={part}").mkdir()
        table = pa.table({"a": [part + 0.5 if part else 0], "b": [1.5]})  # whole numbers in the first part
        pq.write_table(table.select([1, 0]) if part % 2 else table, tmp_path / f"day={part}" / "0.parquet")
    (tmp_path / "_SUCCESS").touch()
    source = read(tmp_path)
    assert source.matrix[:, 0].tolist() == [0, *(part + 0.5 for part in range(1, 12))]
    assert as_text(source.carried["day"]) == [str(part) for part in range(12)]
    pq.write_table(pa.table({"a": [1.0], "c": [1.0]}), tmp_path / "other.parquet")
    with pytest.raises(ValueError, match="differ in the columns b, c"):
        read(tmp_path)


def test_a_parquet_folder_streams_in_and_out(tmp_path, monkeypatch):
    monkeypatch.setattr(typed_table, "BATCH_CELLS", 1 << 17)
    monkeypatch.setattr(writing, "BLOCK_ROWS", 1 << 11)
    (tmp_path / "parts").mkdir()
    values = np.random.default_rng(0).random((10_000, 128), np.float32)
    for part in range(8):
        table = pa.table({"id": [f"{part}-{row}" * 8 for row in range(10_000)], "e": vectors(values)})
        pq.write_table(table, tmp_path / "parts" / f"{part}.parquet", use_dictionary=False, compression=None)
    results, before = {"cluster": np.zeros(80_000, np.int8)}, pa.total_allocated_bytes()
    arrow_bytes = []

    def watched(cells):
        arrow_bytes.append(pa.total_allocated_bytes() - before)
        return cells

    monkeypatch.setattr(typed_table, "_decoded", watched)
    tracemalloc.start()
    source = read(tmp_path / "parts")
    write_labels(tmp_path / "out.csv", source, results)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < source.matrix.nbytes / 8
    assert max(arrow_bytes) < source.matrix.nbytes / 3
    np.testing.assert_array_equal(source.matrix[-10_000:], values)
    assert (tmp_path / "out.csv").read_text().splitlines()[-1] == "7-9999" * 8 + ",0"


def test_h5ad_layers_and_representations(tmp_path):
    adata = anndata.AnnData(np.log1p(X), layers={"counts": sparse.csc_matrix(X)}, obsm={"X_pca": X[:, :2]})
    adata.write_h5ad(tmp_path / "a.h5ad")
    assert not read(tmp_path / "a.h5ad").is_counts
    assert read(tmp_path / "a.h5ad", layer="counts").is_counts
    np.testing.assert_array_equal(read(tmp_path / "a.h5ad", use_rep="X_pca").matrix, X[:, :2])
    with pytest.raises(ValueError, match="obsm has no 'X_umap'; it has: X_pca"):
        read(tmp_path / "a.h5ad", use_rep="X_umap")


TEXTS = ["007", "=1+1", "-5", "@x", "+a", " =2", 'a,"b"\r\nc', "NA", "é"]
RESULTS = {"cluster": np.arange(9) % 2, "confidence": np.linspace(0, 1, 9, dtype=np.float32)}


def awkward_source():
    carried = {"<b>": pa.chunked_array([TEXTS]), "=cmd": np.arange(9), "cluster": np.array(TEXTS)}
    return Source(X[:9], carried=carried, id_column="<b>")


@pytest.mark.parametrize("name", ["out.csv", "OUT.TSV", "out.csv.gz"])
def test_csv_output_keeps_text_and_disarms_formulas(tmp_path, name):
    notes = write_labels(tmp_path / name, awkward_source(), RESULTS)
    with (gzip.open if name.endswith("gz") else open)(
        tmp_path / name, "rt", encoding="utf-8", newline=""
    ) as file:
        header, *rows = csv.reader(file, delimiter="\t" if "TSV" in name else ",")
    assert header == ["<b>", "'=cmd", "input_cluster", "cluster", "confidence"]
    assert [row[0] for row in rows] == ["007", "'=1+1", "-5", "'@x", "'+a", "' =2", *TEXTS[6:]]
    assert [float(row[-1]) for row in rows] == RESULTS["confidence"].tolist()
    assert "apostrophe before 9 cell" in notes[-1]


def test_parquet_and_h5ad_output_keep_text_exact(tmp_path):
    write_labels(tmp_path / "out.parquet", awkward_source(), RESULTS)
    write_labels(tmp_path / "out.h5ad", awkward_source(), RESULTS, X[:9, :2])
    adata = anndata.read_h5ad(tmp_path / "out.h5ad")
    for frame in (pd.read_parquet(tmp_path / "out.parquet"), adata.obs):
        assert frame["<b>"].tolist() == frame["input_cluster"].tolist() == TEXTS
        assert frame["cluster"].astype(int).tolist() == RESULTS["cluster"].tolist()
    assert adata.obs_names.tolist() == TEXTS
    np.testing.assert_array_equal(adata.obsm["X_fastdc"], X[:9, :2])


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.h5ad", "out.xlsx"])
def test_a_full_disk_leaves_the_earlier_output_whole(tmp_path, monkeypatch, name):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / name).write_text("earlier")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_labels(tmp_path / name, awkward_source(), RESULTS, X[:9])
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "earlier")]


def nodes(ids=("007", "7", "b", "NA")):
    return Source(X[:4], carried={"paper": pa.chunked_array([ids])}, id_column="paper")


def edges_of(tmp_path, text, source, **options):
    (tmp_path / "edges.csv").write_text(text)
    graph = read_edges(tmp_path / "edges.csv", source, ReadOptions(**options))
    return dict(
        zip(zip(*graph.adjacency.coords, strict=True), graph.adjacency.data, strict=True)
    ), graph.nodes


@pytest.mark.parametrize(
    "text",
    [
        "007,b\nNA,7\nb,b\n",
        "source,target\n007,b\nNA,7\nb,b\n007,b\n",
        "paper a;paper b\n007;b\n\nNA;7\nb;b\n",
        "Citations\nYear,Target,Source\n1999,b,007\n2001,7,NA\n2002,b,b\n",
        "# a directed graph\n# FromNode\tToNode\n007\tb\nNA\t7\nb\tb\n",
        "007 b\nNA 7\nb b\n",
        ",u,v\n0,007,b\n1,NA,7\n2,b,b\n",
    ],
)
def test_edge_lists_are_matched_to_ids_as_text(tmp_path, text):
    assert edges_of(tmp_path, text, nodes())[0] == {(0, 2): 1, (3, 1): 1, (2, 2): 1}


def test_edge_weights_row_numbers_and_no_edges(tmp_path):
    assert edges_of(tmp_path, "from;to;Weight\n7;b;0,5\n", nodes())[0] == {(1, 2): 0.5}
    assert edges_of(tmp_path, "0,1,2.5\n3,2,1\n", Source(X[:4]))[0] == {(0, 1): 2.5, (3, 2): 1}
    assert edges_of(tmp_path, "0,1\n3,2\n", nodes(list("abcd")))[0] == {(0, 1): 1, (3, 2): 1}
    assert edges_of(tmp_path, "source,target\n", nodes())[0] == {}
    edges, named = edges_of(tmp_path, "x,y\nz,x\n", None)
    assert (edges, as_text(named.carried["id"])) == ({(0, 1): 1, (2, 0): 1}, ["x", "y", "z"])


def test_edges_in_binary_files(tmp_path):
    ends = np.array([[0, 1, 3], [1, 2, 0]])
    expected = sparse.csr_array((np.ones(3), tuple(ends)), (4, 4))
    np.save(tmp_path / "index.npy", ends)
    np.save(tmp_path / "pairs.npy", ends.T)
    sparse.save_npz(tmp_path / "a.npz", expected)
    pq.write_table(pa.table({"src": ends[0] + 10, "dst": ends[1] + 10}), tmp_path / "a.parquet")
    for file in list(tmp_path.iterdir()):
        assert (read_edges(file, nodes([10, 11, 12, 13]), ReadOptions()).adjacency != expected).nnz == 0


@pytest.mark.parametrize(
    ("text", "source", "cause"),
    [
        ("007,b\nb,zz\n", nodes(), "edge 2 names the unknown id 'zz'"),
        ("zz,b\n007,b\n", nodes(), "edge 1 names the unknown id 'zz'"),
        ("007,b,1\nb,7,-2\n", nodes(), "edge 2, from 'b' to '7', has the negative weight -2"),
        ("007,b,1\nb,7,heavy\n", nodes(), "edge 2, .* no finite weight"),
        ("007,b\n7,b\nb,\n", nodes(), "edge 3 lacks"),
        ("0,1\n1,4\n", Source(X[:4]), "edge 2 joins 1 and 4.* 0 to 3"),
        ("ann,bob\nx,y\ny,z\n", None, "--header yes or --header no"),
        ("3 3 9\n0 1\n1 2\n2 0\n", None, "first line, '3 3 9', has 3 cells"),
        ("12 11\n" + "".join(f"{n} {n + 1}\n" for n in range(11)), None, "numbers of nodes and edges"),
        ("user,item\n0,1\n1,0\n", None, "--bipartite"),
        ("start time,end time,start dock,end dock\n1,2,3,4\n", None, "--edge-columns"),
        ("a,b\n", nodes(list("abca")), "'a' is repeated"),
    ],
)
def test_a_faulty_edge_is_named(tmp_path, text, source, cause):
    with pytest.raises(ValueError, match=cause):
        edges_of(tmp_path, text, source)


def named_edges(tmp_path, text, source=None, **options):
    edges, found = edges_of(tmp_path, text, source, **options)
    ids = as_text(found.carried[found.id_column])
    return {(ids[a], ids[b]): weight for (a, b), weight in edges.items()}


RING = [(node, (5 * node + 3) % 12) for node in np.random.default_rng(0).permutation(12).tolist()]


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "{a} {b} {{}}"),
        ("", "{a} {b} {{'colour': 'red, dark', 'weight': 1}}"),
        ("", "{a:.18e} {b:.18e}"),
        ("", "{a:4} {b:4}"),
        ("", "{i},{a},{b}"),
        ("source,target", "{a}.0,{b}"),
        ("edge_id,follower,followee", "{i},{a},{b}"),
        ("id,target_node,source_node,source_type", "{i},{b},{a},x"),
        ("A graph of friends\n% 12 nodes", "{a} {b}"),
    ],
)
def test_edge_lists_as_programs_write_them(tmp_path, header, line):
    text = "\n".join([header, *(line.format(i=i, a=a, b=b) for i, (a, b) in enumerate(RING))])
    assert named_edges(tmp_path, text) == {(str(a), str(b)): 1 for a, b in RING}


def test_edge_headers_weights_and_two_kinds_of_node(tmp_path):
    assert named_edges(tmp_path, "gene1,gene2\nTP53,EGFR\nEGFR,MYC\n").keys() == {
        ("TP53", "EGFR"),
        ("EGFR", "MYC"),
    }
    assert len(named_edges(tmp_path, "go,start\nstart,end\nend,go\n")) == 3
    assert named_edges(tmp_path, "from,to,p_value\na,b,0.5\n") == {("a", "b"): 1}
    assert len(named_edges(tmp_path, "n1,n2\nn3,n4\n")) == 2
    assert len(named_edges(tmp_path, "ann,bob\nx,y\n", edge_header=False)) == 2
    graph = nx.Graph([("a", "b", {"weight": np.float64(2.5)}), ("b", "c")])
    assert named_edges(tmp_path, "\n".join(nx.generate_edgelist(graph))) == {("a", "b"): 2.5, ("b", "c"): 1}
    options = {"bipartite": True, "edge_columns": ["user", "item", "stars"]}
    assert named_edges(tmp_path, "stars,user,item\n4,0,0\n", **options) == {("user:0", "item:0"): 4}


@pytest.mark.parametrize("labels", [list("abcde"), list(range(5))])
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("index", [False, True])
def test_an_adjacency_matrix_as_csv(tmp_path, labels, header, index):
    matrix = np.diag([1, 2.5, 3, 0], 1)
    edges, found = edges_of(
        tmp_path, pd.DataFrame(matrix, labels, labels).to_csv(header=header, index=index), None
    )
    assert edges == {(0, 1): 1, (1, 2): 2.5, (2, 3): 3}
    assert as_text(found.carried["id"]) == [*map(str, labels if header or index else range(5))]


def test_a_node_table_needs_no_numbers_and_its_ids_are_found_by_the_edges(tmp_path):
    (tmp_path / "nodes.csv").write_text("id,name\n1,ann\n2,bo\n3,cy\n")
    source = read(tmp_path / "nodes.csv", has_edges=True)
    assert source.matrix.shape == (3, 0)
    assert edges_of(tmp_path, "from,to\ncy,ann\n", source)[0] == {(2, 0): 1}


WIDE = np.random.default_rng(0).normal(size=(12, 24)).round(4)


@pytest.mark.parametrize(
    "spell",
    [
        lambda row: str(row.tolist()),
        str,  # NumPy's, over several lines
        repr,
        lambda row: str(list(row)),
        lambda row: "{" + ",".join(map(str, row)) + "}",
        lambda row: " ".join(map(str, row)),
    ],
)
@pytest.mark.parametrize("separator", ",\t")
def test_embeddings_written_in_a_cell(tmp_path, spell, separator):
    frame = pd.DataFrame({"tokens": X[:, 0], "e": map(spell, WIDE)})
    for columns in (["tokens", "e"], ["e"]):
        frame[columns].to_csv(tmp_path / "a.csv", index=False, sep=separator)
        np.testing.assert_array_equal(read(tmp_path / "a.csv").matrix, WIDE)


def test_an_abbreviated_embedding_is_refused(tmp_path):
    pd.DataFrame({"a": X[:, 0], "e": [np.ones(2000)] * 12}).to_csv(tmp_path / "a.csv")
    with pytest.raises(ValueError, match=r"'e', row 1: the vector was cut short"):
        read(tmp_path / "a.csv")


def test_json_lines_and_arrow_tensors(tmp_path):
    days = [f"2024-01-{day + 1:02}" for day in range(12)]
    pd.DataFrame({"day": days, "e": WIDE.tolist()}).to_json(
        tmp_path / "a.jsonl.gz", orient="records", lines=True
    )
    table = pa.table({"day": days, "e": pa.FixedShapeTensorArray.from_numpy_ndarray(WIDE.reshape(12, 4, 6))})
    pq.write_table(table, tmp_path / "a.parquet")
    for name, writer in (("a.feather", pa.ipc.new_file), ("a.arrow", pa.ipc.new_stream)):
        with writer(str(tmp_path / name), table.schema) as file:
            file.write(table)
    for path in tmp_path.iterdir():
        source = read(path)
        np.testing.assert_array_equal(source.matrix, WIDE)
        assert as_text(source.carried["day"]) == days


def test_a_named_range_index_is_carried(tmp_path):
    pd.DataFrame({"a": WIDE[:, 0]}, pd.RangeIndex(5, 29, 2, name="shop")).to_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").carried["shop"].to_pylist() == list(range(5, 29, 2))


def test_a_delta_table_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    pq.write_table(pa.table({"a": X[:, 0]}), tmp_path / "part-0.parquet")
    with pytest.raises(ValueError, match="is a Delta table"):
        read(tmp_path)


def test_a_workbook_is_read_like_a_csv_and_written_with_text_as_text(tmp_path):
    book, texts = openpyxl.Workbook(), [text.replace("\r", "") for text in TEXTS]
    sheet = book.create_sheet("data")
    for row in [
        ["Report"],
        [],
        ["name", "id", "a", "b"],
        *([t, 7 * n, *WIDE[n, :2]] for n, t in enumerate(texts)),
    ]:
        sheet.append(row)
    sheet["A5"].data_type = "s"
    book.save(tmp_path / "a.xlsx")
    source = read(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(source.matrix, WIDE[:9, :2])
    assert as_text(source.carried["id"])[:2] == ["0", "7"]
    write_labels(tmp_path / "out.xlsx", source, RESULTS)
    names, _, clusters, _ = openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_cols(min_row=2)
    assert [(cell.value, cell.data_type) for cell in names] == [(text, "s") for text in texts]
    assert [cell.value for cell in clusters] == RESULTS["cluster"].tolist()
    with pytest.raises(ValueError, match="no sheet is named 'other'"):
        read(tmp_path / "a.xlsx", sheet="other")
    with pytest.raises(ValueError, match="cannot hold row 1 of column 'n'"):
        writing.check_output(tmp_path / "out.xlsx", Source(X[:1], carried={"n": np.array(["x" * 40_000])}))


@pytest.mark.parametrize(
    ("group", "keys"), [("matrix", ["features/id", "features/name"]), ("GRCh38", ["genes", "gene_names"])]
)
def test_cell_rangers_h5(tmp_path, group, keys):
    stored = sparse.csc_array(X.T.astype(np.int32))
    arrays = {key: getattr(stored, key) for key in ("data", "indices", "indptr", "shape")}
    texts = dict(zip([*keys, "barcodes"], ["vwxyz", "ABACD", "abcdefghijkl"], strict=True))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for key, values in (arrays | {key: np.array(list(text), "S") for key, text in texts.items()}).items():
            file[f"{group}/{key}"] = values
    source = read(tmp_path / "a.h5")
    np.testing.assert_array_equal(source.matrix.toarray(), X)
    assert (source.columns, as_text(source.carried["barcode"])[-1]) == (["A", "B", "A-1", "C", "D"], "l")


def test_h5ad_output_takes_seurats_index_column_and_noise(tmp_path):
    adata = anndata.AnnData(X[:9], var={"_index": list("abcde")})
    adata.raw = adata
    results = {"cluster": np.arange(9) % 3 - 1}
    write_labels(tmp_path / "out.h5ad", Source(X[:9], annotated=adata), results, X[:9])
    written = anndata.read_h5ad(tmp_path / "out.h5ad")
    assert written.obs["cluster"].tolist() == ["-1", "0", "1"] * 3
    assert written.raw.var["index"].tolist() == list("abcde")
