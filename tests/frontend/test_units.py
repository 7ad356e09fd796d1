"""A helper is translated and differentiated once, and what is inside `try` runs once."""

import math
import re

import numpy as np
import pytest
from agreement import assert_agrees
from differences import assert_close, differences
from random_programs import load

from adtransform import DifferentiationError, gradient, hessian, jvp, stop_gradient, vjp
from adtransform.frontend.syntax import statements

DEPTH = 14
TREES = {
    "try": """
def h{k}(x):
    try:
        return h{next}(x * 1.01) + math.log(x)
    except ValueError:
        return x * x
""",
    "both arms": """
def h{k}(x):
    if math.sin(7 * x + {k}) > 0:
        return h{next}(x * 1.01) * 0.9
    return h{next}(math.cos(x)) + x
""",
    "both arms inside try": """
def h{k}(x):
    try:
        return h{next}(x * 1.01) if math.log(x) > -0.5 else h{next}(x + 0.1) * x
    except ValueError:
        return h{next}(-x)
""",
    "a condition inside try": """
def h{k}(x):
    try:
        if (y := h{next}(x)) > math.sqrt(x):
            return y * 0.5
        return y + x
    except ValueError:
        return x
""",
}


def tree(kind):
    helpers = "".join(TREES[kind].format(k=k, next=k + 1) for k in range(DEPTH))
    return load(
        f"{helpers}\ndef h{DEPTH}(x):\n    return math.sin(x)\ndef f(x):\n    return h0(x)\n"
    )


@pytest.mark.sampled(3)
@pytest.mark.parametrize("mode", ["reverse", "forward"])
@pytest.mark.parametrize("kind", TREES)
def test_a_deep_tree_of_calls_grows_with_its_source(kind, mode):
    f = tree(kind)
    slope = gradient(f, mode=mode, backend="numpy")
    for x in (0.7, -0.4):
        assert_close(slope(x), differences(f, (x,)))
    assert len(slope.source(0.7).splitlines()) < 200 * DEPTH


@pytest.mark.slow
def test_what_is_too_large_to_inline_is_refused_natively_and_at_second_order():
    f = tree("both arms")
    for derivative in (gradient(f, backend="numba"), hessian(f, backend="numpy")):
        with pytest.raises(DifferentiationError, match="20,000 statements"):
            derivative(0.7)


def rate(y, p):
    prey, predators = y[0], y[1]
    meetings = prey * predators
    return np.array([p[0] * prey - p[1] * meetings, p[2] * meetings - p[3] * predators])


def runge_kutta(p, y, h, steps):
    for _ in range(steps):
        k1 = rate(y, p)
        k2 = rate(y + 0.5 * h * k1, p)
        k3 = rate(y + 0.5 * h * k2, p)
        k4 = rate(y + h * k3, p)
        y = y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return np.sum(y**2)


ARGUMENTS = np.array([1.1, 0.4, 0.1, 0.4]), np.array([2.0, 1.0]), 0.1, 5


def test_runge_kutta_has_one_pullback_for_its_helper():
    assert_agrees(runge_kutta, ARGUMENTS)
    source = gradient(runge_kutta).source(*ARGUMENTS)
    assert re.findall(r"def (\w+)", source) == ["_rate", "_rate_pullback", "runge_kutta_dp"]
    assert source.count("_rate_pullback(") == 5 and len(source.splitlines()) < 80


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_each_transform_goes_through_a_shared_helper(backend):
    want, (p, *rest) = differences(runge_kutta, ARGUMENTS), ARGUMENTS
    assert_close(gradient(runge_kutta, backend=backend)(*ARGUMENTS), want)
    assert_close(jvp(runge_kutta, backend=backend)(p, p, *rest)[1], want @ p)
    assert_close(vjp(runge_kutta, backend=backend)(*ARGUMENTS)[1](2.0), 2 * want)


def test_sharing_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("ADTRANSFORM_OFF", "sharing")
    assert "_pullback" not in gradient(runge_kutta).source(*ARGUMENTS)


def bulk(x):
    return np.sin(x) * np.cos(2 * x) + np.tanh(x / 3) * np.exp(-x * x) - 0.1 * x**3


def assert_shared(function, *calls):
    """Also checks both modes of the calls that keep their helper."""
    assert_agrees(function, *calls)
    slope = gradient(function, backend="numpy")
    for args in calls:
        assert_close(slope(*args), differences(function, args))
    assert "_pullback(" in slope.source(*calls[0])


