"""pandas objects as data: the derivative follows what pandas computes, NaNs and labels included."""

import numpy as np
import pandas as pd
import pytest
from agreement import assert_agrees
from differences import assert_close, differences
from scipy import optimize, stats

from adtransform import DifferentiationError, gradient, jacobian

TABLE = pd.DataFrame(
    {
        "t": [0.1, 0.4, 0.9, 1.5, 2.0],
        "y": [1.9, 1.4, np.nan, 0.6, 0.3],
        "count": [3, 1, 4, 1, 5],
        "group": list("abaab"),
    },
    index=[4, 3, 2, 1, 0],
)
T, Y = TABLE["t"], TABLE["y"]
P = np.array([1.7, 0.8])


def updated_in_place(p, table):
    prediction = alias = p[0] * table["t"]
    prediction += p[1] ** 2
    return (alias**2).sum()


def row_by_row(p, table):
    total = 0.0
    for t, count in zip(table["t"], table["count"]):
        total = p[1] * total + np.sin(p[0] * t) * count
    return total


def changed_between_reads(p, table):
    weights = table["t"].copy()
    mask = weights > 0.5
    before = p[0] * weights
    chosen = before[mask]
    weights.iloc[0], mask.iloc[0] = 5.0, True
    return (before * (p[1] * weights)).sum() * chosen.sum()


MODELS = {
    "skips missing values": lambda p, d: np.sum((p[0] * np.exp(-p[1] * d["t"]) - d["y"]) ** 2),
    "mean of those present": lambda p, d: ((p[0] * d.t ** p[1] - d.y) ** 2).mean(),
    "its own std": lambda p, d: np.exp(p[0] * d.y).std() * np.std(p[1] ** d.t),
    "by label": lambda p, d: np.sin(p[0] * d.t)[0] * (d.t / p[1]).iloc[0] * d.t[1],
    "masks": lambda p, d: (p[0] * d.t)[d.group == "a"].prod() * (p[1] * d.t)[p[1] * d.t > 1].sum(),
    "a real Series under a varying mask": lambda p, d: p[1] * d.t[p[0] * d.t > 1].sum(),
    "a design matrix": lambda p, d: np.log1p((d[["t", "count"]] @ p) ** 2).sum(),
    "arrays": lambda p, d: np.dot(d.t.values ** p[0], d["count"]) * np.sum(d.t.to_numpy() * p[1]),
    "an array times a Series": lambda p, d: (
        (np.full(5, p[0]) ** 2 * d.y).max() - abs(p[1] - d.y).min()
    ),
    "running sums": lambda p, d: (np.cumsum(p[0] * d.y).diff() ** 2).fillna(p[1]).sum(),
    "dropna": lambda p, d: np.linalg.norm((p[0] ** d.y).dropna().clip(1.2, 3 * p[1])),
    "a likelihood": lambda p, d: stats.norm.logpdf(d.y.dropna(), p[0], p[1]).sum(),
    "where": lambda p, d: np.sum(np.where(d.t > 0.5, p[0] * d.t, p[1] ** 2)),
    "in place": updated_in_place,
    "row by row": row_by_row,
    "changed between reads": changed_between_reads,
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("name", MODELS)
def test_a_table_as_an_argument(name):
    assert_agrees(MODELS[name], (P, TABLE))


def residuals(p, t, y):
    return p[0] * np.exp(-p[1] * t) - y


@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_residuals_that_are_a_series_fit_with_least_squares(backend):
    y = 2.0 * np.exp(-0.7 * T)
    fit = optimize.least_squares(residuals, P, jacobian(residuals, backend=backend), args=(T, y))
    assert_close(fit.x, [2.0, 0.7])


def test_a_global_series_is_read_on_each_call():
    weights = pd.Series([1.0, 2.0])
    slope = gradient(lambda x: (weights * x**2).sum())
    assert slope(1.0) == 6
    weights.iloc[0] = 5.0
    assert slope(1.0) == 14


def test_series_with_other_labels_are_not_paired_by_position():
    def misfit(k, a, b):
        return ((k * a - b) ** 2).sum()

    assert_close(gradient(misfit)(2.0, T, Y), differences(misfit, (2.0, T, Y)))
    with pytest.raises(DifferentiationError, match=r"different labels(.|\n)*k \* a - b"):
        gradient(misfit)(2.0, T, Y.sort_index())


@pytest.mark.parametrize(
    "function",
    [
        lambda k: (k * T).rolling(2).mean().sum(),
        lambda k: (k * TABLE[["t", "y"]]).sum().sum(),
        lambda k: np.take(k * T, [0, 1]).std(),
    ],
)
def test_the_rest_of_pandas_is_refused(function):
    with pytest.raises(DifferentiationError, match="test_pandas"):
        gradient(function)(2.0)
