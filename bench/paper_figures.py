"""The MDEC paper's Fig. 2 (sensitivity) and Fig. 3 (convergence), from `bench.paper`'s runs on USPS."""

from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure


class Sweep(NamedTuple):
    symbol: str
    default: float
    others: tuple[float, ...]
    zero_is_idec: bool


SWEEPS = {
    "n_neighbors": Sweep("k", 3, (1, 5, 9), zero_is_idec=True),
    "clustering_weight": Sweep("γ", 0.1, (0.05, 0.5), zero_is_idec=False),
    "manifold_weight": Sweep("δ", 0.3, (0.1, 0.6, 0.9), zero_is_idec=True),
}


def draw_sensitivity(runs: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    for axes, (parameter, sweep) in zip(figure.subplots(1, 3, sharey=True), SWEEPS.items(), strict=True):
        names = {value: f"{parameter}={value}" for value in sweep.others} | {sweep.default: "MDEC"}
        if sweep.zero_is_idec:
            names[0] = "IDEC"
        else:
            axes.set_xscale("log")
        values = sorted(value for value in names if names[value] in runs)
        axes.plot(values, [runs[names[value]]["acc"] for value in values], marker="o")
        axes.set_xlabel(f"{sweep.symbol} ({parameter})")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("ACC (%)")
    figure.savefig(path, dpi=110)


def draw_convergence(runs: dict[str, Any], path: Path) -> None:
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    for axes, score in zip(figure.subplots(1, 2), ("acc", "nmi"), strict=True):
        for method in ("DEC", "IDEC", "MDEC"):
            curve = runs[method]["curve"]
            axes.plot([point["step"] for point in curve], [point[score] for point in curve], label=method)
        axes.set(xlabel="step", ylabel=f"{score.upper()} (%)")
        axes.grid(alpha=0.3)
    figure.axes[0].legend()
    figure.savefig(path, dpi=110)
