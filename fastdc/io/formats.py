"""Which format a path holds, and which files belong to it. Imports no reader."""

import re
from pathlib import Path

from fastdc.data.pictures import PICTURE_SUFFIXES, pictures_in
from fastdc.io.extras import require_extra

SUFFIXES = {
    ".npy": "npy",
    ".npz": "npz",
    ".mtx": "mtx",
    ".h5ad": "h5ad",
    ".h5": "h5",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".feather"), "arrow"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".xlsx": "excel",
    **dict.fromkeys((".csv", ".tsv"), "csv"),
}
TABLES = ("csv", "excel", "parquet", "arrow", "jsonl")
EXTRAS = dict.fromkeys(TABLES, "tables") | {"excel": "excel", "h5ad": "anndata", "h5": "anndata"}
UNREADABLE = {".xls", ".xlsm", ".ods", ".json", ".zip", ".pkl", ".pt", ".safetensors"}
# These keep the Parquet files of rows that were since changed or deleted.
VERSIONED = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


def suffix_of(path: Path) -> str:
    """The lower-case ending, looking through `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def input_format(path: Path) -> str:
    """10x, pictures, or one of the kinds in SUFFIXES. Unknown endings (.txt, .dat) count as csv."""
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if tenx_files(path):
        return "10x"
    if path.is_dir():
        for log in [log for log in VERSIONED if any(path.glob(log))]:
            raise ValueError(
                f"{path} is {VERSIONED[log]} table, whose files hold old rows too; export it first"
            )
        kind = "parquet" if parquet_files(path) else "pictures"
        if kind == "pictures" and not pictures_in(path):
            raise ValueError(
                f"{path} holds neither Parquet files nor a 10x matrix with barcodes and features, "
                "and no pictures"
            )
    elif not path.is_file():
        raise ValueError(f"{path} is a pipe or a device; save the data to a file first")
    elif path.stat().st_size == 0:
        raise ValueError(f"{path} is empty")
    elif path.suffix.lower() in PICTURE_SUFFIXES:
        raise ValueError(f"{path} is one picture; name the folder that holds the pictures")
    elif suffix_of(path) in UNREADABLE:
        raise ValueError(
            f"cannot read {path}: save it as CSV, .xlsx, Parquet, JSON Lines (.jsonl), .npy or .h5ad"
        )
    else:
        kind = SUFFIXES.get(suffix_of(path), "csv")
    if kind in EXTRAS:
        require_extra(EXTRAS[kind], f"reading {path.name}")
    return kind


def output_format(path: Path) -> str:
    """One of csv, excel, parquet and h5ad."""
    kind = SUFFIXES.get(suffix_of(path))
    if kind == "csv":
        return kind
    if kind is None or path.suffix.lower() not in (".xlsx", ".parquet", ".pq", ".h5ad"):
        raise ValueError(
            f"cannot write {path}: end its name in .csv, .tsv, .csv.gz, .xlsx, .parquet or .h5ad"
        )
    require_extra(EXTRAS[kind], f"writing {path.name}")
    return kind


def files_of(path: Path) -> list[Path]:
    """Every file that reading `path` opens."""
    return tenx_files(path) or ((parquet_files(path) or pictures_in(path)) if path.is_dir() else [path])


def parquet_files(folder: Path) -> list[Path]:
    """A folder's parts, with part-2 before part-10, and without writers' own `_` and `.` files."""

    def by_number(file: Path) -> list[str | int]:
        return [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", file.as_posix())]

    parts = [
        file
        for file in folder.rglob("*")
        if SUFFIXES.get(file.suffix.lower()) == "parquet"
        and file.is_file()
        and not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
    ]
    return sorted(parts, key=by_number)


def tenx_files(path: Path) -> list[Path]:
    """The matrix, barcodes and features of a 10x folder, or of a matrix file in one; otherwise []."""
    if not path.is_dir() and suffix_of(path) != ".mtx":
        return []
    folder = path if path.is_dir() else path.parent
    files = {file.name.lower().removesuffix(".gz"): file for file in sorted(folder.iterdir(), reverse=True)}
    names = files if path.is_dir() else [path.name.lower().removesuffix(".gz")]
    found = []
    # Archives such as GEO put a sample's name before each of the three.
    for prefix in [name.removesuffix("matrix.mtx") for name in names if name.endswith("matrix.mtx")]:
        features = files.get(f"{prefix}features.tsv") or files.get(f"{prefix}genes.tsv")
        barcodes = files.get(f"{prefix}barcodes.tsv")
        if features and barcodes:
            found.append([files[f"{prefix}matrix.mtx"] if path.is_dir() else path, barcodes, features])
    if len(found) > 1:
        raise ValueError(f"{path} holds {len(found)} 10x matrices: name one, such as {found[0][0]}")
    return found[0] if found else []
