"""Where pandas data meets a derivative, `library/pandas/` take over from pandas."""

from __future__ import annotations

import importlib
from collections.abc import Sequence

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.records import items_of
from adtransform.frontend.core.values import FixedList, Record, Value, class_of, is_opaque
from adtransform.origins import package


def is_table(value: Value) -> bool:
    """Whether it is a Series or a DataFrame, real or not."""
    if not (is_opaque(value) or isinstance(value, Record)):
        return False
    cls = class_of(value)
    return package(cls) == "pandas" and cls.__name__ in ("Series", "DataFrame")


def is_involved(cx: Context, values: Sequence[Value]) -> bool:
    tables = list(filter(is_table, values))
    return bool(tables) and (not all(map(is_opaque, tables)) or _may_move(cx, tuple(values)))


def _may_move(cx: Context, value: Value) -> bool:
    if isinstance(value, tuple | FixedList):
        return any(_may_move(cx, item) for item in items_of(cx, value))
    return cx.may_move(value)


def call_rule(cx: Context, name: str, /, *args: Value, **kwargs: Value) -> Value:
    rules = importlib.import_module("adtransform.library.pandas.functions")
    return cx.call_rule(getattr(rules, name), *args, **kwargs)
