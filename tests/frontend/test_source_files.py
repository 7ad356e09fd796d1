"""Source files as editors save them, and as they change after they were imported."""

import importlib.util

import pytest

from adtransform import DifferentiationError, derivative

CLEAN = '''\
def energy(θ, größe=2.0):
    """Ends a docstring: \\""" é"""
    if θ > 0:  # é, and a \f form feed
        return größe * θ**2
    return len("é") * _no_rule(θ)[0]

from scipy.special import modfresnelp as _no_rule
'''
SAVED = {
    "clean": CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "BOM": CLEAN.encode("utf-8-sig"),
    "tabs": CLEAN.replace("    ", "\t").encode(),
    "no last newline": CLEAN.strip().encode(),
    "declared encoding": ("# coding: latin-1\n" + CLEAN.replace("θ", "ø")).encode("latin-1"),
    "names that normalise": CLEAN.replace("θ", "ﬁ").encode(),
}


AT_THE_MARGIN = '''\
def doubled(x):
    return 2 * x
# a comment, and then lines that never run
    note = """
text
"""
    yield (
x)

def tripled(x): return 3 * x
def energy(x):
    y = sum(doubled(x), tripled(x))
# a comment
    return y * x
'''


def imported(file):
    spec = importlib.util.spec_from_file_location("model", file)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_lines_at_the_margin_do_not_end_a_function(tmp_path):
    (file := tmp_path / "model.py").write_text(AT_THE_MARGIN)
    assert derivative(imported(file).energy)(1.0) == 6


@pytest.mark.parametrize("how", SAVED)
def test_the_result_and_the_error_are_the_same(how, tmp_path):
    file = tmp_path / 'módel\'s "{0}".py'
    file.write_bytes(SAVED[how])
    slope = derivative(imported(file).energy, mode="reverse")
    assert slope(3.0) == 12
    compile(slope.source(), "generated", "exec")
    with pytest.raises(DifferentiationError) as caught:
        slope(-1.0)
    line, carets = str(caught.value).splitlines()[2:4]
    assert line[carets.index("^") :].startswith("_no_rule(")


def test_unicode_names_in_native_code(tmp_path):
    (tmp_path / "model.py").write_bytes(SAVED["CRLF"].replace(b"_no_rule(", b"abs("))
    assert derivative(imported(tmp_path / "model.py").energy, backend="numba")(3.0) == 12


@pytest.mark.parametrize(
    "edited",
    ["def f(x):\n    return x**3\n", "\n\ndef f(x):\n    return x**2\n", "def f(x:\n", "", None],
)
def test_a_file_that_is_edited_after_its_import(edited, tmp_path):
    file = tmp_path / "model.py"
    file.write_text("def f(x):\n    return x**2\n")
    f = imported(file).f
    file.unlink() if edited is None else file.write_text(edited)
    with pytest.raises(DifferentiationError, match=r"changed since it was imported|no source"):
        derivative(f)(3.0)


def test_a_file_that_is_edited_after_its_first_use_and_then_reloaded(tmp_path):
    file = tmp_path / "model.py"
    file.write_text("def f(x):\n    return x**2\n")
    old = imported(file).f
    assert derivative(old)(3.0) == 6
    file.write_text("def f(x):\n    return x**3 + 1\n")
    assert derivative(old, order=2)(3.0) == 2
    assert derivative(imported(file).f)(3.0) == 27
