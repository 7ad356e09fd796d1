"""Where pandas data meets a derivative, `library/pandas/` take over from pandas."""

from __future__ import annotations

import importlib
from collections.abc import Sequence

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.records import items_of, may_vary
from adtransform.frontend.core.values import (
    Arguments,
    Choice,
    FixedList,
    GrowingList,
    Keywords,
    Record,
    Value,
    class_of,
    is_opaque,
)
from adtransform.frontend.objects import matrices
from adtransform.origins import package


def is_table(value: Value) -> bool:
    """Whether it is a Series or a DataFrame, real or not."""
    if not (is_opaque(value) or isinstance(value, Record)):
        return False
    return _is_class_of_tables(class_of(value))


def _is_class_of_tables(cls: type) -> bool:
    return package(cls) == "pandas" and cls.__name__ in ("Series", "DataFrame")


def is_involved(cx: Context, values: Sequence[Value]) -> bool:
    tables = list(filter(is_table, values))
    return bool(tables) and (not all(map(is_opaque, tables)) or _may_move(cx, tuple(values)))


def _may_move(cx: Context, value: Value) -> bool:
    if isinstance(value, tuple | FixedList):
        return any(_may_move(cx, item) for item in items_of(cx, value))
    if isinstance(value, Choice):
        return any(_may_move(cx, option) for option in value.options)
    if isinstance(value, Record):
        return is_table(value) or (value.is_dict and may_vary(value))
    if isinstance(value, GrowingList):
        return any(map(cx.may_move, value.columns))
    return cx.may_move(value)


def is_to_imitate(cx: Context, cls: type, values: Sequence[Value]) -> bool:
    """Whether a new table holds values that vary, or is given some later."""
    if not _is_class_of_tables(cls) or not matrices.needs_slopes(cx):
        return False
    return cx.site(cls) in cx.hints.translated or _may_move(cx, tuple(values))


def construct(cx: Context, cls: type, args: Arguments, kwargs: Keywords) -> Value:
    rules = importlib.import_module("adtransform.library.pandas.frames")
    rule = rules.new_series if cls.__name__ == "Series" else rules.new_frame
    return cx.call_rule(rule, *args, **kwargs)


def call_rule(cx: Context, name: str, /, *args: Value, **kwargs: Value) -> Value:
    rules = importlib.import_module("adtransform.library.pandas.functions")
    return cx.call_rule(getattr(rules, name), *args, **kwargs)
