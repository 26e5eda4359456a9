"""Fail when fastdc has lost ground on a baseline between two runs of `pytest bench/speed --benchmark-json`.

Ratios within a run are compared, not seconds, so the runs need not come from equally fast machines.
"""

import argparse
import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

OURS = "fastdc"


class Result(NamedTuple):
    group: str
    seconds: float
    variant: str
    peak_bytes: int
    note: str = ""


def read(path: Path) -> list[Result]:
    entries = json.loads(path.read_text())["benchmarks"]
    return [Result(entry["group"], entry["stats"]["median"], **entry["extra_info"]) for entry in entries]


def time_ratios(results: Sequence[Result]) -> dict[tuple[str, str], float]:
    """Each baseline's time over fastdc's in the same group."""
    ours = {result.group: result.seconds for result in results if result.variant == OURS}
    baselines = (result for result in results if result.variant != OURS and result.group in ours)
    return {(result.group, result.variant): result.seconds / ours[result.group] for result in baselines}


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def table(results: Sequence[Result]) -> str:
    ratios, groups = time_ratios(results), [result.group for result in results]
    rows = []
    for group, seconds, variant, peak_bytes, note in sorted(results, key=lambda r: groups.index(r.group)):
        ratio = f"{ratios[group, variant]:.2f}" if (group, variant) in ratios else ""
        rows.append((group, variant, f"{seconds * 1e3:,.3f}", ratio, f"{peak_bytes / 1e6:,.0f}", note))
    return markdown(("benchmark", "variant", "median ms", "time / fastdc's", "peak MB", "note"), rows)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.ratios", description=__doc__)
    parser.add_argument("saved", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--tolerance", type=float, default=0.2, help="the share a ratio may lose (0.2)")
    options = parser.parse_args(arguments)
    try:
        saved, new = time_ratios(read(options.saved)), time_ratios(read(options.new))
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"not two files written by --benchmark-json: {error!r}")
    if not saved:
        parser.error(f"{options.saved} holds no ratios")

    # A benchmark that broke or was skipped must not pass for one that held.
    failed = {key for key in saved if key not in new or new[key] < saved[key] * (1 - options.tolerance)}
    rows = [
        (
            *key,
            f"{ratio:.2f}",
            f"{new[key]:.2f}" if key in new else "missing",
            "FAIL" if key in failed else "ok",
        )
        for key, ratio in saved.items()
    ]
    print(markdown(("benchmark", "baseline", "saved ratio", "new ratio", "verdict"), rows))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
