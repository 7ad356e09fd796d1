"""Clean-up code with effects, which has to run even if a refusal or Ctrl-C ends the call.

On entry to `try` or `with` it is translated on its own, and handed to `runtime/unwinding.py`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart, learn
from adtransform.frontend.core.interruptions import NeedsConstant, Unsupported
from adtransform.frontend.core.source import Node
from adtransform.ir.builder import closed_over
from adtransform.ir.nodes import Block, Operand, Subprogram, Var
from adtransform.ir.types import Opaque
from adtransform.primitives import verbatim
from adtransform.primitives.journals import has_effects
from adtransform.runtime import unwinding


@dataclass
class Cleanup:
    node: Node
    run: Callable[[Var], object]  # takes the exception
    reads: frozenset[str]  # the variables of its frame

    def is_deferred(self, cx: Context) -> bool:
        return cx.hints.variant.is_live and self.node in cx.hints.cleanups


def _translated(cx: Context, cleanup: Cleanup) -> Block:
    error, start_afresh = Var(Opaque(BaseException), "error"), cx.fresh_start()
    block, pending, cx.frame.cleanups = Block([error]), cx.frame.cleanups, []
    statement = cx.frame.statement
    try:
        with cx.caught_by(()):
            block = regions.explore(cx, lambda: cleanup.run(error), [error]).scope.block
    except (NeedsConstant, Unsupported):
        pass  # the translation that counts will meet it too
    finally:
        cx.frame.cleanups, cx.frame.statement = pending, statement
    start_afresh()
    if any(s.attrs.get("unseen") for s in block.walk()) and not cx.hints.eager:
        cx.hints.eager = True  # nothing can be learnt while unwinding
        raise Restart
    if has_effects(block):
        learn(cx.hints.cleanups, cleanup.node)
    return block


def _tell(cx: Context, how: Callable[..., None], cleanup: Cleanup, block: Block | None) -> None:
    line = (getattr(cleanup.node, "context_expr", None) or cleanup.node).lineno
    operands: list[Operand] = [how, line]
    arguments = "{1}"
    if block:
        closed, captured = closed_over(block)
        operands += [functools.partial, Subprogram("cleanup", closed), *captured]
        arguments += f", {{2}}({', '.join(f'{{{k}}}' for k in range(3, len(operands)))})"
    spelling = f"{{0}}({arguments})", operands
    verbatim.perform.emit(cx.out, spelling, call=("{0}", arguments), is_harmless=True)


@contextmanager
def deferred(cx: Context, cleanup: Cleanup) -> Iterator[None]:
    """Around the code that it follows. Call `begin` on each path where it then runs."""
    frame = cx.frame
    if cx.hints.variant.is_live:
        block = _translated(cx, cleanup)
        if cleanup.is_deferred(cx):
            cx.hints.defers_cleanup = True
            _tell(cx, unwinding.defer_cleanup, cleanup, block)
    frame.cleanups.append(cleanup)
    try:
        yield
    finally:
        frame.cleanups.pop()


def renew(cx: Context, assigned: set[str]) -> None:
    """A statement has assigned variables, which pending clean-up may read."""
    for cleanup in cx.frame.cleanups:
        if cleanup.reads & assigned and cx.hints.variant.is_live:
            block = _translated(cx, cleanup)
            if cleanup.is_deferred(cx):
                _tell(cx, unwinding.renew_cleanup, cleanup, block)


def begin(cx: Context, cleanup: Cleanup) -> None:
    if cleanup.is_deferred(cx):
        _tell(cx, unwinding.begin_cleanup, cleanup, None)
