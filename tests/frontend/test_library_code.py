"""Python functions inside SciPy and NumPy, which have no rules and are read like the user's."""

import itertools

import numpy as np
import pytest
from agreement import assert_agrees
from differences import assert_close, differences
from numpy import polynomial
from scipy import constants, integrate, interpolate, linalg, optimize, signal, special, stats
from scipy.spatial import distance

from adtransform import DifferentiationError, custom_jvp, derivative, gradient
from adtransform.driver import dispatch

X = np.array([0.7, 1.3, 2.1, 0.4])
Y = np.array([1.5, 0.6, 0.8, 1.1])
FUNCTIONS = {
    "rosen": lambda x: optimize.rosen(x),
    "rosen_hess": lambda x: optimize.rosen_hess(x),
    "newton": lambda x: optimize.newton(lambda t: t * t - x[0], 1.0, lambda t: 2 * t, tol=1e-13),
    "gumbel": lambda x: stats.gumbel_r.pdf(Y, x[0]),
    "cosine": lambda x: distance.cosine(x, Y),
    "canberra": lambda x: distance.canberra(x, Y),
    "temperature": lambda x: constants.convert_temperature(x, "C", "F"),
    "romb": lambda x: integrate.romb(np.exp(x[0] * np.arange(5.0))),
    "chirp": lambda x: signal.chirp(x, 1, 2, 3),
    "krogh": lambda x: interpolate.krogh_interpolate(x, Y, Y / 2),
    "diric": lambda x: special.diric(x - X[0], 7),
    "pearsonr": lambda x: stats.pearsonr(x, Y)[0],
    "cheb2poly": lambda x: polynomial.chebyshev.cheb2poly(x**2),
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_library_function(name):
    assert_agrees(FUNCTIONS[name], (X,))


@pytest.mark.slow
@pytest.mark.parametrize("statistic", [stats.zscore, stats.gmean, stats.sem])
def test_statistic_behind_scipys_decorators(statistic):
    assert_agrees(lambda x: statistic(x), (X,))


@pytest.mark.parametrize(
    "solve", [lambda f: optimize.brentq(f, 0.0, 10.0), lambda f: optimize.fsolve(f, 1.0)[0]]
)
def test_solver_inside_a_function_that_has_a_rule(solve):
    def cube_root(x):
        return solve(lambda r: r**3 - x)

    @custom_jvp(cube_root)
    def rule(x, d_x):
        root = cube_root(x)
        return root, d_x / (3 * root**2)

    assert derivative(cube_root, backend="numpy")(8.0) == pytest.approx(1 / 12)


@pytest.mark.slow
def test_a_wrapped_statistic_is_read_for_the_shapes_at_hand_and_then_for_all(monkeypatch):
    monkeypatch.setattr(dispatch, "_MOST_EXACT_SHAPES", 1)
    statistic = stats.kurtosis
    slope = gradient(lambda x: statistic(x), backend="numpy")
    for length in (5, 6, 7):
        x = np.cos(np.arange(length) ** 2.0)
        assert_close(slope(x), differences(statistic, (x,)))
    assert [runner.program.hints.exact_shapes for runner in slope._runners] == [False, True]


def steps_to_translate(slope):
    return slope._runners[0].program.translation.cx.effort


def test_a_short_while_loop_on_constants_keeps_its_list_fixed():
    def halvings(x):
        powers = [8]
        while powers[-1] > 1:
            powers.append(powers[-1] // 2)
        return sum(x**power for power in powers)

    slope = derivative(halvings, backend="numpy")
    assert slope(1.0) == 15 and "while" not in slope.source()


def test_a_long_while_loop_on_constants_stays_a_loop():
    def series(x):
        terms = [1.0]
        while len(terms) < 40:
            terms.append(terms[-1] * x)
        return sum(terms)

    slope = derivative(series, backend="numpy")
    assert slope(1.0) == sum(range(40)) and "while" in slope.source()


def test_a_short_array_keeps_its_length_beside_another_kind():
    def pair(x):
        return np.array([x, 3 * x]) if x > 0 else (x, 2 * x)

    def spread(x):
        found = pair(x) if x < 5 else np.full(2, x)
        return (lambda a, b: a * b)(*np.asarray(found))

    assert_agrees(spread, (1.5,), (-1.5,), (6.0,))


def test_the_flags_of_an_array_need_no_dynamic_site():
    def cautious(x):
        return np.sum(x) * (x.itemsize if not Y[::2].flags.c_contiguous else 1)

    slope = gradient(cautious, backend="numpy")
    assert slope(X).tolist() == [8] * 4 and not slope._runners[0].has_sites


def test_many_permutations_of_indices_are_made_as_written():
    def cubes(x):
        return sum(x[p[0]] * x[p[1]] ** 2 for p in itertools.permutations(range(5)))

    slope = gradient(cubes, backend="numpy")
    assert slope(np.ones(5)).tolist() == [72] * 5 and "permutations(" in slope.source()


def test_a_package_designs_its_filter_as_written():
    slope = gradient(lambda x: np.sum(signal.decimate(x, 2)), backend="numpy")
    np.testing.assert_allclose(slope(np.ones(64)), signal.decimate(np.eye(64), 2).sum(1))
    assert steps_to_translate(slope) < 2000


@np.random.bit_generator.ISeedSequence.register
class Seed:
    generator = np.random.default_rng  # Cython's, and bound like a function of Python's

    def generate_state(self, count, dtype):
        return np.arange(count, dtype=dtype)


def test_a_compiled_function_in_a_class_gets_the_instance():
    slope = derivative(lambda x: x * Seed().generator().random(), backend="numpy")
    assert slope(2.0) == Seed().generator().random()


def test_a_null_space_has_a_slope_only_as_a_line():
    assert_agrees(lambda x: linalg.null_space(np.array([x[:3], Y[:3]])), (X,))
    with pytest.raises(DifferentiationError, match="several dimensions is arbitrary"):
        gradient(lambda x: linalg.null_space(np.array([x, Y]))[0, 0], backend="numpy")(X)
