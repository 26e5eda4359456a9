"""What every start gives."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from fastdc.runtime.state_file import storable


@storable
@dataclass(frozen=True)
class Partition:
    labels: Tensor
    selection: dict[str, list[Any]] | None = None  # the evidence, if the number of clusters was "auto"
    stand_ins: Tensor | None = None  # for the features of a graph that has none

    @property
    def n_clusters(self) -> int:
        return int(self.labels.max()) + 1
