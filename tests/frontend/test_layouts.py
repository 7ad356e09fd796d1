"""Stacked Jacobians, and the derivative of order 0."""

import pickle
import runpy
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize

import adtransform as ad
from adtransform import DifferentiationError, cli

TIMES = np.array([0.5, 2.0])
BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]


def decay(t, a, k):
    return a * np.exp(-k * t)


def slopes_of_decay(t, a, k):
    return np.column_stack([np.exp(-k * t), -a * t * np.exp(-k * t)])


@pytest.mark.parametrize("backend", BACKENDS)
def test_curve_fit_with_as_many_points_as_parameters(backend):
    slopes = ad.jacobian(decay, wrt=(1, 2), stacked=True, backend=backend)
    np.testing.assert_allclose(slopes(TIMES, 2.0, 0.3), slopes_of_decay(TIMES, 2.0, 0.3))
    assert type(ad.jacobian(decay, wrt=(1, 2), backend=backend)(TIMES, 2.0, 0.3)) is tuple
    data, errors = decay(TIMES, 2.0, 0.3), {"sigma": np.ones(2), "absolute_sigma": True}
    found, covariance = optimize.curve_fit(decay, TIMES, data, [1, 1], jac=slopes, **errors)
    exact = slopes_of_decay(TIMES, 2.0, 0.3)
    np.testing.assert_allclose(found, [2.0, 0.3])
    np.testing.assert_allclose(covariance, np.linalg.inv(exact.T @ exact), rtol=1e-5)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_rows_and_columns_follow_the_containers(mode):
    def model(p, s):
        return p["m"] * s, p["m"][0, 1] + 2 * p["b"]

    p = {"m": np.array([[1.0, 2.0], [3.0, 4.0]]), "name": "x", "b": 1}
    found = ad.jacobian(model, ("s", "p"), stacked=True, mode=mode)(p, 5.0)
    top = np.column_stack([[1, 2, 3, 4], 5 * np.eye(4), np.zeros(4)])
    assert found.tolist() == [*top.tolist(), [0, 0, 1, 0, 0, 2]]


@dataclass
class Peak:
    height: float
    width: float


def test_a_long_list_of_records_goes_item_by_item():
    peaks = [Peak(1.0 + k, 0.5 * k) for k in range(40)]
    found = ad.jacobian(lambda ps: sum(p.height * p.width for p in ps), stacked=True)(peaks)
    assert found.tolist() == [[x for p in peaks for x in (p.width, p.height)]]


def test_a_count_has_no_column():
    with pytest.raises(DifferentiationError, match="no column for an integer"):
        ad.jacobian(lambda n, x: x[n], wrt=(0, 1), stacked=True)(1, TIMES)


def test_stacking_survives_pickles_and_nesting():
    slopes = pickle.loads(pickle.dumps(ad.jacobian(decay, wrt=(1, 2), stacked=True)))
    np.testing.assert_allclose(slopes(TIMES, 2.0, 0.3), slopes_of_decay(TIMES, 2.0, 0.3))
    inner = ad.derivative(lambda a: ad.jacobian(decay, wrt=(1, 2), stacked=True)(TIMES, a, 0.0))
    assert inner(2.0).tolist() == [[0, -0.5], [0, -2]]


def test_stacking_from_the_command_line(tmp_path, capsys):
    source, built = tmp_path / "stacked_model.py", tmp_path / "built.py"
    source.write_text("def line(t, a, b):\n    return a * t + b\n")
    options = [f"{source}:line", "--wrt", "a,b", "--stacked", "--types", "t: float64[:]"]
    assert cli.main(["show", *options, "--kind", "jacobian"]) == 0
    assert "Stacked Jacobian" in capsys.readouterr().out
    assert cli.main(["build", *options, "--kind", "jacobian", "-o", str(built)]) == 0
    assert runpy.run_path(str(built))["line_da_db"](TIMES, 1.0, 2.0).tolist() == [[0.5, 1], [2, 1]]
    assert cli.main(["show", *options, "--kind", "gradient"]) != 0
    assert "--stacked does not apply" in capsys.readouterr().err


def bump(x):
    x[0] += 1
    return x.sum()


@pytest.mark.parametrize("backend", BACKENDS)
def test_order_zero_leaves_its_arguments(backend):
    x = np.ones(2)
    assert ad.derivative(bump, order=0, backend=backend)(x) == 3
    assert not np.shares_memory(ad.derivative(lambda x: x, order=0, backend=backend)(x), x)
    assert x.tolist() == [1, 1]


def test_order_zero_inside_a_function():
    def outer(x):
        return ad.derivative(bump, order=0)(x) * x[0]

    assert ad.gradient(outer)(np.ones(2)).tolist() == [4, 1]


def test_a_batch_of_a_plain_function_leaves_its_arguments():
    x, shared = np.ones((3, 2), int), np.zeros(2)
    found = ad.batch(bump)(x)
    assert found.tolist() == [3, 3, 3] and found.dtype == int
    assert ad.batch(lambda row, s: row[0] * bump(s), (0, None))(x, shared).tolist() == [1, 1, 1]
    assert np.all(x == 1) and not shared.any()
