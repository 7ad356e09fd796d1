"""Operators and truth, on every kind of value."""

from __future__ import annotations

import enum
import operator
from typing import Any

import numpy as np

from adtransform.frontend.core import columns, records, regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.interruptions import Raised, evaluate_now
from adtransform.frontend.core.kinds import has_identity_only, overrides_numpy
from adtransform.frontend.core.values import (
    UNBOUND,
    Choice,
    FixedList,
    Function,
    GrowingList,
    Mutable,
    Range,
    Record,
    Symbolic,
    Value,
    class_of,
    is_number,
    is_numeric,
    is_opaque,
    is_static,
)
from adtransform.frontend.objects import arrays as array_values
from adtransform.frontend.objects import attributes, constant_evaluation, matrices, opaque, series
from adtransform.ir import sizes
from adtransform.ir.nodes import (
    Operand,
    Statement,
    Var,
    dtype_of,
    identity,
    is_array,
    numeric_type,
    shape_of,
    size_of,
)
from adtransform.ir.types import BOOL, FLOAT64, Flavor, Scalar
from adtransform.library.python import builtin, mappings
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.base import Rule
from adtransform.primitives.elementwise import (
    BY_OPERATOR,
    MATH,
    NUMPY,
    OPERATOR,
    Elementwise,
    decided,
)
from adtransform.primitives.matmul import matmul
from adtransform.primitives.signs import is_never_negative

_REFLECTED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_SEQUENCES = (tuple, FixedList, GrowingList)
_SET_OPERATORS = (operator.sub, operator.and_, operator.or_, operator.xor)


def apply(cx: Context, op: Elementwise, *args: Operand, style: str = OPERATOR) -> Operand:
    """An elementwise operation on numbers and arrays, computed now if it can be."""
    style = _style_for_slope(cx, op, args, style)
    attrs: dict[str, Any] = {} if style == OPERATOR else {"style": style}
    if not any(isinstance(arg, Var) for arg in args) and op is not ops.where:
        return evaluate_now(op.function(style), *args)
    if op in (ops.add, ops.subtract, ops.multiply) and style == OPERATOR and _are_python_ints(args):
        neutral = identity(int(op is ops.multiply))
        if identity(args[1]) == neutral or (
            identity(args[0]) == neutral and op is not ops.subtract
        ):
            return args[identity(args[1]) != neutral]
    is_mask = op in (ops.equal, ops.not_equal) and any(map(is_array, args))
    if is_mask and not cx.frame.is_rule and any(dtype_of(arg).kind in "fc" for arg in args):
        attrs["is_users"] = True  # it may be the test of a shortcut
    result = cx.emit(op, *args, **attrs)
    if cx.requests and op.hangs_on_flavor(args, attrs):
        _notice_flavor(cx, result)
    if op is ops.subtract and args[0] is args[1] and result.varied:
        # This way to broadcast is constant, which slopes that cancel do not show if they are NaN.
        return cx.out.emit(arrays.hold, result)
    known = decided(op, args, attrs, result.type)
    return result if known is None else known


def _notice_flavor(cx: Context, result: Var) -> None:
    """The path taken decides a dtype. The wider will do, unless it is returned or could wrap."""
    must_be_exact = getattr(cx.requests[0], "is_plain", False) or dtype_of(result).kind in "iu"
    if must_be_exact and not cx.hints.flavors_apart:
        cx.hints.flavors_apart = True
        raise Restart


def _are_python_ints(args: tuple[Operand, ...]) -> bool:
    return all(class_of(arg) is int for arg in args)


def _style_for_slope(cx: Context, op: Elementwise, args: tuple[Operand, ...], style: str) -> str:
    """A slope follows the user's spelling, but must not raise where the function did not."""
    primal = cx.slope_of
    if primal is None or not isinstance(primal.op, Elementwise):
        return style
    if style == NUMPY and op.math_function and op.total and primal.attrs.get("style") == MATH:
        return MATH if all(dtype_of(arg).kind != "c" for arg in args) else style
    risky = op in (ops.divide, ops.power) and op.may_raise(args, {}) and op.on_python_numbers(args)
    if op is ops.power and not isinstance(args[1], Var) and primal.op is ops.power:
        # Where x ** p did not raise, only a root's slope can: 0.0 ** -0.5.
        risky = risky and -1 < args[1] < 0
    never_raised = primal.op.singular or primal.attrs.get("style") == NUMPY
    return NUMPY if style == OPERATOR and never_raised and risky else style


