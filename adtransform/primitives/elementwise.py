"""Elementwise primitives: one record serves both modes, scalars and arrays, `math` and NumPy.

A statement's "style" says how the user wrote it, because `x / y`, `np.divide(x, y)` and their
`math` relatives differ in what they raise and in the type that they return.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from adtransform.ir import sizes, types
from adtransform.ir.nodes import (
    Attrs,
    Operand,
    Role,
    Spelling,
    Statement,
    Var,
    is_array,
    numeric_type,
    shape_of,
)
from adtransform.ir.types import FLOAT64, INT64, Array, DType, Flavor, Scalar, Type
from adtransform.primitives.base import (
    Linearity,
    Primitive,
    Rule,
    call_quietly,
    call_spelling,
    register,
)

OPERATOR, NUMPY, MATH, NATIVE = "operator", "numpy", "math", "native"

_OPERATORS: dict[str, Rule] = {
    "{0} + {1}": operator.add,
    "{0} - {1}": operator.sub,
    "{0} * {1}": operator.mul,
    "{0} / {1}": operator.truediv,
    "{0} // {1}": operator.floordiv,
    "{0} % {1}": operator.mod,
    "{0} ** {1}": operator.pow,
    "{0} & {1}": operator.and_,
    "{0} | {1}": operator.or_,
    "{0} ^ {1}": operator.xor,
    "{0} << {1}": operator.lshift,
    "{0} >> {1}": operator.rshift,
    "{0} < {1}": operator.lt,
    "{0} <= {1}": operator.le,
    "{0} > {1}": operator.gt,
    "{0} >= {1}": operator.ge,
    "{0} == {1}": operator.eq,
    "{0} != {1}": operator.ne,
    "-{0}": operator.neg,
    "+{0}": operator.pos,
    "~{0}": operator.invert,
    "not {0}": operator.not_,
    "abs({0})": operator.abs,
}
# The elementwise primitive behind each function of the `operator` module.
BY_OPERATOR: dict[Rule, Elementwise] = {}


class Elementwise(Primitive):
    """A function of numbers that broadcasts over arrays.

    partials: (result, *operands) -> the slope in each operand; None where it has no derivative.
    written:  its spelling as a Python operator.
    total:    its `math` form does not raise on finite arguments.
    singular: a slope can be infinite or NaN where the function is finite.
    invalid:  (*operands) -> whether its `math` or operator form raises. Without it, native code
              takes any result that is not finite as a sign that Python would have raised.
    scalar:   its spelling in native code, if that is not the ufunc itself; "" if it has none.
    """

    core_axes = 0
    may_share = False

    def __init__(
        self,
        ufunc: Rule,
        math_function: Rule | None = None,
        *,
        partials: Rule | None = None,
        written: str | None = None,
        linearity: Linearity = Linearity.NONE,
        total: bool = False,
        singular: bool = False,
        cheap: bool = False,
        invalid: Rule | None = None,
        scalar: str | None = None,
        samples: Sequence[tuple[Any, ...]] = (),
    ) -> None:
        super().__init__(ufunc.__name__)
        self.ufunc, self.math_function, self.partials = ufunc, math_function, partials
        self.written, self.linearity, self.samples = written, linearity, samples
        self.total, self.singular, self.invalid, self.scalar = total, singular, invalid, scalar
        self.cheap = cheap or (written is not None and ufunc is not np.power)
        for function in filter(None, (ufunc, math_function)):
            register(function, self)
        if written:
            BY_OPERATOR[_OPERATORS[written]] = self

    def function(self, style: str) -> Rule:
        if style == OPERATOR and self.written:
            return _OPERATORS[self.written]
        return self.math_function if style == MATH and self.math_function else self.ufunc

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        kinds = [numeric_type(arg) for arg in args]
        style, given = attrs.get("style", OPERATOR), _dtypes_and_flavors(kinds)
        dtype, flavor = _result_kind(self, style, *given)
        if (other := _with_numpy_scalars(self, style, *given)).kind == dtype.kind:
            dtype = np.promote_types(dtype, other)
        shape = sizes.broadcast_shapes(*(kind.shape for kind in kinds))
        if shape or flavor is None:
            return [Array(dtype, shape)]
        size = None
        if dtype == INT64 and self.ufunc in _ON_SIZES:
            known = [getattr(kind, "size", None) for kind in kinds]
            size = _ON_SIZES[self.ufunc](*known) if None not in known else None
        return [Scalar(dtype, flavor, size)]

    def hangs_on_flavor(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        """Whether the result's dtype depends on whether a number is Python's or NumPy's."""
        kinds = [numeric_type(arg) for arg in args]
        style, given = attrs.get("style", OPERATOR), _dtypes_and_flavors(kinds)
        return _with_numpy_scalars(self, style, *given) != _result_kind(self, style, *given)[0]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        style = attrs.get("style", OPERATOR)
        if style == MATH:
            return not self.total
        if style == OPERATOR and self.on_python_numbers(args):
            last = args[-1]
            if self.ufunc is np.power:
                return isinstance(last, Var | complex | np.complexfloating) or last < 0
            return self.invalid is not None and (isinstance(last, Var) or last == 0)
        return may_mismatch(*map(shape_of, args))

    def may_overflow(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        style = attrs.get("style", OPERATOR)
        is_power = style == OPERATOR and self.ufunc is np.power and self.on_python_numbers(args)
        return is_power or (style == MATH and self.linearity is Linearity.NONE)

    @staticmethod
    def on_python_numbers(args: Sequence[Operand]) -> bool:
        kinds = map(numeric_type, args)
        return all(isinstance(k, Scalar) and k.flavor is not Flavor.NUMPY for k in kinds)

    def spell(self, statement: Statement) -> Spelling:
        style = statement.attrs.get("style", OPERATOR)
        if style == NATIVE and self.scalar:
            return self.scalar, statement.args
        if style in (OPERATOR, NATIVE) and self.written:
            return self.written, statement.args
        template, operands = call_spelling(self.function(style), statement.args, {})
        if self.may_share and is_array(first := statement.args[0]):
            # It can return its operand, or a view of it, which is harmless only for a temporary.
            is_temporary = first.definition and isinstance(first.definition.op, Elementwise)
            template += ".copy()" * (not is_temporary or first.mutable or statement.result.mutable)
        return template, operands


_ON_SIZES: dict[object, Rule] = {
    np.add: sizes.add,
    np.subtract: sizes.subtract,
    np.multiply: sizes.multiply,
    np.negative: lambda size: sizes.subtract(0, size),
}


_Kind: TypeAlias = tuple[DType, Flavor | None]


def _dtypes_and_flavors(kinds: Sequence[types.Numeric]) -> list[_Kind]:
    return [(kind.dtype, kind.flavor if isinstance(kind, Scalar) else None) for kind in kinds]


@functools.cache
def _with_numpy_scalars(op: Elementwise, style: str, *kinds: _Kind) -> DType:
    """Python's numbers adapt to a narrow dtype that they meet, and NumPy's widen it."""
    if any(dtype not in types.PYTHON_CLASSES for dtype, _ in kinds):
        strong = [(dtype, Flavor.NUMPY if f is Flavor.EITHER else f) for dtype, f in kinds]
        with contextlib.suppress(TypeError):
            return _result_kind(op, style, *strong)[0]
    return _result_kind(op, style, *kinds)[0]


@functools.cache
def _result_kind(op: Elementwise, style: str, *kinds: _Kind) -> _Kind:
    """Ask NumPy, or Python, for the type of a result. Arrays have no flavor."""
    samples = [
        np.ones((), dtype) if flavor is None else types.sample(Scalar(dtype, flavor))
        for dtype, flavor in kinds
    ]
    if style == MATH:
        if any(dtype.kind == "c" for dtype, _ in kinds):
            raise TypeError("must be real number, not complex")
        is_test = np.asarray(call_quietly(op.ufunc, *[1.0] * len(kinds))).dtype.kind == "b"
        return (types.BOOL if is_test else FLOAT64), Flavor.PYTHON
    found = types.type_of_value(call_quietly(op.function(style), *samples))
    if isinstance(found, Array):
        return found.dtype, Flavor.NUMPY
    if not isinstance(found, Scalar):
        raise TypeError(f"{op.name} does not give a number here")
    unsure = any(flavor is Flavor.EITHER for _, flavor in kinds) and op.written != "not {0}"
    return found.dtype, Flavor.EITHER if unsure and found.flavor is Flavor.PYTHON else found.flavor


def may_mismatch(*shapes: tuple[sizes.Size, ...]) -> bool:
    """Whether broadcasting these shapes together could fail."""
    for axis in range(-max(map(len, shapes), default=0), 0):
        lengths = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        parts = [sizes.broadcast_parts(length) for length in lengths]
        if parts and frozenset().union(*parts) not in parts:
            return True
    return False


def elementwise(
    ufunc: Rule, math_function: Rule | None = None, **options: Any
) -> Callable[[Rule], Elementwise]:
    """Define an elementwise primitive from its partials. See `Elementwise` for the options."""
    return lambda partials: Elementwise(ufunc, math_function, partials=partials, **options)


def flat(ufunc: Rule, math_function: Rule | None = None, **options: Any) -> Elementwise:
    """Define a piecewise constant elementwise primitive."""
    return Elementwise(
        ufunc, math_function, linearity=Linearity.FLAT, total=True, cheap=True, **options
    )


class Where(Elementwise):
    """np.where. On numbers, generated code uses a conditional expression."""

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        if any(map(is_array, args)) or attrs.get("style") == NUMPY:
            return super().infer(args, attrs)
        return [types.common(numeric_type(args[1]), numeric_type(args[2]))]

    def spell(self, statement: Statement) -> Spelling:
        if any(map(is_array, statement.args)):
            return super().spell(statement)
        if statement.attrs.get("style") == NUMPY:
            suffix = "[()]" if statement.role is Role.PRIMAL else ""
            return "np.where({0}, {1}, {2})" + suffix, statement.args
        return "{1} if {0} else {2}", statement.args


def decided(op: Elementwise, args: Sequence[Operand], attrs: Attrs, result: Type) -> Any:
    """The result, if constants or symbolic sizes settle it; otherwise None."""
    if not isinstance(result, Scalar):
        return None
    if not any(isinstance(arg, Var) for arg in args):
        if isinstance(op, Where):
            return None
        try:
            value = call_quietly(op.function(attrs.get("style", OPERATOR)), *args)
        except (ArithmeticError, ValueError):
            return None  # it raises at run time, if it is reached
        if attrs.get("style") == NATIVE and isinstance(value, np.generic):
            return value.item() if value.dtype in types.PYTHON_CLASSES else value
        return value
    if isinstance(result.size, int) and result.flavor is Flavor.PYTHON:
        return result.size
    kinds = [numeric_type(arg) for arg in args]
    known = [k.size for k in kinds if isinstance(k, Scalar) and k.size is not None]
    if op.ufunc not in _BY_DIFFERENCE or len(known) != 2:
        return None
    difference = sizes.subtract(*known)
    possible = {
        -1: not sizes.is_nonnegative(difference),
        0: not any(sizes.is_nonnegative(sizes.add(-1, difference, sign)) for sign in (1, -1)),
        1: not sizes.is_nonnegative(sizes.subtract(0, difference)),
    }
    outcomes = {bool(op.ufunc(sign, 0)) for sign, can_be in possible.items() if can_be}
    return outcomes.pop() if len(outcomes) == 1 else None


_BY_DIFFERENCE = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
