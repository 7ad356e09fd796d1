"""Higher orders, custom rules, checkpoints, fixed points and error estimates."""

import dataclasses
import itertools
import math
import tracemalloc

import numpy as np
import pytest
from differences import assert_close, differences
from scipy import special

import adtransform as ad
from adtransform import DifferentiationError, checkpoint, checkpointed, fixed_point, stop_gradient
from adtransform.autodiff.checkpoints import stride

V = np.array([0.7, -1.3, 2.1, 0.4])
MODES = ["forward", "reverse"]
PAIRS = list(itertools.product(MODES, MODES))
BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]
each_mode = pytest.mark.parametrize("mode", MODES)
each_pair = pytest.mark.parametrize(("inner", "outer"), PAIRS)
each_backend = pytest.mark.parametrize("backend", BACKENDS)


def second(function, inner, outer, backend="numpy"):
    return ad.derivative(ad.derivative(function, mode=inner), mode=outer, backend=backend)


def assert_matches_differences(function, args, mode, backend="numpy"):
    found = ad.derivative(function, mode=mode, backend=backend)(*args)
    assert_close(found, differences(function, args))


@each_mode
def test_polynomial(mode):
    found = ad.value_and_gradient(lambda x, y: 1 + x**3 - y**2, mode=mode)(2, 4)
    assert found == (-7, 12)


@each_pair
@each_backend
def test_perturbations_are_not_confused(inner, outer, backend):
    def f(x):
        return x * ad.derivative(lambda y: x + y, mode=inner)(1.0)

    assert ad.derivative(f, mode=outer, backend=backend)(1.0) == 1


def square(x):
    return x * x


def fourth_power(x):
    return square(square(x)) if x > 0 else x


@each_pair
def test_second_derivative_through_a_branch(inner, outer):
    assert ad.derivative(fourth_power, mode=inner)(5.0) == 500
    assert second(fourth_power, inner, outer)(5.0) == 300


def running_products(x):
    work = x.copy()
    for i in range(1, len(x)):
        work[i] = math.sin(work[i - 1]) * work[i] + x[0]
    return np.sum(work * work)


@each_pair
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_second_derivative_through_writes_in_a_loop(inner, outer, backend):
    want = differences(ad.gradient(running_products, backend="numpy"), [V])
    assert_close(second(running_products, inner, outer, backend)(V), want)


@each_mode
def test_fourth_order(mode):
    def f(x):
        for _ in range(2):
            x = x * x
        return x

    assert ad.derivative(f, order=4, mode=mode)(1.3) == pytest.approx(24)


@each_pair
def test_a_computed_zero_keeps_its_curvature(inner, outer):
    assert second(lambda x: (np.sqrt(x) - 1) ** 2, inner, outer)(1.0) == pytest.approx(0.5)


@each_mode
@each_backend
def test_jacobian_in_several_batches(mode, backend):
    x = np.linspace(0.1, 1.0, 350)
    found = ad.jacobian(lambda x: np.cumsum(x**2), mode=mode, backend=backend)(x)
    assert_close(found, np.tril(np.ones((350, 350))) * 2 * x)


@each_mode
def test_vector_mode_runs_the_function_once(mode):
    source = ad.jacobian(lambda x: np.exp(x) * x[0], mode=mode).source(V)
    assert "direction" not in source


def struve(order, x):
    return special.struve(order, x)


@ad.custom_jvp(struve)
def struve_rule(order, x, d_x):
    return struve(order, x), (struve(order - 1, x) - order / x * struve(order, x)) * d_x


@each_pair
@each_backend
def test_one_rule_serves_every_order(inner, outer, backend):
    def f(x):
        return np.sum(struve(2.0, x * x) * x)

    assert_matches_differences(f, [V], inner, backend)
    want = differences(ad.gradient(f, backend="numpy"), [V])
    assert_close(second(f, inner, outer, backend)(V), want, rtol=1e-5)


def test_a_parameter_without_a_tangent_is_refused():
    with pytest.raises(DifferentiationError, match="no derivative with respect to order"):
        ad.derivative(lambda x: struve(x, 2.0))(1.0)


@each_mode
def test_overloads_are_chosen_by_annotation(mode):
    def size(x):
        return np.sum(x * x)

    @ad.custom_jvp(size)
    def of_number(x: float, d_x):
        return size(x), 10 * d_x

    @ad.custom_jvp(size)
    def of_array(x: np.ndarray, d_x):
        return size(x), 100 * np.sum(d_x)

    assert_close(ad.derivative(lambda x: size(x) + size(x[0]), mode=mode)(V), [110, 100, 100, 100])


