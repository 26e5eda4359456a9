"""The map and the training curves, on Matplotlib axes."""

from typing import Any

import numpy as np

from fastdc.io.extras import require_extra
from fastdc.plot import view
from fastdc.plot.drawing import MAX_NAMES, colour, densest_place, series
from fastdc.runtime.device import own_torch_state


def clusters(model: Any, X: Any = None, *, ax: Any = None) -> Any:
    """Draw a 2-d map of up to 20,000 fitted rows, coloured by cluster, and return the axes.

    Given `X`, the rows that `model` was fitted on, the map shows the data, and overlap is real.
    Without it the map shows `embedding_`, in which training has pulled the clusters apart.
    """
    labels = view.fitted_labels(model)
    ax = _axes(ax, (7, 7))
    from matplotlib.patheffects import withStroke

    shown = view.sample(labels)
    points = model.embedding_[shown]
    if X is not None:
        with own_torch_state(model.n_jobs):
            points = view.scaled(model, view.fitted_rows(model, X).subset(shown))
    places, labels = view.places_of(points, is_embedding=X is None), labels[shown]
    palette = np.array([colour(cluster) for cluster in [*range(labels.max() + 1), -1]])
    size = float(np.clip(30_000 / len(shown), 3, 30))
    ax.scatter(*places.T, c=palette[labels], s=size, linewidths=0, alpha=0.75, rasterized=True)
    halo = [withStroke(linewidth=3, foreground="white")]
    for cluster in view.largest_clusters(labels, MAX_NAMES):
        x, y = densest_place(places[labels == cluster])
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
