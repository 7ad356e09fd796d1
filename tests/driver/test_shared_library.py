"""`build --shared`."""

import importlib.util
import sysconfig
from pathlib import Path

import numpy as np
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


def test_a_library_is_built_imported_and_replaced(build):
    outcome = build(MODEL, "", "--shared")
    write("reference.py", Path("model.py").read_text("utf-8"))
    spec = importlib.util.spec_from_file_location("reference", "reference.py")
    spec.loader.exec_module(reference := importlib.util.module_from_spec(spec))
    value, (in_x, in_k) = reference.forces(np.array([0.5, -1.0, 2.0]), 0.3, 4)
    script = f"""
        sys.modules["numba"] = sys.modules["llvmlite"] = None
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


def test_what_has_no_native_form_is_a_call_to_python(build):
    outcome = build("def f(x: float): return special.j1(x) * x", "f", "--shared")
    script = """
        from scipy import special
        import out
        out._f_dx_python = None
        assert_allclose(f_dx(0.7), 0.7 * special.j0(0.7))
    """
    assert_holds(outcome, script)


def test_the_code_for_each_processor_is_right(build):
    model = """
        def f(x: "float64[:]", a: "float64[:, :]"):
            return np.sum(np.floor(x) * np.exp(a @ x)), x
        slope = gradient(lambda x, a: f(x, a)[0])
    """
    outcome = build(model, "slope", "--shared", "--types", "x: float64[:], a: float64[:, :]")
    script = """
        import importlib, out
        x, a = np.linspace(-2, 2, 40), np.eye(40)[::-1] / 3
        for lacking in ("AVX512F", "AVX2", "SSE"):
            importlib.reload(out)
            out._slope_python = None
            assert_allclose(out.slope(x, a), a.T @ (np.floor(x) * np.exp(a @ x)))
            np._core._multiarray_umath.__cpu_features__[lacking] = False
    """
    assert_holds(outcome, script)


def test_a_missing_linker_is_named(build, monkeypatch):
    monkeypatch.setitem(sysconfig.get_config_vars(), "LDSHARED", "no-such-cc -shared")
    outcome = build("def f(x): return x * x", "f", "--shared")
    assert "--shared needs no-such-cc to link" in outcome.err
    assert not Path("alone/out.py").exists()
