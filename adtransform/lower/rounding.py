"""Regroup generated arithmetic for speed. The user's own is left to round as it was written."""

from __future__ import annotations

from collections import Counter

from adtransform.ir import control
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    dtype_of,
    variables,
)
from adtransform.ir.types import FLOAT64
from adtransform.lower import helpers, machine
from adtransform.primitives import arithmetic as ops
from adtransform.primitives.elementwise import NATIVE


def _is_generated_sum(statement: Statement | None) -> bool:
    # A partial may be the user's value over again, and must then decide as it did the first time.
    is_linear = statement and statement.role in (Role.TANGENT, Role.ADJOINT)
    if not statement or not is_linear or statement.op not in (ops.add, ops.subtract):
        return False
    return all(dtype_of(value) == FLOAT64 for value in statement.args + statement.results)


def shorten_recurrences(function: Block) -> Block:
    """In each sum, add last the terms that wait longest for the previous iteration."""
    uses = Counter(
        v
        for s in function.walk()
        for v in variables(s.args + [y for b in s.blocks for y in b.yields])
    )
    wait: dict[Operand, int] = {}

    def terms(value: Operand, sign: int, is_top: bool = False) -> list[tuple[Operand, int]]:
        made = value.definition if isinstance(value, Var) else None
        if not made or not _is_generated_sum(made):
            return [(value, sign)]
        if not is_top and (uses[value] != 1 or value not in wait):
            return [(value, sign)]
        second_sign = sign if made.op is ops.add else -sign
        return terms(made.args[0], sign) + terms(made.args[1], second_sign)

    for loop in [statement for statement in function.walk() if statement.op is control.FOR]:
        (body,), out = loop.blocks, Builder()
        wait = dict.fromkeys(body.params[1:], 1)
        for statement in body.statements:
            if _is_generated_sum(statement) and len(parts := terms(statement.result, 1, True)) > 2:
                parts.sort(key=lambda part: wait.get(part[0], 0) if isinstance(part[0], Var) else 0)
                out.role, out.location = statement.role, statement.location
                (total, sign), *middle, (last, last_sign) = parts
                for term, its_sign in middle:
                    step = out.add(
                        ops.add if its_sign == sign else ops.subtract,
                        [total, term],
                        [Var(statement.result.type)],
                        attrs={"style": NATIVE},
                    )
                    total = step.result
                    _note_wait(step, wait)
                if max(sign, last_sign) > 0:
                    statement.op = ops.add if sign == last_sign else ops.subtract
                    statement.args = [total, last] if sign > 0 else [last, total]
            _note_wait(statement, wait)
            out.append(statement)
        body.statements = out.current.statements
    return function


def _note_wait(statement: Statement, wait: dict[Operand, int]) -> None:
    if longest := max((wait.get(var, 0) for var in variables(statement.args)), default=0):
        wait.update(dict.fromkeys(statement.results, longest + 1))


def contract(function: Block) -> Block:
    """Fuse multiplications into additions."""
    for statement in function.walk():
        operands = list(enumerate(statement.args)) if _is_generated_sum(statement) else []
        for position, arg in reversed(operands):
            negation = defined_by(arg, ops.negative)
            product = defined_by(negation.args[0] if negation else arg, ops.multiply)
            if product and product.role is not Role.PRIMAL:
                subtracts = statement.op is ops.subtract
                signs = [
                    "-" * (bool(negation) ^ (subtracts and position)),
                    "-" * (subtracts and not position),
                ]
                template = f"{{3}}({signs[0]}{{0}}, {{1}}, {signs[1]}{{2}})"
                statement.args = [
                    *product.args,
                    statement.args[1 - position],
                    helpers.multiply_add,
                ]
                statement.op, statement.attrs = (
                    machine.formula,
                    {"template": template, "safe": True},
                )
                break
    return function
