"""The last steps for Numba. They share a watch, which counts steps and says why a call stopped.

Requires: `spell_checks` has run.
"""

from __future__ import annotations

from adtransform.ir.nodes import Block, Operand, Var
from adtransform.ir.types import PY_INT
from adtransform.lower import exits, machine
from adtransform.lower.interrupts import Poller
from adtransform.lower.splitting import split_long_blocks
from adtransform.runtime.native_exits import start_watch


def watched(function: Block) -> Block:
    watch = _add_tests(function, 0, "return None")
    exits.raise_at_the_top(function, watch)
    _start(function, watch)
    return function


def _add_tests(block: Block, first: Operand, way_out: str) -> Var:
    out = machine.generated()
    watch: Var = out.emit(machine.perform, start_watch, first, template="{0}({1})", type=PY_INT)
    watch.name = "watch"
    tasks = [statement.blocks[0] for statement in block.walk() if "launcher" in statement.attrs]
    Poller(watch, way_out).visit(block, repeats=False)
    if not isinstance(first, Var):
        split_long_blocks(block)
    exits.Tester(watch, way_out).visit(block)
    for task in tasks:
        _start(task, _add_tests(task, watch, "return False"))
    return watch


def _start(block: Block, watch: Var) -> None:
    """A watch lives on the stack, so this comes after the function has been cut into parts."""
    if watch.definition and watch in block.free_variables():
        block.statements.insert(0, watch.definition)
