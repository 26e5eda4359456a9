"""Plain values, arrays and our own records, as one safetensors file. Reading runs no code from the file."""

import hashlib
import json
import os
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fastdc.runtime.atomic import atomic_path

FORMAT_VERSION = 2
_ARRAY, _TENSOR, _RECORD = "@array", "@tensor", "@record"
_RECORDS: dict[str, type] = {}

Record = TypeVar("Record", bound=type)


def storable(record: Record) -> Record:
    """Let files hold this dataclass. Its name and its fields' names are then part of the format."""
    _RECORDS[record.__name__] = record
    return record


def write_state(path: str | os.PathLike[str], state: Any, kind: str = "model") -> None:
    """Write `state`: its arrays and tensors as the file's tensors, and the rest as JSON metadata."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        name = type(value).__name__
        if is_dataclass(value) and _RECORDS.get(name) is type(value):
            return {_RECORD: name} | {field.name: getattr(value, field.name) for field in fields(value)}
        if not isinstance(value, np.ndarray | torch.Tensor):
            raise TypeError(f"a {name} cannot be saved in a {kind} file")
        tag, array = (_TENSOR, value.numpy(force=True)) if torch.is_tensor(value) else (_ARRAY, value)
        arrays[name := f"{len(arrays):04}"] = np.array(array, order="C")
        return {tag: name}

    text = json.dumps(state, default=set_aside)
    metadata = {
        "format": f"fastdc {kind}",
        "format_version": str(FORMAT_VERSION),
        "state": text,
        "sha256": _digest(text, arrays),
    }
    with atomic_path(path) as partial:
        partial.write_bytes(save(arrays, metadata))


def read_state(path: str | os.PathLike[str], kind: str = "model") -> tuple[int, Any]:
    """The file's format version, and what `write_state` wrote. Tuples come back as lists."""
    with Path(path).open("rb") as raw:
        has_header = raw.read(9)[8:] == b"{"  # a safetensors file is a length, then JSON
    foreign = ValueError(f"{path} is not a fastdc {kind} file")
    damaged = ValueError(f"{path} is truncated or damaged")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"fastdc {kind}":
                raise foreign
            version = metadata.get("format_version", "")
            if not version.isdecimal():
                raise damaged
            if int(version) > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has format version {version}, from a newer fastdc; "
                    f"this one reads up to version {FORMAT_VERSION}"
                )
            arrays = {name: file.get_tensor(name) for name in sorted(file.keys())}
    except (SafetensorError, TypeError) as error:
        raise (damaged if has_header else foreign) from error
    text = metadata.get("state", "")
    if metadata.get("sha256") != _digest(text, arrays):
        raise damaged

    def restore(node: dict[str, Any]) -> Any:
        tag, name = next(iter(node.items()), (None, None))
        if tag not in (_ARRAY, _TENSOR, _RECORD) or not isinstance(name, str):
            return node
        if tag == _RECORD:
            return _RECORDS[node.pop(tag)](**node)
        return arrays[name] if tag == _ARRAY else torch.from_numpy(arrays[name])

    try:
        return int(version), json.loads(text, object_hook=restore)
    except (KeyError, TypeError, ValueError) as error:
        raise damaged from error


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