def test_arguments_of_other_lengths_and_constants():
    def scaled(a, b, factor):
        return factor * bulk(a) * b, np.sum(a)

    def f(x):
        first, total = scaled(x, x, 2.0)
        second, _ = scaled(x[1:], x[:1], 3.0)
        third, other = scaled(x[:1], x, 2.0)
        return np.sum(first) * total + np.sum(second) + np.sum(third) * other

    assert_shared(f, (np.array([0.3, -0.8, 1.2]),), (np.array([0.5]),))


def test_an_argument_or_a_result_that_is_written_afterwards():
    def f(x):
        y = x * 2
        first = bulk(y)
        y[0] = first[1]
        second = bulk(y)
        second[1] *= y[0]
        y *= second
        return np.sum(first * second * y)

    assert_shared(f, (np.array([0.3, -0.8, 1.2]),))


class Model:
    def __init__(self):
        self.terms = {"first": 1.0}

    def energy(self, x):
        return bulk(x) * sum(self.terms.values())


def test_state_that_changes_between_two_calls_is_read_again():
    def f(x):
        model, gain = Model(), x[0]

        def amplified(y):
            return gain * bulk(y)

        total = model.energy(x) + model.energy(2 * x) + amplified(x) + amplified(-x)
        model.terms["first"], gain = x[1], gain * x[2]
        total = total + model.energy(x) + amplified(x)
        model.terms["second"] = x[2]
        return np.sum(total + model.energy(x))

    assert_shared(f, (np.array([0.3, -0.8, 1.2]),))


def test_helpers_that_write_or_return_their_arguments_are_inlined():
    def update(a):
        a[0] = np.sum(bulk(a))
        return a * 2

    def same(a):
        return a if np.sum(bulk(a)) < 100 else bulk(a)

    def f(x):
        y = x.copy()
        total = update(y) + update(y)
        same(y)[1] = 0.0
        same(total)[2] *= x[0]
        return np.sum(total * y)

    assert_agrees(f, (np.array([0.3, -0.8, 1.2]),))


def test_a_result_that_is_held_constant_may_go_to_unknown_code():
    def both(x):
        return bulk(x), stop_gradient(bulk(x * 2))

    def f(x):
        (a, held), (b, _) = both(x), both(x + 1)
        return (a + b) * float(f"{held:.3f}")

    want = differences(lambda x: bulk(x) + bulk(x + 1), (0.3,)) * round(bulk(0.6), 3)
    assert_close(gradient(f, backend="numpy")(0.3), want)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_zeros_and_infinities_mean_the_same_across_a_call():
    def root(x):
        return np.cbrt(x)[0] + 0 * np.sum(bulk(x))

    def safe(x):
        return np.where(x > 0, np.sqrt(x), 0.0) + bulk(x)

    assert np.isnan(gradient(lambda x: root(x) ** 3 + root(x + 1))(np.zeros(1)))
    assert_shared(lambda x: np.sum(safe(x) * safe(2 * x)), (np.array([-0.5, 0.7]),))


def test_a_statement_inside_try_is_translated_and_run_once(monkeypatch):
    def f(x, a):
        try:
            low = np.linalg.cholesky(a)
            y = np.linalg.solve(low, x)
        except np.linalg.LinAlgError:
            return math.inf
        return y @ y

    assigned, christen = [], statements._christen
    monkeypatch.setattr(statements, "_christen", lambda *a: (assigned.append(a[2]), christen(*a)))
    source = gradient(f).source(np.ones(2), np.eye(2))
    assert assigned.count("low") == 1
    assert source.count("np.linalg.cholesky(a)") == 1
    assert_agrees(f, (np.ones(2), np.eye(2) + 0.1))


def test_each_list_that_grows_costs_only_its_own_lines():
    def steps_for(count):
        block = "    a{0} = []\n    for v in x:\n        a{0}.append(v * t)\n"
        block += "    t = math.sin(sum(a{0}))\n"
        f = load(
            f"def f(x):\n    t = 1.0\n{''.join(map(block.format, range(count)))}    return t\n"
        )
        x, slope = np.array([0.3, 0.4]), gradient(f, backend="numpy")
        assert_close(slope(x), differences(f, (x,)))
        return slope._runners[0].program.translation.cx.effort

    assert steps_for(40) < 5 * steps_for(10)
