"""Running sums and products, and the derivative of a product."""

from __future__ import annotations

from typing import Any

import numpy as np

from adtransform.ir.nodes import Spelling, Statement, dtype_of
from adtransform.library.numpy.creation import into, with_dtype
from adtransform.library.numpy.shapes import (
    array_and_axis,
    each_lane,
    each_slab,
    its_axis,
    on_axis,
    with_length,
)
from adtransform.primitives import arrays
from adtransform.primitives.base import Function, Linearity, Num, composite


def _same_shape(shape: Any, *others: Any, **options: Any) -> Any:
    return shape


def _scan_slab(combine: Any, values: Num, result: Num) -> None:
    if len(values) and values.ndim == 1:  # in a register, since each step waits for the last
        running = result[0] = result.dtype.type(values[0])
        for k in range(1, len(values)):
            running = result[k] = combine(running, values[k])
    elif len(values):
        result[0] = values[0]
        for k in range(1, len(values)):
            result[k] = combine(result[k - 1], values[k])


def _scan(combine: Any, a: Num, axis: int) -> Num:
    result = np.empty_like(a, np.result_type(np.sum(a[:0])))
    each_slab(lambda *slabs: _scan_slab(combine, *slabs), axis, a, result)
    return result


class _RunningSum(Function):
    def spell(self, statement: Statement) -> Spelling:
        call, operands = super().spell(statement)
        if arrays.may_drift(statement):
            call = arrays.in_doubles(call, dtype_of(statement.result))
        return call, operands


running_sum: Function = _RunningSum(
    np.cumsum,
    shape=_same_shape,
    linearity=Linearity.JOINT,
    transpose=(lambda d, a, axis: np.flip(running_sum(np.flip(d, axis), axis=axis), axis),),
    native=lambda a, axis: _scan(np.add, a, axis),
    mixes=its_axis,
)


def delayed(a: Any, axis: int, first: int) -> Any:
    """`a` moved one place along an axis, with `first` in the place that this frees."""
    result, before = np.empty_like(a), (slice(None),) * axis
    result[(*before, slice(1))] = first
    result[(*before, slice(1, None))] = a[(*before, slice(-1))]
    return result


delay: Function = Function(
    delayed,
    shape=_same_shape,
    jvp=(lambda d, result, a, axis, first: delay(d, axis=axis, first=0),),
    transpose=(
        lambda d, a, axis, first: np.flip(delay(np.flip(d, axis), axis=axis, first=0), axis),
    ),
    native=delayed,
    entrywise=delayed,
)


def linear_recurrence(factors: Any, terms: Any, axis: int) -> Any:
    """y[k] = factors[k] * y[k - 1] + terms[k] along an axis, from y[0] = terms[0]."""
    result = np.array(terms, np.result_type(factors, terms))
    steps, factors = np.moveaxis(result, axis, 0), np.moveaxis(factors, axis, 0)
    with np.errstate(all="ignore"):
        growth = np.cumprod(factors[1:], axis=0)
        solved = growth * (steps[:1] + np.cumsum(steps[1:] / growth, axis=0))
    # That closed form divides by the products, so it needs them to be far from 0 and infinity.
    limit = np.finfo(result.dtype).max ** 0.25
    if np.all((abs(growth) < limit) & (abs(growth) > 1 / limit) & np.isfinite(solved)):
        steps[1:] = solved
    else:
        for k in range(1, len(steps)):
            steps[k] += factors[k] * steps[k - 1]
    return result


def _recur(factors: Num, terms: Num, steps: Num) -> None:
    steps[:1] = terms[:1]
    for k in range(1, len(steps)):
        steps[k] = terms[k] + factors[k] * steps[k - 1]


def _recurrence_by_loop(factors: Num, terms: Num, axis: int) -> Num:
    if factors.shape != terms.shape:
        raise ValueError
    result = np.empty_like(terms, np.result_type(factors, terms))
    each_slab(_recur, axis, factors, terms, result)
    return result


def _recurrence_jvp(position: int, d: Num, result: Num, factors: Num, terms: Num, axis: int) -> Num:
    change = d * delay(result, axis=axis, first=0) if position == 0 else d
    return recurrence(factors, change, axis=axis)


def _recurrence_backwards(d: Num, factors: Num, terms: Num, axis: int) -> Num:
    following = delay(np.flip(factors, axis), axis=axis, first=0)
    return np.flip(recurrence(following, np.flip(d, axis), axis=axis), axis)


recurrence = Function(
    linear_recurrence,
    shape=_same_shape,
    dtype=lambda factors, terms, axis: np.result_type(factors, terms),
    jvp=_recurrence_jvp,
    transpose=(None, _recurrence_backwards),
    native=_recurrence_by_loop,
    entrywise=_recurrence_by_loop,
)


