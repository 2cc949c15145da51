"""Each layer imports only from those above it, and only the libraries that are its business."""

import ast
from pathlib import Path

import pytest

import ppmle

ROOT = Path(ppmle.__file__).parent
LAYERS = ["errors", "numerics", "algebra", "reader", "engines", "report", "inference"]
BARRED = {
    "algebra": {"pymc", "pytensor", "arviz", "xarray", "pandas", "matplotlib"},
    "numerics": {"pymc", "pytensor", "arviz", "xarray", "pandas", "matplotlib", "ppmle.algebra"},
    "reader": {"arviz", "matplotlib"},
    "engines": {"pymc", "pytensor", "ppmle.algebra"},
    "report": {"pymc", "pytensor", "ppmle.algebra", "ppmle.reader", "ppmle.engines"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def offences(folder, barred):
    paths = sorted(folder.rglob("*.py"))
    assert paths
    return [
        f"{path.name} imports {name}"
        for path in paths
        for name in imports(path)
        if any(f"{name}.".startswith(f"{prefix}.") for prefix in barred)
    ]


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_imports_run_one_way(layer):
    below = [*LAYERS[LAYERS.index(layer) + 1 :], "models", "cli"]
    barred = {f"ppmle.{name}" for name in below} | BARRED.get(layer, set())
    assert offences(ROOT / layer, barred) == []


@pytest.mark.parametrize("folder", [ROOT / "models", ROOT / "cli", ROOT.parent / "comparisons"])
def test_the_outer_parts_use_only_the_public_api(folder):
    assert offences(folder, {f"ppmle.{name}" for name in LAYERS[1:]}) == []


def test_every_public_name_resolves():
    assert all(getattr(ppmle, name) is not None for name in ppmle.__all__)
