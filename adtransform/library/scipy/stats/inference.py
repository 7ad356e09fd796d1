"""Student's tests and simple regression, whose results are tuples with fields on the side."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special, stats

from adtransform.primitives.base import Num, constant, standby

_TTEST = stats.ttest_1samp([0.0, 1.0], 0.0)
_Interval = type(_TTEST.confidence_interval())


def scipy_result(name: str, samples: Any, options: Any) -> Any:
    from scipy import stats

    return getattr(stats, name)(*samples, **dict(options))


class _Result:
    """Code that is kept as written gets SciPy's own result, from the same call."""

    made_from = "_name", "_samples", "_options"
    made_by = staticmethod(scipy_result)
    is_immutable = True

    def __init__(self, name: str, samples: Any, options: Any, items: Any, **fields: Num) -> None:
        self._name, self._options, self._items = name, options, items
        self._samples = tuple([sample.copy() for sample in samples])
        for field, value in fields.items():
            setattr(self, field, value)

    def __len__(self) -> int:
        return len(self._items)

    def __iter__(self) -> Iterator[Num]:
        return iter(tuple(self._items))

    def __getitem__(self, index: Any) -> Num:
        return self._items[index]

    def __add__(self, other: Any) -> Any:
        return self._items + other

    def __radd__(self, other: Any) -> Any:
        return other + self._items


class _Regression(_Result):
    stands_for = type(stats.linregress([0.0, 1.0, 2.0], [0.0, 2.0, 1.0]))


class _Test(_Result):
    stands_for = type(_TTEST)
    df: Num
    _mean: Num
    _error: Num
    _side: str

    def confidence_interval(self, confidence_level: Num = 0.95) -> Any:
        if confidence_level < 0 or confidence_level > 1:
            raise ValueError("`confidence_level` must be a number between 0 and 1.")
        below = (1 + confidence_level) / 2 if self._side == "two-sided" else confidence_level
        margin = special.stdtrit(self.df, below) * self._error
        endless = np.where(self._error > 0, np.inf, np.nan)[()]
        low = -endless if self._side == "less" else self._mean - margin
        return _Interval(low, endless if self._side == "greater" else self._mean + margin)


def _sample(given: Num, axis: Any, nan_policy: str) -> Num:
    """With the observations along the last axis."""
    values = np.asarray(given)
    if values.dtype.kind not in "iu" and values.dtype != np.float64:
        raise NotImplementedError("the samples must hold float64 or integers")
    if constant(nan_policy) != "propagate":
        raise NotImplementedError('only nan_policy="propagate" is supported')
    values = np.asarray(values, np.float64)
    values = values.ravel() if axis is None else np.moveaxis(values, axis, -1)
    if values.shape[-1] < 2 or values.size == 0:
        raise NotImplementedError("a sample must have two observations or more")
    return values


def _probability(t: Num, df: Num, alternative: str) -> Num:
    if constant(alternative) == "two-sided":
        return 2.0 * special.stdtr(df, -np.abs(t))
    if alternative not in ("less", "greater"):
        raise ValueError("`alternative` must be 'less', 'greater', or 'two-sided'.")
    return special.stdtr(df, t if alternative == "less" else -t)


def _tested(call: Any, mean: Num, expected: Num, variance: Num, df: Num, side: str) -> _Test:
    error = np.sqrt(variance)
    t = (mean - expected) / error
    p, df = _probability(t, df, side), np.full(np.shape(t), df)[()]
    if np.any(np.isnan(mean)):
        raise NotImplementedError("the samples must not hold NaN")
    name, samples, options = call
    return _Test(
        name, samples, (("axis", -1), ("alternative", side), *options), (t, p),
        statistic=t, pvalue=p, df=df, _mean=mean, _error=error, _side=side,
    )  # fmt: skip


def _variance_of_mean(values: Num) -> Num:
    return np.var(values, axis=-1, ddof=1) / values.shape[-1]


