"""What every reader takes and returns."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastdc.data.raw import Raw

# The options that name one carried column, each with the field of `Source` that holds its name.
ROLES = {
    "labels": "label_column",
    "id": "id_column",
    "text": "text_column",
    "batch": "batch_column",
    "seeds": "seeds_column",
}


@dataclass(frozen=True)
class ReadOptions:
    """The command's options for reading; docs/command.md describes each."""

    id: str | None = None
    labels: str | None = None
    text: str | None = None
    batch: str | None = None
    seeds: str | None = None
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    one_hot: Sequence[str] | None = None  # empty: every text column of few categories
    transpose: bool = False
    allow_gaps: bool = False
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    quote: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    layer: str | None = None
    use_rep: str | None = None
    has_edges: bool = False  # so the rows need no features
    edge_columns: Sequence[str] = ()
    edge_header: bool | None = None
    bipartite: bool | None = None
    is_prediction: bool = False
    model_columns: Sequence[str] = ()  # what a fitted model asks for, in place of any guess
    model_decimal: str | None = None


@dataclass
class Source:
    """A file's numbers, and the columns that travel beside them to the output."""

    matrix: Any  # (n, d): an array, a memory map or CSR
    columns: list[str] | None = None
    categories: dict[str, np.ndarray] = field(default_factory=dict)  # text to one-hot encode
    carried: dict[str, Any] = field(default_factory=dict)  # NumPy or Arrow arrays of n values
    id_column: str | None = None  # these five are keys of `carried`
    label_column: str | None = None
    text_column: str | None = None
    batch_column: str | None = None
    seeds_column: str | None = None
    raw: Raw | None = None  # texts or pictures, beside a matrix without columns
    has_header: bool = True  # False where `columns` only numbers them
    decimal: str | None = None
    is_counts: bool = False
    annotated: Any = None  # the AnnData of an .h5ad file
    notes: list[str] = field(default_factory=list)  # each choice that the reader made for the user
    doubts: list[str] = field(default_factory=list)  # the guesses that could change the result

    def give_roles(self, columns: dict[str, str]) -> None:
        """Note which carried column has each of these ROLES."""
        for role, name in columns.items():
            setattr(self, ROLES[role], name)
        if self.text_column is not None:
            self.raw = Raw("text", as_text(self.carried[self.text_column]))
            self.matrix, self.columns, self.is_counts = np.empty((len(self.raw), 0)), None, False


def featureless(ids: Sequence[Any] | np.ndarray) -> Source:
    return Source(np.empty((len(ids), 0)), carried={"id": ids}, id_column="id")


def as_text(column: Any) -> list[str]:
    """A carried column's values as text, with "" for a missing one."""
    values = column.tolist() if isinstance(column, np.ndarray) else column.to_pylist()
    return ["" if value is None else str(value) for value in values]


def loose(name: str) -> str:
    """A name without what differs between exports: case, spaces, underscores and Unicode form."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def find_columns(wanted: Iterable[str], names: Sequence[str], option: str, what: str = "column") -> list[int]:
    """The positions of `wanted`. An exact name wins; `a,b` stands for two unless it is a name."""
    exact = {name: position for position, name in enumerate(names)}
    found = []
    for name in wanted:
        for part in [name] if name in exact else name.split(","):
            matches = [exact[part]] if part in exact else [exact[n] for n in names if loose(n) == loose(part)]
            if len(matches) != 1:
                close = difflib.get_close_matches(part, names, n=1)
                hint = f"did you mean {close[0]!r}?" if close else f"there are: {listed(names) or 'none'}"
                raise ValueError(f"{option}: no {what} is named {part!r}; {hint}")
            found += matches
    return list(dict.fromkeys(found))


def find_roles(options: ReadOptions, names: Sequence[str]) -> dict[str, int]:
    """The position of the column that each of ROLES names, if it is given."""
    given = {role: name for role in ROLES if (name := getattr(options, role))}
    found = {role: find_columns([name], names, f"--{role}") for role, name in given.items()}
    for role in [role for role, positions in found.items() if len(positions) > 1]:
        raise ValueError(f"--{role} takes one column, not {given[role]!r}")
    return {role: positions[0] for role, positions in found.items()}


def respell(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """`names`, with those that loosely match an absent name of `wanted` spelled as it is."""
    present, known = set(names), set(wanted)
    absent = {loose(name): name for name in wanted if name not in present}
    return [name if name in known else absent.pop(loose(name), name) for name in names]


def unique_names(names: Iterable[str]) -> list[str]:
    """Number repeats as scanpy does: a, a-1, a-2."""
    result = list(names)
    taken, repeats = set(result), dict.fromkeys(result, -1)
    for position, name in enumerate(result):
        repeats[name] += 1
        if repeats[name]:
            while f"{name}-{repeats[name]}" in taken:
                repeats[name] += 1
            result[position] = f"{name}-{repeats[name]}"
            taken.add(result[position])
    return result


def listed(names: Sequence[str], most: int = 12) -> str:
    """Names for a message, with the middle of a long list left out."""
    return ", ".join(names if len(names) <= most else [*names[: most - 4], "...", *names[-3:]])
