"""Sparse derivatives of the examples' functions, each beside what it would replace.

The pairs are as in integrations.py.
"""

import functools
import pathlib
import runpy

import numpy as np
from scipy import sparse
from scipy.integrate import solve_ivp

from adtransform import hessian, jacobian, value_and_gradient
from benchmarks.integrations import warm
from benchmarks.measuring import timed

rng = np.random.default_rng(0)


def example(name):
    return runpy.run_path(str(pathlib.Path(__file__).parents[1] / "examples" / f"{name}.py"))


def beside_casadi(transform, function, x, *data):
    """CasADi traces the function, and is called through a buffer with no conversions."""
    import casadi

    casadi.GlobalOptions.setNumpyMode(-1)
    symbols, traced = casadi.SX.sym("x", len(x)), np.empty(len(x), object)
    for k, symbol in enumerate(casadi.vertsplit(symbols)):
        traced[k] = symbol
    result = function(traced, *data)
    if transform is hessian:
        matrix = casadi.hessian(result, symbols)[0]
    else:
        matrix = casadi.jacobian(casadi.vertcat(*result), symbols)
    theirs, values = casadi.Function("matrix", [symbols], [matrix]), np.empty(matrix.nnz())
    buffer, run = theirs.buffer()
    buffer.set_arg(0, memoryview(x))
    buffer.set_res(0, memoryview(values))
    ours = functools.partial(transform(function, sparse=True), x, *data)
    times = warm(ours, run)
    expected = sparse.coo_array((values, matrix.sparsity().get_triplet()), matrix.shape)
    assert abs(ours() - expected).max() <= 1e-9 * abs(values).max()
    return times


def collocation(transform, name):
    def pair():
        z, data = 1 + rng.random(3 * 3000 + 1), (rng.random(2 * 3000 + 2), 1.0)
        function = example("swing_up")[name]
        return beside_casadi(transform, function, z, *data * (transform is hessian))

    return "CasADi", "casadi", pair


def brusselator(t, y):
    cells = y.reshape(-1, 2)
    u, v = cells.T
    spread = np.diff(cells, 2, axis=0, prepend=[[1.0, 3.0]], append=[[1.0, 3.0]])
    change = np.stack([1 + u * u * v - 4 * u, 3 * u - u * u * v], axis=1)
    return (change + 0.02 * (len(u) + 1) ** 2 * spread).ravel()


def robertson(t, y):
    cells = y.reshape(-1, 3)
    a, b, c = cells.T
    slow, middling, fast = 0.04 * a, 1e4 * b * c, 3e7 * b * b
    spread = np.diff(cells, 2, axis=0, prepend=cells[:1], append=cells[-1:])
    return (
        np.stack([middling - slow, slow - middling - fast, fast], axis=1) + 100 * spread
    ).ravel()


def stiff(rate, others, end, **tolerances):
    """One whole solve on a line of cells. Ours includes finding the pattern; SciPy is given it."""

    def pair():
        wave = 1 + np.sin(np.linspace(0, 2 * np.pi, -(-100_000 // (1 + len(others))))) / 2
        start, ends = np.stack(np.broadcast_arrays(wave, *others), axis=1).ravel(), []
        pattern = jacobian(lambda y: rate(0.0, y)).sparsity(start)

        def solve(**options):
            ends.append(solve_ivp(rate, (0, end), start, "BDF", [end], **tolerances, **options).y)

        ours, _ = timed(lambda: solve(jac=jacobian(rate, wrt=1, sparse=True)))
        theirs, _ = timed(lambda: solve(jac_sparsity=pattern))
        np.testing.assert_allclose(*ends, rtol=1e-3)
        return ours, theirs

    return "With `jac_sparsity`", "scipy", pair


def topology():
    names = example("topology_optimisation")
    function, args = names["compliance"], (0.2 + 0.6 * rng.random(5000), *names["beam"](100, 50))
    both = value_and_gradient(function)
    return warm(lambda: both(*args), lambda: function(*args))


PAIRS = {
    "Jacobian of a collocation, 9,001 inputs": collocation(jacobian, "defects"),
    "Hessian of its Lagrangian": collocation(hessian, "lagrangian"),
    "BDF on a Brusselator of 100,000 states": stiff(brusselator, [3.0], 10, rtol=1e-5),
    "BDF on Robertson's reactions, 100,002 states": stiff(robertson, [0.0, 0.0], 1e4, atol=1e-8),
    "Gradient through `spsolve`, 100 by 50 elements": ("The function", "scipy", topology),
}
