"""Roots, by the implicit function theorem: at f(x, p) = 0, f_x dx + f_p dp = 0.

A root does not depend on where the search began. If the search fails, the derivative is NaN.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize

from adtransform.primitives.base import Num, Rule, composite
from adtransform.primitives.solvers import (
    Callback,
    Result,
    closed,
    jacobian_of,
    lent,
    outside,
    tangent_rule,
    tied,
)
from adtransform.primitives.steering import stop_gradient


def scalar_root(solver: Any, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    found = solver(*args, **kwargs)
    report = found[1] if isinstance(found, tuple) else found
    return float(report.root), bool(report.converged), report


def vector_root(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    from scipy.optimize import root

    report = root(*args, **kwargs)
    return np.ravel(report.x), bool(report.success), report


def fsolve_root(*args: Any, full_output: bool, **kwargs: Any) -> tuple[Any, ...]:
    import warnings

    from scipy.optimize import fsolve

    x, report, status, message = fsolve(*args, full_output=True, **kwargs)
    if status != 1 and not full_output:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return x, status, message, report


def _root(f: Callback, p: Num, x: Num, is_found: bool) -> Num:
    """`x`, which is a root of f(x, p)."""
    return x


@tangent_rule(_root)
def _implicit(f: Callback, p: Num, d_p: Num, x: Num, is_found: bool) -> tuple[Num, Num]:
    x = _root(f, p, x, is_found)
    in_x, in_p = jacobian_of(f, (0, 1))(x, p)
    if not is_found:
        slopes = in_p * np.nan
    elif np.ndim(x):
        slopes = np.linalg.solve(in_x, in_p)
    else:
        slopes = in_p / in_x
    return x, -(slopes @ d_p)


def _as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def _guide(function: Any, args: Any, example: Num) -> Any:
    """A derivative that the user gave the solver. It only guides the search."""
    if function is True:
        raise NotImplementedError("a function that also returns its slope has no rule here")
    if not callable(function):
        return function
    (slope,), p = closed((lambda x: np.asarray(function(x, *args), float)[()], example))
    held = stop_gradient(p)
    return lent(lambda x: slope(x, held), example)


def _scalar_root(solver: Any, function: Callback, args: Any, *start: Any, **options: Any) -> Any:
    extra = _as_tuple(args)
    (f,), p = closed((lambda x: float(function(x, *extra)), 0.0))
    held = stop_gradient(p)
    given = {
        name: _guide(value, extra, 0.0) if name in ("fprime", "fprime2") else stop_gradient(value)
        for name, value in options.items()
    }
    residual = lent(lambda x: f(x, held), 0.0)
    x, is_found, report = outside(
        scalar_root, solver, residual, *stop_gradient(start), **given, like=(0.0, True, None)
    )
    x = float(_root(f, p, x, is_found))
    return Result(tied(report, p), root=x, converged=is_found)


def _bracketing(solver: Any) -> None:
    def rule(
        f: Callback, a: Num, b: Num, args: Any = (), *, full_output: bool = False, **options: Any
    ) -> Any:
        found = _scalar_root(solver, f, args, a, b, full_output=True, **options)
        return (found.root, found) if full_output else found.root

    samples: list[Rule] = [lambda s: solver(lambda x: np.cos(x) - s * x, 0, 2, xtol=1e-15)]
    rule.__name__ = solver.__name__
    composite(solver, samples=samples)(rule)


for _solver in ("bisect", "brenth", "brentq", "ridder", "toms748"):
    _bracketing(getattr(optimize, _solver))


@composite(
    optimize.newton,
    samples=[lambda s, r: optimize.newton(lambda x: x**3 - r, s, lambda x: 3 * x * x, tol=1e-14)],
)
def _newton(
    func: Callback, x0: Num, fprime: Any = None, args: Any = (), *,
    full_output: bool = False, **options: Any,
) -> Any:  # fmt: skip
    if np.ndim(x0) or np.iscomplexobj(x0):
        raise NotImplementedError("newton has a rule for one real number")
    found = _scalar_root(
        optimize.newton, func, args, x0, fprime=fprime, full_output=True, **options
    )
    return (found.root, found) if full_output else found.root


@composite(
    optimize.root_scalar,
    samples=[lambda s: optimize.root_scalar(lambda x, c: x**3 - c, s, bracket=[0, 1]).root],
)
def _root_scalar(f: Callback, args: Any = (), method: Any = None, **options: Any) -> Any:
    return _scalar_root(optimize.root_scalar, f, args, method=method, **options)


def _system(function: Callback, x0: Num, args: Any) -> tuple[Callback, Num, Num, Any]:
    """The residuals as a function of p, then p, the start, and the function for the solver."""
    start = stop_gradient(np.ravel(x0).astype(float))
    (f,), p = closed((lambda x: np.ravel(np.asarray(function(x, *args), float)), start))
    held = stop_gradient(p)
    return f, p, start, lent(lambda x: f(x, held), start)


@composite(
    optimize.root,
    samples=[lambda u, a: optimize.root(lambda x: a @ x + x**3 - u, u, tol=1e-11).x],
)
def _vector_root(
    fun: Callback, x0: Num, args: Any = (), method: str = "hybr", jac: Any = None,
    tol: Num = None, callback: None = None, options: Any = None,
) -> Result:  # fmt: skip
    if callback is not None or np.ndim(x0) > 1:
        raise NotImplementedError("root has a rule for a vector, and without a callback")
    f, p, start, residuals = _system(fun, x0, _as_tuple(args))
    slopes = _guide(jac, _as_tuple(args), start)
    x, success, report = outside(
        vector_root, residuals, start, (), method, slopes, tol, None, options, like=(p, True, None)
    )
    x = _root(f, p, x, success)
    return Result(tied(report, p), x=x, success=success, fun=f(x, p))


@composite(
    optimize.fsolve,
    samples=[lambda u, s: optimize.fsolve(lambda x, c: x + c * np.sin(x) - u, u, s, xtol=1e-11)],
)
def _fsolve(
    func: Callback, x0: Num, args: Any = (), fprime: Any = None, full_output: int = 0,
    **options: Any,
) -> Any:  # fmt: skip
    f, p, start, residuals = _system(func, x0, _as_tuple(args))
    given = {
        "fprime": _guide(fprime, _as_tuple(args), start),
        "full_output": full_output,
        **options,
    }
    x, status, message, report = outside(
        fsolve_root, residuals, start, **given, like=(p, 0, "", None)
    )
    x = _root(f, p, x, status == 1)
    return (x, tied(report, p), status, message) if full_output else x
