"""The one predictor: from rows as given to codes, labels, confidence and strangeness."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import Block, densify, multiply, row_lengths
from fastdc.data.rows import Rows
from fastdc.egae.network import NodeEncoder
from fastdc.features.inputs import Inputs, scaled
from fastdc.features.scaling import Scaling
from fastdc.graph.smoothing import Graph
from fastdc.mdec.network import Stack
from fastdc.model.levels import Levels
from fastdc.model.outliers import Prototypes
from fastdc.model.rough import MANY_ROWS, RoughEncoder
from fastdc.model.scores import Assessment, Confidence
from fastdc.ops.nearest import nearest_center, squared_gaps
from fastdc.runtime.device import CPU, has_fast_bfloat16
from fastdc.runtime.ranks import ALONE, Ranks
from fastdc.runtime.state_file import storable
from fastdc.runtime.threads import for_blocks

_TINY = 1e-3  # a strangeness that is mere rounding; the rows have a mean square of 1
_RIVAL_DOUBT = 0.2  # at most, since a curved cluster's rows may well lie nearer to another's mean
_NODES_PER_BLOCK = 8192


class Encoded(NamedTuple):
    """A block of rows."""

    inputs: Block  # scaled
    unseen: Tensor  # how much of each row the inputs do not show
    codes: Tensor
    labels: Tensor
    squares: Tensor | None = None  # from the codes to the centres, where they are known already
    cells: Tensor | None = None  # of a graph's nodes, which depend on their neighbours


class Walk(NamedTuple):
    spans: Iterable[slice]
    encode: Callable[[slice], Encoded]


@storable
@dataclass(frozen=True)
class Labeller:
    """Returns NumPy arrays. Vectors go a block at a time, and a graph all at once."""

    scaling: Scaling
    encoder: Stack | NodeEncoder | None  # None for a graph without features
    centers: Tensor
    confidence: Confidence
    prototypes: Prototypes
    levels: Levels
    stability: Tensor | None = None  # of each cluster; format 1 has neither this nor the next
    usual: Tensor | None = None  # for each cluster, the strangeness that few of its rows exceed
    may_round: bool = False  # to bfloat16, where there are very many rows

    def to(self, device: torch.device) -> Self:
        """A graph's encoder stays on the CPU, and smooths on the graph's device."""
        if not isinstance(self.encoder, Stack):
            return self
        return _moved(self, device)

    def codes(self, rows: Rows, graph: Graph | None) -> np.ndarray:
        walk = replace(self, may_round=False)._walk(rows, graph, with_unseen=False)
        found = torch.empty(len(rows), self.centers.shape[1])
        return self._collect(walk, lambda block: block.codes, [found])[0]

    def labels(self, rows: Rows, graph: Graph | None) -> np.ndarray:
        walk, found = self._walk(rows, graph, with_unseen=False), torch.empty(len(rows), 1, dtype=torch.int16)
        return self._collect(walk, lambda block: block.labels[:, None], [found])[0][:, 0]

    def probabilities(self, rows: Rows, graph: Graph | None) -> np.ndarray:
        def compute(block: Encoded) -> Tensor:
            # In float32, exp and log round a row differently at the end of a block.
            chances = self.confidence.probabilities(squared_gaps(block.codes.double(), self.centers.double()))
            return self._doubted(chances, block.labels, *self.strangeness(block))

        walk = self._walk(rows, graph, with_unseen=True)
        return self._collect(walk, compute, [torch.empty(len(rows), len(self.centers))])[0]

    def assess(
        self, rows: Rows, graph: Graph | None, keep_codes: bool = False, ranks: Ranks = ALONE
    ) -> Assessment:
        """Everything about each row in one pass. Each rank does its shard, and all get the whole."""
        labeller = replace(self, may_round=False) if keep_codes else self
        return self._assessed(labeller._walk(rows, graph, True, ranks), len(rows), keep_codes, ranks)

    def assess_scaled(self, inputs: Inputs, index: np.ndarray, ranks: Ranks = ALONE) -> Assessment:
        """The same for some of a network's training rows, which are scaled already."""
        spans = inputs.spans(self._widest, ranks.shard(len(index)))
        walk = Walk(spans, lambda span: self._encoded(*inputs.take_with_unseen(index[span])))
        return self._assessed(walk, len(index), True, ranks)

    def scores(self, block: Encoded) -> Tensor:
        """Each row's cell, confidence and strangeness, (n, 3)."""
        codes, centers, cells = block.codes, self.centers, block.labels
        if not isinstance(self.encoder, Stack):  # its codes lie very near their centres
            codes, centers = codes.double(), centers.double()
        if block.cells is not None:
            cells = block.cells
        elif self.levels.means is not None:
            cells = self.levels.cells(block.labels, densify(block.inputs))
        strangeness, contested = self.strangeness(block)
        squares = squared_gaps(codes, centers) if block.squares is None else block.squares
        own = self.confidence.probabilities(squares).gather(1, block.labels[:, None]).float()
        own = self._doubted(own, block.labels, strangeness, contested)
        return torch.column_stack([cells.float(), own, strangeness])

    def strangeness(self, block: Encoded) -> tuple[Tensor, Tensor | float]:
        """Also how contested each row's label is, from 0 to 1."""
        means, labels = self.prototypes.means, block.labels
        if isinstance(self.encoder, Stack):  # it maps any input near some centre, so the code says nothing
            gaps, contested = self.prototypes.measure(densify(block.inputs), labels)
            return gaps + block.unseen.to(means), contested
        # A node is strange if its code, or its own features, lie far from its cluster's.
        along = multiply(block.inputs, means.T).gather(1, labels[:, None])[:, 0]
        squares = row_lengths(block.inputs).square() - 2 * along + means.square().sum(1)[labels]
        in_code = (block.codes - self.centers[labels]).square().sum(1)
        return squares / max(means.shape[1], 1) + in_code + block.unseen, 0.0

    def _doubted(
        self, probabilities: Tensor, labels: Tensor, strangeness: Tensor, contested: Tensor | float
    ) -> Tensor:
        """Any cluster is as likely where the row's may not come back, lies far away, or has a close rival."""
        if self.stability is None or self.usual is None:
            return probabilities
        nearness = ((self.usual[labels] + _TINY) / (strangeness + _TINY)).clamp(0, 1).square()
        trust = (self.stability[labels] * nearness * (1 - _RIVAL_DOUBT * contested**2))[:, None]
        return trust * probabilities + (1 - trust) / len(self.centers)

    @property
    def _widest(self) -> int:
        assert isinstance(self.encoder, Stack)
        return max(self.encoder.widest, len(self.centers))

    def _walk(self, rows: Rows, graph: Graph | None, with_unseen: bool, ranks: Ranks = ALONE) -> Walk:
        assert self.encoder is not None
        if isinstance(self.encoder, NodeEncoder):
            nodes = Inputs(rows, self.scaling, CPU, whole=True)
            codes = self.encoder(nodes.whole(), graph)
            labels, cells = nearest_center(codes, self.centers)[0], None
            if with_unseen and self.levels.means is not None:
                cells = node_cells(self.levels, self.encoder.surroundings(nodes.whole(), graph), labels)
            return Walk(
                [slice(None)], lambda _: Encoded(nodes.whole(), nodes.unseen, codes, labels, cells=cells)
            )
        device, rough = self.centers.device, None
        is_worth_it = len(rows) >= MANY_ROWS and len(self.centers) > 1 and device == CPU
        if self.may_round and is_worth_it and has_fast_bfloat16(device):
            rough = RoughEncoder(self.encoder, self.centers, self.prototypes.means)
        return Walk(
            rows.spans(self._widest // (2 if rough else 1), ranks.shard(len(rows))),
            lambda span: self._encoded(*scaled(rows, span, self.scaling, device, with_unseen), rough),
        )

    def _encoded(self, block: Block, unseen: Tensor, rough: RoughEncoder | None = None) -> Encoded:
        assert isinstance(self.encoder, Stack)
        inputs = densify(block).to(self.centers.device)
        if rough:
            return Encoded(inputs, unseen, *rough(inputs))
        codes = self.encoder(inputs)
        return Encoded(inputs, unseen, codes, nearest_center(codes, self.centers)[0])

    def _assessed(self, walk: Walk, n: int, keep_codes: bool, ranks: Ranks) -> Assessment:
        width = self.centers.shape[1] * keep_codes
        parts = [torch.empty(n, 1, dtype=torch.int16), *(torch.empty(n, size) for size in (1, 1, width))]
        *scores, codes = self._collect(
            walk, lambda block: torch.cat([self.scores(block), block.codes[:, :width]], 1), parts, ranks
        )
        return Assessment._make([*(part[:, 0] for part in scores), codes])

    def _collect(
        self, walk: Walk, compute: Callable[[Encoded], Tensor], parts: list[Tensor], ranks: Ranks = ALONE
    ) -> list[np.ndarray]:
        """`parts` share out the columns of `compute`'s result, so a GPU is waited for once a block."""

        def fill(span: slice) -> None:
            found = compute(walk.encode(span)).cpu().split([part.shape[1] for part in parts], 1)
            for part, values in zip(parts, found, strict=True):
                part[span] = values

        for_blocks(fill, walk.spans, self.centers.is_cpu)
        return [ranks.share_shards(part).numpy() for part in parts]


def node_cells(levels: Levels, points: Tensor, labels: Tensor) -> Tensor:
    assert levels.means is not None
    blocks = zip(points.split(_NODES_PER_BLOCK), labels.split(_NODES_PER_BLOCK), strict=True)
    return torch.cat([levels.cells(own, block) for block, own in blocks])


def _moved(value: Any, device: torch.device) -> Any:
    """A record with all its tensors on `device`. The scaling works where its rows are, and so stays."""
    if isinstance(value, Tensor | Stack):
        return value.to(device)
    if not is_dataclass(value) or isinstance(value, Scaling | type):
        return value
    return replace(value, **{name: _moved(part, device) for name, part in vars(value).items()})