def select(cx: Context, condition: Operand, if_true: Operand, if_false: Operand) -> Operand:
    if not isinstance(condition, Var):
        return if_true if condition else if_false
    return cx.emit(ops.where, condition, if_true, if_false)


def truth(cx: Context, value: Value) -> Operand:
    """A boolean, known now or at run time."""
    value = opaque.observed(cx, value)
    if isinstance(value, Choice):
        return regions.dispatch(cx, value, lambda option: truth(cx, option))
    cx.note_use(value, "scalar")
    if is_array(value):
        value = array_values.only_element(cx, value, "the truth value of an array is ambiguous")
    if is_opaque(value):
        return opaque.convert(cx, bool, value)
    if isinstance(value, Var):
        test = value if dtype_of(value) == BOOL else apply(cx, ops.not_equal, value, 0)
        known = regions.known_truth(cx, test)
        if known is None:
            known = constant_evaluation.settled_truth(cx, test)
        return test if known is None else known
    if isinstance(value, Record) and attributes.special(cx, value, "__bool__") is not UNBOUND:
        return truth(cx, attributes.call_special(cx, value, "__bool__"))
    if isinstance(value, Symbolic):
        has_length = hasattr(class_of(value), "__len__")
        return truth(cx, cx.length(value)) if has_length else True
    return bool(value)


def negation(cx: Context, value: Value) -> Operand:
    return apply(cx, ops.logical_not, truth(cx, value))


def unary(cx: Context, function: Rule, value: Value) -> Value:
    value = opaque.observed(cx, value)
    if isinstance(value, Choice):
        return regions.dispatch(cx, value, lambda option: unary(cx, function, option))
    if is_numeric(value) and (dialect := cx.frame.home.dialect):
        return dialect.unary(cx, function, value)
    if is_numeric(value):
        return apply(cx, BY_OPERATOR[function], value)
    if is_opaque(value):
        return opaque.call(cx, function, [value], {})
    if is_static(value):
        return evaluate_now(function, value)
    return attributes.call_special(cx, value, f"__{function.__name__}__")


def binary(cx: Context, function: Rule, a: Value, b: Value) -> Value:
    a, b = opaque.observed(cx, a), opaque.observed(cx, b)
    if isinstance(a, Choice) or isinstance(b, Choice):
        return regions.dispatch_all(cx, [a, b], lambda x, y: binary(cx, function, x, y))
    dialect = cx.frame.home.dialect
    if dialect and (result := dialect.binary(cx, function, a, b)) is not NotImplemented:
        return result
    if is_static(a) and is_static(b):
        if cx.slope_of and function in (operator.truediv, operator.pow) and 0 in (a, b):
            a, b = np.float64(a), np.float64(b)  # a slope does not raise
            return float(evaluate_now(function, a, b))
        if function in _SET_OPERATORS:  # a dict's keys are held as a tuple
            a, b = (frozenset(v) if type(v) is tuple else v for v in (a, b))
        return evaluate_now(function, a, b)
    if series.is_involved(cx, [a, b]):
        return series.call_rule(cx, "operate", function, a, b)
    name, a, b = function.__name__.strip("_"), _plain_number(a), _plain_number(b)
    a, b = (
        matrices.as_operand(cx, a, f"__{name}__", b),
        matrices.as_operand(cx, b, f"__r{name}__", a),
    )
    if (result := _overloaded(cx, name, a, b)) is not NotImplemented:
        return result
    if is_opaque(a) or is_opaque(b) or (isinstance(a, str) and name in ("mod", "mul")):
        return opaque.operate(cx, function, a, b)
    if any(is_numeric(v) and issubclass(class_of(v), np.ndarray | np.generic) for v in (a, b)):
        is_repetition = name == "mul" and any(
            is_number(v) and dtype_of(v).kind == "i" for v in (a, b)
        )
        if not is_repetition:
            a, b = (
                array_values.as_array(cx, v) if isinstance(v, (*_SEQUENCES, Range)) else v
                for v in (a, b)
            )
    if is_numeric(a) and is_numeric(b):
        if function is operator.matmul:
            return cx.emit(matmul, a, b)
        return (
            _power(cx, a, b) if function is operator.pow else apply(cx, BY_OPERATOR[function], a, b)
        )
    has_sequence = isinstance(a, _SEQUENCES) or isinstance(b, _SEQUENCES)
    if has_sequence and (result := _on_sequences(cx, function, a, b)) is not NotImplemented:
        return result
    if name == "or" and all(isinstance(v, Record) and v.is_dict for v in (a, b)):
        return cx.call_rule(mappings.merged, a, b)
    if name in ("eq", "ne"):
        same = _equal_objects(cx, a, b)
        return same if name == "eq" else negation(cx, same)
    names = f"{class_of(a).__name__!r} and {class_of(b).__name__!r}"
    raise Raised(TypeError(f"unsupported operand types for {name}: {names}"))


