"""Which inputs count as texts or pictures."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from scipy import sparse

from fastdc.data.columns import feature_rows
from fastdc.data.raw import Raw, as_raw

CELLS = [None, "my card is lost", "where is it", "a late refund"]
TEXTS = ["", *CELLS[1:]]


@pytest.mark.parametrize(
    "X",
    [
        CELLS,
        tuple(CELLS),
        [np.nan, *CELLS[1:]],
        np.array(TEXTS),
        np.array(TEXTS, np.dtypes.StringDType()),
        np.array(CELLS, object),
        pd.Series(CELLS, index=[7, 3, 2, 9]),
        pd.Series(CELLS, dtype="string"),
        pd.Series(CELLS, dtype="category"),
        pd.Series(CELLS, dtype="string").array,
        pd.Index(CELLS),
        pl.Series(CELLS),
        pa.array(CELLS),
        pa.chunked_array([CELLS[:2], CELLS[2:]]),
        pd.DataFrame({"body": CELLS}),
        pl.DataFrame({"body": CELLS}),
        pa.table({"body": CELLS}),
        Raw("text", TEXTS),
    ],
    ids=lambda X: type(X).__name__,
)
def test_a_column_of_texts_in_any_form(X):
    assert as_raw(X) == Raw("text", TEXTS)


def test_a_model_of_texts_takes_a_single_word_or_gap():
    assert as_raw(pd.DataFrame({"body": ["refund"]}), expects_text=True).items == ["refund"]
    assert as_raw([None], expects_text=True).items == [""]
    assert as_raw(np.ones((3, 1)), expects_text=True) is None


def test_a_number_among_texts_is_a_text():
    assert as_raw([404, "not found"]).items == ["404", "not found"]


@pytest.mark.parametrize(
    "X",
    [
        None,
        [],
        [1.0, 2.0],
        [[1, 2], [3, 4]],
        [["a", "b"], ["c", "d"]],
        np.ones((3, 2)),
        np.ones(3),
        torch.ones(3, 2),
        sparse.eye_array(3),
        pa.array([[1.0, 2.0]]),
        pd.Series([np.ones(3), np.ones(3)]),
        pd.Series(["[0.1, 0.2, 0.3]", "[0.4, 0.5, 0.6]"]),
        pd.DataFrame({"city": ["New York", "San Jose"] * 5}),
        pd.DataFrame({"size": ["1.5", "2.5", "3"]}),
        pd.DataFrame({"body": CELLS, "stars": range(4)}),
    ],
    ids=lambda X: type(X).__name__,
)
def test_other_input_is_left_alone(X):
    assert as_raw(X) is None


def test_a_folder_gives_its_pictures_in_order(tmp_path):
    shown = ["a/deep/1.PNG", "a/z.webp", "b.JpG"]
    for name in [*shown, "notes.txt", "._b.jpg", ".cache/c.jpg", "__MACOSX/d.jpg", "e.jpg/notes.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    paths = [tmp_path / name for name in shown]
    for X in (tmp_path, paths, pd.Series(paths), pd.DataFrame({"file": paths})):
        assert as_raw(X) == Raw("image", paths)


def test_mistakes_say_what_to_give(tmp_path):
    with pytest.raises(ValueError, match=r"one string.*list of texts"):
        as_raw("photos/")
    for path in (tmp_path, Path("absent")):
        with pytest.raises(ValueError, match="not a folder with pictures"):
            as_raw(path)
    with pytest.raises(ValueError, match=r"X\['body'\]"):
        feature_rows(pd.DataFrame({"id": list("abcd"), "body": CELLS}), False)
