"""Colours, curves and numbers, as the pictures and the report show them."""

import colorsys
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

_FIRST_COLOURS = (
    "#3b6fd4", "#f08a24", "#1fa37a", "#de4a5b", "#8d5fd3",
    "#21b2cf", "#d9b310", "#e377b8", "#8a6248", "#7fb33c",
)  # fmt: skip
_NOISE_COLOUR = "#b8bec7"


class Curve(NamedTuple):
    name: str
    points: str  # in a box of 100 × 40
    first: float
    last: float


def colour(cluster: int) -> str:
    if cluster < 0:
        return _NOISE_COLOUR
    if cluster < len(_FIRST_COLOURS):
        return _FIRST_COLOURS[cluster]
    rgb = colorsys.hls_to_rgb(cluster * 0.381966 % 1, (0.32, 0.62, 0.46)[cluster % 3], 0.6)  # golden angle
    return "#" + "".join(f"{round(255 * part):02x}" for part in rgb)


def densest(places: np.ndarray) -> int:
    """Which of a cluster's places should carry its name: their mean may lie between two islands."""
    step = -(-len(places) // 200)
    few = places[::step] @ [1, 1j]
    return step * int(np.sort(np.abs(few[:, None] - few))[:, : len(few) // 2 + 1].mean(axis=1).argmin())


def series(history: Mapping[str, Sequence[float]]) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """The name, steps and values of each term that is ever more than zero."""
    terms = []
    for name in history:
        values = np.array(history[name], float)
        known = np.isfinite(values)
        if name != "step" and values[known].any():
            terms.append((name.replace("_", " "), np.array(history["step"])[known], values[known]))
    return terms


def curve(name: str, steps: np.ndarray, values: np.ndarray) -> Curve:
    shown = np.unique(np.linspace(0, len(values) - 1, 300).astype(int))
    xs = 100 * (steps[shown] - steps.min()) / (np.ptp(steps) or 1)
    ys = 38 - 36 * (values[shown] - values.min()) / (np.ptp(values) or 1)
    points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
    return Curve(name, points, values[0], values[-1])


def amount(value: float) -> str:
    """A number to three figures."""
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.3g}".replace("-", "−")
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}".replace("-", "−")


def percent(share: float) -> str:
    """Never rounded to none or all."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
