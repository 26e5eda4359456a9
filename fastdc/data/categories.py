"""A column of categories as one-hot flags, however a later table spells its values."""

import warnings
from collections.abc import Sequence

import numpy as np

_GAPS = {"", "nan", "na", "<na>", "n/a", "none", "null"}


def levels_of(cells: np.ndarray) -> list[str]:
    return sorted({_text(cell).strip() for cell in set(cells.tolist())})


def flags_of(name: str, cells: np.ndarray, levels: Sequence[str]) -> np.ndarray:
    """Shape (cells, levels). The exact text wins; otherwise `red` is `Red`, and `1.0` is `1`."""
    exact = {level: at for at, level in enumerate(levels)}
    alike = {_meaning(level): at for level, at in reversed(exact.items())}
    values = cells.tolist()
    texts = {value: _text(value) for value in set(values)}
    places = {
        value: exact.get(text, exact.get(text.strip(), alike.get(_meaning(text), -1)))
        for value, text in texts.items()
    }
    codes = np.fromiter(map(places.__getitem__, values), np.int64, len(values))
    if unseen := sorted({texts[value][:40] for value, at in places.items() if at < 0}):
        warnings.warn(
            f"column {name!r} has {len(unseen):,} value(s) unseen in the fit, such as {unseen[0]!r}, in "
            f"{np.sum(codes < 0):,} row(s); they count as none of its categories",
            stacklevel=2,
        )
    return codes[:, None] == np.arange(len(levels))


def _text(cell: object) -> str:
    return "" if cell is None else str(cell)


def _meaning(text: str) -> str | float:
    text = " ".join(text.casefold().split())
    if text in _GAPS:
        return ""
    try:
        return float({"true": "1", "false": "0"}.get(text, text.replace(",", ".")))
    except ValueError:
        return text
