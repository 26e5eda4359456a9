"""The processors and memory that this process may use, within its container's limits."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

_WORTH_A_LOOK = 1e5  # bytes; looking takes as long as a small prediction
OWN_GROUPS = Path("/proc/self/cgroup")
GROUPS = Path("/sys/fs/cgroup")
# The limit, the use, and the lines of memory.stat that count file pages, in cgroups 2 and 1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)


@cache
def cpu_quota() -> float:
    """How many processors' time the container allows, or infinity."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        words = _words(group / "cpu.max") or _words(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if words and words[0].isdecimal():  # no limit is written "max" or -1
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)


def available_memory() -> int:
    """In bytes. File pages count as available, since the kernel drops them before it kills."""
    rooms = [psutil.virtual_memory().available]
    for group in _groups("memory"):
        for limit_file, use_file, file_pages in _MEMORY_FILES:
            words = _words(group / limit_file, group / use_file)
            if words and words[0].isdecimal() and (room := int(words[0]) - int(words[1])) < min(rooms):
                stat = _words(group / "memory.stat")
                cached = sum(int(stat[at + 1]) for at, name in enumerate(stat) if name in file_pages)
                rooms.append(room + cached)
    return max(min(rooms), 0)


def check_memory(needed_bytes: float, job: str) -> None:
    if needed_bytes > _WORTH_A_LOOK and needed_bytes > (available := available_memory()):
        raise MemoryError(
            f"{job} would need about {needed_bytes / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is available"
        )


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and all above it, since each one's limit applies."""
    for line in _words(OWN_GROUPS):
        _, controllers, name = [*line.split(":", 2), "", ""][:3]
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (GROUPS / controllers / folder for folder in (group, *group.parents))


def _words(*files: Path) -> list[str]:
    try:
        return [word for file in files for word in file.read_text().split()]
    except OSError:
        return []
