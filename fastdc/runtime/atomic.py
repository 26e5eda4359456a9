"""Writes that leave the earlier file whole if they fail or are killed."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(destination: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which replaces `destination` once the block ends without an error."""
    target = Path(destination).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {destination}: the folder {target.parent} does not exist")
    # The name keeps its ending, from which some writers take the format.
    partial = target.with_name(f".partial-{secrets.token_hex(4)}-{target.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