@standby(stats.ttest_1samp, samples=[lambda m: stats.ttest_1samp(m, 0.3, axis=1).pvalue])
def _ttest_1samp(
    a: Num,
    popmean: Num,
    axis: Any = 0,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
) -> _Test:
    a, expected = _sample(a, axis, nan_policy), np.asarray(popmean)
    if expected.ndim or expected.dtype.kind == "c" or np.isnan(expected):
        raise NotImplementedError("popmean must be one real number")
    call, mean = ("ttest_1samp", (a, expected), ()), np.mean(a, axis=-1)
    return _tested(call, mean, expected, _variance_of_mean(a), a.shape[-1] - 1, alternative)


def _pair(a: Num, b: Num, axis: Any, nan_policy: str) -> tuple[Num, Num]:
    if np.ndim(a) != np.ndim(b):
        raise NotImplementedError("the samples must have the same number of axes")
    return _sample(a, axis, nan_policy), _sample(b, axis, nan_policy)


def _matched(a: Num, b: Num, axis: Any, nan_policy: str) -> tuple[Num, Num]:
    if np.shape(a) != np.shape(b):
        raise NotImplementedError("the samples must have one shape")
    return _pair(a, b, axis, nan_policy)


@standby(stats.ttest_rel, samples=[lambda v: stats.ttest_rel(v, v * v).statistic])
def _ttest_rel(
    a: Num, b: Num, axis: Any = 0, nan_policy: str = "propagate", alternative: str = "two-sided"
) -> _Test:
    a, b = _matched(a, b, axis, nan_policy)
    call, mean = ("ttest_rel", (a, b), ()), np.mean(a - b, axis=-1)
    return _tested(call, mean, 0.0, _variance_of_mean(a - b), a.shape[-1] - 1, alternative)


@standby(stats.ttest_ind, samples=[lambda v: stats.ttest_ind(v[:2], v[2:], equal_var=False).df])
def _ttest_ind(
    a: Num,
    b: Num,
    *,
    axis: Any = 0,
    equal_var: bool = True,
    nan_policy: str = "propagate",
    alternative: str = "two-sided",
) -> _Test:
    a, b = _pair(a, b, axis, nan_policy)
    m, n, first, second = a.shape[-1], b.shape[-1], _variance_of_mean(a), _variance_of_mean(b)
    if constant(equal_var):
        df = m + n - 2.0
        variance = (m * (m - 1.0) * first + n * (n - 1.0) * second) / df * (1 / m + 1 / n)
    else:
        variance = first + second
        if not np.all(variance != 0):
            raise NotImplementedError("the samples must not both be constant")
        df = 1.0 / ((first / variance) ** 2 / (m - 1) + (second / variance) ** 2 / (n - 1))
    call = "ttest_ind", (a, b), (("equal_var", equal_var),)
    return _tested(call, np.mean(a, -1) - np.mean(b, -1), 0.0, variance, df, alternative)


@standby(stats.linregress, samples=[lambda v: stats.linregress(v, v**3).slope])
def _linregress(x: Num, y: Num, alternative: str = "two-sided") -> _Regression:
    if np.ndim(x) != 1 or np.size(x) < 3:
        raise NotImplementedError("the samples must be vectors of three observations or more")
    x, y = _matched(x, y, 0, "propagate")
    if np.all(x == x[0]):
        raise ValueError("Cannot calculate a linear regression if all x values are identical")
    if np.all(y == y[0]):  # what SciPy gives for the errors there depends on its version
        raise NotImplementedError("y must not be constant")
    centre, df = np.mean(x), len(x) - 2
    across, up = x - centre, y - np.mean(y)
    width, height = np.mean(across * across), np.mean(up * up)
    slope = np.mean(across * up) / width
    # From the residuals, since 1 - r**2 has lost the digits of a close fit.
    error = np.linalg.norm(up - slope * across) / np.sqrt(len(x) * df * width)
    r = slope * np.sqrt(width / height)
    r = np.where(np.abs(r) > 1.0, np.sign(r), r)[()]
    is_exact = error == 0
    t = np.where(is_exact, np.sign(slope) * np.inf, slope / np.where(is_exact, 1.0, error))[()]
    intercept, p = np.mean(y) - slope * centre, _probability(t, df, alternative)
    return _Regression(
        "linregress", (x, y), (("alternative", alternative),), (slope, intercept, r, p, error),
        slope=slope, intercept=intercept, rvalue=r, pvalue=p, stderr=error,
        intercept_stderr=error * np.sqrt(width + centre * centre),
    )  # fmt: skip
