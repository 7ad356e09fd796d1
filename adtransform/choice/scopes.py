"""Where losses add up: in a total for each open `handle`, `local` and `reset`.

Totals are the front end's cells, so it carries them through branches, loops and recursion.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from adtransform.frontend.extension import Cell, Context, Raised, Value, class_of, is_numeric
from adtransform.ir.nodes import Effect, Op, Operand, Var, dtype_of, shape_of

if TYPE_CHECKING:
    from adtransform.choice.recording import Handling


class Marker(Op):
    """A statement that stays where it is until a handled program's continuations replace it."""

    effect = Effect.EXIT


END = Marker("end_of_local")  # takes the total of attrs["scope"]


@dataclass(eq=False)
class Scope:
    """A "handler" scope stands in for the scopes of a program while its handler runs."""

    kind: Literal["handle", "handler", "local", "reset"]
    handling: Handling | None = None
    total: Cell = field(default_factory=lambda: Cell(0.0, "total_loss"))
    seen_by: set[Handling] = field(default_factory=set)  # those with a choice that looks this far


_OPEN: weakref.WeakKeyDictionary[Context, tuple[Scope, ...]] = weakref.WeakKeyDictionary()


def open_scopes(cx: Context) -> tuple[Scope, ...]:
    """Outermost first."""
    return _OPEN.get(cx, ())


@contextmanager
def inside(cx: Context, scopes: Sequence[Scope]) -> Iterator[None]:
    saved, _OPEN[cx] = open_scopes(cx), tuple(scopes)
    try:
        yield
    finally:
        _OPEN[cx] = saved


def until_reset(scopes: Sequence[Scope]) -> list[Scope]:
    """Those whose losses will reach the first."""
    kinds = [scope.kind for scope in scopes]
    return list(scopes[: kinds.index("reset")] if "reset" in kinds else scopes)


def is_zero(amount: Operand) -> bool:
    return not isinstance(amount, Var) and bool(amount == 0)


def add(cx: Context, a: Operand, b: Operand) -> Operand:
    return b if is_zero(a) else a if is_zero(b) else cx.binary(operator.add, a, b)


def total_of(cx: Context, scopes: Sequence[Scope]) -> Operand:
    total: Operand = 0.0
    for scope in until_reset(scopes):
        total = add(cx, total, scope.total.value)
    return total


def as_loss(cx: Context, amount: Value) -> Operand:
    if not is_numeric(amount) or shape_of(amount) or dtype_of(amount).kind == "c":
        cx.refuse(
            f"a loss must be one real number, not a {class_of(amount).__name__}",
            "Reduce an array with np.sum or np.mean.",
        )
    return cx.call(float, [amount], {})


def incur(cx: Context, amount: Value) -> None:
    if not pass_on(cx, as_loss(cx, amount)):
        cx.refuse("loss has no handler here", "Run the program through handle(program, handler).")


def pass_on(cx: Context, amount: Operand) -> bool:
    """Add to the innermost total. Returns whether there is one."""
    totals = [scope.total for scope in open_scopes(cx) if scope.kind != "handler"]
    if totals:
        cx.write(totals[-1], add(cx, totals[-1].value, amount))
    return bool(totals)


def _call_in(
    cx: Context, scope: Scope, function: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    with inside(cx, [*open_scopes(cx), scope]):
        return cx.call(function, args, kwargs)


def call_reset(cx: Context, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    return _call_in(cx, Scope("reset"), function, args, kwargs)


def call_local(cx: Context, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    scope = Scope("local")

    def close() -> None:
        if scope.seen_by:
            cx.out.add(END, [scope.total.value], attrs={"scope": scope})
        if not pass_on(cx, scope.total.value) and not is_zero(scope.total.value):
            incur(cx, scope.total.value)

    try:
        result = _call_in(cx, scope, function, args, kwargs)
    except Raised:
        close()
        raise
    close()
    return result
