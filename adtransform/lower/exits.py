"""Make every failure a `return None`, since Numba leaks what a frame holds if an exception passes.

Allocations, calls to Python and recursion are each followed by a test. See `native_exits.py`.

Requires: the last pass, `spell_checks`, has run.
"""

from __future__ import annotations

from collections.abc import Sequence

from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Block, Operand, Statement, Symbol, Var
from adtransform.ir.types import PY_BOOL, PY_INT, Opaque
from adtransform.lower import machine
from adtransform.primitives import lists, verbatim
from adtransform.primitives.base import holes
from adtransform.runtime import native, native_exits
from adtransform.runtime.assembly import watches


def leave(out: Builder, way: str, watch: Var | None = None, reason: int = 0) -> None:
    """A way out that has a reason: this one, or one that is already noted on the watch."""
    noting = [native_exits.note_reason, watch, reason]
    if reason and way == "return None":
        verbatim.throw.emit(out, ("return {0}({1}, {2})", noting), reason=reason)
        return
    if reason:
        out.emit(machine.perform, *noting, template="{0}({1}, {2})")
    verbatim.throw.emit(out, (way, []), reason=0)


def packed(out: Builder, values: Sequence[Operand]) -> Operand:
    """With two fillers it is unpacked like any tuple, however little it carries."""
    template = f"({holes(len(values) + 2)})"
    return out.emit(machine.formula, *values, 0, 0, template=template, type=Opaque())


def unpack(out: Builder, outcome: Var, results: Sequence[Var]) -> None:
    """Define `results` from what a function `packed`, or leave if it did."""
    has_failed = out.emit(machine.formula, outcome, template="{0} is None", type=PY_BOOL)
    with out.block() as failure:
        leave(out, "return None")
    out.add(control.IF, [has_failed], [], [failure, Block()])
    fillers = [Var(PY_INT, hint="filler") for _ in range(2)]
    out.add(machine.formula, [outcome], [*results, *fillers], attrs={"template": "{0}"})


def raise_at_the_top(function: Block, watch: Var) -> None:
    for statement in function.statements:
        if "reason" in statement.attrs:
            statement.args = [native_exits.give_up, watch, statement.attrs["reason"]]
            statement.attrs = {"template": "return {0}({1}, {2})"}
        for inner in statement.blocks if statement.op is not control.ROUTINE else ():
            raise_at_the_top(inner, watch)


def _needs_no_memory(statement: Statement) -> bool:
    """Whether it is safe after an allocation that failed, so that one test can serve several."""
    if statement.op is control.IF:
        inner = (s for arm in statement.blocks for s in arm.statements)
        return all(s.op is verbatim.throw for s in inner)
    return statement.op in (machine.allocate, machine.clear, lists.append) or machine.is_arithmetic(
        statement
    )


class Tester:
    """Adds the tests to a function or a thread's task, which stops early by `way_out`."""

    def __init__(self, watch: Var, way_out: str) -> None:
        self.watch, self.way_out = watch, way_out
        self.frames: dict[control.Label, int] = {}

    def require(self, out: Builder, conditions: Sequence[Operand], reason: int) -> None:
        if not conditions:
            return
        template = " & ".join(f"{{{k}}}" for k in range(len(conditions)))
        holds = out.emit(machine.formula, *conditions, template=template, type=PY_BOOL)
        with out.block() as failure:
            leave(out, self.way_out, self.watch, reason)
        out.add(control.IF, [holds], [], [Block(), failure])

    def visit(self, block: Block) -> None:
        out, untested = machine.generated(), list[Operand]()

        def call(op: machine.Instruction, helper: object, *args: Operand) -> Operand:
            template = f"{{0}}({holes(len(args), 1)})"
            return out.emit(op, helper, *args, template=template, type=PY_BOOL)

        for statement in block.statements:
            op, args = statement.op, statement.args
            if not _needs_no_memory(statement):
                self.require(out, untested, watches.OUT_OF_MEMORY)
                untested.clear()
            if "launcher" in statement.attrs:  # a task has a watch of its own
                out.append(statement)
            elif op in (control.ROUTINE, control.RECURSE):
                frame = self.frames.setdefault(
                    statement.attrs["label"], machine.frame_size(statement)
                )
                fits = call(machine.formula, native_exits.has_stack, self.watch, frame)
                self.require(out, [fits], watches.TOO_DEEP)
                self.recursion(out, statement)
            elif op is lists.append:
                untested.append(call(machine.perform, native.push, *args))
            else:
                out.append(statement)
                for inner in statement.blocks:
                    self.visit(inner)
                if op is machine.allocate:
                    untested.append(call(machine.formula, native.exists, statement.result))
                elif args and isinstance(args[0], Symbol):
                    self.require(out, statement.results[-1:], watches.PYTHON_RAISED)
        self.require(out, untested, watches.OUT_OF_MEMORY)
        block.statements = out.current.statements

    def recursion(self, out: Builder, call: Statement) -> None:
        results, call.results = call.results, [Var(Opaque(), hint="outcome")]
        for body in call.blocks:
            self.visit(body)
            ending = machine.generated()
            body.yields = [packed(ending, body.yields)]
            body.statements += ending.current.statements
            if any(inner.op is control.RECURSE for inner in body.walk()):
                call.attrs = {**call.attrs, "returns": (*(r.type for r in results), PY_INT, PY_INT)}
        out.append(call)
        unpack(out, call.result, results)