def test_a_new_rule_takes_effect_at_once():
    def f(x):
        return x * x

    slope = ad.derivative(lambda x: f(x), backend="numpy")
    assert slope(3.0) == 6
    ad.custom_jvp(f)(lambda x, d_x: (f(x), 7 * d_x))
    assert slope(3.0) == 7


@each_mode
@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        (lambda x, d_x: (x, d_x * d_x), "not linear"),
        (lambda x, d_x: (x, d_x + 1), "not linear"),
        (lambda x, d_x: (x, np.cos(x)), "not linear"),
        (lambda x, d_x: (x + d_x, d_x), "not linear"),
        (lambda x, d_x: (x, d_x if d_x[0] > 0 else -d_x), "not linear"),
        (lambda x, d_x: (x, d_x[0]), "wrong shape"),
        (lambda x, d_x: (x, d_x[1:]), "wrong shape"),
        (lambda x, d_x: d_x, "must return"),
    ],
)
def test_bad_rules_are_refused(rule, complaint, mode):
    def f(x):
        return x * 1.0

    ad.custom_jvp(f)(rule)
    with pytest.raises(DifferentiationError, match=complaint):
        ad.derivative(lambda x: np.sum(f(x)), mode=mode)(V)


def scaled_sine(x, k):
    return k * np.sin(x)


@ad.custom_vjp(scaled_sine)
def scaled_sine_rule(x, k):
    return scaled_sine(x, k), lambda d: (d * k * np.cos(x), np.sum(d * np.sin(x)))


@each_pair
@each_backend
def test_custom_vjp(inner, outer, backend):
    def f(x):
        total = 0.0
        for i in range(3):
            x = scaled_sine(x, x[i])
            total += np.sum(x)
        return total

    assert_matches_differences(f, [V], inner, backend)
    want = differences(ad.gradient(f, backend="numpy"), [V])
    assert_close(second(f, inner, outer, backend)(V), want, rtol=1e-5)


def test_a_pullback_need_not_be_linear_in_reverse_mode():
    def clipped(x):
        return x

    ad.custom_vjp(clipped)(lambda x: (x, lambda d: (np.clip(d, -1, 1),)))
    assert_close(ad.gradient(lambda x: np.sum(clipped(x) ** 2))(V), [1, -1, 1, 0.8])
    assert_close(ad.jacobian(lambda x: 3 * clipped(x), mode="reverse")(V), np.eye(4))
    with pytest.raises(DifferentiationError, match="not linear"):
        ad.gradient(lambda x: np.sum(clipped(x) ** 2), mode="forward")(V)


@each_pair
def test_stop_gradient(inner, outer):
    def f(x):
        held = stop_gradient({"a": x * x})
        return held["a"] * x * x

    assert ad.derivative(f, mode=inner)(3.0) == 54
    assert second(f, inner, outer)(3.0) == 18


@each_pair
@each_backend
def test_nested_checkpoints(inner, outer, backend):
    def f(x):
        y = 2
        z = checkpoint(lambda: x + y)()
        a = checkpoint(lambda: checkpoint(lambda: x * z)() + y)()
        return a + x

    assert f(2) == 12
    assert ad.derivative(f, mode=inner, backend=backend)(2) == 7
    assert second(f, inner, outer, backend)(2) == 2


@checkpoint
def diffuse(u, rate):
    for _ in range(3):
        u[1:-1] += rate * np.sin(u[2:] - 2 * u[1:-1] + u[:-2])
    return u[0] * u[1], u * u


def with_checkpoints(x):
    u, total = x * x, 0.0
    for i in range(3):
        edge, squares = diffuse(u, x[i])
        squares[0] = edge
        total += np.sum(squares) * u[2]
    return total


def simulate(x, steps, snapshots):
    u, v, field, energy = x.copy(), np.cos(x), x * 0.5, 0.0
    for t in checkpointed(range(1, 2 * steps, 2), snapshots=snapshots):
        u, v = u + 0.1 * v * x[0], v - 0.1 * np.sin(u + t)
        v[0] = u[1] * field[2]
        field[1:] = np.sin(field[:-1] + u[1:])
        energy += np.sum(u * field)
        if t > 21:
            break
    return energy + np.sum(u * v * field)


@each_pair
@each_backend
@pytest.mark.parametrize(("function", "args"), [(with_checkpoints, [V / 3]), (simulate, [V, 9, 2])])
def test_checkpoints_change_nothing(function, args, inner, outer, backend):
    assert_matches_differences(function, args, inner, backend)
    want = differences(ad.gradient(function, backend="numpy"), args)
    assert_close(second(function, inner, outer, backend)(*args), want, rtol=1e-5)


@pytest.mark.parametrize("steps", [0, 1, 2, 7, 30])
def test_any_number_of_steps_and_snapshots(steps):
    slope = ad.gradient(simulate, backend="numpy")
    for snapshots in (1, 2, 5, 100):
        assert_close(slope(V, steps, snapshots), differences(simulate, [V, steps, snapshots]))


