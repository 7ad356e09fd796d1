"""Calls to stop_gradient, checkpoint, checkpointed and fixed_point, and to functions with rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import Unreachable
from adtransform.frontend.core.values import Value
from adtransform.frontend.objects.pytrees import tree_of
from adtransform.frontend.transforms import custom_rules, fixed_points, local_derivatives
from adtransform.ir import control
from adtransform.ir.nodes import Var, next_serial
from adtransform.primitives import arrays, steering


def _stop_gradient(cx: Context, value: Value) -> Value:
    if cx.requests and all(getattr(each, "is_plain", False) for each in cx.requests):
        return value  # as in Python, where it is no copy

    def held(option: Value) -> Value:
        if option is None:
            return None
        tree = tree_of(cx, option)
        return tree.rebuild(
            cx, (cx.out.emit(arrays.hold, v) if isinstance(v, Var) else v for v in tree.values())
        )

    return regions.dispatch(cx, value, held)


def _call_unrecorded(cx: Context, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    horizon = next_serial()
    path = regions.explore(cx, lambda: cx.call(function, args, kwargs), horizon=horizon)
    if not path.finishes:
        regions.adopt(cx, path)
        raise path.refusal or Unreachable
    merge = regions.Merge(cx, [path], list(path.changes), horizon)
    label = control.Label(
        getattr(getattr(function, "real", function), "__name__", "checkpoint").strip("<>")
    )
    results, attrs = merge.new_leaves(), {"label": label, "checkpoint": True}
    with cx.deferring_changes(bool(path.changes)):
        cx.out.add(control.ROUTINE, [], results, [path.scope.block], attrs)
    return merge.finish(results)


def _marked_items(iterable: Iterable[Any], snapshots: int) -> Iterator[Any]:
    for item in iterable:
        steering.unrecorded(snapshots)
        yield item


_SPECIAL: dict[int, Callable[..., Value]] = {
    id(steering.stop_gradient): _stop_gradient,
    id(steering.call_unrecorded): _call_unrecorded,
    id(steering.iterate_unrecorded): lambda cx, *args: cx.call_rule(_marked_items, *args),
    id(steering.fixed_point): lambda cx, *args, **options: fixed_points.fixed_point(
        cx, *args, **options
    ),
}


def has_rule(callee: Value) -> bool:
    is_special = id(callee) in _SPECIAL or isinstance(callee, local_derivatives.Maker)
    return is_special or bool(custom_rules.rules_for(callee))


def call_with_rule(
    cx: Context, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    if isinstance(callee, local_derivatives.Maker):
        return local_derivatives.make(cx, callee, args, kwargs)
    if special := _SPECIAL.get(id(callee)):
        return special(cx, *args, **kwargs)
    return custom_rules.call(cx, callee, args, kwargs)
