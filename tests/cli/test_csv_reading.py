"""CSV files as people save them give the clean file's numbers, or a message that names the cause."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastdc.io import delimited
from fastdc.io.reading import read_source
from fastdc.io.source import ReadOptions, as_text

VALUES = np.random.default_rng(0).normal([5000, 0, 20], [2000, 3, 5], (30, 3)).round(2)
NAMES = ["income", "score", "age"]
IDS = [f"{7 * row:03}" for row in range(30)]
HEADER = "id,income,score,age"
BODY = [f"{name},{a:.2f},{b:.2f},{c:.2f}" for name, (a, b, c) in zip(IDS, VALUES, strict=True)]
BARE = [line.partition(",")[2] for line in BODY]


def european(lines):
    return [line.replace(",", ";").replace(".", ",") for line in lines]


def total(values, label):
    return ",".join([label, *(f"{value:.4f}" for value in values.sum(axis=0))])


def with_income(spell):
    return [HEADER, *(f'{i},"{spell(a)}",{b},{c}' for i, (a, b, c) in zip(IDS, VALUES, strict=True))]


@pytest.fixture
def read(tmp_path):
    def read(lines, name="data.csv", **options):
        (tmp_path / name).write_bytes(lines if isinstance(lines, bytes) else "\n".join(lines).encode())
        return read_source(tmp_path / name, ReadOptions(**options))

    return read


SAME_TABLE = {
    "clean": [HEADER, *BODY],
    "semicolons and decimal commas": european([HEADER, *BODY]),
    "tabs": [line.replace(",", "\t") for line in [HEADER, *BODY]],
    "spaces": [line.replace(",", " ") for line in [HEADER, *BODY]],
    "aligned": ["".join(f"{cell:>12}" for cell in line.split(",")) for line in [HEADER, *BODY]],
    "mixed line ends": [line + "\r" * (row % 2) for row, line in enumerate([HEADER, *BODY])],
    "CR": ["\r".join([HEADER, *BODY])],
    "totals first": [HEADER, total(VALUES, "All"), *BODY],
    "subtotals": [
        HEADER,
        *BODY[:12],
        total(VALUES[:12], "North total"),
        *BODY[12:],
        total(VALUES[12:], "South total"),
        total(VALUES, "Grand Total"),
        total(VALUES / 30, "Average"),
    ],
    "BOM": ["\ufeff" + HEADER, *BODY],
    "CRLF": [line + "\r" for line in [HEADER, *BODY]],
    "title": ["Customers, by region", "", HEADER, *BODY],
    "padded title": ["Customers,,,", "Year,2024,,", ",,,", HEADER, *BODY],
    "title over semicolons": ["Customers, 2024", *european([HEADER, *BODY])],
    "separator line": ["sep=;", *european([HEADER, *BODY])],
    "comments": ["# made by a script", "# v2", HEADER, *BODY],
    "blank rows": ["", HEADER, *BODY[:9], "", ",,,", "  ", *BODY[9:], ",,,", ""],
    "trailing separators": [line + "," for line in [HEADER, *BODY]],
    "groups and units": [",money,person,person", HEADER, ",EUR,points,points", *BODY],
    "totals": [HEADER, *BODY, total(VALUES, "Total")],
    "R's row names": ["income,score,age", *BODY],
    "grouped digits": with_income(lambda value: f"{value:,.2f}"),
    "currency": with_income(lambda value: f"${value:,.2f}"),
    "minus signs": [line.replace("-", "−") for line in [HEADER, *BODY]],
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_saved_forms_give_the_clean_table(read, form):
    source = read(SAME_TABLE[form])
    np.testing.assert_array_equal(source.matrix, VALUES)
    assert source.columns == NAMES
    assert list(source.carried) == [source.id_column]
    assert as_text(source.carried[source.id_column]) == IDS


@pytest.mark.parametrize(
    "lines",
    [BARE, european(BARE), ["A title", *BARE], [line.replace(",", " ") for line in BARE], ["0,1,2", *BARE]],
    ids=["plain", "decimal commas", "title", "spaces", "pandas' numbered header"],
)
def test_files_without_names_keep_every_row(read, lines):
    np.testing.assert_array_equal(read(lines).matrix, VALUES)


def test_years_are_a_header_and_the_user_can_overrule_it(read):
    lines = ["country,2019,2020,2021", *(f"c{line}" for line in BODY)]
    assert read(lines).columns == ["2019", "2020", "2021"]
    assert read(["0,1,2", "5,40,7", "31,2,9"]).columns == ["0", "1", "2"]
    assert len(read(["0,1,2", "2,0,1", "1,1,2"]).matrix) == 3
    assert read(["# a b", "1.5 2", "2.5 1", "0.5 7"]).columns == ["a", "b"]
    assert len(read(lines, header=False).matrix) == 31
    assert read(["9,4,6", *BARE], header=True).columns == ["9", "4", "6"]


def test_a_last_row_that_sums_one_column_by_chance_is_kept(read):
    assert len(read(["a,b,c", "1,0,4", "1,3,0", *["0,1,2"] * 6, "2,1,1"]).matrix) == 9


def test_compression_and_odd_names(read):
    text = "\n".join([HEADER, *BODY]).encode()
    read([HEADER, BODY[0]], name="it's 1.csv")  # which a glob would match
    for name, content in (("DATA.CSV.GZ", gzip.compress(text)), ("it's [1].csv", text), ("data.txt", text)):
        np.testing.assert_array_equal(read(content, name=name).matrix, VALUES)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le", "utf-32", "cp850", "gb18030"])
def test_another_encoding_is_named_and_then_read(read, encoding):
    content = "\n".join([HEADER.replace("age", "âge"), *BODY]).encode(encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read(content)
    assert read(content, encoding=encoding).columns == ["income", "score", "âge"]


def test_an_ambiguous_comma_is_refused_until_the_user_decides(read):
    lines = ["a;b", "1,234;5", "2,500;7", "3,750;5"]
    with pytest.raises(ValueError, match=r"'1,234' in column 'a'.*--decimal"):
        read(lines)
    assert read(lines, decimal=",").matrix[0, 0] == 1.234
    assert read(lines, decimal=".").matrix[0, 0] == 1234


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([HEADER], "0 rows"),
        (["name,city", "Ann,Oslo", "Bo,Rome"], "no column of numbers"),
        ([HEADER, *BODY[:20], "x,1,2,3,4", *BODY[20:]], "row 21 has more cells"),
        ([HEADER, *BODY, "x,1,2,3,4"], "row 31 has more cells"),
        ([HEADER, *BODY[:5], '"open,1,2,3', *BODY[5:]], "quote"),
        (["x", "1,5", "2,25", "3,5"], "one number or two"),
        ([HEADER + ",extra", *BODY], "header has 5 names, but the rows have 4"),
        (["income,score", *BARE], "header has 2 names, but the rows have 3"),
        ([HEADER, *BODY[:5], '"Big" Joe,1,2,3'], "line 7 has a stray quote"),
        (["a;b", "1.5;2,5", "2.5;3,5"], "decimal point.*decimal comma"),
    ],
)
def test_broken_files_name_the_cause(read, lines, cause):
    with pytest.raises(ValueError, match=cause):
        read(lines)


@pytest.mark.parametrize("cell", ["", "n/a", "twelve", "inf", "#DIV/0!"])
@pytest.mark.parametrize("row", [0, 17])
def test_a_gap_or_stray_word_is_named_and_never_drops_its_column(read, cell, row):
    lines = [HEADER, *BODY]
    lines[row + 1] = f"{IDS[row]},1.5,{cell},2.5"
    with pytest.raises(
        ValueError, match=rf"row {row + 1} \(id {IDS[row]}\), column 'score'.*{cell}.*--missing"
    ):
        read(lines)
    source = read(lines, allow_gaps=True)
    assert np.argwhere(np.isnan(source.matrix)).tolist() == [[row, 1]]
    assert any("column 'score'" in note for note in source.doubts)


def test_faults_far_below_the_rows_that_were_sniffed(read):
    lines = ["a,b,note", *(f"{row % 7}.5,{row % 5},x" for row in range(25_000))]
    assert as_text(read([*lines, '1,2,"a, ""b""\nc"']).carried["note"])[-1] == 'a, "b"\nc'
    with pytest.raises(ValueError, match=r"row 25,001, column 'b' holds 'oops'"):
        read([*lines, "1,oops,x"])
    with pytest.raises(ValueError, match="row 25,001 has more cells"):
        read([*lines, "1,2,x,y"])


def test_ids_dates_and_text_are_carried_and_measurements_are_not(read):
    random, n = np.random.default_rng(1), 200
    carried = {
        "": np.arange(n),
        "CustomerID": random.integers(0, 50, n),
        "ref": random.permutation(n) + 1000,
        "account": random.choice(9 * 10**7, n, replace=False) + 10**7,
        "seen": random.integers(1_600_000_000, 1_700_000_000, n),
        "seen_ms": random.integers(1_600_000_000_000, 1_700_000_000_000, n),
        "day": 20240100 + random.integers(1, 29, n),
        "joined": [f"2024-03-{day:02}" for day in random.integers(1, 29, n)],
        "remark": [f"free text {row}" for row in range(n)],
    }
    measured = {
        "salary": random.choice(150_000, n, replace=False) + 20_000,
        "heat_index": random.integers(60, 110, n),
        "acid": random.normal(size=n),
        "sorted": np.sort(random.normal(size=n)),
        "active": random.choice(["TRUE", "FALSE"], n),
    }
    table = carried | measured
    source = read([",".join(table), *(",".join(map(str, row)) for row in zip(*table.values(), strict=True))])
    assert source.columns == list(measured)
    assert [as_text(column) for column in source.carried.values()] == [
        list(map(str, column)) for column in carried.values()
    ]


def test_a_wide_table_without_names_may_start_with_an_id(read):
    random = np.random.default_rng(0)
    amounts, flags = random.integers(0, 10**6, (40, 60)), random.integers(0, 2, (40, 60))
    for values, width in ((np.c_[amounts[:, 0], flags], 60), (np.c_[amounts, flags], 120)):
        assert read([",".join(map(str, row)) for row in values]).matrix.shape == (40, width)


def test_a_large_offset_is_not_taken_for_epoch_times(read):
    values = np.random.default_rng(0).normal(1e9, 1, (30, 8))
    np.testing.assert_array_equal(read([",".join(map(str, row)) for row in values]).matrix, values)


def test_the_users_choice_of_columns_wins_in_any_letter_case(read):
    lines = [HEADER, *BODY]
    assert read(lines, columns=["AGE,Income"]).columns == ["age", "income"]
    assert read(lines, columns=["id"]).matrix[1, 0] == 7
    source = read(lines, id="Score", ignore=["age"])
    assert (source.columns, source.id_column) == (["income"], "score")
    with pytest.raises(ValueError, match=r"--ignore: no column is named 'agee'; did you mean 'age'"):
        read(lines, ignore=["agee"])
    with pytest.raises(ValueError, match="'age' is given to --labels"):
        read(lines, columns=["age"], labels="age")


def test_transpose_turns_names_into_ids(read):
    source = read([HEADER, *BODY], transpose=True)
    np.testing.assert_array_equal(source.matrix, VALUES.T)
    assert (source.columns, as_text(source.carried["id"])) == (IDS, NAMES)


TEXT = st.text("ab ,;\t|\"'\n#=<é\\", max_size=8).map(lambda text: f"x{text}y")


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(name=TEXT, texts=st.lists(TEXT, min_size=8, max_size=8), separator=st.sampled_from(",;\t|"))
def test_any_text_that_a_csv_writer_saves_comes_back(tmp_path_factory, name, texts, separator):
    text = io.StringIO()
    rows = [[cell, *values] for cell, values in zip(texts, VALUES.tolist(), strict=False)]
    csv.writer(text, delimiter=separator).writerows([[name, *NAMES], *rows])
    path = tmp_path_factory.mktemp("text") / "data.csv"
    path.write_bytes(text.getvalue().encode())
    source = read_source(path, ReadOptions())
    np.testing.assert_array_equal(source.matrix, VALUES[:8])
    assert as_text(source.carried[name]) == texts


@pytest.mark.parametrize("block_bytes", [1, 1 << 20])
@settings(max_examples=25)
@given(texts=st.lists(TEXT, min_size=30, max_size=30), is_quoted=st.booleans())
def test_cells_come_back_wherever_blocks_end(tmp_path_factory, block_bytes, texts, is_quoted):
    text, texts = io.StringIO(), [cell * 40 for cell in texts]
    writer = csv.writer(text, quoting=csv.QUOTE_ALL if is_quoted else csv.QUOTE_MINIMAL)
    writer.writerows([[*NAMES, "note"], *([*row, cell] for row, cell in zip(VALUES, texts, strict=True))])
    path = tmp_path_factory.mktemp("blocks") / "data.csv"
    path.write_bytes((text.getvalue() + text.getvalue().partition("\n")[2] * 3).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", block_bytes)
        source = read_source(path, ReadOptions())
    np.testing.assert_array_equal(source.matrix, np.tile(VALUES, (4, 1)))
    assert as_text(source.carried["note"]) == texts * 4


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(("opens", "closes"), [(0, 1), (3, 20), (28, 29), (5, None)])
@pytest.mark.parametrize("is_last", [False, True])
def test_a_stray_quote_is_named_and_can_be_read_as_text(read, separator, opens, closes, is_last):
    names = ['"' * (row == opens) + f"part{row}" + '"' * (row == closes) for row in range(30)]
    rows = [["name", *NAMES], *([name, *line.split(",")] for name, line in zip(names, BARE, strict=True))]
    lines = [separator.join(row[is_last:] + row[:is_last]) for row in rows]
    with pytest.raises(ValueError, match="--quote none"):
        read(lines)
    assert as_text(read(lines, quote="none").carried["name"]) == names


def test_quotes_as_r_escapes_them_and_a_huge_cell(read):
    notes = ['a "b" c', "x" * 3_000_000, *IDS[2:]]
    quoted = ['"{}"'.format(note.replace('"', '\\"')) for note in notes]
    lines = [f'"{row}" {line.replace(",", " ")} {quoted[row]}' for row, line in enumerate(BARE)]
    source = read(['"income" "score" "age" "note"', *lines])
    np.testing.assert_array_equal(source.matrix, VALUES)
    assert (source.columns, as_text(source.carried["note"])) == (NAMES, notes)


@pytest.mark.parametrize("separator", ";\t,")
def test_dots_that_may_group_thousands_are_asked_about(read, separator):
    lines = [f"a{separator}b", *(f"k{cell}{separator}{cell}" for cell in ("512", "3.010", "12.400"))]
    with pytest.raises(ValueError, match=r"'3\.010' in column 'b'.*--decimal"):
        read(lines)
    assert read(lines, decimal=",").matrix[:, 0].tolist() == [512, 3010, 12400]
    assert read([*lines, f"x{separator}1.000.000"]).matrix[1, 0] == 3010
    assert read([*lines, f"x{separator}0.5"]).matrix[1, 0] == 3.01


def test_every_row_that_is_left_out_or_in_doubt_is_reported(read):
    lines = [HEADER, *BODY[:9], "", ",,,", "Total,1.5,2.5,3.5", *BODY[9:], total(VALUES, "Total"), ""]
    source = read(lines)
    assert len(source.matrix) == 31
    assert [doubt.split(",")[0] for doubt in source.doubts] == [
        "Skipped 2 blank row(s) of data.csv.",
        "Left out row(s) 32",
        "Kept row(s) 10",
    ]


def test_a_column_of_totals_is_no_row_once_transposed(read):
    lines = [f"{line},{row.sum():.2f}" for line, row in zip(BODY, VALUES, strict=True)]
    assert as_text(read([f"{HEADER},Total", *lines], transpose=True).carried["id"]) == NAMES


@given(seed=st.integers(0, 1000), word=st.sampled_from(["average", "total loss", "Sum"]))
def test_a_category_that_sounds_like_a_total_loses_no_row(tmp_path_factory, seed, word):
    random = np.random.default_rng(seed)
    rows = zip(random.choice([word, "good", "poor"], 90), *random.integers(1, 4, (2, 90)), strict=True)
    path = tmp_path_factory.mktemp("words") / "data.csv"
    path.write_text("rating,a,b\n" + "".join(f"{kind},{a},{b}\n" for kind, a, b in rows))
    assert len(read_source(path, ReadOptions()).matrix) == 90


def test_a_column_that_starts_late_is_named(read):
    source = read(["a,b", *["0.5,", "1.5,"] * 10_000, "2.5,7"])
    assert source.doubts == ["Not clustering on b (empty in the first rows); see --columns."]
