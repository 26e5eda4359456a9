"""What every start gives."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fastdc.runtime.state_file import storable
from fastdc.start.levels import Outline
from fastdc.start.structure import Structure


@storable
@dataclass(frozen=True)
class Partition:
    labels: Tensor
    selection: dict[str, list[Any]] | None = None  # the evidence, if the number of clusters was "auto"
    outline: Outline | None = None
    structure: Structure | None = None
    trust: str = "features"  # or, in a graph, "edges" or "both"
    held: Tensor | None = None  # rows whose class the user gave

    @classmethod
    def single(cls, n_rows: int) -> "Partition":
        labels = torch.zeros(n_rows, dtype=torch.int64)
        return cls(labels, outline=Outline.flat(labels.numpy(), 1.0))

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1