@pytest.mark.parametrize(("steps", "snapshots"), [(10, 3), (200, 4), (3000, 10), (100_000, 50)])
def test_the_schedule_is_optimal(steps, snapshots):
    stack, advanced = [0], 0
    for wanted in reversed(range(steps)):
        if stack[-1] > wanted:
            stack.pop()
        reached = stack[-1]
        while reached < wanted:
            ahead = stride(wanted + 1 - reached, snapshots + 1 - len(stack))
            advanced, reached = advanced + ahead, reached + ahead
            stack += [reached] * (reached < wanted)
        assert len(stack) <= snapshots
    runs = next(r for r in itertools.count() if math.comb(snapshots + r, r) >= steps)
    assert advanced == runs * steps - math.comb(snapshots + runs, runs - 1)


def test_a_checkpointed_loop_holds_few_states():
    def f(x, steps):
        for _ in checkpointed(range(steps), snapshots=8):
            x = x + 0.01 * np.sin(x)
        return np.sum(x)

    slope, x = ad.gradient(f, backend="numpy"), np.ones(10_000)
    slope(x, 2)
    tracemalloc.start()
    slope(x, 300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * x.nbytes


@each_backend
def test_replay_sees_the_same_draws_and_repeats_no_effect(backend, capsys):
    def f(x, rng):
        for t in checkpointed(range(6), snapshots=2):
            print(t)
            x = np.sin(x * checkpoint(lambda: rng.normal(size=100)[:4] + rng.uniform())())
        return np.sum(x)

    want = differences(lambda x: f(x, np.random.default_rng(1)), [V])
    reference, rng = np.random.default_rng(1), np.random.default_rng(1)
    f(V, reference)
    capsys.readouterr()
    assert_close(ad.gradient(f, backend=backend)(V, rng), want)
    assert capsys.readouterr().out.split() == list("012345")
    assert rng.uniform() == reference.uniform()


@pytest.mark.sampled(3)
@each_pair
@each_backend
@pytest.mark.parametrize("start", [1.0, 2.0])
def test_herons_iteration(start, inner, outer, backend):
    def passed(b):
        return fixed_point(lambda a, b: (a + b / a) / 2, start, b)

    def captured(b):
        return fixed_point(lambda a: (a + b / a) / 2, start)

    for root in (passed, captured):
        assert root(4.0) == pytest.approx(2)
        assert ad.derivative(root, mode=inner, backend=backend)(4.0) == pytest.approx(1 / 4)
        assert second(root, inner, outer, backend)(4.0) == pytest.approx(-1 / 32)


@dataclasses.dataclass
class Market:
    prices: np.ndarray
    wage: float


def equilibrium(x):
    def adjust(market):
        return Market(
            0.4 * np.tanh(market.prices[::-1] + market.wage) + x, 0.3 * math.cos(market.prices[0])
        )

    found = fixed_point(adjust, Market(np.zeros(4), 0.0))
    return found.prices * found.wage


@each_pair
@pytest.mark.slow
def test_fixed_point_of_containers(inner, outer):
    assert_matches_differences(equilibrium, [V], inner)
    want = differences(ad.jacobian(equilibrium, backend="numpy"), [V])
    assert_close(second(equilibrium, inner, outer)(V), want, rtol=1e-5)


@each_mode
def test_iterations_that_do_not_settle(mode):
    def repelling(b, start):
        return fixed_point(lambda a: 2 * a - b, start, max_steps=50)

    with pytest.raises(ad.ConvergenceError):
        repelling(1.0, 3.0)
    assert repelling(1.0, 1.0) == 1
    for start in (3.0, 1.0):  # from the limit itself, it is the derivative that diverges
        with pytest.raises(ad.ConvergenceError):
            ad.derivative(repelling, mode=mode)(1.0, start)


@each_backend
def test_estimate_error(backend):
    def f(x):
        y = x * x
        parts = np.zeros(2)
        for i in range(2):
            parts[i] += y * (i + 1)
        z = np.sum(parts) - 20
        return z

    estimate = ad.estimate_error(f, backend=backend)(3.0)
    in_round_offs = {name: error / 2**-53 for name, error in estimate.by_variable.items()}
    assert in_round_offs == pytest.approx({"x": 54, "y": 27, "parts": 27, "z": 7})
    assert estimate.total == pytest.approx(115 * 2**-53, abs=0)


def test_estimate_error_with_a_model():
    def f(x):
        y = 3 * x
        return np.sum(y * y)

    estimate = ad.estimate_error(f, model=lambda adjoint, value: np.abs(adjoint))(V)
    assert estimate.by_variable == pytest.approx({"x": 18 * 4.5, "y": 6 * 4.5})
