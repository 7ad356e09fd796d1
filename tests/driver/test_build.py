"""Built modules, run where neither adtransform nor the original file can be imported."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from commands import cli, write  # noqa: F401

HEADING = """\
import enum
import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from adtransform import *
"""
PRELUDE = """\
import sys
sys.modules["adtransform"] = sys.modules["model"] = None
from dataclasses import dataclass
from typing import NamedTuple
import numpy as np
from numpy.testing import assert_allclose, assert_equal, assert_raises, assert_raises_regex
from out import *
X = np.array([0.5, -1.0, 2.0])
"""


@pytest.fixture
def build(cli):
    def run(source, target="", *options):
        write("model.py", HEADING + textwrap.dedent(source))
        return cli("build", f"model.py:{target}".rstrip(":"), "-o", "alone/out.py", *options)

    return run


def assert_holds(outcome, script):
    assert outcome.status == 0, outcome.err
    program = PRELUDE + textwrap.dedent(script)
    done = subprocess.run([sys.executable, "-c", program], cwd="alone", capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


ENERGY = """
    def energy(x, k, steps):
        total = 0.0
        for i in range(steps):
            total += 0.5 * k * (x[i + 1] - x[i]) ** 2
        return total
"""
CONVERSIONS = """
    for x in (np.array([0.0, 1.0, 3.0]), np.array([0, 1, 3]), [0, 1.0, 3], (0, 1, 3)):
        for k in (2.0, 2, np.float64(2), np.int32(2)):
            assert_equal(energy_dx(x, k, np.int64(2)), [-2.0, -2.0, 4.0])
    for bad in (X.astype(np.float32), X + 0j, np.ma.array(X), 1.0, "abc", [[1.0], []], None):
        assert_raises(TypeError, energy_dx, bad, 2.0, 2)
    assert_raises(TypeError, energy_dx, X, X, 2)
    assert_raises(TypeError, energy_dx, X, 2.0, 2.0)
    with assert_raises_regex(TypeError, r"(?s)x: float64\\[:, :\\], k.*x: float64\\[:\\], k"):
        energy_dx(np.ones((3, 3)), 2.0, 2)
    assert_raises(IndexError, energy_dx, X, 2.0, 3)
