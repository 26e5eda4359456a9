"""The processes that share a fit. Alone, every method is a no-op, so one loop serves any count."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

Result = TypeVar("Result")


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def shard(self, n: int, rank: int | None = None) -> range:
        rank = self.rank if rank is None else rank
        return range(n * rank // self.size, n * (rank + 1) // self.size)

    def sum(self, values: Tensor) -> Tensor:
        """Add `values` across ranks, in place."""
        if self.size > 1:
            _communicate(values, dist.all_reduce)
        return values

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values).div_(self.size) if self.size > 1 else values

    def share_shards(self, rows: Tensor) -> Tensor:
        """Fill in `rows`, of which each rank has computed its own shard."""
        for rank in range(self.size if self.size > 1 else 0):
            shard = self.shard(len(rows), rank)
            _communicate(rows[shard.start : shard.stop], dist.broadcast, src=rank)
        return rows

    def once(self, compute: Callable[[], Result]) -> Result:
        """Run `compute` on the first rank; all ranks get its result, or raise its error."""
        if self.size == 1:
            return compute()
        outcome: list[Any] = [None, None]
        if self.is_first:
            try:
                outcome[0] = compute()
            except Exception as error:
                outcome[1] = error
        dist.broadcast_object_list(outcome, src=0)
        if outcome[1] is not None:
            raise outcome[1]
        return outcome[0]


ALONE = Ranks()


def _communicate(values: Tensor, collective: Callable[..., Any], **options: int) -> None:
    """NCCL moves only tensors that are on the GPU."""
    staged = values.to(torch.cuda.current_device()) if dist.get_backend() == "nccl" else values
    collective(staged, **options)
    if staged is not values:
        values.copy_(staged)
