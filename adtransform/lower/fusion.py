"""Decide which array operations of a block share a loop, and which arrays are never stored.

An elementwise result is virtual unless something needs it in memory. Loops come from the rest:
reductions, stores, gathers and stored results. Those of one shape are fused when no dependence
runs between different elements, and everything else is ordered around them. Forward and reverse
sweeps fuse like any other code.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.analysis.extents import cost, is_costly
from adtransform.ir import control
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Statement,
    Var,
    identity,
    is_array,
    shape_of,
    variables,
)
from adtransform.ir.sizes import Size
from adtransform.ir.switches import is_on
from adtransform.lower import scalars
from adtransform.primitives import arithmetic, arrays, indexing
from adtransform.primitives.elementwise import Elementwise

_MAPS = (arrays.cast, arrays.broadcast, arrays.copy, arrays.snapshot)
_CHEAP_TO_REPEAT = 8  # operations; a division counts as four and a library function as twenty
_COST_OF_A_STREAM = 2  # of reading or writing one element of a large array
_LARGEST_GROUP = 12  # of loops that write memory: beyond it LLVM stops vectorising
Access = tuple[Var, object]  # an alias class, and which view of it


def loop_shape(statement: Statement) -> tuple[Size, ...]:
    if isinstance(statement.op, indexing.Store):
        array, _, *index = statement.args
        return indexing.indexed_shape(shape_of(array), statement.attrs["pattern"], index)
    sums = isinstance(statement.op, arrays.Reduction) or statement.op is arrays.unbroadcast
    return shape_of(statement.args[0] if sums else statement.result)


class Lengths:
    """Which symbolic lengths are taken to be equal, because they are broadcast together."""

    def __init__(self, function: Block, optimistic: bool) -> None:
        self._parent: dict[Size, Size] = {}
        self.shapes: dict[Statement, tuple[Size, ...]] = {}
        for statement in function.walk():
            if is_map(statement, True) or is_loop(statement, True):
                shape = self.shapes[statement] = loop_shape(statement)
                for operand in filter(
                    is_array,
                    inputs(statement) + statement.results[: statement.op is arrays.unbroadcast],
                ):
                    for a, b in zip(shape[::-1], shape_of(operand)[::-1]):
                        if optimistic and 1 not in (a, b):
                            self._parent[self._find(a)] = self._find(b)

    def _find(self, size: Size) -> Size:
        while self._parent.get(size, size) != size:
            size = self._parent[size]
        return size

    def key(self, statement: Statement) -> tuple[Size, ...]:
        return tuple(map(self._find, self.shapes[statement]))


def is_map(statement: Statement, optimistic: bool) -> bool:
    op = statement.op
    is_pointwise = (
        (isinstance(op, Elementwise) and scalars.is_native(statement))
        or op in _MAPS
        or (optimistic and op is arrays.unbroadcast)
    )
    return is_pointwise and any(map(is_array, statement.results + statement.args[:3]))


def is_loop(statement: Statement, optimistic: bool) -> bool:
    op = statement.op
    if isinstance(op, indexing.Store):
        return bool(loop_shape(statement))
    return (
        isinstance(op, arrays.Reduction)
        or op is indexing.gather
        or (op is arrays.unbroadcast and not optimistic)
    )


def inputs(statement: Statement) -> list[Operand]:
    """The operands that a map or a loop reads element by element."""
    if isinstance(statement.op, indexing.Store):
        return statement.args[1:2]
    if statement.op is indexing.gather:
        return []
    return statement.args if isinstance(statement.op, Elementwise) else statement.args[:1]


def _view_key(array: Var) -> object:
    step = array.definition
    if step and step.op is indexing.load:
        return _view_key(step.args[0]), step.attrs["pattern"], *map(identity, step.args[1:])
    return array


class Plan:
    """`steps` are the block's statements in a new order, with lists for fused loops."""

    def __init__(self, block: Block, aliases: Aliases, lengths: Lengths, optimistic: bool) -> None:
        self.block, self.aliases, self.lengths, self.optimistic = (
            block,
            aliases,
            lengths,
            optimistic,
        )
        self.virtual = {
            s.result for s in block.statements if is_map(s, optimistic) and is_array(s.result)
        }
        self.overlapping: set[Statement] = set()  # stores whose value must be copied first
        self.steps: Sequence[Statement | list[Statement]] = block.statements
        if not is_on("fusion"):
            self.virtual.clear()
            self._store_what_is_needed()
            self.steps = [[s] if self._is_root(s) else s for s in block.statements]
        elif self.virtual or any(is_loop(s, optimistic) for s in block.statements):
            self._store_what_is_needed()
            self.steps = self._schedule()
            while self._store_what_repeats():
                self.steps = self._schedule()

    def _is_root(self, statement: Statement) -> bool:
        if is_map(statement, self.optimistic):
            return statement.result not in self.virtual
        return is_loop(statement, self.optimistic)

    def _store_what_is_needed(self) -> None:
        virtual, aliases = self.virtual, self.aliases
        virtual -= {var for var in virtual if var.mutable} | set(variables(self.block.yields))
        for statement in self.block.statements:
            fused = statement in self.lengths.shapes
            pointwise = variables(inputs(statement)) if fused else []
            others = variables(
                statement.args
                if not fused or not pointwise
                else statement.args[
                    len(inputs(statement)) + isinstance(statement.op, indexing.Store) :
                ]
            )
            others += [v for inner in statement.blocks for v in inner.free_variables()]
            if statement.op not in arrays.READ_ONLY_SHAPES:
                virtual.difference_update(others)
            for var in pointwise:
                if var in virtual and self._is_stretched(var, statement) and self._cost(var) > 0:
                    virtual.discard(var)
        for statement in self.block.statements:
            for var in variables(inputs(statement)) if statement in self.lengths.shapes else ():
                if var in virtual and var.definition:
                    previous = self.block.statements[self.block.statements.index(statement) - 1]
                    if any(
                        aliases.written_during(a, var.definition, previous)
                        for a in self._leaves(var)
                    ):
                        virtual.discard(var)
            if isinstance(statement.op, indexing.Store) and self._is_root(statement):
                self._separate_overlap(statement)

    def _separate_overlap(self, store: Statement) -> None:
        """NumPy reads the whole right side before it writes anything."""
        root, place = self._written(store)[0]

        def overlaps(var: Operand) -> bool:
            return any(
                self.aliases.root(a) is root
                and (_view_key(a) != place or self._is_stretched(a, store))
                for a in self._leaves(var)
            )

        value = store.args[1]
        if is_array(value) and overlaps(value):
            if value in self.virtual:
                self.virtual.discard(value)
            else:
                self.overlapping.add(store)

    def _is_stretched(self, var: Var, user: Statement) -> bool:
        own, shape = shape_of(var), self.lengths.shapes[user]
        return len(own) < len(shape) or any(a == 1 != b for a, b in zip(own, shape))

    def _leaves(self, var: Operand, seen: dict[Var, None] | None = None) -> list[Var]:
        """The stored arrays that reading `var` reads."""
        return [v for v in self._chain([var]) if v not in self.virtual]

    def _chain(self, operands: Iterable[Operand]) -> list[Var]:
        found = dict.fromkeys(filter(is_array, operands))
        pending = list(found)
        while pending:
            var = pending.pop()
            if var in self.virtual:
                new = [v for v in inputs(var.definition) if is_array(v) and v not in found]
                found.update(dict.fromkeys(new))
                pending += new
        return list(found)

    def _cost(self, var: Var) -> int:
        def weight(statement: Statement) -> int:
            op = statement.op
            if not isinstance(op, Elementwise):
                return 0
            is_root = op is arithmetic.power and isinstance(statement.args[1], float)
            return 20 if is_costly(statement) or is_root else 4 if op is arithmetic.divide else 1

        return sum(
            weight(v.definition) for v in self._chain([var]) if v in self.virtual and v.definition
        )

    def is_pointwise(self, group: list[Statement]) -> bool:
        """Whether each element of a loop writes memory of its own, its reductions apart."""
        roots = [statement for statement in group if self._is_root(statement)]
        stores = [statement for statement in roots if isinstance(statement.op, indexing.Store)]
        places = {place for store in stores for place in self._written(store)}
        return (
            self.optimistic
            and all(indexing.is_basic(store.attrs["pattern"]) for store in stores)
            and len(places) == len({root for root, _ in places})
        )

    def cost_if_shared(self, group: list[Statement]) -> int:
        """That of one element of a loop, or 0 unless threads can split its first axis."""
        roots = [statement for statement in group if self._is_root(statement)]
        shape = self.lengths.shapes[roots[0]] if roots else ()
        if (
            all(isinstance(length, int) for length in shape[:1])
            or not self.is_pointwise(group)
            or any(0 in s.attrs.get("axes", ()) and is_array(s.result) for s in roots)
        ):
            return 0
        chain = self._chain(value for statement in roots for value in inputs(statement))
        computed = [v.definition for v in chain if v in self.virtual and v.definition]
        streams = len(chain) - len(computed) + len(roots)
        return sum(map(cost, computed + roots)) + _COST_OF_A_STREAM * streams

    def _written(self, statement: Statement) -> list[Access]:
        root = self.aliases.root
        if isinstance(statement.op, indexing.Store) and self._is_root(statement):
            array, _, *index = statement.args
            pattern = statement.attrs["pattern"]
            place = (
                (_view_key(array), pattern, *map(identity, index)) if pattern else _view_key(array)
            )
            return [(root(array), place if indexing.is_basic(pattern) else statement)]
        return [(root(s.args[0]), s) for s in statement.walk() if s.op.effect is Effect.WRITE]

    def _read(self, statement: Statement) -> list[Access]:
        root = self.aliases.root
        if self._is_root(statement):
            pointwise = [v for v in self._chain(inputs(statement)) if v not in self.virtual]
            skipped = (
                2
                if isinstance(statement.op, indexing.Store)
                else 0
                if statement.op is indexing.gather
                else len(statement.args)
            )
            found = [
                (v, statement if self._is_stretched(v, statement) else _view_key(v))
                for v in pointwise
            ]
            found += [(v, statement) for v in statement.args[skipped:] if is_array(v)]
        elif is_map(statement, self.optimistic) or statement.op in arrays.READ_ONLY_SHAPES:
            found = []
        else:
            is_view = statement.op in (indexing.load, arrays.transpose) and is_array(
                statement.result
            )
            inner = () if is_view else statement.walk()
            found = [
                (v, statement)
                for s in inner
                for v in s.args + [y for b in s.blocks for y in b.yields]
                if is_reference(v)
            ]
        return [(root(v), place) for v, place in found if v.mutable]

    def _dependences(self) -> dict[Statement, dict[Statement, bool]]:
        """For each statement, those it must follow, and whether it may share a loop with each."""
        after: dict[Statement, dict[Statement, bool]] = {}
        touched: dict[Var, list[tuple[Statement, object, bool]]] = defaultdict(list)
        barrier = None
        for statement in self.block.statements:
            needs = after[statement] = {barrier: False} if barrier else {}
            is_fused = statement in self.lengths.shapes
            direct = Block(statements=[statement]).free_variables()
            pointwise = self._chain(inputs(statement)) if is_fused else []
            for var in direct + pointwise:
                source = var.definition
                if source in after and source is not statement:
                    only_shape = statement.op in arrays.READ_ONLY_SHAPES or var in pointwise
                    is_pointwise = is_map(source, self.optimistic) or source.op is indexing.gather
                    needs[source] = (
                        needs.get(source, True) and only_shape and is_pointwise and is_fused
                    )
            accesses = [(*a, False) for a in self._read(statement)] + [
                (*a, True) for a in self._written(statement)
            ]
            for root, place, writes in accesses:
                for other, its_place, it_writes in touched[root]:
                    if (writes or it_writes) and other is not statement:
                        both_add = (
                            writes and it_writes and statement.op is other.op is indexing.accumulate
                        )
                        needs[other] = needs.get(other, True) and (place == its_place or both_add)
                if writes and not is_fused:
                    touched[root].clear()
                touched[root].append((statement, place, writes))
            if any(
                s.op.effect in (Effect.EXIT, Effect.WORLD) or s.op is control.RECURSE
                for s in statement.walk()
            ):
                barrier = statement
        return after

    def _schedule(self) -> list[Statement | list[Statement]]:
        """Run whatever needs no loop as early as it can, so that more loops are ready together."""
        statements, after = self.block.statements, self._dependences()
        order = {statement: k for k, statement in enumerate(statements)}
        waiting = {statement: len(needs) for statement, needs in after.items()}
        followers: dict[Statement, list[Statement]] = defaultdict(list)
        for statement, needs in after.items():
            for need in needs:
                followers[need].append(statement)
        ready = [order[s] for s in statements if not waiting[s]]
        steps: list[Statement | list[Statement]] = []
        group: list[Statement] = []
        # What the open loop's results are part of, with whether each is complete only after it.
        inside: set[Statement] = set()
        deferred: list[int] = []

        def done(statement: Statement) -> None:
            for follower in followers[statement]:
                waiting[follower] -= 1
                if not waiting[follower]:
                    heapq.heappush(ready, order[follower])

        while ready or deferred or group:
            if not ready:
                steps += [group] if group else []
                group, inside, ready, deferred = [], set(), sorted(deferred), []
                continue
            # Plain statements first; a loop opens only when there are none left.
            position = (
                min(ready, key=lambda k: (self._is_root(statements[k]), k))
                if not group
                else ready[0]
            )
            ready.remove(position)
            heapq.heapify(ready)
            statement = statements[position]
            links = [fusable for need, fusable in after[statement].items() if need in inside]
            is_pointwise = is_map(statement, self.optimistic)
            if not self._is_root(statement) and not links:
                steps.append(statement)
            elif not all(links):
                deferred.append(position)
                continue
            elif (not self._is_root(statement) and is_pointwise) or (
                self._is_root(statement) and (not group or self._can_join(statement, group))
            ):
                group.append(statement)
                inside.add(statement)
            else:
                deferred.append(position)
                continue
            done(statement)
        return steps

    def _can_join(self, statement: Statement, group: list[Statement]) -> bool:
        roots = [s for s in group if self._is_root(s)]
        writers = sum(not isinstance(s.op, arrays.Reduction) or is_array(s.result) for s in roots)
        is_alone = not self.overlapping.isdisjoint([statement, roots[0]])
        if (
            is_alone
            or writers >= _LARGEST_GROUP
            or self.lengths.key(statement) != self.lengths.key(roots[0])
        ):
            return False
        # A result of this loop cannot be read at another element before the loop is over.
        made = {result for s in roots for result in s.results}
        return not any(
            var in made and self._is_stretched(var, statement)
            for var in self._chain(inputs(statement))
        )

    def _store_what_repeats(self) -> bool:
        """Store the costly values that several loops would each compute. Says if there were any."""
        loops: dict[Var, set[int]] = defaultdict(set)
        for number, step in enumerate(self.steps):
            for statement in filter(self._is_root, step if isinstance(step, list) else ()):
                for var in self._chain(inputs(statement)):
                    loops[var].add(number)
        shared = [
            v
            for v in loops
            if v in self.virtual and len(loops[v]) > 1 and self._cost(v) > _CHEAP_TO_REPEAT
        ]
        covered = {
            v
            for user in shared
            for v in self._chain([user])
            if v is not user and loops[v] == loops[user]
        }
        self.virtual -= set(shared) - covered
        return bool(shared)
