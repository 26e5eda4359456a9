"""Texts and pictures as rows of numbers, made in the same way for a fit and for later predictions."""

import os
import re
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

from fastdc.data.pictures import PICTURE_SUFFIXES
from fastdc.data.raw import Kind, Raw
from fastdc.features import text, tfidf
from fastdc.features.hub import model_folder
from fastdc.features.pretrained import Network, load_network
from fastdc.io.extras import require_extra
from fastdc.io.source import listed
from fastdc.runtime.progress import Progress
from fastdc.runtime.state_file import storable

TFIDF = "tfidf"
DEFAULT_ENCODERS = {"text": "sentence-transformers/all-MiniLM-L6-v2", "image": "facebook/dinov2-small"}
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ROUNDING = 0.005  # how far a vector may move, as a share of its length, on another machine
_LAST_LATIN_LETTER = "\u024f"
_NUMERALS = re.compile(r"(?:[\d\s.,:+\-\[\]]|(?<=\d)[eE])++")


class Embedded(NamedTuple):
    matrix: np.ndarray | sparse.csr_array  # of the usable items only
    is_usable: np.ndarray


@storable
@dataclass(frozen=True)
class Embedder:
    kind: Kind
    name: str  # "tfidf", a name on the Hugging Face Hub, or a folder's absolute path
    vocabulary: list[tfidf.Terms] | None = None  # words, and pieces of words
    revision: str | None = None  # the commit on the Hub
    probe: np.ndarray | None = None  # the network's vector for a fixed input

    @classmethod
    def fit(
        cls, raw: Raw, name: str | None, device: str | torch.device, progress: Progress
    ) -> tuple["Embedder", Embedded]:
        """`name` is "tfidf", a model on the Hub, a folder, or None for the default."""
        _check_texts(raw, name)
        name = _full_name(raw.kind, name)
        if name == TFIDF:
            tallies = _tallies(raw, progress)
            vocabulary = [tfidf.Terms.fit(*counts) for counts in tallies]
            embedder, matrix = cls("text", name, vocabulary), tfidf.weighted(vocabulary, tallies)
        else:
            network, revision = _network(raw.kind, name, None)
            embedder = cls(raw.kind, name, revision=revision, probe=network.probe)
            matrix = _vectors(network, raw, device, progress)
        return embedder, _usable(raw, matrix, needs_some=True)

    def apply(self, raw: Raw, device: str | torch.device, progress: Progress) -> Embedded:
        if raw.kind != self.kind:
            wanted = "texts, as strings" if self.kind == "text" else "pictures, as pathlib.Path objects"
            raise ValueError(f"the model was fitted on {wanted}, but was given {raw.kind}s")
        if self.vocabulary is not None:
            return _usable(raw, tfidf.weighted(self.vocabulary, _tallies(raw, progress)))
        network, _ = _network(self.kind, self.name, self.revision)
        if not _are_close(network.probe, self.probe):
            raise ValueError(f"the encoder {self.name} has changed since the fit; restore it, or fit again")
        return _usable(raw, _vectors(network, raw, device, progress))

    def reads_as(self, other: "Embedder") -> bool:
        """Whether both give the same vectors, under whatever names."""
        if self.vocabulary and other.vocabulary:
            pairs = zip(self.vocabulary, other.vocabulary, strict=True)
            return all(a.names == b.names and np.array_equal(a.weights, b.weights) for a, b in pairs)
        return self.kind == other.kind and _are_close(self.probe, other.probe)


def _are_close(one: np.ndarray | None, other: np.ndarray | None) -> bool:
    if one is None or other is None or one.shape != other.shape:
        return False
    return bool(np.linalg.norm(one - other) <= _ROUNDING * np.linalg.norm(other))


def _full_name(kind: Kind, name: str | None) -> str:
    if name is None:
        return DEFAULT_ENCODERS[kind]
    if name == TFIDF:
        if kind != "text":
            raise ValueError(f'the encoder "{TFIDF}" reads texts, not pictures')
        return name
    path, name = Path(name).expanduser(), os.fspath(name)
    if path.is_dir() or path.is_absolute() or name.startswith("."):
        return str(path.resolve())
    return name if "/" in name or kind != "text" else f"sentence-transformers/{name}"  # as that library does


