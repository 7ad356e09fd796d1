"""The transpose of each straight-line tangent statement."""

from __future__ import annotations

from adtransform.analysis.activity import data_operands
from adtransform.autodiff.cotangents import Cotangents
from adtransform.errors import DifferentiationError
from adtransform.ir import control
from adtransform.ir.naming import suggested_name
from adtransform.ir.nodes import (
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    dtype_of,
    is_array,
    shape_of,
)
from adtransform.primitives import arithmetic, arrays, indexing, lists, verbatim
from adtransform.primitives.base import Linearity, Primitive, RuleReader, rule_for
from adtransform.primitives.elementwise import Elementwise


def transpose_primitive(statement: Statement, state: Cotangents, read: RuleReader) -> None:
    op, args = statement.op, statement.args
    if op.effect is Effect.WRITE or op is lists.get:
        if state.is_linear(args[0]):
            (_list_operation if isinstance(op, lists.ListOp) else _store)(statement, state)
        return
    if op is lists.new_list or not any(map(state.is_linear, statement.results)):
        return
    linear = [k for k, arg in enumerate(data_operands(statement)) if state.is_linear(arg)]
    if not linear:
        return
    if len(statement.results) > 1 or not is_linear_in(statement, linear):
        raise DifferentiationError(
            "this rule is not linear in its tangents",
            statement.location,
            "A tangent may be added to another and scaled by values that depend on no tangent.",
        )
    result = statement.result
    if isinstance(op, indexing.Load) or (op is arrays.transpose and not state.is_value(result)):
        _load(statement, state)
    elif op is arrays.reshape and state.aliases.is_memory(result):
        _reshape_in_memory(statement, state)
    elif op is arrays.transpose and result in state.buffers:
        state.take(result)  # its buffer is a view of its operand's
    elif isinstance(op, Elementwise):
        amount, shape = state.take_wide(result)
        for position in linear if amount is not None else ():
            part = _elementwise(statement, position, amount, state)
            state.contribute_broadcast(args[position], part, shape)
    elif (amount := state.take(result)) is not None:
        for position in linear:
            _by_rule(statement, position, amount, state, read)


def is_linear_in(statement: Statement, positions: list[int]) -> bool:
    op = statement.op
    if op is arithmetic.divide:
        return positions == [0]
    if not isinstance(op, Primitive) or isinstance(op, verbatim.Verbatim):
        return False
    if op.linearity is Linearity.NONE:
        return len(positions) == 1 and rule_for(op.transpose, positions[0]) is not None
    return op.linearity is Linearity.JOINT or len(positions) == 1


def _elementwise(statement: Statement, position: int, d: Operand, state: Cotangents) -> Operand:
    op, out, get = statement.op, state.out, state.residuals.get
    if op is arithmetic.negative or (op is arithmetic.subtract and position == 1):
        return out.emit(arithmetic.negative, d)
    if op is arithmetic.multiply:
        factor = get(statement.args[1 - position])
        is_chain = defined_by(d, op, arithmetic.negative) and not d.name  # it needs no brackets
        return out.emit(op, *((d, factor) if is_chain or isinstance(factor, Var) else (factor, d)))
    if op in (arithmetic.divide, arithmetic.discard_nan):
        return out.emit(op, d, get(statement.args[1]), **statement.attrs)
    if op is arithmetic.where:
        return out.emit(op, get(statement.args[0]), *((d, 0.0) if position == 1 else (0.0, d)))
    if op is arithmetic.imag:
        return out.emit(arithmetic.multiply, d, -1j)
    return out.emit(op, d) if op is arithmetic.conjugate else d


def _by_rule(
    statement: Statement, position: int, amount: Operand, state: Cotangents, read: RuleReader
) -> None:
    op, out, target = statement.op, state.out, statement.args[position]
    assert isinstance(op, Primitive)
    found = rule_for(op.transpose, position)
    assert found, f"{op} has no transpose"

    def operand(arg: Operand) -> Operand:
        if not state.is_linear(arg):
            return state.residuals.get(arg)
        if not is_array(arg):
            return dtype_of(arg).type(0)
        with out.acting(Role.PARTIAL):
            return out.emit(arrays.empty, *state.dims(arg), dtype=dtype_of(arg))

    rule, leading = found
    part = read(out, rule, [*leading, amount, *map(operand, statement.args)], statement.attrs)
    shape = shape_of(statement.result if op is arrays.broadcast else part)
    state.contribute_broadcast(target, part, shape, op.core_axes)


