"""Each layer imports only from those below it, and no modules import each other in a circle."""

import ast
import graphlib
from pathlib import Path

import pytest

import adtransform

ROOT = Path(adtransform.__file__).parent
LEVELS = [
    {"errors", "origins", "runtime", "signatures"},
    {"ir"},
    {"primitives"},
    {"library"},
    {"analysis"},
    {"frontend", "autodiff", "optimize", "lower", "emit"},
    {"care", "llvm"},
    {"driver"},
    {"api"},
    {"batching", "checking", "choice"},
    {"frameworks"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
LEVEL = {layer: level for level, layers in enumerate(LEVELS) for layer in layers}
FRONT_END = ["core", "objects", "syntax", "transforms", "calls"]
FILES = [file.relative_to(ROOT) for file in sorted(ROOT.rglob("*.py"))]


def imported(file, at_run_time=False):
    """The dotted names in every import statement, wherever it stands."""
    tree = ast.parse((ROOT / file).read_bytes())
    if at_run_time:
        tree.body = [n for n in tree.body if "TYPE_CHECKING" not in ast.dump(getattr(n, "test", n))]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(name):
    layer = name.partition(".")[2].partition(".")[0]
    is_module = (ROOT / layer).is_dir() or (ROOT / f"{layer}.py").is_file()
    return layer if layer and is_module else "__init__"


@pytest.mark.parametrize("file", FILES, ids=Path.as_posix)
def test_imports_point_down(file):
    own = file.parts[0].removesuffix(".py")
    assert own in LEVEL, f"give {own} a place in LEVELS"
    used = {layer_of(name) for name in imported(file) if name.partition(".")[0] == "adtransform"}
    assert {layer for layer in used - {own} if LEVEL.get(layer, len(LEVELS)) >= LEVEL[own]} == set()


def module_of(file):
    return ".".join(("adtransform", *file.with_suffix("").parts)).removesuffix(".__init__")


def test_no_modules_import_each_other():
    """What is imported only for annotations does not count."""
    modules = set(map(module_of, FILES))
    graph = {}
    for file in FILES:
        names = {*imported(file, at_run_time=True)}
        homes = {name if name in modules else name.rpartition(".")[0] for name in names}
        graph[module_of(file)] = homes & modules - {module_of(file)}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


@pytest.mark.parametrize("room", FRONT_END)
def test_the_front_ends_packages_import_downwards(room):
    above = tuple(f"adtransform.frontend.{each}" for each in FRONT_END[FRONT_END.index(room) + 1 :])
    files = [file for file in FILES if file.parts[:2] == ("frontend", room)]
    used = {name for file in files for name in imported(file, at_run_time=True)}
    assert files and not {name for name in used if name.startswith(above)}
