"""Minima. Each entry is held by a bound or has no slope, and those equations are differentiated.

The derivative is that of the exact minimum next to the solver's point. Without one it is refused.
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from scipy import linalg, optimize

from adtransform.library.scipy.optimize.roots import as_tuple, names_after
from adtransform.primitives.base import Function, Linearity, Num, composite, constant
from adtransform.primitives.solvers import (
    Callback,
    Result,
    closed,
    guide,
    jacobian_of,
    lent,
    outside,
    refuse_if,
    root_slopes,
    tangent_rule,
    tied,
)
from adtransform.primitives.steering import stop_gradient
from adtransform.runtime.minima import (
    curve_start,
    exact_minimum,
    fitted_curve,
    optimum,
    scalar_optimum,
)

_NO_MINIMUM = (
    "this solver did not stop at a smooth and isolated minimum, so no derivative is known",
    "It may not have converged, or have stopped at a kink, at a saddle or in a flat valley. "
    "Tighten its tolerances, or make the minimum smooth and unique.",
)
_EVERYWHERE = (-np.inf, np.inf)


def _minimum(f: Callback, box: Callback, p: Num, x: Num, start: Num, success: bool) -> Num:
    """`x`, at which f(x, p) is least between the two rows of box(p)."""
    return x


@tangent_rule(_minimum)
def _minimum_tangent(
    f: Callback, box: Callback, p: Num, d_p: Num, x: Num, start: Num, success: bool
) -> tuple[Num, Num]:
    held, gradient = stop_gradient(p), jacobian_of(f)
    limits = box(held)
    exact, sides, exists = outside(
        exact_minimum,
        lent(lambda point: gradient(point, held), x),
        lent(lambda point: jacobian_of(gradient)(point, held), x),
        x, start, limits[0], limits[1], success,
        like=(x, np.zeros(3, int), True),
    )  # fmt: skip
    refuse_if(not exists, _NO_MINIMUM)

    def conditions(point: Num, q: Num) -> Num:
        ends = box(q)
        bound = np.where(sides < 0, ends[0], np.where(sides > 0, ends[1], 0.0))
        return np.where(sides == 0, gradient(point, q), point - bound)

    return _minimum(f, box, p, x, start, success), root_slopes(conditions, p, exact) @ d_p


def _real(value: Num) -> Num:
    if np.iscomplexobj(value):
        raise NotImplementedError("a minimum has a derivative only in real numbers")
    return np.asarray(value, float)


def _number(value: Num) -> Num:
    return _real(value).reshape(())[()]


def _start(x0: Num) -> Num:
    if np.ndim(x0) > 1:
        raise ValueError("'x0' must only have one dimension.")
    return stop_gradient(np.ravel(_real(x0)).copy())


def _ends(bounds: Any) -> Any:
    return (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds


def _box(ends: Any, like: Num) -> Num:
    return np.stack([np.zeros_like(like) + np.asarray(end) for end in (ends[0], ends[1])])


def _ends_of_pairs(bounds: Any) -> Any:
    if bounds is None:
        return _EVERYWHERE
    if isinstance(bounds, optimize.Bounds | np.ndarray):
        return bounds.T if isinstance(bounds, np.ndarray) else _ends(bounds)
    lows = [-np.inf if pair[0] is None else float(pair[0]) for pair in bounds]
    return lows, [np.inf if pair[1] is None else float(pair[1]) for pair in bounds]


def _refuse_callback(callback: Any) -> None:
    if callback is not None:
        raise NotImplementedError("a minimiser has no rule with a callback")


@composite(
    optimize.minimize,
    samples=[lambda s: optimize.minimize(lambda x: x @ x - x[0], [s], bounds=[(s, None)]).x],
)
def _minimize(
    fun: Callback, x0: Num, args: Any = (), method: Any = None, jac: Any = None, hess: Any = None,
    hessp: Any = None, bounds: Any = None, constraints: Any = (), tol: Num = None,
    callback: None = None, options: Any = None,
) -> Result:  # fmt: skip
    _refuse_callback(callback)
    is_free = constraints is None or (isinstance(constraints, tuple | list) and not constraints)
    if not is_free or callable(method):
        raise NotImplementedError("minimize has a rule for SciPy's methods, without constraints")
    extra, start = as_tuple(args), _start(x0)
    limits = _box(_ends_of_pairs(bounds), start)
    is_paired = jac is not None and not callable(jac) and constant(jac) is True
    if jac is not None and not callable(jac) and jac == "cs":
        raise NotImplementedError("complex steps are not supported")

    def objective(x: Num) -> Num:
        value = fun(x.reshape(start.shape), *extra)  # so that it can be unpacked
        return _number(value[0] if is_paired else value)

    (f, box), p = closed(
        (objective, start), (lambda: _box(_EVERYWHERE, start) if bounds is None else limits,)
    )
    x, success, report = outside(
        optimum,
        optimize.minimize,
        guide(fun, extra, start) if is_paired else lent(lambda x: f(x, None), start),
        start, (), method,
        guide(jac, extra, start), guide(hess, extra, start), guide(hessp, extra, start, start),
        **stop_gradient({"bounds": bounds, "tol": tol, "options": options}),
        like=(p, True, None),
    )  # fmt: skip
    x = _minimum(f, box, p, x, start, success)
    return Result(tied(report, p), x=x, success=success, fun=f(x.copy(), p))


@composite(
    optimize.minimize_scalar,
    samples=[lambda s: optimize.minimize_scalar(lambda x: x * x - s**3 * x).fun],
)
def _minimize_scalar(
    fun: Callback, bracket: Any = None, bounds: Any = None, args: Any = (), method: Any = None,
    tol: Num = None, options: Any = None,
) -> Result:  # fmt: skip
    extra, like = as_tuple(args), np.zeros(1)
    if callable(method):
        raise NotImplementedError("minimize_scalar has a rule for SciPy's methods")

    def objective(x: Num) -> Num:
        value = fun(x[0], *extra)
        if np.ndim(value):
            raise NotImplementedError("the function must return a number")
        return _number(value)

    (f, box), p = closed(
        (objective, like), (lambda: _box(_EVERYWHERE if bounds is None else bounds, like),)
    )
    given = {"bracket": bracket, "bounds": bounds, "tol": tol, "options": options}
    x, start, success, report = outside(
        scalar_optimum, lent(lambda x: f(np.full(1, x), None), 0.0),
        method=method, **stop_gradient(given), like=(like, like, True, None),
    )  # fmt: skip
    x = _minimum(f, box, p, x, start, success)
    return Result(tied(report, p), x=x[0], success=success, fun=f(x, p))


def _cost(residuals: Num, loss: Any = "linear", f_scale: Num = 1.0, **others: Any) -> Num:
    if callable(loss):
        raise NotImplementedError("only SciPy's own losses are supported")
    if constant(loss) == "linear":
        return 0.5 * np.sum(residuals * residuals)
    z = np.square(residuals / f_scale)
    if loss == "huber":
        terms = np.where(z <= 1.0, z, 2.0 * np.sqrt(np.where(z <= 1.0, 1.0, z)) - 1.0)
    elif loss == "soft_l1":
        terms = 2.0 * z / (np.sqrt(1.0 + z) + 1.0)
    elif loss in ("cauchy", "arctan"):
        terms = np.log1p(z) if loss == "cauchy" else np.arctan(z)
    else:
        raise ValueError("`loss` must be one of SciPy's losses or a callable.")
    return 0.5 * f_scale * f_scale * np.sum(terms)


def _refuse_for_a_fit(jac: Any, callback: Any = None, workers: Any = None, **others: Any) -> None:
    _refuse_callback(callback)
    if workers is not None or (jac is not None and not callable(jac) and constant(jac) == "cs"):
        raise NotImplementedError("workers and complex steps are not supported")


_LEAST_SQUARES_OPTIONS = names_after(optimize.least_squares, "bounds")


@composite(
    optimize.least_squares,
    samples=[
        lambda s: (
            optimize.least_squares(
                lambda x: x**3 - s, 1.0, lambda x: np.diag(3 * x * x), gtol=1e-15, xtol=1e-15
            ).x
        )
    ],
)
def _least_squares(
    fun: Callback, x0: Num, jac: Any = "2-point", bounds: Any = _EVERYWHERE, *more: Any,
    args: Any = (), kwargs: Any = None, **options: Any,
) -> Result:  # fmt: skip
    given = {**dict(zip(_LEAST_SQUARES_OPTIONS, more)), **options}
    if "args" in given:
        raise NotImplementedError("pass args by name")
    _refuse_for_a_fit(jac, **given)
    start, named = _start(x0), {} if kwargs is None else kwargs

    def residuals(x: Num) -> Num:
        return np.atleast_1d(_real(fun(x.reshape(start.shape), *args, **named)))

    (r, f, box), p = closed(
        (residuals, start),
        (lambda x: _cost(residuals(x), **given), start),
        (lambda: _box(_ends(bounds), start),),
    )
    slopes = guide((lambda x: jac(x, *args, **named)) if callable(jac) else jac, (), start)
    x, success, report = outside(
        optimum, optimize.least_squares, lent(lambda x: r(x, None), start), start, slopes,
        stop_gradient(bounds), **stop_gradient(given), like=(p, True, None),
    )  # fmt: skip
    x = _minimum(f, box, p, x, start, success)
    return Result(tied(report, p), x=x, success=success, fun=r(x.copy(), p), cost=f(x.copy(), p))


def _parameter_count(f: Callback) -> int:
    kinds = [parameter.kind for parameter in inspect.signature(f).parameters.values()]
    count = sum([kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds]) - 1
    if count < 1:
        raise ValueError("Unable to determine number of fit parameters.")
    return count


def _whitened(residuals: Num, sigma: Num) -> Num:
    if sigma is None:
        return residuals
    if np.ndim(sigma) < 2:
        return residuals / np.asarray(sigma)
    return linalg.solve_triangular(linalg.cholesky(sigma, lower=True), residuals, lower=True)


@composite(
    optimize.curve_fit,
    samples=[
        lambda s: optimize.curve_fit(
            lambda t, c: c * t, [1, 2], [s, s**3], [1], jac=lambda t, c: t[:, None]
        )[0]
    ],
)
def _curve_fit(
    f: Callback, xdata: Any, ydata: Num, p0: Num = None, sigma: Num = None,
    absolute_sigma: bool = False, check_finite: bool | None = None, bounds: Any = _EVERYWHERE,
    method: Any = None, jac: Any = None, *, full_output: bool = False, nan_policy: None = None,
    **options: Any,
) -> Any:  # fmt: skip
    _refuse_for_a_fit(jac, **options)
    if nan_policy is not None:
        raise NotImplementedError("nan_policy is not supported")
    ends, values = _ends(bounds), _real(ydata)
    if isinstance(xdata, list | tuple | np.ndarray):
        xdata = _real(xdata)
        if (check_finite is None or check_finite) and not np.all(np.isfinite(xdata)):
            raise ValueError("array must not contain infs or NaNs")
    count = constant(_parameter_count(f) if p0 is None else np.size(p0))
    if p0 is None:
        (p0,) = outside(curve_start, count, *stop_gradient(ends), like=(np.zeros(count),))
    start, places = _start(p0), tuple(range(count))

    def curve(x: Num) -> Num:
        return _real(f(xdata, *[x[k] for k in places]))

    (model, cost, box), p = closed(
        (curve, start),
        (lambda x: _cost(_whitened(curve(x) - values, sigma), **options), start),
        (lambda: _box(ends, start),),
    )
    slopes = (lambda x: jac(xdata, *[x[k] for k in places])) if callable(jac) else jac
    given = {"sigma": sigma, "absolute_sigma": absolute_sigma, "bounds": bounds, **options}
    x, covariance, rest = outside(
        fitted_curve, lent(lambda x: model(x, None), start), stop_gradient(values), start,
        check_finite=check_finite, method=method, jac=guide(slopes, (), start),
        full_output=full_output, **stop_gradient(given), like=(p, None, None),
    )  # fmt: skip
    found = _minimum(cost, box, p, x, start, True), tied(covariance, p)
    return (*found, tied(rest[0], p), rest[1], rest[2]) if constant(full_output) else found


def nnls_support(a: Any, b: Any, maxiter: int | None) -> Any:
    from scipy import optimize

    return optimize.nnls(a, b, maxiter=maxiter)[0] > 0


_support = Function(
    nnls_support,
    shape=lambda a, b, maxiter: a[1:],
    dtype=lambda a, b, maxiter: bool,
    linearity=Linearity.FLAT,
    raises=True,
)


@composite(optimize.nnls, samples=[lambda a, u: optimize.nnls(a, u)])
def _nnls(A: Num, b: Num, *, maxiter: int | None = None) -> tuple[Num, Num]:
    a, b = _real(A), _real(b)
    if a.ndim != 2 or b.ndim != 1:
        raise NotImplementedError("nnls has a rule for a matrix and a vector")
    is_used = _support(a, b, maxiter=constant(maxiter))
    x = np.zeros(a.shape[1])
    if np.any(is_used):
        columns = a[:, is_used]
        scales = stop_gradient(np.max(np.abs(columns), axis=0))  # or a small one would be cut off
        x[is_used] = np.linalg.lstsq(columns / scales, b, 0.0)[0] / scales
    return x, float(np.linalg.norm(a @ x - b))