def _running_product_jvp(d: Num, result: Num, a: Num, axis: int) -> Num:
    return recurrence(a, d * delay(result, axis=axis, first=1), axis=axis)


running_product = Function(
    np.cumprod,
    shape=_same_shape,
    jvp=(_running_product_jvp,),
    native=lambda a, axis: _scan(np.multiply, a, axis),
    mixes=its_axis,
)


def products_of_others(a: Any, axis: int) -> Any:
    """For each element, the product of the others along an axis. Dividing would fail at zeros."""
    others = np.ones_like(a)
    factors, products = np.moveaxis(a, axis, 0), np.moveaxis(others, axis, 0)
    np.cumprod(factors[:-1], axis=0, out=products[1:])
    products[:-1] *= np.cumprod(factors[:0:-1], axis=0)[::-1]
    return others


def _fill_products_of_others(factors: Num, others: Num) -> None:
    before = after = factors.dtype.type(1)
    for k in range(len(factors)):
        others[k] = before
        before *= factors[k]
    for k in range(len(factors) - 1, -1, -1):
        others[k] *= after
        after *= factors[k]


def _products_of_others_by_loop(a: Num, axis: int) -> Num:
    others = np.empty_like(a)
    each_lane(_fill_products_of_others, axis, a, others)
    return others


def _products_before(a: Num, d: Num, axis: int) -> tuple[Num, Num]:
    """The product of the elements that come before each one, and its tangent."""
    factors = delay(a, axis=axis, first=1)
    products = running_product(factors, axis=axis)
    return products, _running_product_jvp(delay(d, axis=axis, first=0), products, factors, axis)


def _products_of_others_jvp(d: Num, result: Num, a: Num, axis: int) -> Num:
    before, d_before = _products_before(a, d, axis)
    after, d_after = _products_before(np.flip(a, axis), np.flip(d, axis), axis)
    return d_before * np.flip(after, axis) + before * np.flip(d_after, axis)


other_factors = Function(
    products_of_others,
    shape=_same_shape,
    jvp=(_products_of_others_jvp,),
    native=_products_of_others_by_loop,
)


def _product_jvp(d: Num, result: Num, a: Num, axes: tuple[int, ...], keepdims: bool = False) -> Num:
    for axis in axes:
        d, a = d * other_factors(a, axis=axis), arrays.product(a, axes=(axis,), keepdims=True)
    return arrays.total(d, axes=axes, keepdims=keepdims)


arrays.product.jvp = (_product_jvp,)


def _running(scan: Function, a: Num, axis: int | None, dtype: Any) -> Num:
    a, axis = array_and_axis(np.asarray(a, dtype), axis)
    return with_dtype(scan(a, axis=axis), dtype)


@composite(
    np.cumsum, method="cumsum", samples=[lambda m: m.cumsum() ** 2, lambda t: np.cumsum(t, -2)]
)
def _cumsum(a: Num, axis: int | None = None, dtype: Any = None, out: Num = None) -> Num:
    return into(out, _running(running_sum, a, axis, dtype))


@composite(
    np.cumprod,
    method="cumprod",
    samples=[
        lambda m: m.cumprod(),
        lambda t: np.cumprod(t, axis=1),
        lambda v: np.cumprod(v - np.array([0.0, -1.3, 0.0, 0.4, 0.0])),
    ],
)
def _cumprod(a: Num, axis: int | None = None, dtype: Any = None, out: Num = None) -> Num:
    return into(out, _running(running_product, a, axis, dtype))


def _cumulative(scan: Function, x: Num, axis: int | None, dtype: Any, initial: int | None) -> Num:
    if axis is None and np.ndim(x) > 1:
        raise ValueError("For arrays which have more than one dimension axis argument is required.")
    x, axis = array_and_axis(x, axis)
    result = _running(scan, x, axis, dtype)
    if initial is None:
        return result
    longer = np.full(with_length(x.shape, axis, x.shape[axis] + 1), initial, result.dtype)
    longer[on_axis(axis, slice(1, None))] = result
    return longer


@composite(
    np.cumulative_sum, samples=[lambda m: np.cumulative_sum(m, axis=1, include_initial=True)]
)
def _cumulative_sum(
    x: Num, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Num:
    return _cumulative(running_sum, x, axis, dtype, 0 if include_initial else None)


@composite(np.cumulative_prod, samples=[lambda v: np.cumulative_prod(v, include_initial=True)])
def _cumulative_prod(
    x: Num, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Num:
    return _cumulative(running_product, x, axis, dtype, 1 if include_initial else None)
