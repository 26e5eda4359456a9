"""The largest input that a fit accepts, and what a fit will need. Nothing here reads a row."""

import numpy as np
from scipy import sparse

from fastdc.data.rows import Rows
from fastdc.egae.config import EGAEConfig
from fastdc.features.inputs import MAX_RESIDENT_NUMBERS
from fastdc.mdec.training import n_weights
from fastdc.model.model import graph_demand, labelling_demand
from fastdc.pipeline.config import Config
from fastdc.runtime.device import Demand
from fastdc.runtime.quota import check_memory

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 2**22
_GRAPH_PRODUCTS = 100  # in an EGAE fit, roughly
_RESULT_NUMBERS = 10  # for each row, besides its code


def check_shape(rows: Rows, n_clusters: int | str) -> None:
    n_rows = len(rows)
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows; the limit is {MAX_ROWS:,}")
    if rows.n_columns > MAX_COLUMNS:
        raise ValueError(f"X has {rows.n_columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if not isinstance(n_clusters, str) and n_rows < n_clusters:
        raise ValueError(f"X has {n_rows} rows (n_samples={n_rows}), fewer than n_clusters={n_clusters}")


def checked_demand(rows: Rows, edges: sparse.csr_array | None, config: Config) -> Demand:
    """The work and the memory on the device. Raises MemoryError if this machine has too little."""
    n, training, n_components = len(rows), config.training, config.features.n_components
    width, code_size = min(n_components or rows.n_columns, rows.n_columns), config.values["embedding_dim"]
    if isinstance(training, EGAEConfig):
        n_links = n * (1 + 2 * config.graph.count) + (0 if edges is None else edges.nnz)
        width = (width if n_components else rows.numbers_per_row) + 4 * max(code_size, training.n_clusters)
        demand = graph_demand(n, n_links, width, _GRAPH_PRODUCTS)
    else:
        network, weights = training.network, n_weights(width, training.network)
        batch = network.batch_size * (width + sum(network.hidden_dims)) * (4 + training.n_neighbors)
        sample = config.n_samples * (3 * code_size + 12 * config.graph.count)
        numbers = 12 * weights + batch + sample + min(config.n_samples * width, MAX_RESIDENT_NUMBERS)
        steps = 6 * weights * network.batch_size * (network.pretrain_steps + training.max_iter)
        labelling = labelling_demand(rows, n_components, weights)
        demand = Demand(steps + labelling.multiply_adds, 4 * numbers + labelling.device_bytes)
    axes = 8 * min(rows.n_columns, n * rows.numbers_per_row) * n_components
    on_host = 4 * (axes + n * (_RESULT_NUMBERS + code_size * (not isinstance(rows.matrix, np.memmap))))
    check_memory(demand.device_bytes + on_host, f"fitting {n:,} rows of {rows.n_columns:,} columns")
    return demand
