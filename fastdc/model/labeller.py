"""The one predictor: from rows as given to codes, labels, confidence and strangeness."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import Block, densify, multiply, row_lengths
from fastdc.data.rows import Rows, check_block
from fastdc.egae.network import NodeEncoder
from fastdc.features.inputs import Inputs, on_device
from fastdc.features.scaling import Scaling
from fastdc.graph.smoothing import Graph
from fastdc.mdec.network import Stack
from fastdc.model.levels import Levels
from fastdc.model.outliers import Prototypes
from fastdc.model.scores import Assessment, Confidence
from fastdc.ops import nearest_center
from fastdc.runtime.device import CPU
from fastdc.runtime.ranks import ALONE, Ranks
from fastdc.runtime.state_file import storable

_TINY = 1e-3  # a strangeness that is mere rounding; the rows have a mean square of 1
_NODES_PER_BLOCK = 8192


class Encoded(NamedTuple):
    """A block of rows."""

    inputs: Block  # scaled
    unseen: Tensor  # how much of each row the inputs do not show
    codes: Tensor
    labels: Tensor
    cells: Tensor | None = None  # of a graph's nodes, which depend on their neighbours


@storable
@dataclass(frozen=True)
class Labeller:
    """Works in float32 and returns NumPy arrays. Vectors go a block at a time, and a graph all at once."""

    scaling: Scaling
    encoder: Stack | NodeEncoder | None  # None for a graph without features
    centers: Tensor
    confidence: Confidence
    prototypes: Prototypes
    levels: Levels
    stability: Tensor | None = None  # of each cluster; format 1 has neither this nor the next
    usual: Tensor | None = None  # for each cluster, the strangeness that few of its rows exceed

    def to(self, device: torch.device) -> Self:
        """A graph's encoder stays on the CPU, and smooths on the graph's device."""
        if not isinstance(self.encoder, Stack):
            return self
        return _moved(self, device)

    def codes(self, rows: Rows, graph: Graph | None) -> np.ndarray:
        return self._collect(rows, graph, lambda block: block.codes, self.centers.shape[1], False).numpy()

    def labels(self, rows: Rows, graph: Graph | None) -> np.ndarray:
        return self._collect(rows, graph, lambda block: block.labels[:, None], 1, False)[:, 0].long().numpy()

    def probabilities(self, rows: Rows, graph: Graph | None) -> np.ndarray:
        def compute(block: Encoded) -> Tensor:
            # In float32, exp and log round a row differently at the end of a block.
            probabilities = self.confidence.probabilities(block.codes.double(), self.centers.double())
            return self._doubted(probabilities, block.labels, self.strangeness(block))

        return self._collect(rows, graph, compute, len(self.centers), True).numpy()

    def assess(
        self, rows: Rows, graph: Graph | None, keep_codes: bool = False, ranks: Ranks = ALONE
    ) -> Assessment:
        """Everything about each row in one pass. Each rank does its shard, and all get the whole."""
        n, width = len(rows), self.centers.shape[1] * keep_codes
        scores, codes = torch.empty(n, 3), torch.empty(n, width)
        for span, block in self._blocks(rows, graph, ranks.shard(n), with_unseen=True):
            found = torch.cat([self.scores(block), block.codes[:, :width]], 1).cpu()  # one wait for a GPU
            scores[span], codes[span] = found[:, :3], found[:, 3:]
        return Assessment.of(ranks.share_shards(scores), ranks.share_shards(codes))

    def scores(self, block: Encoded) -> Tensor:
        """Each row's cell, confidence and strangeness, (n, 3)."""
        codes, centers, cells = block.codes, self.centers, block.labels
        if not isinstance(
            self.encoder, Stack
        ):  # its codes lie so near their centres that float32 would round
            codes, centers = codes.double(), centers.double()
        if block.cells is not None:
            cells = block.cells
        elif self.levels.means is not None:
            cells = self.levels.cells(block.labels, multiply(block.inputs, self.levels.means.T))
        strangeness = self.strangeness(block)
        own = self.confidence.probabilities(codes, centers).gather(1, block.labels[:, None]).float()
        return torch.column_stack([cells.float(), self._doubted(own, block.labels, strangeness), strangeness])

    def strangeness(self, block: Encoded) -> Tensor:
        means, labels = self.prototypes.means, block.labels
        if isinstance(
            self.encoder, Stack
        ):  # a network maps any input near some centre, so its code says nothing
            return self.prototypes.gaps(densify(block.inputs)) + block.unseen.to(means)
        # A node is strange if its code, or its own features, lie far from its cluster's.
        along = multiply(block.inputs, means.T).gather(1, labels[:, None])[:, 0]
        squares = row_lengths(block.inputs).square() - 2 * along + means.square().sum(1)[labels]
        return (
            squares / max(means.shape[1], 1)
            + (block.codes - self.centers[labels]).square().sum(1)
            + block.unseen
        )

    def _doubted(self, probabilities: Tensor, labels: Tensor, strangeness: Tensor) -> Tensor:
        """Where the cluster may not come back, or the row lies far from it, any cluster is as likely."""
        if self.stability is None or self.usual is None:
            return probabilities
        nearness = ((self.usual[labels] + _TINY) / (strangeness + _TINY)).clamp(0, 1).square()
        trust = (self.stability[labels] * nearness)[:, None]
        return trust * probabilities + (1 - trust) / len(self.centers)

    def _collect(
        self,
        rows: Rows,
        graph: Graph | None,
        compute: Callable[[Encoded], Tensor],
        width: int,
        with_unseen: bool,
    ) -> Tensor:
        found = torch.empty(len(rows), width)
        for span, block in self._blocks(rows, graph, range(len(rows)), with_unseen):
            found[span] = compute(block)
        return found

    def _blocks(
        self, rows: Rows, graph: Graph | None, within: range, with_unseen: bool
    ) -> Iterator[tuple[slice, Encoded]]:
        assert self.encoder is not None
        if isinstance(self.encoder, NodeEncoder):
            nodes = Inputs(rows, self.scaling, CPU, whole=True)
            codes = self.encoder(nodes.whole(), graph)
            labels, cells = nearest_center(codes, self.centers)[0], None
            if with_unseen and self.levels.means is not None:
                cells = node_cells(self.levels, self.encoder.surroundings(nodes.whole(), graph), labels)
            yield slice(None), Encoded(nodes.whole(), nodes.unseen, codes, labels, cells)
            return
        for span in rows.spans(max(self.encoder.widest, len(self.centers)), within):
            check_block(rows, span, block := rows.take(span))
            block, batches = on_device(block, self.centers.device), rows.batch_codes(span)
            inputs, unseen = (
                self.scaling.apply_with_loss(block, batches)
                if with_unseen
                else (self.scaling.apply(block, batches), torch.empty(0))
            )
            inputs = densify(inputs).to(self.centers.device)
            codes = self.encoder(inputs)
            yield span, Encoded(inputs, unseen, codes, nearest_center(codes, self.centers)[0])


def node_cells(levels: Levels, points: Tensor, labels: Tensor) -> Tensor:
    assert levels.means is not None
    blocks = zip(points.split(_NODES_PER_BLOCK), labels.split(_NODES_PER_BLOCK), strict=True)
    return torch.cat([levels.cells(own, block @ levels.means.T) for block, own in blocks])


def _moved(value: Any, device: torch.device) -> Any:
    """A record with all its tensors on `device`. The scaling works where its rows are, and so stays."""
    if isinstance(value, Tensor | Stack):
        return value.to(device)
    if not is_dataclass(value) or isinstance(value, Scaling | type):
        return value
    return replace(value, **{name: _moved(part, device) for name, part in vars(value).items()})