def _load(statement: Statement, state: Cotangents) -> None:
    out, result = state.out, statement.result
    source, *index = statement.args
    is_view = statement.op is not indexing.gather and is_array(result)
    if is_view and state.aliases.is_memory(result):
        return
    if is_view and result in state.buffers:
        state.take(result)
    elif (amount := state.take(result)) is not None:
        if dtype_of(amount).kind == "c" != dtype_of(source).kind:
            amount = out.emit(arithmetic.real, amount)
        index = [state.residuals.get(item) for item in index]
        out.emit(indexing.accumulate, state.buffer(source), amount, *index, **statement.attrs)


def _store(statement: Statement, state: Cotangents) -> None:
    out, pattern = state.out, statement.attrs["pattern"]
    array, value, *index = statement.args
    shadow = state.buffer(array)
    operands = [state.residuals.get(item) for item in index]
    if state.is_linear(value):
        whole = not pattern and bool(shape_of(array))
        read = indexing.reader(pattern)
        amount = shadow if whole else out.emit(read, shadow, *operands, pattern=pattern)
        if is_array(amount) and read is indexing.load:
            amount = out.emit(arrays.snapshot, amount)
        amount.hint = suggested_name(amount) or array.name or array.hint
        if statement.op is indexing.store and "a" in pattern:
            dims = state.dims(array)
            last = out.emit(indexing.last_writes, *dims, *operands, rank=len(dims), pattern=pattern)
            amount = out.emit(arithmetic.where, last, amount, 0.0)
        if statement.attrs.get("subtract"):
            amount = out.emit(arithmetic.negative, amount)
    if statement.op is indexing.store and "is_first" not in statement.attrs:
        out.emit(indexing.store, shadow, 0.0, *operands, pattern=pattern)
    if state.is_linear(value):
        state.contribute_broadcast(
            value, amount, indexing.indexed_shape(shape_of(array), pattern, index)
        )


def _reshape_in_memory(statement: Statement, state: Cotangents) -> None:
    """Where the reshape made a copy, what gathered in its shadow has to be handed back."""
    out, source = state.out, statement.args[0]
    if defined_by(source, arrays.zeros):
        return
    shadow, original = state.buffer(statement.result), state.buffer(source)
    shared = out.emit(arrays.shares_memory, shadow, original)
    with out.block() as nothing:
        pass
    with out.block() as hand_back:
        reshaped = out.emit(arrays.reshape, out.emit(arrays.snapshot, shadow), *out.shape(original))
        out.emit(indexing.accumulate, original, reshaped, pattern="")
    out.add(control.IF, [shared], [], [nothing, hand_back])


def _list_operation(statement: Statement, state: Cotangents) -> None:
    """A list of arrays holds their shadows, so only lists of numbers have anything to undo."""
    op, out = statement.op, state.out
    container: Var = statement.args[0]
    if any(state.aliases.is_memory(v) for v in statement.args[1:2] + statement.results):
        return
    if op is lists.get:
        if (amount := state.take(statement.result)) is not None:
            shadow, index = state.buffer(container), state.residuals.get(statement.args[1])
            total = out.emit(arithmetic.add, out.emit(lists.get, shadow, index), amount)
            out.emit(lists.put, shadow, total, index)
    elif op is lists.put:
        shadow, index = state.buffer(container), state.residuals.get(statement.args[2])
        amount = out.emit(lists.get, shadow, index)
        out.emit(lists.put, shadow, 0.0, index)
        state.contribute(statement.args[1], amount)
    elif op is lists.append:
        state.contribute(statement.args[1], out.emit(lists.pop, state.buffer(container)))
    else:
        out.emit(lists.append, state.buffer(container), state.take_dense(statement.result))