"""


def test_harmless_arguments_are_converted_and_others_refused(build):
    assert_holds(build(ENERGY, "energy"), CONVERSIONS + "    assert 'numba' not in sys.modules")
    imports = [s for s in Path("alone/out.py").read_text().splitlines() if "import " in s]
    assert imports == ["import numpy as np"]


def test_native_code_falls_back_to_python(build):
    script = CONVERSIONS + (
        "    import out, numba\n"
        "    assert_equal(energy_dx(np.arange(6.0)[::2], 1.0, 2), [-2.0, 0.0, 2.0])\n"
        "    out._energy_dx_python = None\n"
        "    assert_equal(energy_dx([0, 1, 3], 2.0, 2), [-2.0, -2.0, 4.0])\n"
    )
    assert_holds(build(ENERGY, "energy", "--backend", "numba"), script)


def test_native_code_calls_back_for_what_it_lacks(build):
    source = """
        def f(a: "float64[:, :]"):
            return np.linalg.svd(a, compute_uv=False)[0]
    """
    script = """
        import out
        out._f_da_python = None
        assert_allclose(f_da(np.diag([1.0, 3.0])), np.diag([0.0, 1.0]), atol=1e-14)
    """
    assert_holds(build(source, "f", "--backend", "numba"), script)


def test_effects_are_not_built_natively_since_bailing_out_would_repeat_them(build):
    source = "def f(x):\n    print(x)\n    return math.log(x)\n"
    status, _, err = build(source, "f", "--backend", "numba")
    assert status == 1 and "print(x)" in err


def test_an_unstated_rank_accepts_several(build):
    source = """
        def norm(x: np.ndarray):
            return np.sum(x**2)
        def misfit(w, A, y):
            return np.sum((A @ w - y) ** 2)
        def decay(k, t):
            return np.exp(-k * t)
        slope, descent, rate = gradient(norm), gradient(misfit), derivative(decay)
    """
    script = """
        for shape in [(3,), (3, 1), (1, 3, 1)]:
            assert_equal(slope(X.reshape(shape)), 2 * X.reshape(shape))
        for y in (1.0, X):
            assert_allclose(descent(X, 2 * np.eye(3), y), 4 * (2 * X - y))
            assert_allclose(rate(2.0, y), -y * np.exp(-2 * y))
    """
    assert_holds(build(source), script)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_every_kind_of_derivative(build, backend):
    source = """
        SCALE = 1.0
        def f(x: "float64[:]"):
            return SCALE * np.sum(x**3)
        both, curve, push, bend = value_and_gradient(f), hessian(f), jvp(f), hvp(f)
        pull, pull_twice = vjp(f), vjp(lambda x: 2 * f(x))
    """
    script = """
        assert_equal(both(X), (np.sum(X**3), 3 * X**2))
        assert_equal(curve(X), np.diag(6 * X))
        assert_equal(push(X, [1, 0, 0]), (np.sum(X**3), 0.75))
        assert_equal(bend(X, X), 6 * X**2)
        assert_equal(pull(X)[1](2.0), 6 * X**2)
        assert_equal(pull_twice(X)[1](2.0), 12 * X**2)
    """
    assert_holds(build(source, "", "--backend", backend), script)


def test_globals_and_captured_values_are_frozen_exactly(build):
    source = """
        THIRD, max = 1 / 3, 7
        TABLE = np.array([[0.1 + 0.2, -0.0], [5e-324, np.inf], [np.nan, -np.inf]])
        LONG = np.sin(np.arange(200.0)).astype(np.float32)
        ROWS = [0.1 * k for k in range(30)]
        def make(offset):
            def f(x: float):
                total = sum([x * r for r in ROWS])
                return x * THIRD * max, x * TABLE, x * LONG, x * offset, total
            return f
        f = make(np.float32(0.1))
    """
    script = """
        third, table, long, offset, total = f_dx(1.0)
        assert third == 1 / 3 * 7 and offset == np.float32(0.1)
        assert_equal(table, np.array([[0.1 + 0.2, -0.0], [5e-324, np.inf], [np.nan, -np.inf]]))
        assert_equal(long, np.sin(np.arange(200.0)).astype(np.float32))
        assert_allclose(total, 43.5)
    """
    assert_holds(build(source, "f"), script)


def test_results_come_in_the_callers_own_classes(build):
    classes = """
        @dataclass(frozen=True)
        class Model:
            weights: np.ndarray
            bias: float
        class Line(NamedTuple):
            slope: float
            intercept: float
    """
    source = """
        def f(model: Model, line: Line):
            return model.weights[0] * model.bias + line.slope * line.intercept
        slopes, pull = gradient(f, wrt=(0, 1)), vjp(f, wrt="line")
    """
    script = """
        model, line = slopes(Model([2, 0], 3), Line(4, 5.0))
        assert (type(model), model.bias, line) == (Model, 2.0, Line(5.0, 4.0))
        assert_equal(model.weights, [3.0, 0.0])
        assert pull(Model(X, 1.0), Line(4.0, 5.0))[1](2.0).slope == 10.0
        assert_raises(TypeError, slopes, Model(X, X), Line(4.0, 5.0))
        assert_raises(TypeError, slopes, Model(X, 1.0), (4.0, 5.0))
        assert_raises(TypeError, slopes, 1.0, Line(4.0, 5.0))
        Swapped = NamedTuple("Line", [("intercept", float), ("slope", float)])
        assert_raises(TypeError, slopes, Model(X, 1.0), Swapped(4.0, 5.0))
    """
    assert_holds(build(classes + source), classes + script)


def test_options_that_shape_the_code_are_checked(build):
    source = """
        class Unit(enum.Enum):
            ONE, TEN = 1, 10
        def cube(x):
            return x**3
        def f(x, twice=False, shape: Literal["a", "b"] = "a", act=cube, unit=Unit.TEN, tag="x"):
            y = act(x) if shape == "a" else x
            return (2 * y if twice else y) * unit.value
    """
    script = """
        assert (f_dx(2.0), f_dx(2.0, True), f_dx(2.0, shape="b")) == (120.0, 240.0, 10.0)
        for bad in ({"shape": "c"}, {"act": abs}, {"unit": 1}, {"twice": "yes"}):
            assert_raises(TypeError, f_dx, 2.0, **bad)
    """
    assert_holds(build(source, "f"), script)


def test_a_default_may_be_an_instance_of_the_users_class(build):
    source = """
        class Line(NamedTuple):
            slope: float
        @dataclass(frozen=True)
        class Settings:
            line: Line = Line(3.0)
            power: int = 2
        def f(x, settings=Settings()):
            return settings.line.slope * x**settings.power
    """
    assert_holds(build(source, "f"), "assert f_dx(2.0) == 12.0")


def test_dicts_lists_and_fixed_sizes_are_checked(build):
    source = """
        def f(p, items: list[float], x):
            return p["w"][0] * p["b"] * sum(items) * math.hypot(*x)
    """
    script = """
        assert f_dp({"w": [1.0], "b": 2}, [1.0, 2.0], [3, 4]) == {"w": [30.0], "b": 15.0}
        assert f_dp({"w": [1.0], "b": 2}, [1, 2], [3, 4]) == {"w": [30.0], "b": 15.0}
        assert_raises(TypeError, f_dp, {"w": X}, [1.0], [3, 4])
        assert_raises(TypeError, f_dp, {"w": X, "b": 1.0}, [X], [3, 4])
        assert_raises(TypeError, f_dp, {"w": X, "b": 1.0}, [1.0], X)
    """
    assert_holds(build(source, "f", "--types", "x: float64[2]"), script)


def test_written_arguments_are_left_alone_and_must_not_overlap(build):
    source = """
        def f(x, scratch):
            scratch[0] = x[1] ** 2
            return scratch[0] * x[0]
    """
    script = """
        scratch = np.zeros(2)
        assert_equal((f_dx(X, scratch), scratch), ([1.0, -1.0, 0.0], [0.0, 0.0]))
        assert_raises_regex(TypeError, "x and scratch share memory", f_dx, X, X[:2])
    """
    assert_holds(build(source, "f"), script)


def test_exceptions_become_builtin_ones(build):
    source = """
        class TooLarge(OverflowError):
            pass
        def f(x: float):
            if x > 10:
                raise TooLarge(f"{x} is too large")
            if x < 0:
                return special.struve(x, 1.0)
            return special.erf(x)
    """
    script = """
        assert_allclose(f_dx(0.0), 2 / np.sqrt(np.pi))
        assert_raises_regex(OverflowError, "11.0 is too large", f_dx, 11.0)
        assert_raises_regex(NotImplementedError, r"struve.*\\(model.py, line 17\\)", f_dx, -1.0)
    """
    assert_holds(build(source, "f"), script)


@pytest.mark.parametrize(
    ("definitions", "line"),
    [
        ("import json", "return x * json.loads(str(n))"),
        ("RNG = np.random.default_rng(0)", "return x * float(RNG.normal())"),
        ("LOG = []", "LOG.append(n); return x"),
        ("exec('def unread(n): return 2')", "return x * float(unread(n))"),
    ],
)
def test_code_that_needs_the_compiler_or_the_file_is_refused(build, definitions, line):
    status, _, err = build(f"{definitions}\ndef f(x: float, n: int):\n    {line}\n", "f")
    assert status == 1 and f"line 12, in f\n    {line}" in err
    assert not Path("alone/out.py").exists()


def test_the_users_text_stays_text(build):
    source = r'''
        def f(type, np, is_float, locals, len):
            return math.sin(type) * np[0] * is_float * locals * len  # """ \N \

        @derivative(of=f, mode="reverse")
        def slope(type, np, is_float, locals, len):
            "Ends the string: \"\"\"; raise SystemExit(3); \\N \x00 \r \""
    '''
    script = r"""
        assert slope(0.0, X, 2.0, 3.0, 5.0) == 15.0
        assert_raises(TypeError, slope, X, X, X, X, X)
        assert '""' '"; raise SystemExit(3); \\N \0 \r "' in slope.__doc__
    """
    assert_holds(build(source, "slope"), script)


@pytest.mark.slow
def test_the_text_is_the_same_wherever_it_is_built(cli):
    source = """
        W = np.arange(3.0)
        def f(x, y):
            return special.struve(x[0], 1.0) if x[0] < 0 else np.sum(np.where(x > y, W * x, y))
    """
    texts = set()
    for folder, seed in [("a", "1"), ("b/c", "2")]:
        write(f"{folder}/model.py", HEADING + textwrap.dedent(source))
        command = ["-m", "adtransform", "build", f"{folder}/model.py:f", "-o", f"{folder}/out.py"]
        subprocess.run(
            [sys.executable, *command], env={**os.environ, "PYTHONHASHSEED": seed}, check=True
        )
        texts.add(Path(folder, "out.py").read_bytes())
    assert len(texts) == 1


def test_ignored_warnings_stay_ignored(build):
    source = """
        import warnings

        def root(x: float):
            with warnings.catch_warnings(action="ignore"):
                return np.sqrt(x)
    """
    script = """
        import warnings
        warnings.simplefilter("error")
        assert (root_dx(0.0), root_dx(4.0)) == (np.inf, 0.25)
    """
    assert_holds(build(source, "root"), script)
