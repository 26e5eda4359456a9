"""A graph's node features as EGAE's input: rare words weigh more, and then the usual scaling applies."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from sklearn.preprocessing import normalize
from torch import Tensor

from fastdc.data.rows import Block, Rows, check_block
from fastdc.data.scaling import Scaling

_VOCABULARY = 48  # fewer columns than this are a table
_ROWS_FOR_FREQUENCIES = 20_000
_ROWS_TO_JUDGE = 512


@dataclass(frozen=True)
class NodeFeatures:
    idf: np.ndarray | None
    scaling: Scaling

    @classmethod
    def fit(cls, rows: Rows, scale: str, metric: str, n_components: int) -> "NodeFeatures":
        if scale == "tfidf" or (scale == "auto" and _are_word_counts(rows)):
            sample = rows.spread(_ROWS_FOR_FREQUENCIES)
            words = sparse.vstack([_as_sparse(sample.take(span)) for span in sample.spans()], format="csr")
            frequencies = np.bincount(words.indices[words.data != 0], minlength=rows.n_columns)
            idf = 1 + np.log((1 + len(sample)) / (1 + frequencies))
            return cls(idf, Scaling.fit(Rows(_tfidf(words, idf)), "uniform", "euclidean", n_components))
        return cls(None, Scaling.fit(rows, scale, metric, n_components))

    @property
    def kind(self) -> str:
        return self.scaling.kind if self.idf is None else "tfidf"

    def apply(self, rows: Rows) -> tuple[Block, Tensor]:
        """All rows, scaled, on the CPU, and how much of each they do not show. Sparse rows may stay so."""
        width = self.scaling.width(rows)
        dense, pieces, unseen = torch.empty(len(rows), 0), [], torch.empty(len(rows))
        for span in rows.spans():
            check_block(rows, span, block := rows.take(span))
            if self.idf is not None:
                block = _tfidf(_as_sparse(block), self.idf)
            scaled, unseen[span] = self.scaling.apply_with_loss(block)
            if isinstance(scaled, Tensor):
                dense.resize_(len(rows), width)[span] = scaled
            else:
                pieces.append(scaled)
        return sparse.vstack(pieces, format="csr", dtype=np.float32) if pieces else dense, unseen

    def state(self) -> dict[str, Any]:
        return {"idf": self.idf, "scaling": self.scaling.state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "NodeFeatures":
        return cls(state["idf"], Scaling.from_state(state["scaling"]))


def _are_word_counts(rows: Rows) -> bool:
    """Wide, mostly zeros, and most other values equal the smallest: flags or counts, and not yet weighted."""
    block = _as_sparse(rows.spread(_ROWS_TO_JUDGE).take())
    values = block.data[block.data != 0]
    is_sparse = rows.n_columns >= _VOCABULARY and 0 < len(values) < np.prod(block.shape) / 2
    return bool(is_sparse and 0 < values.min() == np.median(values))


def _as_sparse(block: Block) -> sparse.csr_array:
    return sparse.csr_array(block.numpy(force=True)) if isinstance(block, Tensor) else block


def _tfidf(words: sparse.csr_array, idf: np.ndarray) -> sparse.csr_array:
    weighted = sparse.csr_array((words.data * idf[words.indices], words.indices, words.indptr), words.shape)
    return normalize(weighted).astype(np.float32)
