"""Nested dictionaries of arrays and plain values, as one safetensors file. Reading runs no code."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fastdc.runtime.atomic import atomic_path

FORMAT_VERSION = 1
_ARRAY = "@array"


def write_state(path: str | os.PathLike[str], state: dict[str, Any], kind: str = "model") -> None:
    """Write `state`: its arrays and tensors as the file's tensors, and the rest as JSON metadata."""
    arrays: dict[str, np.ndarray] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray | torch.Tensor):
            raise TypeError(f"a {type(value).__name__} cannot be saved in a {kind} file")
        array = value.numpy(force=True) if isinstance(value, torch.Tensor) else value
        arrays[name := f"{len(arrays):04}"] = np.array(array, order="C")
        return {_ARRAY: name}

    text = json.dumps(state, default=set_aside)
    metadata = {
        "format": f"fastdc {kind}",
        "format_version": str(FORMAT_VERSION),
        "state": text,
        "sha256": _digest(text, arrays),
    }
    with atomic_path(path) as partial:
        partial.write_bytes(save(arrays, metadata))


def read_state(path: str | os.PathLike[str], kind: str = "model") -> dict[str, Any]:
    """Read what `write_state` wrote; tensors come back as NumPy arrays."""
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
    return json.loads(text, object_hook=lambda node: arrays[node[_ARRAY]] if _is_array(node) else node)


def _is_array(node: dict[str, Any]) -> bool:
    return isinstance(node.get(_ARRAY), str)


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
