"""Statements that hold blocks, and how values flow through them.

    op        args                        block params    block yields   results
    IF        condition                   (two blocks)    values         values
    FOR       start, stop, step, *first   i, *carried     go_on, *next   last
    WHILE     go_on, *first               *carried        go_on, *next   last
    ROUTINE   arguments                   parameters      values         values
    RECURSE   arguments                   (runs the enclosing ROUTINE with the same label)
    ATTEMPT   exception classes           (a dry run)                    outcome, exception
    CUSTOM    arguments                   (two blocks)                   values
    LINEAR    *tangents, *values          (one or two blocks)            the values' tangents
    FORWARD   *point, *tangents           point           values         *values, *tangents
    REVERSE   *point, *cotangents         point           values         *values, *cotangents

FOR runs its range last to first if attrs["backwards"]. A ROUTINE with attrs["checkpoint"] is run
again in the reverse sweep.
ATTEMPT changes nothing and is not differentiated. It lets its first class pass, and its outcome is
the position of the class that it caught, or 0. The exception is a result only if it is needed.
CUSTOM holds a function, then its rule, which also takes and yields tangents.
LINEAR, in a rule, holds the transpose of a map on tangents, then the map itself if that is known.
FORWARD and REVERSE ask for the derivative of their first attrs["outputs"] values; `autodiff`
replaces them with the code that computes it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from adtransform.ir.nodes import Block, Op, Operand, Statement, Var

IF, FOR, WHILE = Op("if"), Op("for"), Op("while")
ROUTINE, RECURSE, ATTEMPT = Op("routine"), Op("recurse"), Op("attempt")
CUSTOM, FORWARD, REVERSE = Op("custom"), Op("forward"), Op("reverse")
LINEAR = Op("linear")
LOOPS = (FOR, WHILE)
REQUESTS = (FORWARD, REVERSE)
REPEATING = (FOR, WHILE, ROUTINE)


@dataclass(frozen=True, eq=False)
class Label:
    """Ties each RECURSE to its ROUTINE."""

    name: str

    def __repr__(self) -> str:
        return self.name


def fixed_counts(op: Op) -> tuple[int, int, int]:
    """How many leading args, params and yields steer the statement rather than flow through."""
    return {IF: (1, 0, 0), FOR: (3, 1, 1), WHILE: (1, 0, 1)}.get(op, (0, 0, 0))


def carried(loop: Statement) -> Iterator[tuple[Operand, Var, Operand, Var]]:
    """For each variable of a loop: its first value, parameter, next value and last value."""
    args, params, yields = fixed_counts(loop.op)
    (body,) = loop.blocks
    return zip(loop.args[args:], body.params[params:], body.yields[yields:], loop.results)


def flows(block: Block) -> Iterator[tuple[Operand, Var]]:
    """Every (source, target) pair between which control flow passes a value unchanged."""
    routines: dict[Label, Block] = {}
    for statement in block.walk():
        op = statement.op
        if not statement.blocks and op is not RECURSE:
            continue
        if op in LOOPS:
            for first, param, following, last in carried(statement):
                yield from ((first, param), (following, param), (param, last))
        elif op is IF:
            for arm in statement.blocks:
                yield from zip(arm.yields, statement.results)
        elif op is CUSTOM:  # its results are copies
            for inner in statement.blocks:
                yield from zip(statement.args, inner.params)
        elif op in (ROUTINE, RECURSE, FORWARD, REVERSE):
            if op is ROUTINE:
                routines[statement.attrs["label"]] = statement.blocks[0]
            body = routines.get(statement.attrs["label"]) if op is RECURSE else statement.blocks[0]
            if body:
                yield from zip(statement.args, body.params)
                yield from zip(body.yields, statement.results)


def in_requests(function: Block) -> list[Statement]:
    """The requests for derivatives, and all statements inside them."""
    requests = (s for s in function.walk() if s.op in REQUESTS)
    return list(dict.fromkeys(inner for request in requests for inner in request.walk()))


def is_control(statement: Statement) -> bool:
    return bool(statement.blocks) or statement.op is RECURSE


def recurses_outwards(block: Block) -> bool:
    """Whether it calls a routine that encloses it."""
    own = {s.attrs["label"] for s in block.walk() if s.op is ROUTINE}
    return any(s.op is RECURSE and s.attrs["label"] not in own for s in block.walk())


def always_recurses(block: Block, routine: Statement) -> bool:
    return any(
        (s.op is RECURSE and s.attrs["label"] is routine.attrs["label"])
        or (s.op is IF and all(always_recurses(arm, routine) for arm in s.blocks))
        for s in block.statements
    )


def keep_results(branch: Statement, kept: Sequence[int]) -> None:
    """Update a branch's count of always defined results, now that only `kept` remain."""
    if "always_defined" in branch.attrs:
        count = sum(position < branch.attrs["always_defined"] for position in kept)
        branch.attrs = {**branch.attrs, "always_defined": count}


def defined_in(body: Block) -> set[Var]:
    inside = set(body.params)
    for statement in body.walk():
        inside.update(statement.results, *(block.params for block in statement.blocks))
    return inside
