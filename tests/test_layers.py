"""Each layer imports only from those below it, and layers on one level never import each other."""

import ast
from pathlib import Path

import pytest

import adtransform

ROOT = Path(adtransform.__file__).parent
LEVELS = [
    {"errors", "origins", "runtime", "signatures"},
    {"ir"},
    {"primitives"},
    {"analysis"},
    {"frontend", "autodiff", "optimize", "lower", "emit"},
    {"care"},
    {"driver"},
    {"api"},
    {"batching", "checking", "choice"},
    {"__init__"},
    {"cli"},
    {"__main__"},
]
LEVEL = {layer: level for level, layers in enumerate(LEVELS) for layer in layers}
FILES = [file.relative_to(ROOT) for file in sorted(ROOT.rglob("*.py"))]


def imported(file):
    """The dotted names in every import statement, wherever it stands."""
    for node in ast.walk(ast.parse((ROOT / file).read_bytes())):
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
