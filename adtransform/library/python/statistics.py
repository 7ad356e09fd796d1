"""The standard library's `statistics` module."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable
from typing import Any

from adtransform.primitives.base import Num, composite


def _data_points(data: Iterable[Any], least: int) -> list[Any]:
    values = list(data)
    if len(values) < least:
        raise statistics.StatisticsError("there are too few data points")
    return values


def _inexact_sum(values: list[Any]) -> Num:
    total = sum(values[1:], values[0])
    if not isinstance(total, float):
        raise NotImplementedError("`statistics` is only supported for floats")
    return total


@composite(statistics.mean, samples=[lambda v, s: statistics.mean(v) * statistics.mean([s, 1])])
def _mean(data: Iterable[Any]) -> Num:
    values = _data_points(data, 1)
    return _inexact_sum(values) / len(values)


@composite(
    statistics.fmean,
    samples=[lambda v, p: statistics.fmean(v, p) * statistics.fmean(x * x for x in v)],
)
def _fmean(data: Iterable[Any], weights: Iterable[Any] | None = None) -> float:
    values = _data_points(data, 1)
    if weights is None:
        return math.fsum(values) / len(values)
    shares = list(weights)
    if len(shares) != len(values) or not math.fsum(shares):
        raise statistics.StatisticsError("weights must match the data, and have a non-zero sum")
    return math.fsum([value * share for value, share in zip(values, shares)]) / math.fsum(shares)


def _mean_square(data: Iterable[Any], centre: Num, ddof: int) -> Num:
    values = _data_points(data, 1 + ddof)
    mean = _inexact_sum(values) / len(values) if centre is None else centre
    return _inexact_sum([(value - mean) ** 2 for value in values]) / (len(values) - ddof)


@composite(statistics.variance, samples=[lambda v: statistics.variance(v)])
def _variance(data: Iterable[Any], xbar: Num = None) -> Num:
    return _mean_square(data, xbar, 1)


@composite(statistics.pvariance, samples=[lambda v, s: statistics.pvariance(v, s)])
def _pvariance(data: Iterable[Any], mu: Num = None) -> Num:
    return _mean_square(data, mu, 0)


@composite(statistics.stdev, samples=[lambda v: statistics.stdev(v)])
def _stdev(data: Iterable[Any], xbar: Num = None) -> float:
    return math.sqrt(_mean_square(data, xbar, 1))


@composite(statistics.pstdev, samples=[lambda v: statistics.pstdev(v)])
def _pstdev(data: Iterable[Any], mu: Num = None) -> float:
    return math.sqrt(_mean_square(data, mu, 0))