def _check_texts(raw: Raw, name: str | None) -> None:
    """Mistakes that would give poor clusters and no error."""
    if raw.kind != "text":
        return
    if not (filled := [item for item in raw.items if item and not item.isspace()]):
        raise ValueError("every text is empty")
    if all(map(_NUMERALS.fullmatch, filled)):
        raise ValueError(f"the texts are only numbers, such as {filled[0][:40]!r}; cluster them as numbers")
    sample = filled[:: max(len(filled) // 200, 1)]
    if all(item.lower().endswith(PICTURE_SUFFIXES) for item in sample):
        warnings.warn(
            "clustering file names as text; for the pictures, give pathlib.Path objects", stacklevel=2
        )
    letters = [letter for item in sample for letter in item[:200] if letter.isalpha()]
    if name is None and 2 * sum(letter > _LAST_LATIN_LETTER for letter in letters) > len(letters):
        warnings.warn(
            f'the default encoder knows only English; choose "{TFIDF}" or "{MULTILINGUAL_ENCODER}"',
            stacklevel=2,
        )


def _network(kind: Kind, name: str, revision: str | None) -> tuple[Network, str | None]:
    if kind == "text":
        require_extra("text", f"the encoder {name}", f'; or fit with encoder="{TFIDF}" (--encoder {TFIDF})')
    else:
        require_extra("images", f"the encoder {name}")
    folder, revision = model_folder(name, revision)
    return load_network(kind, folder), revision


def _tallies(raw: Raw, progress: Progress) -> list[tfidf.Counts]:
    texts, places = _distinct(raw.items, raw.items)
    with progress.bar("counting words", len(texts), unit="text") as bar:
        bar.iterable = texts
        counts, found = text.count_words(bar)
    return tfidf.with_pieces(counts[places], found)


def _vectors(network: Network, raw: Raw, device: str | torch.device, progress: Progress) -> np.ndarray:
    if raw.kind == "text":
        keys: list[Any] = [item.strip() for item in raw.items]
        items, places = _distinct(keys, keys)
    else:
        from fastdc.features.images import content_keys  # needs the `images` extra

        items, places = _distinct(raw.items, content_keys(raw.items))
    vectors = network.embed(items, device, progress)
    vectors[[item == "" for item in items]] = 0
    return vectors if len(items) == len(raw) else vectors[places]


def _distinct(items: Sequence[Any], keys: Sequence[Hashable]) -> tuple[list[Any], np.ndarray]:
    """One item for each key, and each item's place among those."""
    chosen = dict(zip(keys, items, strict=True))
    places = {key: at for at, key in enumerate(chosen)}
    return list(chosen.values()), np.fromiter(map(places.__getitem__, keys), np.int64, len(keys))


def _usable(raw: Raw, matrix: Any, needs_some: bool = False) -> Embedded:
    """Without the rows of zeros, which one warning names."""
    is_usable = np.diff(matrix.indptr) > 0 if sparse.issparse(matrix) else matrix.any(axis=1)
    if is_usable.all():
        return Embedded(matrix, is_usable)
    rows = np.flatnonzero(~is_usable)
    if raw.kind == "image":
        found = f"{len(rows):,} picture(s) cannot be read: {listed([str(raw.items[row]) for row in rows])}"
    else:
        is_empty = not any(raw.items[row].strip() for row in rows)
        why = "are empty" if is_empty else "are empty, or share no word with the texts of the fit"
        found = (
            f"{len(rows):,} text(s) {why}: row(s) {listed([str(row + 1) for row in rows])}, counted from 1"
        )
    if needs_some and not is_usable.any():
        raise ValueError(f"nothing is left to cluster, because {found}")
    warnings.warn(f"{found}; they get the cluster -1", stacklevel=2)
    return Embedded(matrix[is_usable], is_usable)
