"""What the public interface promises about derivatives and about the values that they take."""

import inspect
import math
import pickle
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_equal
from scipy import special

from adtransform import (
    Derivative,
    DifferentiationError,
    derivative,
    gradient,
    hessian,
    hvp,
    jacobian,
    jvp,
    value_and_gradient,
    vjp,
)

X = np.array([0.5, -1.0, 2.0])
SCALE = 2.0
MODES = ["auto", "forward", "reverse"]


def cubes(x, k=1.0):
    return k * np.sum(x**3)


def outer(x, y):
    return x[:, None] * y


@derivative
def wave(x, y):
    return math.sin(x * y)


@derivative
def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


@dataclass(frozen=True)
class Model:
    weights: np.ndarray
    bias: float
    layers: int = 2
    name: str = "model"

    @derivative(wrt="x")
    def slope(self, x):
        return self.bias * x**2


def predict(model):
    total = 0.0
    for _ in range(model.layers):
        total += model.bias * np.sum(model.weights**2)
    return total


class Line(NamedTuple):
    slope: float
    intercept: float


def test_the_decorated_name_is_the_derivative():
    assert isinstance(wave, Derivative)
    assert wave(1.0, 2.0) == wave(y=2.0, x=1.0) == 2 * math.cos(2.0)
    assert wave.primal(1.0, 2.0) == math.sin(2.0)
    assert "math.cos(x * y)" in wave.source()


def test_inside_a_decorated_function_its_name_is_the_primal():
    assert power(2.0, 5) == 80.0


@pytest.mark.parametrize(("order", "expected"), [(1, 54.0), (2, 36.0), (3, 12.0), (4, 0.0)])
def test_orders(order, expected):
    @derivative(wrt="y", order=order)
    def g(x, y):
        return x * y**3

    assert g(2.0, 3.0) == expected


def test_a_forward_declaration_gets_its_body():
    @derivative(of=cubes, wrt="k")
    def cubes_dk(x: np.ndarray, k: float = ...) -> float:
        """How it depends on k."""

    assert cubes_dk(X) == np.sum(X**3)
    assert (cubes_dk.__name__, cubes_dk.__doc__) == ("cubes_dk", "How it depends on k.")
    assert inspect.signature(cubes_dk).return_annotation is float
    with pytest.raises(TypeError, match=r"must have the parameters \(x, k\)"):
        derivative(of=cubes)(lambda k, x: ...)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("transform", [derivative, jacobian])
def test_the_shape_is_output_then_input(transform, mode):
    y = np.array([3.0, 4.0])
    assert_equal(transform(outer, mode=mode)(X, y), np.einsum("ik,j->ijk", np.eye(3), y))


@pytest.mark.parametrize("mode", MODES)
def test_gradients(mode):
    assert_equal(gradient(cubes, mode=mode)(X), 3 * X**2)
    assert_equal(value_and_gradient(cubes, mode=mode)(X, 2.0), (cubes(X, 2.0), 6 * X**2))
    with pytest.raises(DifferentiationError, match="returns one number"):
        gradient(outer, mode=mode)(X, X)


def test_second_derivatives():
    assert_equal(hessian(cubes)(X), np.diag(6 * X))
    assert_equal(hessian(cubes, diagonal=True)(X), 6 * X)
    assert_equal(hvp(cubes)(X, X, 2.0), 12 * X**2)


def test_a_tangent_follows_each_wrt_argument():
    push = jvp(lambda x, y, z: x * y * z, wrt=("x", "z"))
    assert list(inspect.signature(push).parameters) == ["x", "d_x", "y", "z", "d_z"]
    assert push(2.0, 1.0, 3.0, 5.0, 10.0) == (30.0, 75.0)
    with pytest.raises(ValueError, match="shape"):
        jvp(cubes)(X, np.ones(2))


def test_a_pullback_can_be_called_often_and_ignores_later_changes():
    x = X.copy()
    value, pullback = vjp(lambda x, k: k * x**2, wrt=(0, 1))(x, 2.0)
    assert_equal(value, 2 * X**2)
    x[:] = value[:] = 0.0
    for seed in (np.ones(3), X):
        assert_equal(pullback(seed), (4 * X * seed, X**2 @ seed))


def test_scipy_takes_derivatives_as_they_are():
    def loss(x):
        return np.sum((x - X) ** 2 + (x - X) ** 4)

    found = scipy.optimize.minimize(
        loss, np.zeros(3), jac=gradient(loss), hessp=hvp(loss), method="trust-ncg", tol=1e-10
    )
    assert_allclose(found.x, X)


