"""Share a heavy loop among threads, if its iterations only add to sums or write their own rows.

Each thread has its own sums, which are then added in order. The result thus depends on the
number of threads, and on nothing else about how they ran.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from adtransform.analysis import extents
from adtransform.analysis.aliases import Aliases
from adtransform.analysis.dependence import Dependence, dependences, is_open_sum
from adtransform.analysis.extents import cost, guessed, guessed_count, hot_statements
from adtransform.analysis.sums import is_only_added_to
from adtransform.ir import control, sizes
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.flatten import counted_loop
from adtransform.ir.nodes import (
    Block,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    dtype_of,
    is_array,
    shape_of,
    size_of,
    variables,
)
from adtransform.ir.types import INT64, PY_INT, ListOf
from adtransform.lower import faithful, fusion, machine, scalars
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, lists, verbatim
from adtransform.primitives.base import Function
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.lapack import Lapack
from adtransform.primitives.matmul import Matmul

_WORK_PER_PRIVATE_ELEMENT = 20
_MOST_SHARED_NESTS = 8  # in a block, since each is a function of its own to compile


def share_loops(function: Block) -> Block:
    """Requires `expand_forms`, after which every loop counts in ones."""
    return _Sharer(function).run(function)


def outermost_blocks(block: Block) -> Iterator[Block]:
    """Those in no loop, or only in one over large pieces, such as a Jacobian's batches.

    In any other loop, sharing an array's loop costs short arrays more than it gives long ones.
    """
    yield block
    for statement in block.statements:
        if statement.op is control.IF or statement.attrs.get("by_blocks"):
            for inner in statement.blocks:
                yield from outermost_blocks(inner)


def shared_nests(plan: fusion.Plan, hot: set[Statement]) -> dict[Statement, int]:
    """The heaviest fused loops that threads can share, by first statement, with their costs."""
    groups = [step for step in plan.steps if isinstance(step, list) and step[0] in hot]
    costs = {group[0]: found for group in groups if (found := plan.cost_if_shared(group))}
    ranks = {first: len(plan.lengths.shapes[first]) for first in costs}
    heaviest = sorted(costs, key=lambda first: (ranks[first], costs[first]), reverse=True)
    return {first: costs[first] for first in heaviest[:_MOST_SHARED_NESTS]}


def _ordered_sums(body: Block) -> dict[Var, Statement]:
    """The user's sums that get one term an iteration. Threads store those, to be added in order."""
    found = {}
    for position, (param, following) in enumerate(zip(body.params[1:], body.yields[1:]), 1):
        addition = defined_by(following, ops.add, ops.subtract)
        if (
            addition
            and addition.role is Role.PRIMAL
            and dtype_of(param).kind == "f"
            and addition.args[0] is param
            and dtype_of(addition.args[1]) == dtype_of(param)
            and is_only_added_to(body, param, position)
        ):
            found[param] = addition
    return found


def _is_long_map(statement: Statement) -> bool:
    is_map = isinstance(statement.op, Elementwise)
    return is_map and not all(isinstance(n, int) for n in shape_of(statement.result))


def _is_uneven(body: Block) -> bool:
    """Whether the length of an inner loop depends on this one's counter."""
    moving = {body.params[0]}
    for statement in body.walk():
        if not moving.isdisjoint(variables(statement.args[:3])):
            if statement.op is control.FOR:
                return True
            is_slice = statement.op is indexing.load and "s" in statement.attrs["pattern"]
            if isinstance(statement.op, Elementwise) or is_slice:
                moving.update(statement.results)
    return False


def _share_of(
    out: Builder, thread: Var, count: Operand, trips: Operand, in_turn: bool
) -> tuple[Operand, Operand, Operand]:
    """A thread's first iteration, the step to its next, and how many it has.

    Dealing them out in turn balances triangular loops, but spoils locality.
    """
    if in_turn:
        left = out.emit(
            ops.add, out.emit(ops.subtract, trips, thread), out.emit(ops.subtract, count, 1)
        )
        return thread, count, out.emit(ops.floor_divide, left, count)
    shares = (out.emit(ops.multiply, trips, k) for k in (thread, out.emit(ops.add, thread, 1)))
    first, last = (out.emit(ops.floor_divide, share, count) for share in shares)
    return first, 1, out.emit(ops.subtract, last, first)


