"""Imports point down the list of layers, never up."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = (
    "cli plot",
    "estimators",
    "training",
    "nets graph",
    "ops",
    "metrics",
    "data",
    "runtime",
    "kernels _core",
)
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}


def imported(path):
    found = re.findall(r"^ *(?:from|import) fastdc(?:\.| import )(\w+)", path.read_text(), re.MULTILINE)
    return set(found) - {"__version__"}


@pytest.mark.parametrize("layer", ["estimators", "training", "nets", "graph", "ops", "data"])
def test_a_layer_imports_nothing_above_it(layer):
    files = list((ROOT / "fastdc" / layer).rglob("*.py"))
    assert files
    assert [
        (path.name, name) for path in files for name in imported(path) if DEPTHS[name] < DEPTHS[layer]
    ] == []


def test_the_reference_imports_nothing_of_ours():
    assert [imported(path) for path in (ROOT / "bench" / "reference").glob("*.py") if imported(path)] == []
