"""`build --shared`, through Pythran."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from commands import cli, write  # noqa: F401
from test_build import assert_holds, build  # noqa: F401

MODEL = """
    WEIGHTS = np.array([[1.0, 2.0, 0.5], [0.0, -1.0, 3.0]])

    def energy(x: "float64[:]", κ: float, steps: int):
        u = x.copy()
        for step in range(steps):
            u[1:] += κ * np.sin(u[:-1])
        while u[0] > 0.1:
            u = u * u * 0.5
        cycles = steps // -2 % 5 + -κ % 0.2
        return np.sum(np.tanh(WEIGHTS @ u)) + math.log(κ) * float(2**steps) * cycles

    forces = value_and_gradient(energy, wrt=(0, 1))
    stretch = derivative(lambda length: length**3 / math.hypot(length, 1))

    @derivative
    def spread(x: float, n: int):
        return x * (7 // n)
"""


@pytest.mark.slow
def test_a_library_is_built_imported_and_replaced(build):
    outcome = build(MODEL, "", "--shared")
    write("reference.py", Path("model.py").read_text("utf-8"))
    spec = importlib.util.spec_from_file_location("reference", "reference.py")
    spec.loader.exec_module(reference := importlib.util.module_from_spec(spec))
    value, (in_x, in_k) = reference.forces(np.array([0.5, -1.0, 2.0]), 0.3, 4)
    script = f"""
        sys.modules["numba"] = sys.modules["pythran"] = None
        import out
        python, out._forces_python = out._forces_python, None
        frozen = X.copy()
        frozen.flags.writeable = False
        for x in (X, frozen, np.repeat(X, 2)[::2], np.stack([X, X])[1], X.tolist()):
            value, (in_x, in_k) = forces(x, 0.3, 4)
            assert_allclose([value, *in_x, in_k], {[float(v) for v in (value, *in_x, in_k)]})
        assert_allclose(stretch(1), 5 / 8**0.5)
        out._forces_python = python
        assert_raises(ValueError, forces, X, -0.3, 4)
        assert_raises(ValueError, forces, np.zeros(2), 0.3, 4)
        assert spread_dx(1.0, -2) == -4
        assert_raises(ZeroDivisionError, spread_dx, 1.0, 0)
        assert forces(X, 1.0, 70)[1][1] < 2.0**75
    """
    assert_holds(outcome, script)

    (library,) = Path("alone").glob("_derivatives_*")
    assert build(MODEL, "", "--shared", "--check").status == 0
    library.rename("elsewhere")
    assert build(MODEL, "", "--shared", "--check").status == 1
    Path("elsewhere").rename(library)
    assert build(MODEL).status == 0
    assert not library.exists()


def test_what_needs_python_is_refused_at_its_line(build):
    outcome = build("def f(x): return special.j1(x)", "f", "--shared")
    assert outcome.status == 1
    assert "needs Python at run time" in outcome.err and "special.j1(x)" in outcome.err


def test_the_extra_is_named_if_it_is_missing(build, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    outcome = build("def f(x): return x * x", "f", "--shared")
    assert outcome.err == "adtransform: --shared needs Pythran: pip install 'adtransform[shared]'\n"
    assert not Path("alone/out.py").exists()
