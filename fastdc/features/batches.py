"""Removes batch effects: each batch is moved on to a reference."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fastdc.runtime.state_file import storable

_FEWEST_ROWS = 5  # a mean of fewer would give its rows away


@storable
@dataclass(frozen=True)
class Batches:
    names: list[str]
    on_sphere: bool
    center: Tensor
    shifts: Tensor

    @classmethod
    def fit(
        cls, points: Tensor, codes: np.ndarray, names: list[str], on_sphere: bool, seed: int
    ) -> "Batches":
        empty = cls([], on_sphere, points.mean(0).cpu(), torch.empty(0, points.shape[1]))
        return empty.extended(points, codes, names)

    def extended(self, points: Tensor, codes: np.ndarray, new_names: list[str]) -> "Batches":
        """With batches that the fit never saw. `codes` index `new_names`."""
        shifts = torch.zeros(len(new_names), points.shape[1])
        for code in range(len(new_names)):
            if len(rows := points.cpu()[codes == code]) >= _FEWEST_ROWS:
                shifts[code] = rows.mean(0) - self.center
        return Batches(
            [*self.names, *new_names], self.on_sphere, self.center, torch.cat([self.shifts, shifts])
        )

    def apply(self, points: Tensor, codes: np.ndarray) -> Tensor:
        """The rows without their batch's effect. A code of -1 leaves its row as it is."""
        shifts = torch.cat([self.shifts, torch.zeros(1, points.shape[1])])
        moved = points - shifts[torch.tensor(codes, dtype=torch.int64)].to(points.device)
        if self.on_sphere:
            moved *= points.norm(dim=1, keepdim=True) / moved.norm(dim=1, keepdim=True).clamp_min(1e-12)
        return moved
