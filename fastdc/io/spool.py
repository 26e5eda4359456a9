"""Stream a table's batches into a memory-mapped matrix, with its other columns mapped beside it."""

import mmap
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pyarrow as pa

Reader = Callable[[pa.Array, int], np.ndarray]  # from cells, and the first one's row, to numbers

_CACHED_NUMBERS = 1 << 19
_NAMED_GAPS = 256  # rows a batch, which is enough to look past its subtotals
_MAX_THREADS = 4  # each holds a batch


class Gap(NamedTuple):
    """A row's first cell that is no finite number."""

    row: int
    column: int
    text: str
    cells: int  # how many such cells it stands for


def spool(
    batches: Iterator[list[pa.Array]], readers: Mapping[int, Reader], others: list[int], dtype: type
) -> tuple[np.ndarray, dict[int, pa.ChunkedArray], list[Gap]]:
    """The matrix, the columns `others` and the gaps. The files vanish with their maps."""
    n_rows, writer, gaps, n_threads = 0, None, [], min(pa.cpu_count(), _MAX_THREADS)
    running: deque[Future[list[Gap]]] = deque()
    with (
        tempfile.TemporaryFile() as matrix_file,
        tempfile.TemporaryFile() as others_file,
        ThreadPoolExecutor(n_threads) as pool,
    ):
        for batch in batches:
            running.append(pool.submit(_write, matrix_file.fileno(), batch, readers, dtype, n_rows))
            rest = pa.record_batch([batch[at] for at in others], names=[*map(str, others)])
            writer = writer or pa.ipc.new_stream(others_file, rest.schema)
            writer.write(rest)
            n_rows += len(batch[0])
            if len(running) > n_threads:
                gaps += running.popleft().result()
        gaps += [gap for task in running for gap in task.result()]
        others_file.flush()
        matrix = np.memmap(matrix_file, dtype, "r") if readers else np.empty(0, np.float32)
        mapped = mmap.mmap(others_file.fileno(), 0, access=mmap.ACCESS_READ)
    kept = pa.ipc.open_stream(pa.py_buffer(mapped)).read_all()
    return matrix.reshape(n_rows, matrix.size // n_rows), dict(zip(others, kept.columns, strict=True)), gaps


def _write(
    file: int, batch: list[pa.Array], readers: Mapping[int, Reader], dtype: type, first_row: int
) -> list[Gap]:
    if not readers:
        return []
    parts = [read(batch[at], first_row).reshape(len(batch[0]), -1) for at, read in readers.items()]
    owners = np.repeat(list(readers), [part.shape[1] for part in parts])
    # Pieces fit the cache. At a power of two, a row's numbers would all compete for one line of it.
    step, counts = max(_CACHED_NUMBERS // len(owners) // 32, 2) * 32 + 16, np.zeros(len(batch[0]), np.int64)
    gaps: list[Gap] = []
    for start in range(0, len(counts), step):
        turned = [part[start : start + step].T for part in parts]
        piece: np.ndarray = np.ascontiguousarray(
            turned[0].T if len(parts) == 1 else np.concatenate(turned, dtype=dtype).T, dtype
        )
        if not (is_finite := np.isfinite(piece)).all():
            piece = np.where(is_finite, piece, dtype("nan"))
            counts[start : start + step] = len(owners) - is_finite.sum(axis=1)
            for row in np.flatnonzero(counts[start : start + step])[: _NAMED_GAPS - len(gaps)].tolist():
                column = int(owners[is_finite[row].argmin()])
                cell = batch[column][start + row].as_py()
                text = "" if cell is None else str(cell)[:40]
                gaps.append(Gap(first_row + start + row, column, text, int(counts[start + row])))
        data, offset = piece.data.cast("B"), (first_row + start) * piece[0].nbytes
        while data:
            written = os.pwrite(file, data, offset)
            data, offset = data[written:], offset + written
    if gaps:
        gaps[-1] = gaps[-1]._replace(cells=int(counts[gaps[-1].row - first_row :].sum()))
    return gaps
