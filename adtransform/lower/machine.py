"""The operations of lowered IR, and a builder for their arithmetic and checks."""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from typing import Any

from adtransform.errors import Location, NotNativeError
from adtransform.ir import control, sizes
from adtransform.ir.builder import Builder
from adtransform.ir.flatten import Slot
from adtransform.ir.nodes import (
    Attrs,
    Block,
    Effect,
    Operand,
    Role,
    Spelling,
    Statement,
    Var,
    dtype_of,
    identity,
)
from adtransform.ir.types import PY_BOOL, PYTHON_CLASSES, Array, DType, Flavor, Scalar, Type
from adtransform.lower import helpers
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import verbatim
from adtransform.primitives.base import Primitive, RuleReader
from adtransform.primitives.elementwise import Elementwise, decided

_FRAME_BYTES_PER_VALUE = 128  # Numba gives a buffer 7 words, and LLVM may spill it more than once


def number(dtype: DType) -> Scalar:
    return Scalar(dtype, Flavor.PYTHON if dtype in PYTHON_CLASSES else Flavor.NUMPY)


def buffer_type(dtype: DType) -> Array:
    return Array(dtype, (sizes.unknown_length(),))


def not_native(reason: str, location: Location | None) -> NotNativeError:
    advice = 'The default backend="auto" runs such a function as Python instead.'
    return NotNativeError(f"this cannot run as native code: {reason}", location, advice)


class Instruction(Primitive):
    """`template` has holes for the operands, then for `helpers`. Its type is attrs["type"]."""

    def __init__(
        self, name: str, template: str, *helpers: object, effect: Effect = Effect.NONE
    ) -> None:
        super().__init__(name)
        self.template, self.helpers, self.effect = template, helpers, effect

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return [attrs["type"]] if "type" in attrs else []

    def spell(self, statement: Statement) -> Spelling:
        given = [*statement.args, *self.helpers]
        operands = [x.for_numba() if isinstance(x, helpers.Helper) else x for x in given]
        return statement.attrs.get("template", self.template), operands


read = Instruction("read", "{0}[{2}({1})]", helpers.at)
write = Instruction("write", "{0}[{3}({2})] = {1}", helpers.at, effect=Effect.WRITE)
add_to = Instruction("add_to", "{0}[{3}({2})] += {1}", helpers.at, effect=Effect.WRITE)
clear = Instruction("clear", "{3}({0}, {1}, {2})", helpers.clear, effect=Effect.WRITE)
allocate = Instruction("allocate", "{2}({0}, {1})", helpers.allocate)
select = Instruction("select", "{3}({0}, {1}, {2})", helpers.select)
add_unordered = Instruction("add_unordered", "{2}({0}, {1})", helpers.add_unordered)
thread_limit = Instruction("thread_limit", "{0}()", helpers.thread_limit)
shaped = Instruction("shaped", "")
convert = Instruction("convert", "{1}({0})")
formula = Instruction("formula", "")  # any other pure expression: attrs["template"]
fill = Instruction("fill", "", effect=Effect.WRITE)  # any other write to its first operand
perform = Instruction("perform", "", effect=Effect.WORLD)
# See lanes/. The last is the sum of all lanes' numbers, or whether any of their flags is set.
lane, in_any_lane, over_lanes = (Instruction(n, "") for n in ("lane", "in_any_lane", "over_lanes"))
# Checks that stop the run. `spell_checks` turns them into branches.
require = Instruction("require", "", effect=Effect.EXIT)
require_within = Instruction("require_within", "", effect=Effect.EXIT)  # 0 <= {0} < {1}


