"""The processes that share a fit. Alone, every method is a no-op, so one loop serves any count."""

import atexit
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from fastdc.runtime.device import CPU, Demand, wanted_device, working_device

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
        for rank in range(self.size if self.size > 1 and rows.numel() else 0):
            shard = self.shard(len(rows), rank)
            _communicate(rows[shard.start : shard.stop].view(torch.uint8), dist.broadcast, src=rank)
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

    def gather(self, value: Result) -> list[Result]:
        """Every rank's `value`."""
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value)
        return values

    def check_same(self, value: str, what: str) -> None:
        if len(set(self.gather(value))) > 1:
            raise ValueError(
                f"the ranks were given different {what}. They share one fit, so each needs all of the data; "
                "for separate fits, pass distributed=False"
            )


ALONE = Ranks()


def join_ranks(
    choice: str | torch.device, matrix: Any, demand: Demand, wanted: bool
) -> tuple[Ranks, torch.device]:
    """The process group that the program or `torchrun` set up, if any, and this rank's device."""
    device = wanted_device(choice, matrix, demand)
    if not (wanted and dist.is_available() and (dist.is_initialized() or dist.is_torchelastic_launched())):
        return ALONE, working_device(device, demand)
    n_gpus, n_local = torch.cuda.device_count(), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    own_gpu = int(os.environ["LOCAL_RANK"]) if "LOCAL_RANK" in os.environ else None
    has_own_gpu = max(n_local, (own_gpu or 0) + 1) <= n_gpus
    if not dist.is_initialized():
        dist.init_process_group("cpu:gloo,cuda:nccl" if has_own_gpu else "gloo")
        atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())

    needs_gpu = "cpu" not in _served_devices()
    if device.index is None and (device.type == "cuda" or needs_gpu) and not has_own_gpu:
        shortage = f"this machine runs {n_local} ranks, but has {n_gpus} GPU(s)"
        if needs_gpu or choice != "auto":
            raise ValueError(f"{shortage}; start one rank for each GPU, or use the CPU and the gloo backend")
        warnings.warn(f"fastdc runs on the CPU: {shortage}", stacklevel=2)
        device = CPU
    if device.index is not None:
        torch.cuda.set_device(device)
    elif (device.type == "cuda" or needs_gpu) and own_gpu is not None:
        torch.cuda.set_device(own_gpu)
    ranks, device = Ranks(dist.get_rank(), dist.get_world_size()), working_device(device, demand)
    # The ranks' tensors must meet in one backend.
    return ranks, device if len(set(ranks.gather(device.type))) == 1 else CPU


def _served_devices() -> list[str]:
    """The kinds of device that the group can move tensors between. Its backend's name does not say."""
    return [pair.partition(":")[0] for pair in dist.get_backend_config().split(",")]


def _communicate(values: Tensor, collective: Callable[..., Any], **options: int) -> None:
    served = _served_devices()
    staged = values if values.device.type in served else values.to(served[0])
    collective(staged, **options)
    if staged is not values:
        values.copy_(staged)
