"""What the graph of a linearised function depends on, and which branches it can cover whole.

The graph follows the indices, shapes and decisions that tangents meet. Each of those is traced back
to the contents of the arguments. A branch on a value that moves is *speculated*, so that both its
arms are in the graph, if nothing that the graph follows inside it moves too.
"""

from __future__ import annotations

import enum
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.errors import Location
from adtransform.ir import control, sizes
from adtransform.ir.builder import DIM
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Statement,
    Var,
    is_array,
    shape_of,
    size_of,
    variables,
)
from adtransform.ir.types import Array, ListOf, Opaque, Scalar, is_inexact
from adtransform.primitives import arithmetic, arrays, indexing, lists, verbatim
from adtransform.primitives.base import Function, Primitive
from adtransform.primitives.elementwise import Elementwise
from adtransform.sparse.forms import is_traceable

_FOLLOWED = (control.IF, *control.REPEATING, control.RECURSE)


class Aspect(enum.Enum):
    CONTENT = "its value"
    SHAPE = "its lengths, and those of what it holds"
    MEMORY = "what is written to its alias class"


Fact = tuple[Var | None, Aspect]
_UNSEEN: Fact = (None, Aspect.CONTENT)  # what effects give


class Untraceable(Exception):
    """Something other than a tangent depends on one, as in an iteration that tests its change."""

    def __init__(self, location: Location | None) -> None:
        self.location = location


def _contents(operands: Sequence[Operand]) -> list[Fact]:
    return [(var, Aspect.CONTENT) for var in variables(operands)]


