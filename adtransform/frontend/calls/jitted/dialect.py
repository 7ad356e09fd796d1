"""Operators and variables inside a compiled helper, where they differ from Python's."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import gast
import numpy as np

from adtransform.frontend.calls.jitted import inference, overflow
from adtransform.frontend.calls.jitted.conversions import as_python, converted, to_type
from adtransform.frontend.calls.jitted.inference import UINT64, NumbaType, Typing, dtype_in_numba
from adtransform.frontend.calls.jitted.magnitudes import COUNT, LIMIT, STEP, Magnitudes
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context, viewed
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.hints import learn
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import Builtin, Value, is_number, is_numeric
from adtransform.frontend.objects import arrays, operators
from adtransform.frontend.syntax import expressions
from adtransform.ir.nodes import Operand, Var, defined_by, dtype_of, is_array, next_serial, shape_of
from adtransform.ir.types import FLOAT64, INT64, PYTHON_CLASSES, DType, Flavor, Scalar, Type, common
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import indexing, wrapping
from adtransform.primitives.elementwise import BY_OPERATOR, NUMPY, OPERATOR, Elementwise

_WRAPPING = {
    ops.add: wrapping.add,
    ops.subtract: wrapping.subtract,
    ops.multiply: wrapping.multiply,
    ops.left_shift: wrapping.left_shift,
    ops.power: wrapping.power,
}
_DIVISIONS = (ops.divide, ops.floor_divide, ops.remainder)
_SHIFTS = (ops.left_shift, ops.right_shift)
_ON_LOW_BITS = (*_WRAPPING, ops.bitwise_and, ops.bitwise_or, ops.bitwise_xor)
_COMPARISONS = (ops.less, ops.less_equal, ops.greater, ops.greater_equal, ops.equal, ops.not_equal)
_LARGEST_EXACT_EXPONENT = 0x10000
_LITERAL = (gast.Constant, gast.BinOp, gast.UnaryOp, gast.operator, gast.unaryop)


def _is_literal(node: Node) -> bool:
    """Python computes such an expression before Numba sees it."""
    return all(isinstance(part, _LITERAL) for part in gast.walk(node))


def _is_index(node: Node, statement: Node) -> bool:
    """An index that overflows is out of range, whether or not it wraps."""
    subscripts = (n for n in gast.walk(statement or node) if isinstance(n, gast.Subscript))
    pending = [subscript.slice for subscript in subscripts]
    for part in pending:
        if isinstance(part, gast.Tuple):
            pending += part.elts
        elif isinstance(part, gast.BinOp) and isinstance(part.op, gast.Add | gast.Sub | gast.Mult):
            if part is node:
                return True
            pending += [part.left, part.right]
    return False


def _is_wide(value: Operand) -> bool:
    """Native code takes a Python int as large as this for a sign of overflow."""
    return type(value) is int and abs(value) >= LIMIT // 4


def _ignores_sign(cx: Context, op: Elementwise, b: Operand) -> bool:
    """Whether only the bits of the left operand matter, as in `a % 256` and `(a >> 8) & 255`."""
    if op in _ON_LOW_BITS or type(b) is not int or b <= 0:
        return op in _ON_LOW_BITS
    for parent in gast.walk(cx.frame.statement or cx.node) if op is ops.right_shift else ():
        is_masked = isinstance(parent, gast.BinOp) and isinstance(parent.op, gast.BitAnd)
        if is_masked and parent.left is cx.node:
            if not (_is_literal(parent.right) or isinstance(parent.right, gast.Name)):
                return False
            node, mask = cx.node, cx.evaluate(parent.right)
            cx.locate(node)
            return type(mask) is int and 0 <= mask < 2 ** (64 - b)
    return op is ops.remainder and b.bit_count() == 1


def _overlap(a: Value, b: Value) -> bool:
    """Whether they may share an element at different positions, which whole rows never do."""
    if not (is_array(a) and is_array(b)) or a is b or {*viewed(a)}.isdisjoint(viewed(b)):
        return False
    loads = [load for each in (a, b) if (load := defined_by(each, indexing.load))]
    places = {(load.args[0], load.attrs["pattern"].rstrip("s")) for load in loads}
    items = (
        item for load in loads for item in indexing.items(load.attrs["pattern"], load.args[1:])
    )
    are_whole = all(letter == "i" or bounds == [None] * 3 for letter, bounds in items)
    are_rows = len(loads) == 2 and len(places) == 1 and are_whole
    return not are_rows and 0 < len(shape_of(b)) <= len(shape_of(a))


def _update_in_order(function: Any, target: Any, operand: Any) -> None:
    """Unlike NumPy, Numba does not first copy an operand that overlaps the target."""
    is_aligned = operand.ndim == target.ndim
    if is_aligned and len(operand) != 1 and len(operand) != len(target):
        raise ValueError("operands could not be broadcast together")
    for k in range(len(target)):
        part = operand[k if len(operand) > 1 else 0] if is_aligned else operand
        if target.ndim > 1:
            _update_in_order(function, target[k], part)
        else:
            target[k] = function(target[k], part)


def _raise_if(cx: Context, condition: Operand, error: Exception) -> None:
    def fail() -> None:
        raise Raised(error, deliberate=True)

    regions.branch(cx, condition, fail, lambda: None)


class Dialect:
    """The rules for one call of a helper. The front end defers to it within that call."""

    def __init__(
        self,
        function: types.FunctionType,
        typing: Typing,
        declared: dict[str, NumbaType],
        raises: bool,
        caller: Dialect | None,
        on_call: Callable[..., Value],
    ) -> None:
        self.on_call = on_call
        self.code, self.typing, self.declared = function.__code__, typing, declared
        self.raises = raises  # on division by zero
        self.outermost: Dialect = caller.outermost if caller else self
        self.serial = next_serial()
        self.counters: set[str] = set()  # variables that have been taken to stay small
        self.grown: set[str] = set()  # those that have been given a value that need not be

    def call(self, cx: Context, callee: Value, args: Any, kwargs: Any) -> Value:
        return self.on_call(cx, self, callee, args, kwargs)

    def common(self, a: Type, b: Type) -> Type:
        """The type of a variable that is one or the other."""
        if not isinstance(a, Scalar) or not isinstance(b, Scalar) or a.dtype == b.dtype:
            return common(a, b)
        dtype = inference.unified(a.dtype, b.dtype)
        is_usual = dtype in PYTHON_CLASSES
        return common(*(Scalar(dtype, t.flavor if is_usual else Flavor.NUMPY) for t in (a, b)))

    def read(self, cx: Context, node: Node, value: Value) -> Value:
        """The value of a variable, or of an item of one, in the type that Numba has for it."""
        if not is_number(value):
            return value
        path = isinstance(node, gast.Name) and expressions.cell_named(cx, node.id).path
        if path and value in cx.inputs.integers:  # a constant to Numba, whose size sets its type
            value = cx.inputs.integers[value]
            cx.inputs.guard(path, Test.EQUALS, value)
        dtype = inference.dtype_for(self._type_of(node, cx.frame.statement or node))
        if dtype is None or inference.unified(dtype_in_numba(value), dtype) != dtype:
            return value
        return converted(cx, value, dtype)

    def _type_of(self, node: Node, statement: Node) -> NumbaType:
        """None unless every read of that variable in the statement has one type."""
        if isinstance(node, gast.Subscript):
            return inference.item_type(self._type_of(node.value, statement))
        if not isinstance(node, gast.Name):
            return None
        body = getattr(statement, "body", None)
        last = body[0].lineno - 1 if isinstance(body, list) else statement.end_lineno
        lines = range(min(statement.lineno, node.lineno), max(last, node.lineno) + 1)
        kinds = {kind for line in lines for kind in self.typing.reads.get((node.id, line), ())}
        return kinds.pop() if len(kinds) == 1 else None

    def assigned(self, cx: Context, name: str, value: Value) -> Value:
        value = to_type(cx, value, self.declared.get(name))
        magnitudes = self._magnitudes(cx)
        is_integer = is_number(value) and dtype_of(value).kind in "biu"
        if not is_integer or magnitudes.of(value) > COUNT + STEP:
            self.grown.add(name)
        if name not in self.grown and (magnitudes.inputs or magnitudes.counters - {name}):
            self._rely(cx, magnitudes)
        self._check_counters(cx)
        return value

    def is_usual(self, target: Operand, operand: Value) -> bool:
        """Whether NumPy updates these elements in place as Numba does."""
        return dtype_of(target) in PYTHON_CLASSES and not _overlap(target, operand)

    def update(self, cx: Context, function: Any, target: Var, operand: Value) -> None:
        """`target op= operand`, where that is not usual."""
        if _overlap(target, operand):
            run = Builtin(lambda a, b: self.binary(cx, function, a, b))
            cx.call_rule(_update_in_order, run, target, operand)
        else:
            arrays.set_item(cx, target, ..., cx.binary(function, target, operand))

    def stored(self, cx: Context, container: Value, value: Value) -> Value:
        is_integral = is_array(container) and dtype_of(container).kind in "iu"
        return (
            converted(cx, value, dtype_of(container)) if is_integral and is_number(value) else value
        )

    def _magnitudes(self, cx: Context) -> Magnitudes:
        def is_counter(carried: Var) -> bool:
            is_own = carried.serial > self.serial and carried.name in self.code.co_varnames
            return is_own and (self.code, carried.name) not in cx.hints.large

        return Magnitudes(cx, is_counter)

    def _rely(self, cx: Context, magnitudes: Magnitudes) -> None:
        magnitudes.rely()
        self.counters |= magnitudes.counters
        self._check_counters(cx)

    def _check_counters(self, cx: Context) -> None:
        for name in sorted(self.counters & self.grown):
            learn(cx.hints.large, (self.code, name))

    def is_given(self, value: Var) -> bool:
        """Whether it comes from the caller, as it is or through a loop that updates a parameter."""
        is_parameter = value.name in self.code.co_varnames[: self.code.co_argcount]
        return value.serial < self.serial or (is_parameter and value.definition is None)

    def check_overflow(self, cx: Context, values: Sequence[Operand], are_compared: bool) -> None:
        for value in values:
            overflow.check(cx, value, are_compared, self.outermost.is_given)

    def unary(self, cx: Context, function: Any, value: Operand) -> Value:
        is_usual = dtype_of(value).kind in "fc" or is_array(value) or _is_literal(cx.node)
        signature = None if is_usual else inference.signature(function, [value])
        if signature is None or (dtype := inference.dtype_for(signature.return_type)) is None:
            return cx.apply(BY_OPERATOR[function], value)
        if dtype_of(value).kind in "iu" and dtype_of(value).itemsize < 8:  # before it is widened
            return converted(cx, cx.apply(BY_OPERATOR[function], value, style=NUMPY), dtype)
        value = converted(cx, value, dtype)
        if dtype != INT64:
            return cx.apply(BY_OPERATOR[function], value, style=NUMPY)
        return (
            self._signed(cx, ops.subtract, 0, value)
            if function is operator.neg
            else (cx.apply(BY_OPERATOR[function], value))
        )

    def binary(self, cx: Context, function: Any, a: Value, b: Value) -> Value:
        op = BY_OPERATOR.get(function)
        if op is None or not (is_numeric(a) and is_numeric(b)) or _is_literal(cx.node):
            return NotImplemented
        if is_array(a) or is_array(b):
            return cx.apply(op, *self.promoted(cx, function, a, b))
        kinds = {dtype_in_numba(a), dtype_in_numba(b)}
        if not _ignores_sign(cx, op, b) or any(kind.kind in "fc" for kind in kinds):
            self.check_overflow(cx, [a, b], op in _COMPARISONS)
        if kinds == {INT64} and op is not ops.divide:
            return self._signed(cx, op, a, b)
        if not kinds <= {INT64, FLOAT64}:
            if (signature := inference.signature(function, [a, b])) is None:
                return NotImplemented
            dtypes = [inference.dtype_for(kind) for kind in signature.args]
            result = inference.dtype_for(signature.return_type)
            if result is not None and (result.kind in "iu" or op is ops.power):
                return self._in_type(cx, op, a, b, result)
            a, b = (v if t is None else converted(cx, v, t) for v, t in zip((a, b), dtypes))
        return self._inexact(cx, op, a, b)

    def promoted(self, cx: Context, function: Any, *args: Operand) -> list[Operand]:
        """The operands of a ufunc. To Numba a Python number is as wide as any other."""
        dtypes = list(map(dtype_in_numba, args))
        if {*dtypes} <= {INT64, FLOAT64} or len({*dtypes}) == 1:
            return list(args)
        signature = inference.signature(function, args)
        dtype = signature and inference.dtype_for(signature.return_type)
        if dtype is None or dtype.kind == "b":
            dtype = np.result_type(*dtypes)
        return [converted(cx, arg, dtype) for arg in args]

    def _in_type(self, cx: Context, op: Elementwise, a: Operand, b: Operand, dtype: DType) -> Value:
        if dtype.kind in "fc":
            is_whole = type(b) is int
            return self._inexact(
                cx, op, converted(cx, a, dtype), b if is_whole else converted(cx, b, dtype)
            )
        if dtype != UINT64 or op is ops.power:
            result = self._signed(cx, op, converted(cx, a, INT64), converted(cx, b, INT64))
            return converted(cx, result, dtype)
        a, b = converted(cx, a, dtype), converted(cx, b, dtype)
        if op in _SHIFTS:
            b = cx.apply(ops.bitwise_and, b, np.uint64(63))
        if op in _DIVISIONS and self.raises:
            self._check_divisor(cx, b)
        return cx.apply(op, a, b, style=NUMPY)

    def _check_divisor(self, cx: Context, divisor: Operand) -> None:
        is_zero = cx.apply(ops.equal, divisor, 0)
        _raise_if(cx, is_zero, ZeroDivisionError("division by zero"))

    def _inexact(self, cx: Context, op: Elementwise, a: Operand, b: Operand) -> Value:
        """Only a division raises, and it does so for NumPy's numbers too."""
        if op is ops.power and not (type(b) is int and b >= 0):
            a = converted(cx, a, FLOAT64) if dtype_of(a) == INT64 else a
            return cx.apply(op, a, b, style=NUMPY)
        if op not in _DIVISIONS or (not isinstance(b, Var) and b != 0):
            return cx.apply(op, a, b)
        if not self.raises:
            return cx.apply(op, a, b, style=NUMPY)
        if all(dtype_of(each) in PYTHON_CLASSES for each in (a, b)):
            return cx.apply(op, as_python(cx, a), as_python(cx, b))
        self._check_divisor(cx, b)
        return cx.apply(op, a, b)

    def _signed(self, cx: Context, op: Elementwise, a: Operand, b: Operand) -> Operand:
        if op in _DIVISIONS:
            a, b = (
                np.int64(v) if _is_wide(v) and isinstance(b if v is a else a, Var) else v
                for v in (a, b)
            )
            return self._inexact(cx, op, a, b)
        if op in _SHIFTS:  # the machine looks at six bits of the amount
            b = cx.apply(ops.bitwise_and, b, 63)
        if op is ops.power and (isinstance(b, Var) or not 0 <= b <= _LARGEST_EXACT_EXPONENT):
            return self._power(cx, as_python(cx, a), as_python(cx, b))
        if op in _WRAPPING:
            magnitudes = self._magnitudes(cx)
            if _is_index(cx.node, cx.frame.statement) and not (_is_wide(a) or _is_wide(b)):
                return cx.apply(op, a, b)
            is_known = not isinstance(a, Var) and not isinstance(b, Var)
            if is_known and -LIMIT <= op.function(OPERATOR)(int(a), int(b)) < LIMIT:
                return cx.apply(op, a, b)
            if magnitudes.after(op, [a, b]) < LIMIT:
                self._rely(cx, magnitudes)
                return cx.apply(op, a, b)
            operands = (as_python(cx, a), as_python(cx, b))
            # Not computed now even from constants, since what Python passes is none to Numba.
            return cx.emit(_WRAPPING[op], *(np.int64(v) if _is_wide(v) else v for v in operands))
        if not (_is_wide(a) or _is_wide(b)):
            return cx.apply(op, a, b)
        wide = (np.int64(each) if _is_wide(each) else each for each in (a, b))
        return as_python(cx, cx.apply(op, *wide))

    def _power(self, cx: Context, base: Operand, exponent: Operand) -> Operand:
        """A negative power of an integer is an integer too."""

        def refuse() -> None:
            cx.refuse(
                "Numba computes an integer to so large a power in floating point",
                "Multiply in a loop instead.",
            )

        def inverse() -> Operand:
            is_zero = cx.apply(ops.equal, base, 0)
            if self.raises:
                _raise_if(cx, is_zero, ZeroDivisionError("0 cannot be raised to a negative power"))
            is_unit = cx.apply(ops.equal, cx.apply(ops.absolute, base), 1)
            rest = 0 if self.raises else operators.select(cx, is_zero, np.int64(-LIMIT), 0)
            return operators.select(cx, is_unit, power, rest)

        size = cx.apply(ops.absolute, exponent)
        is_large = cx.apply(ops.greater, size, _LARGEST_EXACT_EXPONENT)
        if type(base) is not int or abs(base) > 1:
            regions.branch(cx, is_large, refuse, lambda: None)
        power = cx.apply(wrapping.power, base, size)
        return regions.branch(cx, cx.apply(ops.less, exponent, 0), inverse, lambda: power)
