"""Imports run one way, and each folder knows only the libraries that are its business.

An import counts wherever it stands: at the top, inside a function, or under ``TYPE_CHECKING``.
"""

import ast
from collections import Counter
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import ppmle

PACKAGE = Path(ppmle.__file__).parent
LAYERS = [
    "errors",
    "description",
    "core",
    "records",
    "numerics",
    "algebra",
    "reader",
    "engines",
    "importers",
    "fitting",
    "replication",
    "inference",
    "comparison",
    "report",
    "storage",
    "results",
    "api",
    "models",
    "cli",
]
PYMC = {"pymc", "pytensor"}
TABLES = {"pandas", "xarray"}
PICTURES = {"arviz", "matplotlib"}
ANY_MODEL = PYMC | {"ppmle.algebra", "ppmle.reader"}  # what the Model interface hides
ANALYSES = {"ppmle.engines", "ppmle.fitting", "ppmle.replication", "ppmle.inference"}
INTERNALS = {f"ppmle.{name}" for name in LAYERS[1:-2]}
BARRED = {
    "description": PYMC | TABLES | PICTURES,
    "core": PYMC | PICTURES,
    "records": PYMC | PICTURES,
    "numerics": PYMC | TABLES | PICTURES | {"ppmle.core.model", "ppmle.records"},
    "algebra": PYMC | TABLES | PICTURES | {"ppmle.description"},
    "reader": PICTURES,
    "engines": ANY_MODEL | PICTURES,
    "importers": PICTURES | {"ppmle.algebra", "ppmle.description", "ppmle.engines"},
    "fitting": ANY_MODEL | PICTURES,
    "replication": ANY_MODEL | PICTURES,
    "inference": ANY_MODEL | PICTURES,
    "comparison": ANY_MODEL | PICTURES,
    "report": ANY_MODEL | ANALYSES | {"ppmle.comparison"},
    "storage": ANY_MODEL | ANALYSES | PICTURES | {"ppmle.comparison", "ppmle.report"},
    "results": ANY_MODEL,
    "api": {"pytensor", "ppmle.algebra"},
    "models": INTERNALS,
    "cli": INTERNALS,
}


@cache
def modules(root):
    """Return each file's syntax tree, by the name of its module."""
    trees = {}
    for path in sorted(root.rglob("*.py")):
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        trees[name.removesuffix(".__init__")] = ast.parse(path.read_text(encoding="utf-8"))
    return trees


def imported(tree):
    """Yield the dotted name of everything that a file imports."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape these tests"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def is_within(name, prefix):
    return f"{name}.".startswith(f"{prefix}.")


def offences(trees, barred):
    assert trees
    return [
        f"{module} imports {name}"
        for module, tree in trees.items()
        for name in imported(tree)
        if any(is_within(name, prefix) for prefix in barred)
    ]


def circle(root):
    """Return some files that import each other in a circle, or None."""
    trees = modules(root)
    graph = {}
    for module, tree in trees.items():
        graph[module] = set()
        for name in imported(tree):
            source = name if name in trees else name.rpartition(".")[0]
            if source in trees and source != module:
                graph[module].add(source)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_every_folder_is_a_layer():
    found = {name.split(".")[1] for name in modules(PACKAGE) if name != "ppmle"}
    assert found - {"__main__"} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    own = {name: x for name, x in modules(PACKAGE).items() if is_within(name, f"ppmle.{layer}")}
    later = {f"ppmle.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]}
    assert offences(own, later | BARRED.get(layer, set())) == []


def test_the_comparisons_use_only_the_public_api():
    assert offences(modules(PACKAGE.parent / "comparisons"), INTERNALS) == []


def test_no_files_import_each_other_in_a_circle():
    assert circle(PACKAGE) is None


def test_a_hidden_circle_is_seen(tmp_path):
    (tmp_path / "a.py").write_text(f"def f():\n    from {tmp_path.name} import b\n")
    (tmp_path / "b.py").write_text(f"if TYPE_CHECKING:\n    from {tmp_path.name}.a import f\n")
    assert {name.split(".")[-1] for name in circle(tmp_path)} == {"a", "b"}


def test_no_class_name_has_two_meanings():
    counts = Counter(
        node.name.lstrip("_")
        for tree in modules(PACKAGE).values()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1] == []


def test_every_module_says_what_it_is_for():
    assert [name for name, tree in modules(PACKAGE).items() if not ast.get_docstring(tree)] == []
