"""The suite's runs as Markdown tables."""

import numpy as np
import pandas as pd

from bench.ratios import markdown
from bench.suite.runs import OURS
from bench.suite.sets import CORE_KINDS


def groups(runs: pd.DataFrame, by_set: bool) -> dict[str, set[str]]:
    """The names of the sets that each row of a table covers."""
    core = runs[runs["kind"].isin(CORE_KINDS)]
    parts = {"core": core} | {f"core, {half} half": part for half, part in core.groupby("half")}
    for kind, part in runs.groupby("kind"):
        parts[str(kind)] = part
        parts |= {f"· {name}": one for name, one in part.groupby("name") if by_set}
    return {label: set(part["name"]) for label, part in parts.items() if len(part)}


def mean_and_noise(runs: pd.DataFrame, figure: str) -> tuple[float, float]:
    """The mean over seeds and then over sets, and its standard error from the seeds."""
    by_set = runs.groupby("name")[figure]
    return by_set.mean().mean(), np.sqrt((by_set.var() / by_set.count()).sum(min_count=1)) / by_set.ngroups


def table(runs: pd.DataFrame, saved: pd.DataFrame | None, figure: str, by_set: bool) -> str:
    header, lines = (
        ["kind", "sets"],
        {label: [label, str(len(n))] for label, n in groups(runs, by_set).items()},
    )
    digits = 2 if figure in ("auroc", "overconfidence", "seconds") else 1
    for mode, in_mode in runs.groupby("mode", sort=False):
        has_peers = bool((in_mode["method"] != OURS).any())
        header += [str(mode), *["change"] * (saved is not None), "seconds", *["best peer"] * has_peers]
        for label, names in groups(runs, by_set).items():
            part = in_mode[in_mode["name"].isin(names)]
            ours = part[part["method"] == OURS]
            mean, noise = mean_and_noise(ours, figure)
            lines[label].append(f"{mean:.{digits}f}")
            if saved is not None:
                same = (saved["mode"] == mode) & (saved["method"] == OURS) & saved["name"].isin(names)
                before, earlier_noise = mean_and_noise(saved[same], figure)
                error = np.hypot(noise, earlier_noise)
                lines[label].append(f"{mean - before:+.{digits}f} ± {error:.{digits}f}".replace(" ± nan", ""))
            lines[label].append(f"{ours.groupby('name')['seconds'].mean().sum():.2f}")
            if has_peers:
                lines[label].append(_best_peer(part[part["method"] != OURS], len(names)))
    return markdown(header, lines.values())


def _best_peer(runs: pd.DataFrame, n_sets: int) -> str:
    """Among those that ran on every set."""
    scores = runs.groupby("method")["ari"].agg(["mean", "count"]).query(f"count == {n_sets}")["mean"]
    return f"{scores.max():.1f} {scores.idxmax()}" if len(scores) else "–"
