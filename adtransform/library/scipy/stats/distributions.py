"""The methods of SciPy's distributions: arguments, location and scale, and the support."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from scipy import stats

from adtransform.library.scipy.stats import truncated as truncated
from adtransform.library.scipy.stats.families import CONTINUOUS, DISCRETE
from adtransform.primitives import arrays
from adtransform.primitives.base import Num, Rule, composite, is_constant

# What each method gives below the support, and above it.
_OUTSIDE = {
    "pdf": (0.0, 0.0),
    "logpdf": (-np.inf, -np.inf),
    "cdf": (0.0, 1.0),
    "logcdf": (-np.inf, 0.0),
    "sf": (1.0, 0.0),
    "logsf": (0.0, -np.inf),
}
_CUMULATIVE = ("cdf", "logcdf", "sf", "logsf")
_METHODS = (*_OUTSIDE, "ppf", "isf")
_Frozen: Any = type(stats.norm())
_Truncated: Any = type(stats.truncnorm)
_FAMILIES = {type(getattr(stats, name)): family for name, family in (CONTINUOUS | DISCRETE).items()}


@functools.cache
def _field(cls: Any, name: str) -> Any:
    """Being cached, this is evaluated while compiling. None if the distribution is not known."""
    return getattr(_FAMILIES.get(cls), name, None)


def _double(value: Num) -> Num:
    return np.float64(value) if isinstance(value, int | float) else np.asarray(value, np.float64)


def _shape_names(cls: type) -> Any:
    if cls is _Truncated:
        return "a", "b"
    if _field(cls, "shapes") is None:
        raise NotImplementedError(f"no derivative is known for {cls.__name__}")
    return _field(cls, "shapes")


def _parameters(cls: type, args: tuple[Num, ...], kwargs: dict[str, Num], *last: str) -> Any:
    """The shapes, followed by those of loc and scale that are named in `last`."""
    names = (*_shape_names(cls), *last)
    given = {"loc": 0.0, "scale": 1.0, **dict(zip(names, args)), **kwargs}
    is_stray = any([name not in names[len(args) :] for name in kwargs])
    if is_stray or len(args) > len(names) or any([name not in given for name in names]):
        raise TypeError("wrong arguments for this distribution")
    return tuple([_double(given[name]) for name in names])


def _select(condition: Num, if_true: Num, if_false: Num) -> Num:
    chosen: Num = np.where(condition, if_true, if_false)
    return chosen if is_constant(chosen) else chosen[()]


def _checked(value: Num, *positive: Num) -> Num:
    """NaN wherever a parameter is not positive, and so is the derivative."""
    for parameter in positive:
        if not (is_constant(parameter) and parameter > 0):
            value = value * np.where(parameter > 0, 1.0, np.nan)
    return value


def _ends(cls: type) -> tuple[float, ...]:
    """Those of the support that are finite, from left to right."""
    return tuple([end for end in (_field(cls, "low"), _field(cls, "high")) if end is not None])


def _is_flat(cls: type) -> bool:
    """Whether the density vanishes at its left end faster than any power."""
    return bool(_field(cls, "is_open")) and _field(cls, "powers") is None


def _pinned(cls: type, x: Num, shapes: Any) -> Num:
    """`x`, held still at an end where the density is a fractional power of the distance.

    Some derivative is infinite just inside such an end, so those from outside are taken.
    """
    if _field(cls, "powers") is not None:
        for end, power in zip(_ends(cls), _field(cls, "powers")(*shapes)):
            is_fractional = power != np.floor(power)
            if not is_constant(is_fractional) or is_fractional:
                x = _select((x == end) & is_fractional, end, x)
    return x


def _within(cls: type, value: Num, x: Num, below: Num, above: Num) -> Num:
    """`value` on the support. That takes in its ends, and so gives the slopes from inside."""
    low, high = _field(cls, "low"), _field(cls, "high")
    if _field(cls, "is_open"):
        value = _select(x == np.inf, above, value)
    if low is not None:
        value = _select(x <= low if _is_flat(cls) else x < low, below, value)
    return value if high is None else _select(x > high, above, value)


def _standard(cls: type, method: str, x: Num, shapes: Any) -> Num:
    """The formula for a method, at points of the support."""
    if _field(cls, method) is not None:
        return _field(cls, method)(x, *shapes)
    if method == "pdf":
        return np.exp(_field(cls, "logpdf")(x, *shapes))
    own, other = ("cdf", "sf") if method == "logcdf" else ("sf", "cdf")
    probability = _field(cls, own)(x, *shapes)
    return _select(
        probability < 0.5, np.log(probability), np.log1p(-_field(cls, other)(x, *shapes))
    )


def _scaled(cls: type, method: str, x: Num, shapes: Any, scale: Num) -> Num:
    return _per_unit(method, _standard(cls, method, x, shapes), scale)


def _per_unit(method: str, value: Num, scale: Num) -> Num:
    return (
        value / scale if method == "pdf" else value - np.log(scale) if method == "logpdf" else value
    )


def _quantile(cls: type, method: str, q: Num, shapes: Any, loc: Num, scale: Num) -> Num:
    quantile = _field(cls, method)(q, *shapes)
    low, high = _field(cls, "low"), _field(cls, "high")
    at_low, at_high = (0, 1) if method == "ppf" else (1, 0)
    if _is_flat(cls):
        quantile = _select(q == at_low, low, quantile)
    value = quantile * np.where((q >= 0) & (q <= 1), scale, np.nan) + loc
    # An infinite end stays where it is, whatever the parameters.
    value = _select(q == at_low, -np.inf + arrays.hold(loc), value) if low is None else value
    return _select(q == at_high, np.inf + arrays.hold(loc), value) if high is None else value


def _off_the_outside(cls: type, x: Num) -> Num:
    """Points outside the support are moved in. Their values are dropped, but would be NaN."""
    low, high = _field(cls, "low"), _field(cls, "high")
    if low is None:
        return x
    return _select((x < low) | (x > (np.inf if high is None else high)), low + 0.5, x)


def _at_any_points(cls: type, method: str, offset: Num, shapes: Any, scale: Num) -> Num:
    """Also those at an end of the support, outside it, or infinitely far away."""
    below, above = _OUTSIDE[method]
    is_density = method in ("pdf", "logpdf")
    # No derivative of any order may pass through an infinite bound.
    x = (offset if is_density else _select(np.isinf(offset), 1.0, offset)) / scale
    x = _pinned(cls, x, shapes)
    value = _scaled(cls, method, _off_the_outside(cls, x), shapes, scale)
    value = _select(np.isinf(x) | np.isinf(value), arrays.hold(value), value)
    value = _within(cls, value, x, below, above)
    if is_density:
        return value
    return _select(offset == -np.inf, below, _select(offset == np.inf, above, value))


def _at_points(cls: type, method: str, offset: Num, shapes: Any, scale: Num) -> Num:
    x, low, high = offset / scale, _field(cls, "low"), _field(cls, "high")
    if low is None and method == "logpdf":
        return _scaled(cls, method, x, shapes, scale)
    inside = np.isfinite(x) if low is None else (x > low) & (x < (np.inf if high is None else high))
    if np.all(inside):
        return _scaled(cls, method, x, shapes, scale)
    return _at_any_points(cls, method, offset, shapes, scale)


def _truncated_quantile(method: str, q: Num, a: Num, b: Num, loc: Num, scale: Num) -> Num:
    below, above = (q, 1.0 - q) if method == "ppf" else (1.0 - q, q)
    end = _select(below == 0, a, b)
    is_end = ((q == 0) | (q == 1)) & (np.abs(end) > 30.0)  # its density may underflow
    point = truncated.quantile(_select(is_end, 0.5, below), _select(is_end, 0.5, above), a, b)
    is_infinite = is_end & np.isinf(end)
    value = _select(is_end & ~is_infinite, end, point) * scale + loc
    value = _select(is_infinite, arrays.hold(end + loc), value)
    return value * np.where((q >= 0) & (q <= 1), 1.0, np.nan)


def _truncated(method: str, x: Num, a: Num, b: Num, loc: Num, scale: Num) -> Num:
    if method in ("ppf", "isf"):
        return _truncated_quantile(method, x, a, b, loc, scale)
    is_infinite = np.isinf(x - loc)
    z = _select(is_infinite, 0.0, x - loc) / scale
    is_below = _select(is_infinite, x < loc, z < a)
    is_outside = is_infinite | (z < a) | (z > b)
    value = truncated.at_point(method, _select(is_outside, np.clip(0.0, a, b), z), a, b)
    value = _per_unit(method, value, scale)
    return _select(is_outside, _select(is_below, *_OUTSIDE[method]), value)


def _evaluate(cls: type, method: str, x: Num, args: Any, kwargs: dict[str, Num]) -> Num:
    *shapes, loc, scale = _parameters(cls, args, kwargs, "loc", "scale")
    with np.errstate(all="ignore"):
        if cls is _Truncated:
            value = _truncated(method, _double(x), shapes[0], shapes[1], loc, scale)
            return _checked(value, scale, arrays.hold(shapes[1] - shapes[0]))
        if method in ("ppf", "isf"):
            value = _quantile(cls, method, _double(x), shapes, loc, scale)
        else:
            value = _at_points(cls, method, _double(x) - loc, shapes, scale)
        return _checked(value, scale, *shapes)


def _continuous_sample(name: str, method: str) -> Rule:
    distribution, shapes = getattr(stats, name), (2.5, 1.5)[: len(CONTINUOUS[name].shapes)]
    if method in ("ppf", "isf"):
        return lambda p, s: getattr(distribution, method)(p / 3.0, *shapes, scale=s)
    if method.startswith("log"):  # differences of -inf would be NaN
        start = CONTINUOUS[name].low or 0.0
        return lambda p, s: getattr(distribution, method)(
            1.1 * start + p / 4.0, *shapes, -s / 9.0, s * 1.5
        )
    return lambda v, s, r: getattr(distribution, method)(v, *shapes, -s / 2.0, scale=r)


def _define_continuous(method: str) -> None:
    def at_point(self: Any, x: Num, *args: Num, **kwargs: Num) -> Num:
        return _evaluate(type(self), method, x, args, kwargs)

    def at_probability(self: Any, q: Num, *args: Num, **kwargs: Num) -> Num:
        return _evaluate(type(self), method, q, args, kwargs)

    rule: Rule = at_probability if method in ("ppf", "isf") else at_point
    rule.__name__ = method
    samples = [_continuous_sample(name, method) for name in CONTINUOUS]
    composite(getattr(stats.rv_continuous, method), samples=samples)(rule)


for _method in _METHODS:
    _define_continuous(_method)


def _mass(cls: type, method: str, k: Num, args: Any, kwargs: dict[str, Num]) -> Num:
    *shapes, loc = _parameters(cls, args, kwargs, "loc")
    k = _double(k) - loc
    low, high = _field(cls, "support")(*shapes)
    with np.errstate(all="ignore"):
        impossible = (k < low) | (k > high) | (k > np.floor(k))
        value = _field(cls, method)(k, *shapes)
        value = _select(impossible, 0.0 if method == "pmf" else -np.inf, value)
        return value * np.where(_field(cls, "is_valid")(*shapes) & (k == k), 1.0, np.nan)


@composite(
    stats.rv_discrete.logpmf,
    samples=[
        lambda index, r: stats.poisson.logpmf(index, mu=r),
        lambda index, s: stats.binom.logpmf(index, 4, s),
        lambda index, r, s: stats.nbinom.logpmf(index, r, s),
    ],
)
def _logpmf(self: Any, k: Num, *args: Num, **kwargs: Num) -> Num:
    return _mass(type(self), "logpmf", k, args, kwargs)


@composite(
    stats.rv_discrete.pmf,
    samples=[
        lambda index, s: stats.bernoulli.pmf(index, s) + stats.geom.pmf(index, s),
        lambda index, r, s: stats.binom.pmf(index, 4, s) + stats.nbinom.pmf(index, r, s),
    ],
)
def _pmf(self: Any, k: Num, *args: Num, **kwargs: Num) -> Num:
    return _mass(type(self), "pmf", k, args, kwargs)


def _cumulative_mass(cls: type, method: str, k: Num, args: Any, kwargs: dict[str, Num]) -> Num:
    *shapes, loc = _parameters(cls, args, kwargs, "loc")
    k = np.floor(_double(k) - loc)
    low, high = _field(cls, "support")(*shapes)
    with np.errstate(all="ignore"):
        is_outside = (k < low) | (k >= high)
        inside = _select(is_outside, low, k)
        if _field(cls, method) is None:
            value = np.log(_field(cls, method.removeprefix("log"))(inside, *shapes))
        else:
            value = _field(cls, method)(inside, *shapes)
        value = _select(is_outside, _select(k < low, *_OUTSIDE[method]), value)
        return value * np.where(_field(cls, "is_valid")(*shapes) & (k == k), 1.0, np.nan)


def _define_cumulative(method: str) -> None:
    def rule(self: Any, k: Num, *args: Num, **kwargs: Num) -> Num:
        return _cumulative_mass(type(self), method, k, args, kwargs)

    rule.__name__ = f"discrete_{method}"
    samples = [lambda r: getattr(stats.poisson, method)(2, r)]
    composite(getattr(stats.rv_discrete, method), samples=samples)(rule)


for _method in _CUMULATIVE:
    _define_cumulative(_method)


@composite(
    _Frozen.__init__,
    samples=[lambda v, s, r: stats.norm(s, scale=r).logpdf(v), lambda r: stats.poisson(r).pmf(2)],
)
def _freeze(self: Any, dist: Any, *args: Num, **kwargs: Num) -> None:
    # SciPy also copies the distribution, which only matters for seeding it.
    self.dist, self.args, self.kwds = dist, args, kwargs


def _define_frozen(method: str) -> None:
    def at_point(self: Any, x: Num) -> Num:
        cls = self.dist.__class__
        is_discrete = _field(cls, "logpmf") is not None and method in _CUMULATIVE
        if _field(cls, "logpdf") is None and cls is not _Truncated and not is_discrete:
            raise NotImplementedError("no derivative is known for this distribution")
        # Reading by name also works on an object that was made while the function ran.
        args, names = (
            self.args,
            (*_shape_names(cls), *(("loc",) if is_discrete else ("loc", "scale"))),
        )
        rest = [self.kwds.get(name, 1.0 if name == "scale" else 0.0) for name in names[len(args) :]]
        return getattr(self.dist, method)(x, *args, *rest)

    def at_probability(self: Any, q: Num) -> Num:
        return at_point(self, q)

    def sample(p: Num, r: Num) -> Num:
        return getattr(stats.gamma(2.5, scale=r), method)(p / 3.0)

    rule: Rule = at_probability if method in ("ppf", "isf") else at_point
    rule.__name__ = f"frozen_{method}"
    composite(getattr(_Frozen, method), samples=[sample])(rule)


for _method in _METHODS:
    _define_frozen(_method)
