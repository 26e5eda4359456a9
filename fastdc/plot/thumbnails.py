"""Small pictures of the map's rows, as data URLs: photographs, or rows of pixels."""

import base64
import io
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
import torch

from fastdc.data.blocks import densify
from fastdc.data.raw import Raw
from fastdc.data.rows import Rows
from fastdc.features.images import open_picture
from fastdc.plot.listing import Cluster, cluster_means

MAX_BYTES = 3_000_000
_MAX_COUNT = 2500
_MAX_MEANS = 100
_SIDE = 96
_OPENED_AT_ONCE = 64


def by_need(levels: list[list[Cluster]], strangest: list[int], n_rows: int) -> list[int]:
    """The rows that most need a picture: every cluster's best typical row comes before any second best."""
    ranked = (
        (level > 0, rank, row)
        for level, clusters in enumerate(levels)
        for cluster in clusters
        for rank, row in enumerate(cluster.typical)
    )
    typical = [row for *_, row in sorted(ranked, key=lambda entry: entry[:2])]
    others = np.random.default_rng(0).permutation(n_rows).tolist()
    return [*dict.fromkeys([*strangest, *typical, *others])][:_MAX_COUNT]


def of_photographs(raw: Raw, rows: np.ndarray, wanted: list[int]) -> dict[str, str]:
    def made() -> Iterator[tuple[str, str]]:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for start in range(0, len(wanted), _OPENED_AT_ONCE):
                part = wanted[start : start + _OPENED_AT_ONCE]
                paths = [raw.items[row] for row in rows[part].tolist()]
                yield from zip(map(str, part), pool.map(_photograph, paths), strict=True)

    return _within_budget(made())


def of_pixels(rows: Rows, wanted: list[int], labels: np.ndarray, clusters: list[Cluster]) -> dict[str, str]:
    """Also each cluster's mean, under "mean 3". Empty unless `rows`, the map's, are pictures."""
    if (side := image_side(rows)) is None:
        return {}
    pixels = torch.cat([densify(rows.take(span)).float() for span in rows.spans()]).numpy(force=True)
    draw, means = _painter(pixels, side), cluster_means(pixels, labels)
    of_means = ((f"mean {cluster.number}", draw(means[cluster.number])) for cluster in clusters[:_MAX_MEANS])
    return _within_budget(chain(of_means, ((str(row), draw(pixels[row])) for row in wanted)))


def image_side(rows: Rows) -> int | None:
    """The side of the square grey pictures that the rows hold, if they do: pixels resemble those below."""
    side = math.isqrt(rows.n_columns)
    if rows.is_sparse or side * side != rows.n_columns or not 8 <= side <= 64 or len(rows) < 20:
        return None
    pixels = densify(rows.spread(500).take()).double().numpy(force=True)
    pixels = pixels - pixels.mean(axis=0)

    def likeness(offset: int) -> float:
        return float(np.sum(pixels[:, offset:] * pixels[:, :-offset]) / (np.sum(pixels**2) or 1))

    return side if min(likeness(1), likeness(side)) > max(0.25, likeness(side // 2) + 0.15) else None


def _within_budget(pictures: Iterable[tuple[str, str]]) -> dict[str, str]:
    kept, size = {}, 0
    for key, address in pictures:
        if (size := size + len(address)) > MAX_BYTES:
            break
        if address:
            kept[key] = address
    return kept


def _photograph(path: Any) -> str:
    from PIL import Image, ImageOps

    try:
        picture = open_picture(path, _SIDE)
    except OSError:  # the fit has named it already
        return ""
    side = min(_SIDE, *picture.size)
    # A copy of the bare pixels, so that the camera's notes stay out of the page.
    bare = Image.fromarray(np.asarray(ImageOps.fit(picture, (side, side))))
    return _address(bare, "jpeg", quality=80, optimize=True)


def _painter(pixels: np.ndarray, side: int) -> Callable[[np.ndarray], str]:
    """Photographs keep their tones; strokes on black become ink on white."""
    from PIL import Image

    low, span = pixels.min(), np.ptp(pixels) or 1
    squares = pixels[:500].reshape(-1, side, side)
    is_on_black = (
        np.mean(np.c_[squares[:, 0], squares[:, -1], squares[..., 0], squares[..., -1]] < low + span / 20)
        > 0.45
    )

    def draw(row: np.ndarray) -> str:
        grey = np.clip((row.reshape(side, side) - low) / span, 0, 1)
        return _address(
            Image.fromarray(np.round(255 * (1 - grey if is_on_black else grey)).astype(np.uint8)), "png"
        )

    return draw


def _address(picture: Any, kind: str, **options: Any) -> str:
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
