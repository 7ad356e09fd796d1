"""Where a sparse matrix meets a derivative, `library/scipy/sparse/` takes over from SciPy."""

from __future__ import annotations

import importlib

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import learn
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.values import (
    Choice,
    FixedList,
    GrowingList,
    Record,
    Value,
    class_of,
    is_opaque,
)
from adtransform.ir.nodes import is_array, shape_of
from adtransform.origins import is_within
from adtransform.primitives import base

# A hint: values that vary are stored in a LIL or DOK matrix, so none of those is made for real.
ASSEMBLY = "sparse assembly"


def is_matrix(value: Value) -> bool:
    """Whether it is a sparse matrix, real or not."""
    if not (is_opaque(value) or isinstance(value, Record)):
        return False
    cls = class_of(value)
    return hasattr(cls, "tocsr") and is_within(cls, ["scipy.sparse"])


def needs_slopes(cx: Context) -> bool:
    """Not under `compiled` alone, nor in a function whose rule gives its derivative."""
    return not cx.is_under_rule and not all(
        getattr(each, "is_plain", False) for each in cx.requests
    )


def may_move(cx: Context, value: Value) -> bool:
    """An imitation counts, whatever it holds."""
    match value:
        case Record():
            return value.stands_for is not None
        case tuple() | FixedList():
            return any(may_move(cx, item) for item in items_of(cx, value))
        case GrowingList():
            return any(map(cx.may_move, value.columns))
        case Choice():
            return any(may_move(cx, option) for option in value.options)
    return cx.may_move(value)


def call_rule(cx: Context, name: str, *args: Value) -> Value:
    rules = importlib.import_module("adtransform.library.scipy.sparse.matrices")
    return cx.call_rule(getattr(rules, name), *args)


def as_operand(cx: Context, value: Value, method: str, other: Value) -> Value:
    """A real matrix becomes an imitation if `other` varies, unless its own method has a rule."""
    if not (is_opaque(value) and is_matrix(value) and may_move(cx, other) and needs_slopes(cx)):
        return value
    if is_array(other) and shape_of(other) and base.lookup_method(class_of(value), method):
        return value
    with cx.at(method):
        return call_rule(cx, "lifted", value)


def notice_store(cx: Context, container: Value, value: Value) -> None:
    if is_matrix(container) and may_move(cx, value) and needs_slopes(cx):
        if class_of(container).__name__.startswith(("dok", "lil")):
            learn(cx.hints.translated, ASSEMBLY)
        cx.refuse(
            f"a value that varies cannot be stored in this {class_of(container).__name__}",
            "Store it in a lil_array or dok_array that the function makes, "
            "or make the matrix from triplets.",
        )