def equal(cx: Context, a: Value, b: Value) -> Value:
    return binary(cx, operator.eq, a, b)


def _equal_objects(cx: Context, a: Value, b: Value) -> Value:
    if all(isinstance(v, Record) and v.is_dict for v in (a, b)):
        return cx.call_rule(mappings.equal, a, b)
    if class_of(a) is class_of(b) and not has_identity_only(class_of(a)) and a is not b:
        cx.refuse(f"objects of class {class_of(a).__name__} cannot be compared here")
    return is_same(cx, a, b)


def _plain_number(value: Value) -> Value:
    """A member of an IntEnum, or of any other enumeration of numbers, as that number."""
    return value.value if isinstance(value, enum.Enum) and isinstance(value, int | float) else value


def _outranks_arrays(cls: type) -> bool:
    return getattr(cls, "__array_ufunc__", 0) is None or hasattr(cls, "__array_priority__")


def _overloaded(cx: Context, name: str, a: Value, b: Value) -> Value:
    if is_array(a) and isinstance(b, Record) and not _outranks_arrays(b.cls):
        cx.refuse("NumPy would apply this operator to the object once for each element")
    for receiver, other, method in ((a, b, name), (b, a, _REFLECTED.get(name, f"r{name}"))):
        is_custom = isinstance(receiver, Record) or (
            isinstance(receiver, tuple) and type(receiver) is not tuple
        )
        if is_custom and attributes.defines(cx, receiver, f"__{method}__"):
            result = attributes.call_special(cx, receiver, f"__{method}__", other)
            if result is not NotImplemented:
                return result
        elif name == "ne" and is_custom and attributes.defines(cx, receiver, "__eq__"):
            return negation(cx, binary(cx, operator.eq, a, b))
    return NotImplemented


def _may_be_complex(base: Operand, exponent: Operand) -> bool:
    is_whole = not isinstance(exponent, Var) and exponent == np.round(exponent)
    is_real = dtype_of(exponent).kind == "f" and dtype_of(base).kind != "c"
    is_python = ops.power.on_python_numbers([base, exponent])
    return is_python and is_real and not is_whole and not is_never_negative(base)


