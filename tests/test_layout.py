"""Imports point down the list of layers, and never round in a circle."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
LAYERS = (
    "__init__ __main__",
    "cli",
    "plot",
    "estimators",
    "pipeline",
    "model",
    "mdec egae",
    "start",
    "features",
    "graph",
    "ops metrics",
    "io",
    "data",
    "runtime",
    "kernels _core",
)
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "fastdc").rglob("*.py")
}


def imported(source):
    """Our modules that `source` imports, anywhere in it. "fastdc" itself gives access to every layer."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape this test"
            for alias in (alias for alias in node.names if alias.name != "__version__"):
                inner = f"{node.module}.{alias.name}"
                found.add(inner if inner in MODULES or alias.name == "_core" else node.module)
    return {name for name in found if name.split(".")[0] == "fastdc"}


def layer(module):
    return [*module.split("."), "__init__"][1]


@pytest.mark.parametrize(
    "line",
    ["import fastdc", "from fastdc import MDEC", "def f():\n import fastdc.cli", "from fastdc import plot"],
)
def test_every_form_of_import_is_seen(line):
    assert [DEPTHS[layer(name)] < DEPTHS["estimators"] for name in imported(line)] == [True]


def test_a_layer_imports_only_itself_and_layers_below_it():
    wrong = [
        (module, name)
        for module, path in MODULES.items()
        for name in imported(path.read_text())
        if layer(name) != layer(module) and DEPTHS[layer(name)] <= DEPTHS[layer(module)]
    ]
    assert wrong == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: imported(path.read_text()) for module, path in MODULES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= MODULES.keys()


def test_the_command_fits_and_predicts_without_scikit_learn(tmp_path):
    np.savetxt(tmp_path / "X.csv", np.random.default_rng(0).normal(size=(100, 3)), delimiter=",")
    script = """
import sys; from fastdc.cli import main
assert main("fit X.csv -o a.csv --model m".split()) == main("predict m X.csv -o b.csv".split()) == 0
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_reference_imports_nothing_of_ours():
    assert not any(imported(path.read_text()) for path in (ROOT / "bench" / "reference").glob("*.py"))