@pytest.mark.parametrize(
    ("wrt", "expected"),
    [
        (1, 4.0),
        (-2, 4.0),
        ("k", 4.0),
        ("p[2]", 3.0),
        ("model.bias", 2.0),
        ("model.weights", [5.0, 0.0, 0.0]),
        (("k", "p[0]"), (4.0, 0.0)),
        (("k",), (4.0,)),
    ],
)
def test_forms_of_wrt(wrt, expected):
    def f(p, k, model):
        return 2 * p[2] * k + model.bias * model.weights[0] + 1.5 * model.bias

    assert_equal(gradient(f, wrt=wrt)(X, 1.5, Model(X, 5.0)), expected)


@pytest.mark.parametrize(
    "options", [{"wrt": "y"}, {"wrt": 2}, {"wrt": (0, "x")}, {"mode": "up"}, {"backend": "c"}]
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gradient(cubes, **options)


@pytest.mark.parametrize("options", [{"backend": "numpy"}, {"backend": "numba"}, {"fold": False}])
def test_back_ends_and_folding_agree(options):
    assert_allclose(gradient(cubes, **options)(X, 2.0), 6 * X**2, rtol=1e-15)


def test_numba_says_which_line_it_cannot_compile():
    def f(x):
        sys.stdout.write(str(x))
        return x * x

    with pytest.raises(DifferentiationError, match=r"sys\.stdout\.write\(str\(x\)\)"):
        derivative(f, backend="numba")(1.0)


def test_light_work_does_not_import_numba(tmp_path):
    script = tmp_path / "light.py"
    script.write_text(
        "import sys, adtransform\n"
        "assert adtransform.derivative(lambda x: x * x)(3.0) == 6.0\n"
        "print('numba' in sys.modules)\n"
    )
    assert subprocess.check_output([sys.executable, script]).strip() == b"False"


def test_source_is_for_the_kinds_given():
    slope = derivative(lambda x: x * x)
    assert "for " in slope.source(X) and "for " not in slope.source(1.0)


def test_a_derivative_has_the_functions_signature():
    def f(a, /, b=2.0, *rest, c, **more):
        return a * b * c * len(rest) * more["m"]

    slope = derivative(f)
    assert inspect.signature(slope) == inspect.signature(f)
    for _ in range(2):  # the second call takes the quick way in
        assert slope(1.0, 3.0, 0, 0, c=5.0, m=7.0) == 210.0
        with pytest.raises(TypeError):
            slope(1.0)


def test_it_binds_as_a_method():
    model = Model(X, 3.0)
    assert model.slope(2.0) == Model.slope(model, 2.0) == 12.0


@pytest.mark.parametrize(
    ("function", "args"),
    [(wave, (1.0, 2.0)), (hessian(cubes, diagonal=True), (X,)), (Model(X, 3.0).slope, (2.0,))],
)
def test_it_pickles(function, args):
    expected = function(*args)
    assert_equal(pickle.loads(pickle.dumps(function))(*args), expected)


def test_threads_can_share_one():
    slope = gradient(cubes)
    points = [np.full((2,) * (1 + k % 3), float(k)) for k in range(300)]
    with ThreadPoolExecutor(8) as pool:
        assert_equal(list(pool.map(slope, points)), [3 * x**2 for x in points])


def test_it_can_be_differentiated_again_or_called_inside():
    assert derivative(wave)(1.0, 2.0) == -4 * math.sin(2.0)
    assert_equal(gradient(lambda x: np.sum(gradient(cubes)(x) ** 2))(X), 36 * X**3)
    assert derivative(lambda x: x * derivative(lambda y: x + y)(1.0))(1.0) == 1.0


@pytest.mark.parametrize("mode", MODES)
def test_the_derivative_comes_in_the_same_containers(mode):
    def f(p):
        return p["line"].slope * p["items"][0] + np.sum(p["items"][1][0] ** 2)

    got = gradient(f, mode=mode)({"line": Line(2.0, 1.0), "items": [3.0, (X,)]})
    assert_equal(got, {"line": (3.0, 0.0), "items": [2.0, (2 * X,)]})
    assert [type(got["line"]), type(got["items"]), type(got["items"][1])] == [Line, list, tuple]


def test_counts_and_text_have_no_derivative():
    got = gradient(predict)(Model(X, 3))
    assert (type(got), got.bias, got.layers, got.name) == (Model, 2 * X @ X, None, None)
    assert_equal(got.weights, 12 * X)


def test_integers_become_floats_before_the_function_runs():
    def halve_in_place(x):
        x[0] = x[0] / 2
        return x[0] ** 2

    assert_equal(gradient(halve_in_place)(np.array([3, 1])), [1.5, 0.0])
    assert derivative(lambda x: x**-1)(2) == -0.25


@pytest.mark.parametrize("mode", MODES)
def test_float32_gives_float32(mode):
    assert gradient(lambda x: np.sum(x * X), mode=mode)(X.astype(np.float32)).dtype == np.float32


def test_the_callers_values_are_never_changed():
    def f(x, items, table):
        x *= 2.0
        items.append(x[0])
        table["a"][:] = items[0]
        table["b"] = 1.0
        return np.sum(x * table["a"])

    args = X.copy(), [3.0], {"a": np.ones(3)}
    assert_equal(gradient(f)(*args), [6.0] * 3)
    assert_equal(args, (X, [3.0], {"a": np.ones(3)}))


def test_results_share_no_memory():
    tangent, linear = np.ones(3), gradient(lambda x, w: x @ w)
    value, pullback = vjp(lambda x: x)(X)
    pair = gradient(lambda x, y: np.sum(x + y), wrt=(0, 1))(X, tangent)
    arrays = [X, tangent, value, pullback(tangent), pullback(tangent), *pair]
    arrays += [*jvp(lambda x: x)(X, tangent), linear(X, tangent), linear(X, tangent)]
    shared = [[np.shares_memory(a, b) for a in arrays] for b in arrays]
    assert_equal(shared, np.eye(len(arrays), dtype=bool))


@pytest.mark.parametrize("transform", [jacobian, gradient, hessian])
@pytest.mark.parametrize("mode", MODES)
def test_effects_happen_once_and_in_order(transform, mode, capsys):
    def f(x, rng):
        print("before")
        noise = rng.normal(size=3)
        print("after")
        return np.sum(noise * x**2)

    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    got, noise = transform(f, mode=mode)(X, rng), twin.normal(size=3)
    assert_allclose(got, np.diag(2 * noise) if transform is hessian else 2 * noise * X)
    assert capsys.readouterr().out == "before\nafter\n"
    assert rng.normal() == twin.normal()


class OutOfRange(Exception):
    pass


@pytest.mark.parametrize(
    ("x", "error"), [(-1.0, ValueError), (1.0, ZeroDivisionError), (9.0, OutOfRange)]
)
def test_it_raises_what_the_function_raises(x, error):
    def f(x):
        if x > 5:
            raise OutOfRange(x)
        return x + 0 * (1 / math.log(x))

    with pytest.raises(error):
        derivative(f)(x)


def test_tracebacks_show_the_generated_lines():
    with pytest.raises(ValueError) as failure:
        derivative(lambda x: x * math.log(x))(-1.0)
    frame = traceback.extract_tb(failure.tb)[-1]
    assert frame.name == "function_dx" and "math.log(x)" in frame.line


def helper(x):
    return x


def test_globals_captures_and_helpers_are_read_at_each_call(monkeypatch):
    captured = 1.0
    slope = derivative(lambda x: SCALE * captured * helper(x))
    assert slope(1.0) == 2.0
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert slope(1.0) == 3.0
    captured = np.array([1.0, 2.0])
    assert_equal(slope(1.0), [3.0, 6.0])
    monkeypatch.setitem(globals(), "helper", lambda x: -x)
    assert_equal(slope(1.0), [-3.0, -6.0])


def test_a_refusal_gives_the_file_the_line_and_a_way_on():
    def f(x):
        return special.struve(x, 1.0)

    with pytest.raises(DifferentiationError) as failure:
        derivative(f)(1.0)
    error = failure.value
    assert f'File "{__file__}", line {f.__code__.co_firstlineno + 1}, in f' in str(error)
    assert "struve" in error.reason and "custom_jvp" in str(error)


def test_what_is_not_a_number_has_none_for_a_derivative():
    assert derivative(lambda x: (None, "text"))(np.ones(2)) == (None, None)
    assert derivative(lambda n: sum(range(n)) * 0.5)(3) is None


def test_a_name_that_would_start_with_a_digit():
    def _2nd_power(x):
        return x * x

    assert derivative(_2nd_power)(3.0) == 6


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once")
def test_annotations_that_only_a_type_checker_can_resolve():
    def f(x: OnlyForTypeChecking) -> float:  # noqa: F821
        return x * x

    assert derivative(f)(3.0) == 6
    assert "2.0 * x" in derivative(f).source()