def _power(cx: Context, base: Operand, exponent: Operand) -> Value:
    """A Python int to a negative power is a float, and a negative number's root is complex."""
    if not cx.frame.is_rule and _may_be_complex(base, exponent):

        def complain() -> None:
            cx.refuse("a negative number to this power is complex", "Use complex() on the base.")

        def check_exponent() -> None:
            is_fraction = apply(cx, ops.greater, apply(cx, ops.remainder, exponent, 1), 0)
            regions.branch(cx, is_fraction, complain, lambda: None)

        saved, cx.eager_refusal = cx.eager_refusal, False
        try:
            regions.branch(cx, apply(cx, ops.less, base, 0), check_exponent, lambda: None)
        finally:
            cx.eager_refusal = saved
    if not _are_python_ints((base, exponent)) or sizes.is_nonnegative(size_of(exponent)):
        return apply(cx, ops.power, base, exponent)

    def fraction() -> Operand:
        return apply(
            cx, ops.power, cx.emit(arrays.cast, base, dtype=FLOAT64, python=True), exponent
        )

    if sizes.is_nonnegative(sizes.subtract(0, size_of(exponent))):
        return fraction()
    is_negative = apply(cx, ops.less, exponent, 0)
    whole = apply(cx, ops.power, base, select(cx, is_negative, 0, exponent))
    return Choice(is_negative, (whole, regions.branch(cx, is_negative, fraction, lambda: 0.0)))


def _on_sequences(cx: Context, function: Rule, a: Value, b: Value) -> Value:
    if function is operator.mul:
        items, count = (a, b) if isinstance(a, _SEQUENCES) else (b, a)
        count = array_values.as_index(cx, count)
        if isinstance(items, tuple):
            if isinstance(count, Var):
                cx.need_constant("a tuple's length must be known in advance", count)
            return tuple(items) * count
        return cx.call_rule(builtin.repeated, items, count)
    both = isinstance(a, _SEQUENCES) and isinstance(b, _SEQUENCES)
    if not both or issubclass(class_of(a), tuple) != issubclass(class_of(b), tuple):
        return NotImplemented
    if function is operator.add:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return (*a, *b)
        return cx.call_rule(builtin.concatenated, a, b)
    if function.__name__ in _REFLECTED:
        return cx.call_rule(builtin.compared, function, a, b)
    return NotImplemented


def in_place(cx: Context, function: Rule, target: Value, operand: Value) -> Value:
    """`target op= operand`: the value that the target holds afterwards."""
    target = opaque.observed(cx, target)
    if isinstance(target, Choice):
        return regions.dispatch(cx, target, lambda option: in_place(cx, function, option, operand))
    name = function.__name__.strip("_")
    if series.is_table(target) and not is_opaque(target):
        attributes.assign(
            cx, target, "values", array_values.as_array(cx, binary(cx, function, target, operand))
        )
        return target
    if matrices.is_matrix(target) and is_opaque(target):
        operand = opaque.observed(cx, operand)
        if class_of(target).__name__.startswith("lil"):  # whose operators all write to it
            matrices.notice_store(cx, target, operand)
        target = matrices.as_operand(cx, target, f"__i{name}__", operand)
    array_values.notice_rank(cx, target)
    if is_array(target):
        operand = opaque.observed(cx, operand)
        regions.dispatch(cx, operand, lambda value: _update_array(cx, function, target, value))
        return target
    if class_of(target) is list and not is_opaque(target) and name in ("add", "mul"):
        if name == "add":
            cx.call(list.extend, [target, operand], {})
        else:
            cx.set_item(target, slice(None), binary(cx, function, target, operand))
        return target
    if isinstance(target, frozenset):
        records.give_up_on(cx, set)
    if isinstance(target, Record) and target.is_dict and name == "or":
        cx.call(dict.update, [target, operand], {})
        return target
    if isinstance(target, Record) and attributes.defines(cx, target, f"__i{name}__"):
        return attributes.call_special(cx, target, f"__i{name}__", operand)
    if is_opaque(target):
        return opaque.call(cx, getattr(operator, f"i{name}"), [target, operand], {})
    return binary(cx, function, target, operand)


def can_accumulate(function: Rule, target: Var, amount: Value) -> bool:
    if function not in (operator.add, operator.sub) or not is_numeric(amount):
        return False
    return (
        bool(np.can_cast(dtype_of(amount), dtype_of(target), "same_kind"))
        and dtype_of(target) != BOOL
    )


