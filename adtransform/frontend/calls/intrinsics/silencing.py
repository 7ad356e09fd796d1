"""Blocks that ignore warnings.

The derivative of such a block runs elsewhere, and would give the same warnings. So the block
itself is dropped, and what it ignores is ignored throughout. Where a warning may become an
exception that is caught, every block is kept instead, and so is every operation.
"""

from __future__ import annotations

import warnings

import numpy as np

from adtransform.frontend.calls.intrinsics.table import intrinsic
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import SILENCER, Value, is_static


@intrinsic(np.errstate)
def _errstate(cx: Context, **settings: Value) -> Value:
    _seterr(cx, **settings)
    items = getattr(cx.frame.statement, "items", ())
    if not any(item.context_expr is cx.node for item in items):  # it may be entered anywhere
        cx.hints.need_traps()
    if cx.hints.trapping:
        return NotImplemented
    cx.silenced.errors.update(name for name, setting in settings.items() if setting == "ignore")
    return np.errstate


@intrinsic(np.seterr)
def _seterr(cx: Context, *modes: Value, **settings: Value) -> Value:
    given = (*modes, *settings.values())
    if not is_static(given) or not {"ignore", "warn", "print", None}.issuperset(given):
        cx.hints.need_traps()
    return NotImplemented


@intrinsic(warnings.catch_warnings)
def _catch_warnings(
    cx: Context, action: Value = None, category: Value = Warning, **others: Value
) -> Value:
    items = getattr(cx.frame.statement, "items", ())
    if others or not any(item.context_expr is cx.node for item in items):
        cx.hints.need_filters()
    if action is not None:
        _ignore(cx, action, "", category)
    return NotImplemented if cx.hints.filters_matter else SILENCER


@intrinsic(warnings.simplefilter, lazy=True)
def _simplefilter(cx: Context, action: Value, *rest: Value, **others: Value) -> Value:
    return _filterwarnings(cx, action, "", *rest, **others)


@intrinsic(warnings.filterwarnings, lazy=True)
def _filterwarnings(
    cx: Context,
    action: Value,
    message: Value = "",
    category: Value = Warning,
    *rest: Value,
    **others: Value,
) -> Value:
    _ignore(cx, action, message, category)
    if rest or others or not cx.silenced.depth:
        cx.hints.need_filters()
    return NotImplemented if cx.hints.filters_matter else None


def _ignore(cx: Context, action: Value, message: Value, category: Value) -> None:
    if not is_static((action, message, category)) or action != "ignore":
        cx.hints.need_filters()
    is_numpys = not isinstance(category, type) or issubclass(RuntimeWarning, category)
    if is_numpys and (not is_static(action) or action == "error"):
        cx.hints.need_traps()
    if not cx.hints.filters_matter:
        cx.silenced.warnings[message, category] = None


@intrinsic(warnings.resetwarnings)
def _resetwarnings(cx: Context) -> Value:
    cx.hints.need_filters()
    return NotImplemented
