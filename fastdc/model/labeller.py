"""The fitted model: from rows as given to codes, labels, confidence and outlier scores."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastdc.data.blocks import Block, densify
from fastdc.data.rows import Rows, check_block
from fastdc.features.inputs import on_device
from fastdc.features.scaling import Scaling
from fastdc.mdec.network import Stack
from fastdc.model.scores import Assessment, Confidence
from fastdc.ops import nearest_center
from fastdc.runtime.ranks import ALONE, Ranks


@dataclass(frozen=True)
class Labeller:
    """Works in float32, a block of rows at a time, and returns NumPy arrays."""

    scaling: Scaling
    encoder: Stack
    centers: Tensor
    confidence: Confidence
    prototypes: Tensor  # means of many rows each, in the network's input space

    def to(self, device: torch.device) -> "Labeller":
        if device == self.centers.device:
            return self
        encoder = Stack.from_state(self.encoder.state(), device)
        return replace(
            self, encoder=encoder, centers=self.centers.to(device), prototypes=self.prototypes.to(device)
        )

    def codes(self, rows: Rows) -> np.ndarray:
        codes = torch.empty(len(rows), self.centers.shape[1])
        for span, block in self._blocks(rows):
            codes[span] = self._encode(block)
        return codes.numpy()

    def labels(self, rows: Rows) -> np.ndarray:
        labels = torch.empty(len(rows), dtype=torch.int64)
        for span, block in self._blocks(rows):
            labels[span] = nearest_center(self._encode(block), self.centers)[0]
        return labels.numpy()

    def probabilities(self, rows: Rows) -> np.ndarray:
        probabilities = torch.empty(len(rows), len(self.centers))
        for span, block in self._blocks(rows):
            # In float32, exp and log round a row differently at the end of a block.
            codes, centers = self._encode(block).double(), self.centers.double()
            probabilities[span] = self.confidence.probabilities(codes, centers)
        return probabilities.numpy()

    def assess(self, rows: Rows, keep_codes: bool = False, ranks: Ranks = ALONE) -> Assessment:
        """Everything about each row in one pass. Each rank does its shard, and all get the whole."""
        n = len(rows)
        labels, confidence, strangeness = torch.empty(n, dtype=torch.int64), torch.empty(n), torch.empty(n)
        kept = torch.empty(n, self.centers.shape[1] if keep_codes else 0)
        for span, block in self._blocks(rows, ranks.shard(n)):
            scaled, unseen = self.scaling.apply_with_loss(block)
            inputs = densify(scaled).to(self.centers.device)
            codes = self.encoder(inputs)
            gaps = nearest_center(inputs, self.prototypes, rough=True)[1]
            scores = [
                nearest_center(codes, self.centers)[0].float(),
                self.confidence.probabilities(codes, self.centers).amax(1),
                gaps / inputs.shape[1] + unseen.to(gaps),
            ]
            found = torch.column_stack([*scores, codes[:, : kept.shape[1]]]).cpu()  # one wait for the device
            labels[span], confidence[span], strangeness[span] = found[:, :3].T
            kept[span] = found[:, 3:]
        return Assessment(
            *(ranks.share_shards(part).numpy() for part in (labels, confidence, strangeness, kept))
        )

    def state(self) -> dict[str, Any]:
        return {
            "scaling": self.scaling.state(),
            "encoder": self.encoder.state(),
            "centers": self.centers.cpu(),
            "confidence": asdict(self.confidence),
            "prototypes": self.prototypes.cpu(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Labeller":
        return cls(
            Scaling.from_state(state["scaling"]),
            Stack.from_state(state["encoder"]),
            torch.as_tensor(state["centers"]),
            Confidence(**state["confidence"]),
            torch.as_tensor(state["prototypes"]),
        )

    def _blocks(self, rows: Rows, within: range | None = None) -> Iterator[tuple[slice, Block]]:
        for span in rows.spans(max(self.encoder.widest, len(self.centers)), within):
            block = rows.take(span)
            check_block(rows, span, block)
            yield span, on_device(block, self.centers.device)

    def _encode(self, block: Block) -> Tensor:
        return self.encoder(densify(self.scaling.apply(block)).to(self.centers.device))