def accumulate(cx: Context, function: Rule, array: Var, amount: Operand, read: Statement) -> None:
    """Add to, or subtract from, the part of `array` that `read` loaded."""
    if len(shape_of(amount)) > len(shape_of(read.result)):
        raise Raised(ValueError("non-broadcastable output operand"))
    read.checked = False  # the write checks the same index
    subtract = function is operator.sub
    cx.emit(indexing.accumulate, array, amount, *read.args[1:], **read.attrs, subtract=subtract)


def _update_array(cx: Context, function: Rule, target: Var, operand: Value) -> None:
    if series.is_table(operand):
        cx.refuse("pandas would turn this array into a Series", "Add the Series' to_numpy().")
    if matrices.is_matrix(operand):
        cx.refuse("SciPy would not change this array in place", "Use the matrix's toarray().")
    if (dialect := cx.frame.home.dialect) and not dialect.is_usual(target, operand):
        return dialect.update(cx, function, target, operand)
    if (is_opaque(operand) or isinstance(operand, Record)) and overrides_numpy(class_of(operand)):
        opaque.call(
            cx, getattr(operator, f"i{function.__name__.strip('_')}"), [target, operand], {}
        )
        return
    if can_accumulate(function, target, operand):
        value = operand
    else:
        value = binary(cx, function, target, operand)
    if not is_numeric(value) or not np.can_cast(dtype_of(value), dtype_of(target), "same_kind"):
        raise Raised(TypeError(f"cannot cast the result to {dtype_of(target)} in place"))
    if len(shape_of(value)) > len(shape_of(target)):
        raise Raised(ValueError("non-broadcastable output operand"))
    if value is operand:
        cx.emit(indexing.accumulate, target, value, pattern="", subtract=function is operator.sub)
    else:
        cx.emit(indexing.store, target, value, pattern="")


def is_same(cx: Context, a: Value, b: Value) -> Any:
    a, b = opaque.observed(cx, a), opaque.observed(cx, b)
    if isinstance(a, Choice) or isinstance(b, Choice):
        return regions.dispatch_all(cx, [a, b], lambda x, y: is_same(cx, x, y))
    a, b = (v.real if isinstance(v, Function) else v for v in (a, b))
    if a is b:
        return True
    for flag, other in ((a, b), (b, a)):
        if isinstance(flag, Var) and isinstance(other, bool) and is_number(flag):
            kind = numeric_type(flag)
            is_python = isinstance(kind, Scalar) and kind.flavor is not Flavor.NUMPY
            return kind.dtype == BOOL and is_python and apply(cx, ops.equal, flag, other)
    if isinstance(a, Var) and isinstance(b, Var) and class_of(a) is class_of(b):
        if not is_opaque(a):
            cx.refuse("whether two arrays or numbers are the same object is not tracked")
        return opaque.convert(cx, operator.is_, a, b)
    if class_of(a) is class_of(b) and (is_opaque(a) or is_opaque(b)):
        return opaque.convert(cx, operator.is_, a, b)
    return class_of(a) is class_of(b) and _is_same_object(cx, a, b)


def _is_same_object(cx: Context, a: Value, b: Value) -> Any:
    """For two symbolic objects of one class, which may be copies of each other."""
    for column, _ in filter(None, (columns.behind(cx, a), columns.behind(cx, b))):
        column.unroll()
    if isinstance(a, Record) and isinstance(b, Record) and a.address and b.address:
        is_same_heap = (a.address.heap, a.address.family) == (b.address.heap, b.address.family)
        return is_same_heap and apply(cx, ops.equal, a.address.index, b.address.index)
    if isinstance(a, GrowingList) and isinstance(b, GrowingList):
        return opaque.convert(cx, operator.is_, a.columns[0], b.columns[0])
    objects = [v for v in (a, b) if isinstance(v, Mutable)]
    if len(objects) == 2 and all(each.twins or each.frozen for each in objects):
        cx.disentangle(*objects)
        cx.need_constant("whether these are the same object is only known at run time")
    for each in objects:
        cx.inputs.guard_distinct(each)
    return False
