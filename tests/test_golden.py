"""The generated source is a product. `python tests/test_golden.py` rewrites the files to read."""

import ast
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import gast
import pytest
from golden_models import MODELS
from golden_programs import CASES, V, diffuse, horner, huber, running_product

from adtransform import gradient

FOLDER = Path(__file__).parent / "golden"


@pytest.mark.parametrize("name", CASES)
def test_source_is_as_it_was_reviewed(name):
    assert CASES[name]() == (FOLDER / f"{name}.txt").read_text()


@pytest.mark.parametrize("name", MODELS)
def test_source_of_real_size_has_no_clutter(name):
    assert not re.search(r"unbroadcast|append\(len\(|length_tape|\bt\d+\b|\btape\b", CASES[name]())


def test_source_does_not_depend_on_hashing():
    script = "import json, golden_programs as g; print(json.dumps([f() for f in g.CASES.values()]))"
    environment = {**os.environ, "PYTHONHASHSEED": "12345"}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=FOLDER.parent, env=environment
    )
    assert json.loads(printed) == [source() for source in CASES.values()]


def signs(x):
    return (-2.0) ** int(x) * x - (x - (x - 1.0)) / (x / -(x**-2)) + (-x) ** 2


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (signs, (2.5,)),
        (huber, (1.0, 2.0)),
        (horner, (V, 2.0)),
        (running_product, (V,)),
        (diffuse, (0.1, V, 3)),
    ],
)
def test_printed_source_parses_to_the_tree(function, args):
    def outline(tree):
        kinds = ast.BinOp | ast.UnaryOp | ast.Compare | ast.Subscript | ast.IfExp | ast.Call
        return [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, kinds)]

    module = gradient(function, mode="reverse")._program_for(args, {}).module
    built = ast.fix_missing_locations(gast.gast_to_ast(module.tree))
    assert sorted(outline(ast.parse(module.functions))) == sorted(outline(built))


if __name__ == "__main__":
    for name, source in CASES.items():
        (FOLDER / f"{name}.txt").write_text(source())
