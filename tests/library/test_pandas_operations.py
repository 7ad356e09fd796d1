"""Each operation on a Series that varies has pandas' own outcome, or is refused."""

import copy
import math
import statistics

import numpy as np
import pandas as pd
import pytest
from library_calls import difference, outcome
from numpy.polynomial import chebyshev, polynomial
from scipy import integrate, linalg, special, stats

from adtransform import DifferentiationError, jvp
from adtransform.library.pandas.functions import CONVERTING

NUMBERS = [1.0, 2.5, -0.5, 4.0]
DOUBLES = {
    "plain": pd.Series(NUMBERS),
    "shuffled": pd.Series(NUMBERS, [2, 0, 3, 1]),
    "gaps": pd.Series([np.nan, 2.5, np.nan, -4.0], list("abcd")),
    "repeated labels": pd.Series(NUMBERS, [1, 1, 0, 2]),
    "all missing": pd.Series([np.nan] * 4),
    "infinite": pd.Series([1.0, np.inf, 0.0, -np.inf]),
    "single": pd.Series([2.0]),
    "empty": pd.Series([], dtype=float),
}
OTHERS = {
    "float32": pd.Series([1.0, np.nan, -0.5, 4.0], dtype=np.float32),
    "int8": pd.Series([100, 0, -3, 7], dtype=np.int8),
    "bool": pd.Series([True, False, True, True]),
    "complex": pd.Series(NUMBERS) * (1 + 2j),
    "nullable": pd.Series([1.0, None, 2.0, 3.0], dtype="Float64"),
    "categorical": pd.Series(NUMBERS, dtype="category"),
    "objects": pd.Series(NUMBERS, dtype=object),
    "two levels": pd.Series(NUMBERS, pd.MultiIndex.from_product([[0, 1], [1, 0]])),
    "dates": pd.Series(NUMBERS, pd.date_range("2020-01-30", periods=4)),
}


def after(change):
    def changed(v, s, x):
        change(v)
        return v

    return changed


def added_in_place(v, s, x):
    alias, before = v, v.copy()
    v += s
    return alias * before


