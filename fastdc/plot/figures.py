"""The map and the training curves, on Matplotlib axes."""

from typing import Any

import numpy as np

from fastdc.io.extras import require_extra
from fastdc.plot import view
from fastdc.plot.drawing import colour, densest, series

_MAX_NAMES = 50  # clusters numbered on a map


def clusters(model: Any, X: Any = None, *, ax: Any = None) -> Any:
    """Draw a 2-d map of up to 20,000 fitted rows, coloured by cluster, and return the axes.

    Given `X`, the rows that `model` was fitted on, the map shows the data, and overlap is real.
    Without it the map shows `embedding_`, in which training has pulled the clusters apart.
    """
    shown = view.map_of(model, X)
    ax = _axes(ax, (7, 7))
    from matplotlib.patheffects import withStroke

    order = np.random.default_rng(0).permutation(len(shown.rows))  # so that no cluster hides another
    places, labels = shown.places[order], model.labels_[shown.rows[order]]
    palette = np.array([colour(cluster) for cluster in [*range(labels.max() + 1), -1]])
    size = float(np.clip(30_000 / len(labels), 3, 30))
    ax.scatter(*places.T, c=palette[labels], s=size, linewidths=0, alpha=0.75, rasterized=True)
    halo = [withStroke(linewidth=3, foreground="white")]
    for cluster in view.largest_clusters(labels, _MAX_NAMES):
        own = places[labels == cluster]
        x, y = own[densest(own)]
        ax.text(x, y, str(cluster), ha="center", va="center", weight="bold", path_effects=halo)
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


def history(model: Any, *, ax: Any = None) -> Any:
    """Draw each term of `model.history_` against the training step, and return the axes."""
    terms = series(model.history_)
    ax = _axes(ax, (7, 4))
    for number, (name, steps, values) in enumerate(terms):
        ax.plot(steps, values, label=name, color=colour(number), marker="." if len(steps) < 20 else None)
    if terms:
        # The terms differ by orders of magnitude, and some reach zero.
        smallest = min(np.abs(values[values != 0]).min() for _, _, values in terms)
        ax.set_yscale("symlog", linthresh=smallest)
        ax.legend(frameon=False)
    ax.set_xlabel("step")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _axes(ax: Any, size: tuple[int, int]) -> Any:
    require_extra("plot", "fastdc.plot")
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]
