"""The fitted EGAE: from a graph's nodes to codes, labels, confidence and outlier scores."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fastdc.data.blocks import Block, multiply, row_lengths
from fastdc.data.rows import Rows
from fastdc.features.node_features import NodeScaling
from fastdc.graph.smoothing import Graph
from fastdc.model.scores import Assessment, Confidence
from fastdc.ops import nearest_center
from fastdc.start.on_edges import unit_rows


class Verdict(NamedTuple):
    codes: Tensor
    labels: Tensor
    probabilities: Tensor
    strangeness: Tensor

    def assessment(self) -> Assessment:
        confidence = self.probabilities.gather(1, self.labels[:, None])[:, 0]
        return Assessment(*(part.numpy() for part in (self.labels, confidence, self.strangeness, self.codes)))


@dataclass(frozen=True)
class NodeEncoder:
    """The trained layers as one: Z = ReLU(Âʰ X W + b), with rows scaled to length 1."""

    scaling: NodeScaling
    n_hops: int
    weights: Tensor
    bias: Tensor
    prototypes: Tensor  # each cluster's mean of the scaled features


@dataclass(frozen=True)
class GraphLabeller:
    """Its tensors, and those it returns, are on the CPU."""

    encoder: NodeEncoder | None  # None if it was fitted without features
    centers: Tensor
    confidence: Confidence

    def judge(self, rows: Rows, graph: Graph | None) -> Verdict:
        """With no graph, each row stands alone."""
        assert self.encoder is not None
        features, unseen = self.encoder.scaling.apply_to_all(rows)
        codes = multiply(features, self.encoder.weights)
        if graph is not None:
            codes = graph.smooth(codes.to(graph.degrees.device), self.encoder.n_hops).cpu()
        codes = unit_rows(codes.add_(self.encoder.bias).relu_())
        return self.verdict(codes, nearest_center(codes, self.centers)[0], features, unseen)

    def verdict(self, codes: Tensor, labels: Tensor, features: Block, unseen: Tensor) -> Verdict:
        """A node is strange if its code, or its own features, lie far from its cluster's."""
        strangeness = (codes - self.centers[labels]).square().sum(1) + unseen
        if self.encoder is not None:
            means = self.encoder.prototypes
            along = multiply(features, means.T).gather(1, labels[:, None])[:, 0]
            squares = row_lengths(features).square() - 2 * along + means.square().sum(1)[labels]
            strangeness += squares / means.shape[1]
        # Codes can lie so near their centres that float32 would round the distances away.
        probabilities = self.confidence.probabilities(codes.double(), self.centers.double()).float()
        return Verdict(codes, labels, probabilities, strangeness)

    def state(self) -> dict[str, Any]:
        encoder = self.encoder and vars(self.encoder) | {"scaling": self.encoder.scaling.state()}
        return {"encoder": encoder, "centers": self.centers, "confidence": asdict(self.confidence)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "GraphLabeller":
        if encoder := state["encoder"]:
            tensors = (torch.as_tensor(encoder[name]) for name in ("weights", "bias", "prototypes"))
            encoder = NodeEncoder(NodeScaling.from_state(encoder["scaling"]), encoder["n_hops"], *tensors)
        return cls(encoder, torch.as_tensor(state["centers"]), Confidence(**state["confidence"]))
