"""Roots, by the implicit function theorem: at f(x, p) = 0, f_x dx + f_p dp = 0.

A root does not depend on where the search began. If the search fails, the derivative is NaN.
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from scipy import optimize

from adtransform.primitives.base import Num, Rule, composite, constant
from adtransform.primitives.solvers import (
    UNKNOWN_JUMP,
    Callback,
    Result,
    closed,
    crossing_slopes,
    guide,
    jacobian_of,
    lent,
    outside,
    refuse_if,
    root_slopes,
    solved,
    switches_of,
    tangent_rule,
    tied,
)
from adtransform.primitives.steering import stop_gradient
from adtransform.runtime.roots import (
    exact_root,
    fsolve_root,
    is_at_a_jump,
    scalar_root,
    vector_root,
)

_AT_A_JUMP = (
    "this solver stopped at a jump of its function, where no derivative is known",
    "Make the function continuous there, or use a solver for one unknown, such as brentq.",
)


def _scalar_solution(f: Callback, p: Num, x: Num, is_found: bool, window: Any) -> Num:
    """`x`, where f(x, p) changes sign somewhere in the window."""
    return x


@tangent_rule(_scalar_solution)
def _scalar_tangent(
    f: Callback, p: Num, d_p: Num, x: Num, is_found: bool, window: Any
) -> tuple[Num, Num]:
    held, watch, no_key = stop_gradient(p), None, np.zeros(3, int)
    switches = switches_of(f, 0.0, held, along=(0,), moving=(0, 1))
    if switches is not None:
        record, level = switches
        watch = (
            lent(lambda log, t: record(log, t, held), None, 0.0),
            lent(lambda key, t: crossing_slopes(level, key, held, t), no_key, 0.0),
        )
    if not is_found:
        slopes = p * np.nan
    else:
        residual = lent(lambda t: f(t, held), 0.0)
        exact, key, is_unknown = outside(
            exact_root, residual, watch, x, *window, like=(0.0, no_key, True)
        )
        if switches is not None:
            refuse_if(is_unknown, UNKNOWN_JUMP)
        if switches is not None and len(key):
            slopes = crossing_slopes(level, key, p, exact)
        else:
            slopes = root_slopes(f, p, exact)
    return _scalar_solution(f, p, x, is_found, window), slopes @ d_p


def _vector_solution(f: Callback, p: Num, x: Num, is_found: bool) -> Num:
    """`x`, which is a root of f(x, p)."""
    return x


@tangent_rule(_vector_solution)
def _vector_tangent(f: Callback, p: Num, d_p: Num, x: Num, is_found: bool) -> tuple[Num, Num]:
    held = stop_gradient(p)
    switches = switches_of(f, x, held, along=(0,), moving=(0, 1))
    if not is_found:
        slopes = np.outer(x, p) * np.nan
    else:
        if switches is not None:
            step = solved(jacobian_of(f)(x, held), f(x.copy(), held))
            residuals = lent(lambda point: f(point, held), x)
            record = lent(lambda log, point: switches[0](log, point, held), None, x)
            (jumps,) = outside(is_at_a_jump, residuals, record, x, step, like=(True,))
            refuse_if(jumps, _AT_A_JUMP)
        slopes = root_slopes(f, p, x)
    return _vector_solution(f, p, x, is_found), slopes @ d_p


def _least_squares(f: Callback, p: Num, x: Num, is_found: bool) -> Num:
    """`x`, at which the sum of the squares of f(x, p) is stationary.

    With the residuals as unknowns too, the slopes' condition number is not squared.
    """

    def conditions(both: Num, q: Num) -> Num:
        point, residuals = both[: len(x)], both[len(x) :]
        return np.concatenate(
            [f(point.copy(), q) - residuals, residuals @ jacobian_of(f)(point, q)]
        )

    both = np.concatenate([x, f(x.copy(), stop_gradient(p))])
    return _vector_solution(conditions, p, both, is_found)[: len(x)]


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def _refuse_slopes_from_function(*options: Any) -> None:
    for option in options:
        if option is not None and not callable(option) and constant(option):
            raise NotImplementedError("a function that also returns its slope has no rule here")


def _scalar_root(solver: Any, function: Callback, args: Any, *start: Any, **options: Any) -> Any:
    extra = as_tuple(args)
    _refuse_slopes_from_function(options.get("fprime"), options.get("fprime2"))
    if np.iscomplexobj(options.get("x0", 0.0)) or np.iscomplexobj(options.get("x1", 0.0)):
        raise NotImplementedError("the root must be real")
    (f,), p = closed((lambda x: float(_real(function(x, *extra))), 0.0))
    given = {
        name: guide(value, extra, 0.0) if name in ("fprime", "fprime2") else stop_gradient(value)
        for name, value in options.items()
    }
    residual = lent(lambda x: f(x, None), 0.0)
    x, low, high, is_found, report = outside(
        scalar_root, solver, residual, *stop_gradient(start), **given,
        like=(0.0, 0.0, 0.0, True, None),
    )  # fmt: skip
    x = float(_scalar_solution(f, p, x, is_found, (low, high)))
    return Result(tied(report, p), root=x, converged=is_found)


def _real(residual: Num) -> Num:
    if np.iscomplexobj(residual):
        raise NotImplementedError("the function whose root is sought must be real")
    return residual


def _plain_root(*args: Any, full_output: bool = False, **options: Any) -> Any:
    found = _scalar_root(*args, full_output=True, **options)
    return (found.root, found) if constant(full_output) else found.root


def names_after(solver: Any, last: str) -> tuple[str, ...]:
    """The options that a solver also takes by position."""
    names = tuple(inspect.signature(solver).parameters)
    return names[names.index(last) + 1 :]


_NEWTON_OPTIONS = names_after(optimize.newton, "args")
_ROOT_SCALAR_OPTIONS = names_after(optimize.root_scalar, "args")
_FSOLVE_OPTIONS = names_after(optimize.fsolve, "full_output")


def _bracketing(solver: Any) -> None:
    names = names_after(solver, "args")

    def rule(f: Callback, a: Num, b: Num, args: Any = (), *more: Any, **options: Any) -> Any:
        return _plain_root(solver, f, args, a, b, **dict(zip(names, more)), **options)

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
    func: Callback, x0: Num, fprime: Any = None, args: Any = (), *more: Any, **options: Any
) -> Any:
    if np.ndim(x0) or np.iscomplexobj(x0):
        raise NotImplementedError("newton has a rule for one real number")
    given = {"fprime": fprime, **dict(zip(_NEWTON_OPTIONS, more)), **options}
    return _plain_root(optimize.newton, func, tuple(args), x0, **given)


@composite(
    optimize.root_scalar,
    samples=[lambda s: optimize.root_scalar(lambda x, c: x**3 - c, s, bracket=[0, 1]).root],
)
def _root_scalar(f: Callback, args: Any = (), *more: Any, **options: Any) -> Any:
    given = {**dict(zip(_ROOT_SCALAR_OPTIONS, more)), **options}
    return _scalar_root(optimize.root_scalar, f, args, **given)


def _system(function: Callback, x0: Num, args: Any) -> tuple[Callback, Num, Num, Any]:
    """The residuals as a function of p, then p, the start, and the function for the solver."""
    start = stop_gradient(np.ravel(_real(x0)).astype(float))

    def residuals(x: Num) -> Num:
        return np.ravel(np.asarray(_real(function(x.reshape(start.shape), *args)), float))

    (f,), p = closed((residuals, start))
    return f, p, start, lent(lambda x: f(x, None), start)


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
    _refuse_slopes_from_function(jac)
    f, p, start, residuals = _system(fun, x0, as_tuple(args))
    slopes = guide(jac, as_tuple(args), start)
    tol, options = stop_gradient((tol, options))
    x, success, report = outside(
        vector_root, residuals, start, (), method, slopes, tol, None, options, like=(p, True, None)
    )
    x = (_least_squares if constant(method).lower() == "lm" else _vector_solution)(f, p, x, success)
    return Result(tied(report, p), x=x, success=success, fun=f(x.copy(), p))


@composite(
    optimize.fsolve,
    samples=[lambda u, s: optimize.fsolve(lambda x, c: x + c * np.sin(x) - u, u, s, xtol=1e-11)],
)
def _fsolve(
    func: Callback, x0: Num, args: Any = (), fprime: Any = None, full_output: int = 0,
    *more: Any, **options: Any,
) -> Any:  # fmt: skip
    f, p, start, residuals = _system(func, x0, as_tuple(args))
    given = {
        "fprime": guide(fprime, as_tuple(args), start),
        "full_output": full_output,
        **stop_gradient({**dict(zip(_FSOLVE_OPTIONS, more)), **options}),
    }
    x, status, message, report = outside(
        fsolve_root, residuals, start, **given, like=(p, 0, "", None)
    )
    x = _vector_solution(f, p, x, status == 1)
    return (x, tied(report, p), status, message) if constant(full_output) else x
