"""Keep in double precision the generated sums that a loop adds to, so that they do not drift.

Only types change: lowering converts each operand to the type of its result or of its memory.

Requires: `expand_forms` has run.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    is_array,
    numeric_type,
    variables,
)
from adtransform.ir.types import DType, ListOf, Numeric
from adtransform.lower import scalars
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing
from adtransform.primitives.elementwise import Elementwise

_SINGLE = np.dtype("float32"), np.dtype("complex64")
_WRITES = (indexing.store, indexing.accumulate)
_BLANK = (arrays.zeros, arrays.empty, arrays.zeros_like, arrays.empty_like)
_STARTS = (*_BLANK, arrays.broadcast, arrays.cast)  # a sum's first value may be the user's
_STEPS = (ops.add, ops.subtract, ops.where, indexing.load, arrays.copy, arrays.snapshot)
_OF_ANY_TYPE = (
    *(*_WRITES, *_BLANK, *_STEPS, DIM, indexing.gather, arrays.pack, arrays.cast, arrays.total),
    *(arrays.broadcast, arrays.unbroadcast, arrays.transpose, arrays.reshape, arrays.shares_memory),
)


def for_sums(dtype: DType) -> DType:
    return np.promote_types(dtype, "float64") if dtype in _SINGLE else dtype


def widen_sums(function: Block) -> Block:
    sums = [var for var in _sums(function, False) if _is_single(var)]
    if sums:
        narrow = {var: numeric_type(var) for var in _with_their_kin(sums, function)}
        for var, type_ in narrow.items():
            var.type = replace(type_, dtype=for_sums(type_.dtype))
        _narrow_again(function, narrow, is_function=True)
    return function


def _is_single(operand: Operand) -> bool:
    return isinstance(operand, Var) and getattr(operand.type, "dtype", None) in _SINGLE


def _is_linear(operand: Operand) -> bool:
    """Whether it is a derivative, going by how it is made in any branch or loop."""
    made = operand.definition if isinstance(operand, Var) else None
    if made and made.blocks:
        position = made.results.index(operand) - len(made.results)
        return any(_is_linear(block.yields[position]) for block in made.blocks)
    return bool(made and made.role in (Role.TANGENT, Role.ADJOINT))


def _sums(block: Block, repeats: bool) -> Iterator[Var]:
    """What may be added to many times: memory, and the values that a loop carries."""
    for statement in block.statements:
        op = statement.op
        for inner in statement.blocks:
            yield from _sums(inner, repeats or op in control.REPEATING)
        if op in control.LOOPS:
            carried = control.carried(statement)
            yield from (param for _, param, following, _ in carried if _is_linear(following))
        elif isinstance(op, indexing.Store) and statement.role in (Role.TANGENT, Role.ADJOINT):
            made = getattr(statement.args[1], "definition", None)
            adds = op is indexing.accumulate or (made and made.op in (ops.add, ops.subtract))
            scatters = not indexing.is_basic(statement.attrs["pattern"])
            if adds and (repeats or scatters) and "tape" not in statement.attrs:
                yield statement.args[0]


def _takes_any_type(statement: Statement) -> bool:
    op = statement.op
    is_native = isinstance(op, Elementwise) and scalars.is_native(statement)
    return is_native or op in _OF_ANY_TYPE or control.is_control(statement)


def _with_their_kin(sums: list[Var], function: Block) -> set[Var]:
    """Values that share memory or a variable need one type, and so do the steps of a sum."""
    aliases, links = Aliases(function), defaultdict[Var, list[Var]](list)
    statements = list(function.walk())
    pairs = [(s, t) for s, t in control.flows(function) if isinstance(s, Var)]
    values = [v for s in statements for v in (*s.results, *(p for b in s.blocks for p in b.params))]
    pairs += [(var, aliases.root(var)) for var in values + function.params if is_array(var)]
    for a, b in pairs:
        links[a].append(b)
        links[b].append(a)
    for s in statements:
        if s.op in _STEPS and s.role is not Role.PRIMAL:
            for arg in variables(s.args):
                links[arg].append(s.result)
    held = {aliases.contents(var) for var in values if isinstance(var.type, ListOf)}
    fixed = {*function.params, *(aliases.root(var) for var in held if var)}
    fixed.update(s.args[0] for s in statements if s.op in _WRITES and s.role is Role.PRIMAL)
    for s in statements:
        is_users = s.role is Role.PRIMAL and not control.is_control(s) and s.op not in _STARTS
        if is_users or not _takes_any_type(s):
            fixed.update(s.results)
    # An array that cannot change its type holds back all that share its memory. A number is
    # converted where it meets another, unless the user's arithmetic would then see more digits.
    stuck = {aliases.root(var) for var in fixed if is_array(var)}
    pending, found = list(sums), set[Var]()
    while pending:
        var = pending.pop()
        if (
            _is_single(var)
            and var not in found
            and not ({var, aliases.root(var)} & (fixed | stuck))
        ):
            found.add(var)
            pending += links[var]
    return found


def _narrow_again(block: Block, narrow: dict[Var, Numeric], is_function: bool = False) -> None:
    """Convert back for the results, and for operations whose code depends on the type."""
    out = Builder()
    out.role = Role.PARTIAL

    def converted(operand: Operand) -> Operand:
        if not isinstance(operand, Var) or operand not in narrow:
            return operand
        return out.emit(arrays.cast, operand, dtype=narrow[operand].dtype)

    for statement in block.statements:
        for inner in statement.blocks:
            _narrow_again(inner, narrow)
        computes = isinstance(statement.op, Elementwise) or statement.op is arrays.cast
        if (computes and statement.role is Role.PRIMAL) or not _takes_any_type(statement):
            statement.args = [*map(converted, statement.args)]
        out.append(statement)
    if is_function:
        block.yields = [*map(converted, block.yields)]
    block.statements = out.current.statements