class Machine(Builder):
    """Folds the index arithmetic as it goes, since most strides and offsets are 0 or 1."""

    def __init__(self, params: Sequence[Var], optimistic: bool, read_rule: RuleReader) -> None:
        super().__init__(params)
        self.optimistic, self.read_rule = optimistic, read_rule
        self.by_reciprocal: set[Statement] = set()
        self.decisive: Container[Statement] = ()  # see decisions.py
        self.is_plain = True  # for a GPU, so with no calls to NumPy
        # A failure that cannot lead to a bad address is only noted, so that loops have one exit.
        self.failed = Slot(PY_BOOL, False, "failed")

    def not_native(self, reason: str) -> NotNativeError:
        return not_native(reason, self.location)

    def do(self, op: Elementwise, *args: Operand) -> Operand:
        """An operator on integers or booleans."""
        if not any(isinstance(arg, Var) for arg in args):
            return op.function("operator")(*args)
        first, last = identity(args[0]), identity(args[-1])
        neutral = _NEUTRAL.get(op)
        if neutral is not None and last == identity(neutral):
            return args[0]
        if neutral is not None and first == identity(neutral) and op is not ops.subtract:
            return args[1]
        absorbing = _ABSORBING.get(op)
        if absorbing is not None and identity(absorbing) in (first, last):
            return absorbing
        key = op, first, last
        if (known := self.recall(key)) is None:
            with self.acting(Role.PARTIAL):
                result = self.emit(op, *args)
            known = decided(op, args, {}, result.type)
            self.remember(key, known := result if known is None else known)
        return known

    def sum(self, *terms: Operand) -> Operand:
        total: Operand = 0
        for term in terms:
            total = self.do(ops.add, total, term)
        return total

    def product(self, *factors: Operand) -> Operand:
        total: Operand = 1
        for factor in factors:
            total = self.do(ops.multiply, total, factor)
        return total

    def choose(self, condition: Operand, if_true: Operand, if_false: Operand) -> Operand:
        if not isinstance(condition, Var):
            return if_true if condition else if_false
        key = select, condition, identity(if_true), identity(if_false)
        if self.recall(key) is None:
            self.remember(
                key, self.emit(select, condition, if_true, if_false, type=number(dtype_of(if_true)))
            )
        return self.recall(key)

    def larger(self, a: Operand, b: Operand) -> Operand:
        return self.choose(self.do(ops.less, a, b), b, a)

    def smaller(self, a: Operand, b: Operand) -> Operand:
        return self.choose(self.do(ops.less, b, a), b, a)

    def formula(self, template: str, type_: Type, *args: Operand) -> Any:
        return self.emit(formula, *args, template=template, type=type_)

    def buffer(self, count: Operand, dtype: DType, name: str | None = None) -> Var:
        made: Var = self.emit(allocate, count, dtype.type, type=buffer_type(dtype))
        made.hint, made.mutable = name, True
        return made

    def require(self, condition: Operand) -> None:
        if condition is not True and not self.recall((require, condition)):
            self.remember((require, condition), True)
            self.emit(require, condition)

    def is_within(self, index: Operand, length: Operand) -> Operand:
        if not isinstance(index, Var):
            return index >= 0 and self.do(ops.less, index, length)
        return _is_within(self, index, length)

    def require_equal(self, a: Operand, b: Operand) -> None:
        if identity(a) != identity(b):
            self.require(self.do(ops.equal, a, b))

    def launch(self, count: Operand, thread: Var, body: Callable[[Var], None]) -> None:
        """Run `body` on `count` threads."""
        failed, self.failed.value = self.failed.value, False
        with self.block([thread]) as task:
            body(thread)
            task.yields = [self.do(ops.logical_not, self.failed.value)]
        self.failed.value, succeeded = failed, Var(PY_BOOL)
        attrs = {"label": control.Label("task"), "launcher": helpers.in_parallel}
        self.add(control.ROUTINE, [count], [succeeded], [task], attrs, checked=True)
        self.require(succeeded)

    def fail_if(self, condition: Operand) -> None:
        self.failed.value = self.do(ops.bitwise_or, self.failed.value, condition)

    def stop_if_failed(self) -> None:
        self.require(self.do(ops.logical_not, self.failed.value))
        self.failed.value = False


_ABSORBING: dict[Elementwise, Any] = {ops.multiply: 0, ops.bitwise_or: True, ops.bitwise_and: False}
_NEUTRAL: dict[Elementwise, Any] = {
    ops.add: 0,
    ops.subtract: 0,
    ops.multiply: 1,
    ops.bitwise_or: False,
    ops.bitwise_and: True,
}


def _is_within(out: Builder, index: Operand, length: Operand) -> Operand:
    return out.emit(
        formula, index, length, helpers.within, template="{2}({0}, {1})", type=PY_BOOL, safe=True
    )


def generated() -> Builder:
    out = Builder()
    out.role = Role.PARTIAL
    return out


def frame_size(routine: Statement) -> int:
    """A generous bound. The test is made somewhere inside a frame, so it allows for two."""
    values = sum(len(s.results) + len(s.args) // 4 for s in routine.walk())
    return 2 * values * _FRAME_BYTES_PER_VALUE


def spell_checks(block: Block, bail_out: str = "return None") -> Block:
    """Turn each run of checks into one branch."""
    out = generated()
    pending: list[Operand] = []
    seen: set[object] = set()

    def flush() -> None:
        holds = True
        for condition in pending:
            holds = condition if holds is True else out.emit(ops.bitwise_and, holds, condition)
        pending.clear()
        if holds is not True:
            with out.block() as failure:
                verbatim.throw.emit(out, (bail_out, []))
            out.add(control.IF, [holds], [], [Block(), failure])

    for statement in block.statements:
        op, args = statement.op, statement.args
        if op is require:
            if args[0] is not True and identity(args[0]) not in seen:
                pending.append(args[0])
            seen.add(identity(args[0]))
        elif op is require_within:
            pending.append(_is_within(out, *args))
        else:
            if not is_arithmetic(statement):
                flush()
            for inner in statement.blocks:
                spell_checks(inner, "return False" if "launcher" in statement.attrs else bail_out)
            out.append(statement)
    flush()
    block.statements = out.current.statements
    return block


def is_arithmetic(statement: Statement) -> bool:
    """Whether it is safe to run anywhere, whatever its operands are."""
    op = statement.op
    return (
        isinstance(op, Elementwise)
        or op in (select, convert, add_unordered)
        or "safe" in statement.attrs
    )