# Each takes a Series that varies, the constant one that it was made from, and a varying number.
SUPPORTED = [
    lambda v, s, x: v + s - x / v,
    lambda v, s, x: (s**x, v // 2, v % s, +v, -v, abs(v)),
    lambda v, s, x: (np.float32(x) * s, s * np.float64(x), np.multiply(np.float64(x), s)),
    lambda v, s, x: (v * s.to_numpy(), s.to_numpy() * v, v * np.array(2.0)),
    lambda v, s, x: ((v > 1) & (s < 3), ~(v == s), -(v > 1), (v > 1) * s, (v > 1) + 1),
    lambda v, s, x: ((v > 1).sum(), (v > 1).mean(), (v > 1).any(), np.all(v > 1)),
    lambda v, s, x: (v.add(s), v.sub(1), v.mul(x), v.div(s), v.pow(2)),
    lambda v, s, x: (np.exp(v), np.maximum(v, s), np.hypot(x, s), special.expit(v), np.negative(v)),
    lambda v, s, x: (v.sum(), v.prod(), v.mean(), v.sum(0), v.count()),
    lambda v, s, x: (v.min(), v.max(axis=0), v.median()),
    lambda v, s, x: (v.sum(skipna=False), v.mean(skipna=False), v.prod(skipna=False)),
    lambda v, s, x: (v.max(skipna=False), v.median(skipna=False), v.std(skipna=False)),
    lambda v, s, x: (v.var(), v.std(0), v.std(ddof=0), v.var(ddof=2), v.var(ddof=4, skipna=False)),
    lambda v, s, x: (np.sum(v), np.mean(v), np.std(v), np.var(v, ddof=1), np.max(v), np.prod(v, 0)),
    lambda v, s, x: (v.cumsum(), v.cumprod(), v.cumsum(0, False), np.cumsum(v)),
    lambda v, s, x: (v.shift(), v.shift(-2), v.shift(9), v.diff(), v.diff(-1), v.diff(0)),
    lambda v, s, x: (v.isna(), v.notna(), v.dropna(), v.fillna(x), v.fillna(s), v.where(s > 1, x)),
    lambda v, s, x: (v.clip(0, x), v.clip(2, 0), v.clip(np.nan, 2), v.clip(), np.clip(v, 0, 2)),
    lambda v, s, x: (v.clip(upper=s.shift()), v.clip(s.to_numpy())),
    lambda v, s, x: (v.round(1), np.round(v, 1), v.astype(float), v.copy()),
    lambda v, s, x: (v[v > 1], v[s > 1], v[(s > 1).to_numpy()], v.loc[v > 1], s[v > 1] * x),
    lambda v, s, x: (v[1:], v[::-1], v.iloc[:2], v.iloc[[0, 0]], v.iloc[-1]),
    lambda v, s, x: (v[0], v.loc[2], v[[2, 0]], v.loc[0:2]),
    lambda v, s, x: (1 in v, "b" in v, 2.5 in v, len(v), v.size, *v.shape),
    lambda v, s, x: (v @ s, s.dot(v), v.dot(s.to_numpy()), np.ones((2, len(s))) @ v),
    lambda v, s, x: (
        v.values,
        v.to_numpy(),
        np.asarray(v),
        np.array(v),
        sum(v, x),
        sum(v.tolist(), x),
    ),
    lambda v, s, x: (np.concatenate([v, s]), np.stack([v, s]), np.column_stack([v, s])),
    lambda v, s, x: (np.where(v > 1, v, s), np.dot(v, s), np.linalg.norm(v), np.polyval([1, x], s)),
    lambda v, s, x: (stats.norm.logpdf(abs(s), x), stats.norm.cdf(abs(v)), integrate.trapezoid(v)),
    added_in_place,
]
AWKWARD = [
    *(lambda v, s, x: v["b"], lambda v, s, x: v["b":"c"], lambda v, s, x: v[-1]),
    *(lambda v, s, x: v[1], lambda v, s, x: v[0, 1], lambda v, s, x: v["2020-02"]),
    *(lambda v, s, x: v.b, lambda v, s, x: v.iloc[9], lambda v, s, x: v.iloc[True]),
    *(lambda v, s, x: v[lambda w: w > 1], lambda v, s, x: v[(s > 1)[::-1]]),
    *(lambda v, s, x: v.iloc[v > 1], lambda v, s, x: v[...], lambda v, s, x: v[:, None]),
    *(lambda v, s, x: v * s[::-1], lambda v, s, x: v > s[::-1], lambda v, s, x: v * np.ones(1)),
    *(lambda v, s, x: v > np.ones(1), lambda v, s, x: v * np.ones((4, 4)), lambda v, s, x: v * [1]),
    *(lambda v, s, x: v * [1, 2, 3, 4], lambda v, s, x: v == "a", lambda v, s, x: v * pd.NA),
    *(lambda v, s, x: (v > 1) / (v > 2), lambda v, s, x: (v > 1) * 1 // 0, lambda v, s, x: v & v),
    *(lambda v, s, x: (v > 1) & s, lambda v, s, x: (v > 1) - (v > 2), lambda v, s, x: v // 0),
    *(lambda v, s, x: (v > 1).max(), lambda v, s, x: (v > 1).shift(), lambda v, s, x: v.any()),
    *(lambda v, s, x: ((v > 1) * s).sum(), lambda v, s, x: ((v > 1) * s).prod()),
    *(lambda v, s, x: v.sum(1), lambda v, s, x: v.sum(min_count=4), lambda v, s, x: v.std(1)),
    *(lambda v, s, x: v.clip(s, 1), lambda v, s, x: v.fillna(s.to_numpy())),
    *(lambda v, s, x: v.shift(1, fill_value=0), lambda v, s, x: v.where(s, 0)),
    *(lambda v, s, x: float(v), lambda v, s, x: math.exp(v), lambda v, s, x: bool(v)),
    *(lambda v, s, x: divmod(v, 2), lambda v, s, x: sum(reversed(v)), lambda v, s, x: max(v)),
    *(
        lambda v, s, x: copy.copy(v),
        lambda v, s, x: statistics.fmean(abs(v)),
        lambda v, s, x: v @ [1],
    ),
    *(lambda v, s, x: hasattr(v, "rolling"), lambda v, s, x: v.name is None),
    *(lambda v, s, x: s.mul(x), lambda v, s, x: s.fillna(x), lambda v, s, x: s.clip(x)),
    *(lambda v, s, x: np.flip(v), lambda v, s, x: special.softplus(v), lambda v, s, x: np.ptp(v)),
    *(lambda v, s, x: np.argmax(v), lambda v, s, x: np.add.reduce(v), lambda v, s, x: np.sinc(v)),
    *(lambda v, s, x: np.real(v), lambda v, s, x: np.isposinf(v), lambda v, s, x: np.vecdot(v, s)),
    *(lambda v, s, x: np.clip(s.to_numpy(), v, 9), lambda v, s, x: s.to_numpy().clip(v)),
    *(lambda v, s, x: np.sum(v, keepdims=True), lambda v, s, x: np.std(v, 0, None)),
    *(lambda v, s, x: np.cumsum(v, 0, None), lambda v, s, x: np.sum(s.to_numpy(), where=v > 1)),
    *(lambda v, s, x: polynomial.polyval(v, [1, 2]), lambda v, s, x: chebyshev.chebval(s, [1, x])),
    *(lambda v, s, x: linalg.toeplitz(v), lambda v, s, x: special.softmax(v)),
    *(lambda v, s, x: np.average(v, weights=s), lambda v, s, x: np.interp(x, abs(s), v)),
    *(lambda v, s, x: round(v), lambda v, s, x: np.float64(v), lambda v, s, x: np.r_[v, 1]),
    after(lambda v: v.__setitem__(0, 1.0)),
    after(lambda v: setattr(v, "index", [3, 2, 1, 0])),
    after(lambda v: v.values.fill(1.0)),
    after(lambda v: v.to_numpy(copy=True).fill(1.0)),
    after(lambda v: np.array(v).fill(1.0)),
    after(lambda v: v.fillna(0.0, inplace=True)),
]


def differences_from_pandas(operation, tables):
    """Whether each result is a Series, its dtype, its values and its labels are compared."""

    def described(x, s):
        results, parts = operation(x * s, s, x), []
        for result in results if isinstance(results, tuple) else (results,):
            is_series = isinstance(result, pd.Series)
            label = result.index.equals(s.index) if is_series else -1
            parts += [np.asarray(result), np.asarray(label)]
        return x, [(part, part.dtype.name) for part in parts]

    pushed, found = jvp(described, backend="numpy"), {}
    for name, s in tables.items():
        want = outcome(lambda s=s: described(1.5, s.copy())[1])
        got = outcome(lambda s=s: pushed(1.5, 1.0, s.copy())[0][1])
        if isinstance(got, DifferentiationError):
            found[name] = "refused"
        elif isinstance(want, Exception) or isinstance(got, Exception):
            found[name] = None if isinstance(got, type(want)) else f"{got!r:.90} for {want!r:.90}"
        else:
            found[name] = difference(got, want)
    return {name: verdict for name, verdict in found.items() if verdict}


def wrong(operation, tables):
    return {k: v for k, v in differences_from_pandas(operation, tables).items() if v != "refused"}


def line(operation):
    return f"line {operation.__code__.co_firstlineno}"


@pytest.mark.parametrize("operation", SUPPORTED, ids=line)
@pytest.mark.slow
def test_supported_operations_are_pandas_own(operation):
    assert differences_from_pandas(operation, DOUBLES) == {}


@pytest.mark.parametrize("operation", AWKWARD, ids=line)
@pytest.mark.slow
def test_other_operations_are_pandas_own_or_refused(operation):
    assert wrong(operation, DOUBLES) == {}


@pytest.mark.slow
@pytest.mark.parametrize("operation", SUPPORTED + AWKWARD, ids=line)
def test_other_dtypes_and_labels_are_pandas_own_or_refused(operation):
    for name, table in OTHERS.items():
        assert wrong(operation, {name: table}) == {}


@pytest.mark.parametrize("name", [name for name in CONVERTING if hasattr(np, name)])
def test_functions_that_are_listed_as_converting_do(name):
    function, compared = getattr(np, name), 0
    for s in (DOUBLES["shuffled"], DOUBLES["gaps"]):
        whole = pd.Series([1, 0, 3, 1], s.index)
        forms = [(s,), (s, s), (s, 1), (s, 0.5), (4, s), (s, (2, 4)), (s, 1, s), (whole, s)]
        forms += [(s, s, 1), (s, s, s), (s[:3], s[:3]), ("i,i", s, s), (s, [s > 1], [2.0])]
        for form in forms:
            plain = [each.to_numpy() if isinstance(each, pd.Series) else each for each in form]
            want = outcome(lambda plain=plain: function(*plain))
            if not isinstance(want, Exception):
                got = outcome(lambda form=form: function(*form))
                assert type(got) is type(want)
                assert name == "empty_like" or repr(got) == repr(want)
                compared += 1
    assert compared
