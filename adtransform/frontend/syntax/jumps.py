"""`break`, `continue` and `return` set a flag.

While a flag may be set, the statements that remain run in a branch on it, so every block of the IR
has one exit.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import DEAD, Cell
from adtransform.ir.nodes import Operand
from adtransform.primitives import arithmetic as ops


def any_flag(cx: Context, flags: Iterable[Cell]) -> Operand:
    result: Operand = False
    for flag in flags:
        known = regions.known_truth(cx, flag.value)
        if known:
            return True
        if known is None and result is False:
            result = flag.value
        elif known is None:
            result = cx.apply(ops.bitwise_or, result, flag.value)
    return result


def has_exited(cx: Context) -> Operand:
    return any_flag(cx, cx.frame.exits)


def clear_exits(cx: Context) -> None:
    cx.set_cells(dict.fromkeys(cx.frame.exits, False))


def unless_exited(cx: Context, run: Callable[[], None], last: Node) -> None:
    """Run code that ends with the statement `last`, on the paths that have not jumped."""

    def skip() -> None:
        flags = [flag for flag in cx.frame.exits if flag.value is not False]
        if len(flags) == 1:
            cx.write(flags[0], True)
        forget_dead(cx, frozenset())

    def carry_on() -> None:
        clear_exits(cx)
        run()
        forget_dead(cx, live_after(cx, last))

    regions.branch(cx, has_exited(cx), skip, carry_on)


def live_after(cx: Context, node: Node) -> frozenset[str]:
    assert cx.frame.scope
    return cx.frame.scope.live_after.get(node, frozenset())


def forget_dead(cx: Context, live: frozenset[str]) -> None:
    """Drop the variables that nothing will read, so that they need not be merged."""
    frame = cx.frame
    if frame.protected or not frame.scope:
        return
    if any(flag.value is True for flag in frame.exits):
        live = frozenset()
    live = live.union(*(names for flag, names in frame.exits.items() if flag.value is not False))
    dead = (
        c
        for name, c in frame.cells.items()
        if name not in live and name not in frame.scope.captured
    )
    cx.set_cells({cell: DEAD for cell in dead if cell.value is not DEAD})