class _Sharer(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__(Builder(function.params))
        self.function, self.aliases = function, Aliases(function)
        self.hot = hot_statements(function)

    def visit(self, statement: Statement) -> None:
        is_worth_it = statement.op is control.FOR and statement in self.hot
        if is_worth_it and (private := self.private_memory(statement)) is not None:
            with self.out.acting(Role.PARTIAL):
                self.share(statement, private)
        else:
            self.keep(statement)

    def private_memory(self, loop: Statement) -> list[Var] | None:
        """What each thread needs its own of; None if the loop must run in order."""
        (body,) = loop.blocks
        inner = list(body.walk())
        is_heavy = any(
            s.op in control.LOOPS or cost(s) > 1 or isinstance(s.op, Matmul) or _is_long_map(s)
            for s in inner
        )
        calls_out = any(
            (isinstance(s.op, Function) and not isinstance(s.op, Lapack))
            or (isinstance(s.op, verbatim.Verbatim) and s.op is not verbatim.throw)
            or s.op in (control.ROUTINE, control.RECURSE)
            or (isinstance(s.op, Elementwise) and not scalars.is_native(s))
            for s in inner
        )
        if not is_heavy or calls_out or body.yields[0] is not True:
            return None
        ordered = _ordered_sums(body)
        if not all(param in ordered or is_open_sum(body, param) for param in body.params[1:]):
            return None
        private = []
        for var, dependence in dependences(loop, self.aliases).items():
            if dependence is Dependence.REDUCTION or self.is_passing_tape(var, inner):
                private.append(var)
            elif dependence is Dependence.CARRIED:
                return None
        return private

    def is_passing_tape(self, var: Var, inner: Sequence[Statement]) -> bool:
        """Whether it is a tape that each iteration fills and empties."""
        if not isinstance(var.type, ListOf):
            return False
        users = [s for s in self.function.walk() if any(arg is var for arg in s.args)]
        is_tape = [s.op for s in users] == [lists.append, lists.pop]
        return is_tape and users[0].role is not Role.PRIMAL and set(users) <= set(inner)

    def work(self, block: Block) -> Operand:
        """A guess at the number of cheap operations in one run of `block`."""
        out = self.out
        by_shape: dict[tuple[Operand, ...], int] = {(): 0}
        total: Operand = 0.0
        for statement in block.statements:
            if statement.op is indexing.load and statement.attrs["pattern"].endswith("s"):
                self.note_block(statement)
            for inner in statement.blocks:
                trips = (
                    guessed(
                        out, sizes.subtract(size_of(statement.args[1]), size_of(statement.args[0]))
                    )
                    if statement.op is control.FOR
                    else 1
                )
                total = out.emit(ops.add, total, out.emit(ops.multiply, self.work(inner), trips))
            is_fused = fusion.is_map(statement, True) or fusion.is_loop(statement, True)
            shape = (
                fusion.loop_shape(statement)
                if is_fused
                else shape_of(statement.args[0])
                if isinstance(statement.op, Matmul) or statement.op is faithful.ordered_sum
                else ()
            )
            by_shape[shape] = by_shape.get(shape, 0) + cost(statement)
        for shape, each in by_shape.items():
            total = out.emit(
                ops.add, total, out.emit(ops.multiply, guessed_count(out, shape), each)
            )
        return total

    def note_block(self, view: Statement) -> None:
        """a[start : start + rows] is about `rows` long."""
        start, stop, _ = view.args[-3:]
        end = defined_by(stop, ops.add)
        if (
            end
            and end.args[0] is start
            and (self.value(end.args[1]) is not end.args[1] or not isinstance(end.args[1], Var))
        ):
            axis = len(view.attrs["pattern"].replace("i", "")) - 1
            self.out.remember(("about", shape_of(view.result)[axis]), self.value(end.args[1]))

    def thread_count(self, loop: Statement, trips: Operand, buffers: Sequence[Operand]) -> Operand:
        out = self.out
        least: Operand = extents.WORK_FOR_A_THREAD
        for buffer in buffers:
            least = out.emit(
                ops.add,
                least,
                out.emit(
                    ops.multiply, guessed_count(out, shape_of(buffer)), _WORK_PER_PRIVATE_ELEMENT
                ),
            )
        worth = out.emit(
            ops.divide, out.emit(ops.multiply, self.work(loop.blocks[0]), trips), least
        )
        most = out.emit(machine.thread_limit, type=PY_INT)
        count = out.emit(ops.minimum, out.emit(ops.minimum, worth, trips), most)
        return out.emit(arrays.cast, out.emit(ops.maximum, count, 1), dtype=INT64, python=True)

    def share(self, loop: Statement, private: list[Var]) -> None:
        out, (start, stop) = self.out, self.values(loop.args[:2])
        trips, buffers = out.emit(ops.subtract, stop, start), [v for v in private if is_array(v)]
        count = self.thread_count(loop, trips, self.values(buffers))
        is_nest = any(inner.op in control.LOOPS for inner in loop.blocks[0].walk())
        if (is_nest and not buffers) or len(out.scopes) == 1:
            self.deal(loop, private, trips, count)
            return
        # An inner loop may be short and run often, and then sharing it would cost far more.
        is_alone = out.emit(ops.equal, count, 1)
        with out.block() as alone:
            self.keep_whole(loop)
            if not _ordered_sums(loop.blocks[0]):
                alone.statements[-1].attrs = {**loop.attrs, "has_free_iterations": True}
            alone.yields = self.values(loop.results)
        with out.block() as shared:
            self.deal(loop, private, trips, count)
            shared.yields = self.values(loop.results)
        out.add(control.IF, [is_alone], self.cloned(loop.results), [alone, shared])

    def deal(self, loop: Statement, private: list[Var], trips: Operand, count: Operand) -> None:
        out, (body,), buffers = self.out, loop.blocks, [v for v in private if is_array(v)]
        start, _, _, *firsts = self.values(loop.args)
        sums = [*self.values(buffers), *loop.results]
        parts = [
            out.emit(arrays.empty, count, *out.shape(each), dtype=dtype_of(each)) for each in sums
        ]

        ordered, length = _ordered_sums(body), out.emit(ops.maximum, trips, 0)
        terms = {param: out.emit(arrays.empty, length, dtype=dtype_of(param)) for param in ordered}

        thread = Var(PY_INT, "thread")
        with out.block([thread]) as task:
            copier = Rewriter(out)
            copier.env = dict(self.env)
            for var in private:
                mine = (
                    out.emit(lists.new_list, element=var.type.element)
                    if isinstance(var.type, ListOf)
                    else arrays.zero_like(out, self.value(var))
                )
                mine.name, copier.env[var] = var.name, mine
            first, step, own_trips = _share_of(out, thread, count, trips, _is_uneven(body))
            first, trip = out.emit(ops.add, start, first), Var(PY_INT, hint="trip")
            with out.block([trip, *copier.cloned(body.params[1:])]) as own:
                offset = out.emit(ops.multiply, trip, step)
                out.add(ops.add, [first, offset], copier.cloned(body.params[:1]))
                own.yields = copier.inline(body)
                for param, addition in ordered.items():
                    place = out.emit(ops.subtract, copier.value(body.params[0]), start)
                    term = copier.value(addition.args[1])
                    out.emit(indexing.store, terms[param], term, place, pattern="i")
            zeros, results = [0.0] * len(firsts), copier.cloned(loop.results)
            attrs = {"by_blocks": loop.attrs.get("by_blocks"), "has_free_iterations": True}
            out.add(control.FOR, [0, own_trips, 1, *zeros], results, [own], attrs)
            for part, value in zip(parts, copier.values(buffers) + results):
                out.emit(indexing.store, part, value, thread, pattern="i")
            task.yields = [True]
        out.add(control.FOR, [0, count, 1], [], [task], {"parallel": True})

        def gather(thread: Var) -> None:
            for buffer, part in zip(self.values(buffers), parts):
                share = out.emit(indexing.load, part, thread, pattern="i")
                out.emit(indexing.accumulate, buffer, share, pattern="")

        counted_loop(out, count, [], gather, "thread")
        totals = [out.emit(arrays.total, part, axes=(0,)) for part in parts[len(buffers) :]]
        for param, first, total, last in zip(body.params[1:], firsts, totals, loop.results):
            if param in ordered:
                self.add_in_order(ordered[param], first, terms[param], last)
            else:
                self.bind([last], [out.emit(ops.add, first, total)])

    def add_in_order(self, addition: Statement, first: Operand, terms: Var, last: Var) -> None:
        out, index, total = self.out, Var(PY_INT, hint="i"), addition.args[0].clone()
        with out.block([index, total]) as body:
            term = out.emit(indexing.load, terms, index, pattern="i")
            step = self.restate(addition, [total, term], [addition.result.clone()])
            body.yields = [True, step.result]
        out.add(control.FOR, [0, out.dim(terms, 0), 1, first], self.cloned([last]), [body])
