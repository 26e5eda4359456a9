"""The largest input that a fit accepts."""

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**22
MAX_CLUSTERS = 5_000


def check_shape(n_rows: int, n_columns: int, n_clusters: int | str) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows; the limit is {MAX_ROWS:,}")
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if not isinstance(n_clusters, str) and n_rows < n_clusters:
        raise ValueError(f"X has {n_rows} rows (n_samples={n_rows}), fewer than n_clusters={n_clusters}")
