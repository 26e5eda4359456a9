"""The processes that share a fit. Alone, every method is a no-op, so one loop serves any count."""

import atexit
import os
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

    def from_first(self, values: Tensor) -> Tensor:
        """Overwrite `values` with the first rank's."""
        if self.size > 1:
            _communicate(values, dist.broadcast, src=0)
        return values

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

    def check_same(self, value: str, what: str) -> None:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        if len(set(values)) > 1:
            raise ValueError(
                f"the ranks were given different {what}. They share one fit, so each needs all of the data; "
                "for separate fits, pass distributed=False"
            )


ALONE = Ranks()


def join_ranks(device: torch.device, wanted: bool) -> tuple[Ranks, torch.device]:
    """The process group that the program or `torchrun` set up, if any, and this rank's device."""
    if not (wanted and dist.is_available() and (dist.is_initialized() or dist.is_torchelastic_launched())):
        return ALONE, device
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return Ranks(dist.get_rank(), dist.get_world_size()), device


def _communicate(values: Tensor, collective: Callable[..., Any], **options: int) -> None:
    """NCCL moves only tensors that are on the GPU."""
    staged = values.to(torch.cuda.current_device()) if dist.get_backend() == "nccl" else values
    collective(staged, **options)
    if staged is not values:
        values.copy_(staged)
