"""Colours, and the marks of the report's inline pictures."""

import base64
import colorsys
import io
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

_FIRST_COLOURS = (
    "#3b6fd4", "#f08a24", "#1fa37a", "#de4a5b", "#8d5fd3",
    "#21b2cf", "#d9b310", "#e377b8", "#8a6248", "#7fb33c",
)  # fmt: skip
_NOISE_COLOUR = "#b8bec7"
MAP_SIZE = 1000
MAX_NAMES = 50  # clusters named on a map
_LAYERS = 6  # clusters take turns in the drawing order, so that none hides another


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


def dot_paths(places: np.ndarray, labels: np.ndarray) -> list[tuple[int, str]]:
    """A few SVG paths for each cluster, in which every row is a stroke of no length."""
    marks = np.array([f"M{x} {y}h0" for x, y in np.round(places * MAP_SIZE).astype(int).tolist()], object)
    layers = [slice(layer, None, _LAYERS) for layer in range(_LAYERS)]
    return [
        (int(cluster), "".join(marks[layer][labels[layer] == cluster]))
        for layer in layers
        for cluster in np.unique(labels[layer])
    ]


def densest_place(places: np.ndarray) -> np.ndarray:
    """Where to put a cluster's name: its mean may lie between two islands."""
    few = places[:300]
    distances = np.linalg.norm(few[:, None] - few, axis=2)
    return few[np.sort(distances, axis=1)[:, : len(few) // 2 + 1].mean(axis=1).argmin()]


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


def thumbnail(pixels: np.ndarray, side: int, low: float, high: float) -> str:
    """A PNG as a data URL. Photographs keep their tones; strokes on black become ink on white."""
    from PIL import Image

    grey = np.clip((pixels.reshape(side, side) - low) / ((high - low) or 1), 0, 1)
    if np.mean(np.r_[grey[0], grey[-1], grey[:, 0], grey[:, -1]] < 0.05) > 0.45:
        grey = 1 - grey
    file = io.BytesIO()
    Image.fromarray(np.round(255 * grey).astype(np.uint8)).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def amount(value: float, beside: float | None = None) -> str:
    """A number to three figures, or to as many as tell it from `beside`."""
    gap = abs(value - beside) if beside is not None and beside != value else abs(value)
    scale = min(abs(value), gap * 10)
    if not math.isfinite(value) or scale == 0 or abs(value) < 1e-4 or abs(value) >= 1e12:
        return f"{value:.3g}".replace("-", "−")
    return f"{value:,.{max(0, 2 - math.floor(math.log10(scale)))}f}".replace("-", "−")


def percent(share: float) -> str:
    """Never rounded to none or all."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
