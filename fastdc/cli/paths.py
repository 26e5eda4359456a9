"""Checks on the command's files, made before anything is read or fitted."""

import os
import tempfile
from argparse import Namespace
from pathlib import Path

from fastdc.io.extras import require_extra
from fastdc.io.formats import files_of, input_format, output_format, parquet_files


def check_paths(args: Namespace) -> None:
    """Every input can be read, every output can be written, and no output is an input or another output."""
    given = vars(args)
    taken: list[tuple[Path, str]] = []
    for path in filter(None, (given.get("data"), given.get("edges"))):
        input_format(path)
        taken += [(file, "an input") for file in files_of(path)]
    for path, role in ((given.get("saved"), "the model"), (given.get("previous"), "the previous model")):
        if path is not None and not path.is_file():
            raise FileNotFoundError(f"the model file {path} does not exist")
        taken += [(path, role)] if path else []
    outputs = {"-o": given.get("output")}
    outputs |= {f"--{name}": given.get(name) for name in ("report", "checkpoint", "model", "summary")}
    if outputs["--summary"] and output_format(args.summary) == "h5ad":
        raise ValueError("--summary writes a table: .csv, .tsv, .xlsx or .parquet")

    for option, path in outputs.items():
        if path is None:
            continue
        for other, role in taken:
            if _same_file(path, other):
                raise ValueError(f"{option} {path} would overwrite {role}; choose another name")
        _check_writable(path, option)
        taken.append((path, f"the file of {option}"))
    if outputs["--report"]:
        require_extra("plot", "--report")
    if outputs["-o"] and output_format(args.output) == "parquet":
        for folder in filter(None, (args.data, args.edges)):
            if args.output.resolve().is_relative_to(folder.resolve()) and parquet_files(folder):
                raise ValueError(f"-o {args.output} would become part of the input folder {folder}")


def _same_file(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.samefile(other)
    # Many file systems ignore letter case, and a file that does not exist yet cannot be asked.
    return not other.exists() and str(path.resolve()).casefold() == str(other.resolve()).casefold()


def _check_writable(path: Path, option: str) -> None:
    folder = path.resolve().parent
    if path.exists() and not path.is_file():
        raise ValueError(f"{option} {path} is a folder or a device, not a file")
    if not folder.is_dir():
        raise FileNotFoundError(f"{option} {path}: the folder {folder} does not exist")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"{option} {path}: no permission to write there")
    try:  # with as long a name as the writer's partial file has
        tempfile.NamedTemporaryFile(prefix=".partial-", suffix=f"-{path.name}", dir=folder).close()
    except OSError as error:
        raise ValueError(f"{option} {path}: cannot write there: {error.strerror}") from error