def _closure(start: Iterable[Fact], edges: Mapping[Fact, Sequence[Fact]]) -> set[Fact]:
    pending = list(start)
    found = set(pending)
    while pending:
        new = set(edges.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found


def _is_integer(operand: Operand) -> bool:
    kind = getattr(operand, "type", None)
    return isinstance(kind, Scalar | Array) and not is_inexact(kind)


def _atoms(operand: Operand) -> set[sizes.Unknown]:
    lengths = shape_of(operand) if is_array(operand) else [size_of(operand)]
    return {atom for length in lengths for atom in sizes.atoms(length)}


def _steering(statement: Statement) -> list[Operand]:
    if statement.op is control.ROUTINE:
        inner = (s for s in statement.blocks[0].walk() if s.op is not control.ROUTINE)
        return [value for s in inner if s.blocks for value in _steering(s)]
    args, _, yields = control.fixed_counts(statement.op)
    return statement.args[:args] + [y for block in statement.blocks for y in block.yields[:yields]]


class Structure:
    """For a block that takes what it captures, then the `point`, then the `seeds`."""

    def __init__(
        self, block: Block, point: Sequence[Var], seeds: Sequence[Var], may_speculate: bool
    ) -> None:
        self.aliases = Aliases(block)
        self.is_tangent = Activity(block, self.aliases, seeds).is_varied
        self.needs: dict[Fact, list[Fact]] = defaultdict(list)
        self.involved: set[Statement] = set()  # those that handle tangents, at any depth
        self.speculated: set[Statement] = set()
        self._measured = {atom for p in block.params if is_array(p) for atom in _atoms(p)}
        for var in block.params:
            self._define(var)
        self._connect(block, [])
        for source, target in control.flows(block):
            self.needs[target, Aspect.CONTENT] += _contents([source])
            self._add_to_shape(target, self.shapes([source]))

        feeds: dict[Fact, list[Fact]] = defaultdict(list)
        for fact, needed in self.needs.items():
            for each in needed:
                feeds[each].append(fact)
        others = [var for var in block.params if var not in (*point, *seeds)]
        floats = [var for var in others if is_inexact(var.type) or isinstance(var.type, Opaque)]
        sources = [_UNSEEN, *_contents(point)]
        moving = _closure(sources, feeds)
        # A test on a number, such as the time, moves too. One on a table describes the problem.
        numbers = _closure(_contents([var for var in floats if not is_reference(var)]), feeds)
        tables = _closure(_contents([var for var in others if is_reference(var)]), feeds)
        tests = _contents([s.args[0] for s in block.walk() if s.op is control.IF])
        self._moving = moving | _closure((numbers - tables).intersection(tests), feeds)
        self._inexact = moving | _closure(_contents(floats), feeds)
        self._may_speculate = may_speculate

        followed = _closure(self._followed(block) + self.shapes(block.yields), self.needs)
        self.deciding = (
            [k for k, var in enumerate(block.params) if self._decides(var, followed)]
            if followed.isdisjoint(sources)
            else None
        )

    def _decides(self, var: Var, followed: set[Fact]) -> bool:
        is_measured = isinstance(var.type, ListOf) and not followed.isdisjoint(self.shapes([var]))
        return (is_measured or (var, Aspect.CONTENT) in followed) and not self.is_tangent(var)

    def is_fixed(self, mask: Operand) -> bool:
        """Whether only sizes and integers decide it, so that what it drops is not in the graph."""
        return self._inexact.isdisjoint(_contents([mask]))

    def shapes(self, operands: Sequence[Operand]) -> list[Fact]:
        return [self._shape(var) for var in variables(operands) if not isinstance(var.type, Scalar)]

    def _shape(self, var: Var) -> Fact:
        if isinstance(var.type, Opaque):
            return var, Aspect.CONTENT
        return self.aliases.root(var) if isinstance(var.type, ListOf) else var, Aspect.SHAPE

    def _add_to_shape(self, var: Var, facts: Sequence[Fact]) -> None:
        if not isinstance(var.type, Scalar) and not (
            is_array(var) and _atoms(var) <= self._measured
        ):
            self.needs[self._shape(var)] += facts

    def _define(self, var: Var) -> None:
        self.needs[var, Aspect.CONTENT] += self.shapes([var])
        if self.aliases.is_written(var):
            self.needs[var, Aspect.CONTENT].append((self.aliases.root(var), Aspect.MEMORY))

    def _connect(self, block: Block, context: list[Fact]) -> None:
        """`context` decides whether the block runs."""
        for statement in block.statements:
            op, args = statement.op, statement.args
            for var in (*statement.results, *(p for b in statement.blocks for p in b.params)):
                self._define(var)
            if op in _FOLLOWED:
                self._connect_region(statement, context)
                continue
            read = args + [v for inner in statement.blocks for v in inner.free_variables()]
            if any(map(self.is_tangent, read + statement.results)):
                self._require_traceable(statement)
                self.involved.add(statement)
            measures = op in arrays.READ_ONLY_SHAPES or op is lists.length
            inputs = self.shapes(read) if measures else _contents(read)
            inputs += [_UNSEEN] * (op.effect is Effect.WORLD)
            for result in statement.results:
                self.needs[result, Aspect.CONTENT] += inputs
                self._add_to_shape(result, self._shaping(statement, result) or inputs)
            is_write = op.effect is Effect.WRITE
            for var in filter(is_reference, args if op is verbatim.invoke else args[:is_write]):
                self.needs[self.aliases.root(var), Aspect.MEMORY] += inputs + context
                if isinstance(var.type, ListOf):
                    changes = self.shapes(args[1:2]) + _contents(args[2:]) if is_write else inputs
                    self._add_to_shape(var, changes + context)

    def _connect_region(self, region: Statement, context: list[Fact]) -> None:
        steering = _contents(_steering(region))
        if region.op is control.FOR:
            bounds = region.args[:3] if region.attrs.get("backwards") else region.args[:3:2]
            self.needs[region.blocks[0].params[0], Aspect.CONTENT] += _contents(bounds)
        skipped = control.fixed_counts(region.op)[2]
        for position, result in enumerate(region.results):
            self.needs[result, Aspect.CONTENT] += steering
            given = [block.yields[skipped + position] for block in region.blocks]
            given += [
                first for first in region.args[-len(region.results) :][position:][:1] if skipped
            ]
            if not is_array(result) or not all(self._keeps_shape(y, result) for y in given):
                self._add_to_shape(result, steering)
        for block in region.blocks:
            self._connect(block, context + steering)
        inner = [s for block in region.blocks for s in block.statements]
        passed = [*region.args, *region.results]
        is_involved = any(map(self.is_tangent, passed)) or not self.involved.isdisjoint(inner)
        if is_involved or region.op is control.RECURSE:  # its routine may write tangents
            self.involved.add(region)

    @staticmethod
    def _keeps_shape(given: Operand, result: Var) -> bool:
        return not is_array(given) or shape_of(given) == shape_of(result)

    def _require_traceable(self, statement: Statement) -> None:
        op = statement.op
        is_neutral = op in arrays.READ_ONLY_SHAPES or op is lists.length
        if not any(map(self.is_tangent, Block(statements=[statement]).free_variables())):
            is_fine = all(map(is_array, statement.results)) or op is lists.new_list
        else:
            is_fine = is_traceable(op) and (
                is_neutral or all(map(self.is_tangent, statement.results))
            )
        if not is_fine:
            raise Untraceable(statement.location)

    def _shaping(self, statement: Statement, result: Var) -> list[Fact]:
        """What the shape of a result follows from, unless that may be all of its operands."""
        op, args = statement.op, statement.args
        if not isinstance(op, Primitive) or "m" in statement.attrs.get("pattern", ""):
            return []
        counts = [arg for arg in args if _is_integer(arg) and not is_array(arg)]
        if isinstance(op, Elementwise):
            counts = []
        elif isinstance(op, indexing.Load):
            index = indexing.items(statement.attrs["pattern"], args[1:])
            counts = [bound for letter, given in index if letter == "s" for bound in given]
        elif isinstance(op, Function) or not (is_traceable(op) or isinstance(op, arrays.Reduction)):
            known = {
                atom
                for arg in variables(args)
                if not isinstance(arg.type, Opaque | ListOf)
                for atom in _atoms(arg)
            }
            if not is_array(result) or not _atoms(result) <= known:
                return []
        return [self._shape(result), *self.shapes(args), *_contents(counts)]

    def _followed(self, block: Block) -> list[Fact]:
        """What the graph of a block follows. This settles which branches are speculated."""
        facts: list[Fact] = []
        for statement in filter(self.involved.__contains__, block.statements):
            op, args = statement.op, statement.args
            tangents = list(filter(self.is_tangent, statement.results))
            if op in _FOLLOWED:
                inner = [fact for each in statement.blocks for fact in self._followed(each)]
                if self._can_speculate(statement, inner):
                    self.speculated.add(statement)
                else:
                    inner += _contents(_steering(statement))
                facts += inner + self.shapes(tangents)
            elif op is not DIM:
                indices = [] if isinstance(op, Elementwise) else list(filter(_is_integer, args))
                masks = args[:1] if op is arithmetic.where and self.is_fixed(args[0]) else []
                facts += self.shapes(args + tangents) + _contents(indices + masks)
        return facts

    def _can_speculate(self, branch: Statement, inner: Sequence[Fact]) -> bool:
        if branch.op is not control.IF or not self._may_speculate:
            return False
        if self._moving.isdisjoint(_contents(branch.args)) or not self._moving.isdisjoint(inner):
            return False
        for position, result in enumerate(branch.results):
            given = [arm.yields[position] for arm in branch.blocks]
            if self.is_tangent(result) and (
                self.aliases.is_memory(result)
                or not all(self._keeps_shape(y, result) for y in given if self.is_tangent(y))
            ):
                return False
        return all(map(self._may_run_idly, branch.walk()))

    def _may_run_idly(self, statement: Statement) -> bool:
        """Whether it can be gone through in an arm that is not taken."""
        if statement.op is control.FOR:
            return self._moving.isdisjoint(_contents(statement.args[:3]))
        changes_list = (
            isinstance(statement.op, lists.ListOp) and statement.op.effect is Effect.WRITE
        )
        return statement.op not in (control.WHILE, control.ROUTINE, control.RECURSE) and not (
            changes_list and statement in self.involved
        )
