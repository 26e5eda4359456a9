"""A column has the same role in a frame as in each kind of file."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastdc.data.columns import feature_rows
from fastdc.io.reading import read_source
from fastdc.io.source import ReadOptions

N = 120
whole = np.random.default_rng(0).integers

CARRIED = {
    "id": whole(5, size=N),
    "StoreID": whole(1, 9, N),
    "userid": whole(30, size=N),
    "id_region": whole(100, 120, N),
    "invoice_no": whole(500, 540, N),
    "ticket #": whole(500, 540, N),
    "visit_number": 7 + np.arange(N) // 3,
    "zip": whole(10_000, 10_020, N),
    "phone": whole(2 * 10**9, 9 * 10**9, N),
    "account": whole(10**7, 10**8, N),
    "position": np.arange(N) + 40,
    "shuffled": np.random.default_rng(0).permutation(N),
    "created_at": whole(16 * 10**8, 17 * 10**8, N),
    "ship date": whole(45_000, 45_300, N),
    "yyyymmdd": 20240100 + whole(1, 29, N),
    "day": pd.date_range("2024-01-01", periods=N),
    "remark": [f"remark {row}" for row in range(N)],
    "region": ["north", "south"] * (N // 2),
}
MEASURED = {
    "phone_minutes": whole(900, size=N),
    "mobile_phone": whole(4, size=N),
    "has_id": whole(2, size=N),
    "highest_bid": whole(10**6, size=N),
    "uric_acid": whole(100, 500, N),
    "ID2": whole(6, size=N),
    "sales_per_sku": whole(100, 900, N),
    "spent_to_date": whole(30_000, 50_000, N),
    "price_index": whole(10**6, size=N),
    "atomic_number": whole(1, 90, N),
    "turnover": whole(10**9, 2 * 10**9, N),
    "population": whole(19 * 10**6, 21 * 10**6, N),
    "wait_time": whole(600, size=N),
    "confidence": np.linspace(0, 1, N),
    "sorted": np.sort(whole(10**5, size=N)),
}
RESULTS = {"input_cluster": whole(3, size=N), "cluster": whole(3, size=N), "level_0": whole(2, size=N)}


def features(frame, form, folder):
    if form in ("pandas", "polars"):
        with warnings.catch_warnings(action="ignore"):
            return list(feature_rows(frame if form == "pandas" else pl.from_pandas(frame), False).names)
    path = folder / f"data.{form}"
    if form == "jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[form](path, index=False)
    source = read_source(path, ReadOptions())
    assert list(source.carried) == [name for name in frame if name not in source.columns]
    return source.columns


@pytest.mark.parametrize("form", ["pandas", "polars", "csv", "parquet", "xlsx", "jsonl"])
def test_only_plain_evidence_sets_a_column_aside(form, tmp_path):
    assert features(pd.DataFrame(MEASURED | CARRIED), form, tmp_path) == list(MEASURED)
    earlier = pd.DataFrame(MEASURED | RESULTS).assign(outlier_score=0.5)
    assert features(earlier, form, tmp_path) == [name for name in MEASURED if name != "confidence"]


def test_leading_zeros_make_a_code_but_not_a_month(tmp_path):
    frame = pd.DataFrame(
        {"month": [f"{m:02}" for m in whole(1, 13, N)], "a": [f"{7 * n:03}" for n in range(N)]}
    )
    assert features(frame, "csv", tmp_path) == ["month"]


def test_columns_of_ranks_are_measurements(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((N, 4)), columns=list("abcd")).rank()
    assert features(frame, "pandas", tmp_path) == list("abcd")


def test_a_doubtful_column_is_used_and_named():
    frame = pd.DataFrame(MEASURED)[["turnover", "wait_time"]]
    with pytest.warns(UserWarning, match="clustering on 'turnover', which may be ids or times"):
        assert feature_rows(frame, False).n_columns == 2


@pytest.mark.parametrize("form", ["pandas", "parquet", "jsonl"])
def test_numbers_stored_as_text_are_never_passed_over(form, tmp_path):
    with pytest.raises(ValueError, match="'b' holds numbers as text"):
        features(pd.DataFrame({"a": [0.5, 1, 2], "b": ["1.5", "2", "3"]}), form, tmp_path)
