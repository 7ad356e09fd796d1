"""Reverse mode: run the tangent statements of a linearized block backwards.

    d_y = p * d_x      =>    d_x += p * d_y
    d_v = d_a[i]       =>    d_a[i] += d_v
    d_a[i] = d_v       =>    d_v += d_a[i];  d_a[i] = 0

A value that the reverse sweep needs from memory that is later overwritten is saved where it is
read, which costs no more than the read did. Writes are therefore never undone.

Requires: a block from `linearize`.
Ensures: the result takes (*point, *cotangents) and yields (*values, *cotangents).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adtransform.analysis.aliases import Aliases, is_reference
from adtransform.autodiff import checkpoints, summing
from adtransform.autodiff.adjoints import transpose_primitive
from adtransform.autodiff.cotangents import Cotangents
from adtransform.autodiff.forward_sweep import Finisher, Preparer, twin
from adtransform.autodiff.residuals import Access, Taping, is_scalar
from adtransform.autodiff.schedule import BinomialSchedule
from adtransform.ir import control, types
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    identity,
    is_array,
    type_of,
    variables,
)
from adtransform.ir.switches import is_on
from adtransform.ir.types import PY_INT
from adtransform.primitives import arithmetic, arrays
from adtransform.primitives.base import RuleReader

Seeds = Sequence[tuple[Operand, Operand]]  # values that a block yields, and their cotangents


def transpose(
    linear: Block, seeds: Sequence[Var], outer: Aliases, read: RuleReader, taping: Taping
) -> Block:
    count, outputs = len(linear.params) // 2, len(linear.yields) - len(seeds)
    point, tangents = linear.params[:count], linear.params[count:]
    preparer = Preparer(linear, tangents, Aliases(linear, outer))
    forward = preparer.run(linear)

    out = Builder([*point, *seeds])
    out.role = Role.ADJOINT
    state = Cotangents(out, forward, tangents, preparer.dims, Aliases(forward, outer), taping)
    with state.residuals.frame(forward, None, Access.DIRECT):
        _Sweep(state, read).run_both(forward, list(zip(forward.yields[outputs:], seeds)))
        result = out.finish(forward.yields[:outputs] + [state.take_dense(t) for t in tangents])
    result.statements[:0] = state.residuals.tapes
    # What is left of the tangents lends only shapes, and the point has the same ones.
    final = Finisher(Builder(result.params), state)
    final.env.update(zip(tangents, point))
    return final.run(result)


class _Sweep:
    def __init__(self, state: Cotangents, read: RuleReader) -> None:
        self.state, self.read = state, read
        self.out, self.residuals, self.get = state.out, state.residuals, state.residuals.get
        # For each routine: its reverse, its block, and the outer numbers that it adds to.
        self.routines: dict[control.Label, tuple[control.Label, Block, list[Var]]] = {}

    def run_both(self, block: Block, seeds: Seeds) -> None:
        """Emit a block's forward sweep, then its reverse sweep."""
        out = self.out
        for var in block.free_variables():
            if self.residuals.frame_of(var).access is Access.DIRECT and not self.state.is_linear(
                var
            ):
                out.offer_sizes(var)
        tail = block.statements[-1] if block.statements else None
        fused = tail is not None and self.can_fuse(tail)
        if fused:
            block.statements.pop()
        for var, seed in seeds:
            self.state.contribute(var, seed)
        if tail and fused:
            out.location = tail.location
            self.fuse(tail)
        self.run(block)
        out.current.statements[:0] = block.statements

    def run_seeded(self, block: Block, seeds: Seeds) -> None:
        for var, seed in seeds:
            self.state.contribute(var, seed)
        self.run(block)

    def run(self, block: Block) -> None:
        for statement in block.statements[::-1]:
            self.out.location = statement.location
            op = statement.op
            if not control.is_control(statement):
                transpose_primitive(statement, self.state, self.read)
            elif op is control.ATTEMPT or not self.is_involved(statement):
                continue
            elif op is control.IF:
                self.branch(statement)
            elif op is control.LINEAR:
                self.pull_back(statement)
            elif checkpoints.is_checkpoint(statement):
                self.rerun(statement, block)
            elif op in (control.ROUTINE, control.RECURSE):
                self.call(statement)
            elif self.can_rerun(statement):
                self.rerun(statement, block)
            else:
                self.loop(statement, block)

    def is_involved(self, statement: Statement) -> bool:
        is_linear = self.state.is_linear
        return any(map(is_linear, statement.results)) or any(
            s.op is control.RECURSE or (s.op.effect is Effect.WRITE and is_linear(s.args[0]))
            for s in statement.walk()
        )

    def is_summing(self, statement: Statement) -> bool:
        return (
            statement.op in control.LOOPS
            and is_on("summing")
            and not checkpoints.marker(statement)
            and summing.is_summing(statement, self.state.is_linear, self.state.aliases)
        )

    def can_fuse(self, last: Statement) -> bool:
        """Whether a block's last statement can hold its own reverse sweep."""
        if any(is_array(r) and self.state.is_linear(r) for r in last.results):
            return False
        is_plain_branch = last.op is control.IF and not any(map(is_reference, last.results))
        return is_plain_branch or self.is_summing(last)

    def can_rerun(self, loop: Statement) -> bool:
        state = self.state
        return self.is_summing(loop) and summing.can_run_again(loop, state.is_linear, state.aliases)

    def outer_numbers(self, statement: Statement) -> list[Var]:
        """The numbers from outside a region whose cotangents its reverse adds to."""
        found = [var for block in statement.blocks for var in block.free_variables()]
        for inner in statement.walk():
            if inner.op is control.RECURSE and inner.attrs["label"] in self.routines:
                found += self.routines[inner.attrs["label"]][2]
        return [v for v in dict.fromkeys(found) if is_scalar(v) and self.state.is_linear(v)]

    def like(self, values: Sequence[Var]) -> list[Var]:
        return [var.clone() for var in values]

    def arms(
        self,
        statement: Statement,
        reverse_arm: Callable[[Block, Seeds], None],
    ) -> tuple[list[Block], list[Var]]:
        state, outer = self.state, self.outer_numbers(statement)
        taken = {k: state.take(v) for k, v in enumerate(statement.results) if state.is_value(v)}
        before, blocks = dict(state.pending), []
        for arm in statement.blocks:
            state.pending = dict(before)
            with self.out.block() as new:
                reverse_arm(arm, [(arm.yields[k], d) for k, d in taken.items() if d is not None])
                new.yields = [state.take_dense(var) for var in outer]
            blocks.append(new)
        results = self.like(outer)
        state.pending = before | dict(zip(outer, results))
        return blocks, results

    def branch(self, statement: Statement) -> None:
        repeats = self.residuals.frames[-1].access is Access.TAPED

        def reverse_arm(arm: Block, seeds: Seeds) -> None:
            with self.residuals.frame(arm, statement, Access.TAPED if repeats else Access.EXPORTED):
                self.run_seeded(arm, seeds)

        condition = self.get(statement.args[0])
        blocks, results = self.arms(statement, reverse_arm)
        self.out.location = statement.location
        self.out.add(control.IF, [condition], results, blocks)

    def fuse(self, statement: Statement) -> Statement:
        """Emit a region whose blocks run forward and then at once in reverse."""
        out, state = self.out, self.state

        def both(block: Block, seeds: Seeds) -> None:
            with self.residuals.frame(block, statement, Access.DIRECT):
                self.run_both(block, seeds)

        args = list(statement.args)
        if statement.op not in control.LOOPS:
            blocks, results = self.arms(statement, both)
        else:
            (body,) = statement.blocks
            outer = self.outer_numbers(statement)
            sums = [c for c in control.carried(statement) if state.is_linear(c[1])]
            seeds = [state.take_dense(last) for _, _, _, last in sums]
            args += [state.take_dense(var) for var in outer]
            params, results = self.like(outer), self.like(outer)
            state.pending.update(zip(outer, params))
            with out.block(body.params + params) as new:
                both(body, [(following, seed) for (_, _, following, _), seed in zip(sums, seeds)])
                new.yields = [state.take_dense(var) for var in outer]
            blocks = [new]
            state.pending.update(zip(outer, results))
        for old, new in zip(statement.blocks, blocks):
            new.yields[:0] = old.yields
        fused = Statement(
            statement.op, args, statement.attrs, statement.results + results, blocks,
            statement.location, statement.role, False,
        )  # fmt: skip
        out.append(fused)
        if statement.op in control.LOOPS:
            for (first, _, _, _), seed in zip(sums, seeds):
                state.contribute(first, seed)
        return fused

    def pull_back(self, statement: Statement) -> None:
        state, pullback = self.state, statement.blocks[0]
        inliner = Rewriter(self.out)
        inliner.env = {var: self.get(var) for var in pullback.free_variables()}
        inliner.bind(pullback.params, [state.take_dense(var) for var in statement.results])
        for tangent, amount in zip(statement.args, inliner.inline(pullback)):
            state.contribute(tangent, amount)

    def leave_twin(self, region: Statement, block: Block) -> tuple[Statement, dict[Var, Operand]]:
        """Keep a copy of a region in the forward sweep, for the original is to run again.

        Also returns what it reads from outside, as the reverse sweep has it.
        """
        state, copy = self.state, twin(region)
        position = block.statements.index(region)
        block.statements[position] = copy
        for result in copy.results:
            result.definition = copy
        reads: dict[Var, Operand] = {}
        for var in Block(statements=[region]).free_variables():
            if state.is_linear(var):
                reads[var] = state.stand_in(var)
            elif is_array(var) and state.aliases.overwritten_after(region, var):
                saved = Builder()
                saved.role, saved.location = Role.PARTIAL, region.location
                before = saved.emit(arrays.snapshot, var)
                before.hint, self.residuals.home[before] = var.name, block
                block.statements[position:position] = saved.current.statements
                reads[var] = self.out.emit(arrays.snapshot, self.get(before))
            else:
                reads[var] = self.get(var)
        return copy, reads

    def postpone(self, loop: Statement, block: Block) -> bool:
        """Move a summing loop to the reverse sweep, if only the final value needs its results."""
        position, late = block.statements.index(loop), [loop]
        waiting = set(loop.results)
        for statement in block.statements[position + 1 :]:
            if not waiting.isdisjoint(Block(statements=[statement]).free_variables()):
                late.append(statement)
                waiting.update(statement.results)
        is_simple = all(
            s.op.cheap and not any(map(is_reference, s.args + s.results)) for s in late[1:]
        )
        is_direct = self.residuals.frames[-1].access is Access.DIRECT
        if (
            not is_simple
            or not is_direct
            or not waiting.isdisjoint(self.out.current.free_variables())
        ):
            return False
        if any(amount in waiting for amount in variables([*self.state.pending.values()])):
            return False
        block.statements[:] = [statement for statement in block.statements if statement not in late]
        self.fuse(loop)
        self.out.current.statements += late[1:]
        return True

    def rerun(self, region: Statement, block: Block) -> None:
        if region.op in control.LOOPS and self.postpone(region, block):
            return
        copy, reads = self.leave_twin(region, block)
        if region.op in control.LOOPS:
            handled = {s for a in copy.walk() if a.op is control.ATTEMPT for s in a.walk()}
            for statement in copy.walk():
                # The fused loop raises whatever this one would.
                statement.checked &= statement in handled
        fused = self.fuse(region)
        fused.results[: len(copy.results)] = self.like(copy.results)
        for result in copy.results:
            result.definition = copy
        fused.attrs = {**fused.attrs, "reads": reads}
        fused.attrs.pop("checkpoint", None)

    def loop(self, statement: Statement, block: Block) -> None:
        out, state = self.out, self.state
        (body,) = statement.blocks
        outer = self.outer_numbers(statement)
        moving = [c for c in control.carried(statement) if state.is_value(c[1])]
        firsts = [state.take_dense(var) for var in [last for *_, last in moving] + outer]
        params = [
            Var(types.common(param.type, type_of(following)), param.name, param.hint)
            if is_array(param)
            else param.clone()
            for _, param, following, _ in moving
        ] + self.like(outer)

        def reverse_body(run: Callable[[Block, Seeds], None]) -> list[Operand]:
            state.pending.update(zip(outer, params[len(moving) :]))
            run(body, [(following, param) for (_, _, following, _), param in zip(moving, params)])
            return [state.take_dense(var) for var in [c[1] for c in moving] + outer]

        whole_range = statement.op is control.FOR and body.yields[0] is True
        if whole_range:
            bounds, index = [self.get(arg) for arg in statement.args[:3]], body.params[0].clone()
        else:
            bounds, index = [0, self.get(self.count_trips(statement)), 1], Var(PY_INT, hint="trip")
        if marker := checkpoints.marker(statement):
            copy, reads = self.leave_twin(statement, block)
            schedule = BinomialSchedule(state, self.read, copy, reads, marker, bounds)
            bounds, index = [0, schedule.steps, 1], Var(PY_INT, "step")
            with out.block([index, *params]) as new:
                reads = schedule.restore(index)
                with out.block() as step, self.residuals.frame(body, statement, Access.DIRECT):
                    step.yields = reverse_body(self.run_both)
                new.yields = [True, *self.like(params)]
                attrs = {"label": control.Label("step"), "reads": reads}
                out.add(control.ROUTINE, [], new.yields[1:], [step], attrs)
        else:
            with (
                out.block([index, *params]) as new,
                self.residuals.frame(body, statement, Access.TAPED) as frame,
            ):
                if statement.op is control.FOR:
                    frame.ready[body.params[0]] = (
                        index if whole_range else self.index(statement, index)
                    )
                new.yields = [True, *reverse_body(self.run_seeded)]
        results = [param.clone() for param in params]
        out.location = statement.location
        backwards = bool(marker) or not statement.attrs.get("backwards")
        out.add(control.FOR, bounds + firsts, results, [new], {"backwards": backwards})
        state.pending.update(zip(outer, results[len(moving) :]))
        for (first, _, _, _), result in zip(moving, results):
            state.contribute(first, result)

    def index(self, loop: Statement, trip: Var) -> Operand:
        start, _, step = (self.get(arg) for arg in loop.args[:3])
        if identity(start) == identity(0) and identity(step) == identity(1):
            trip.name = loop.blocks[0].params[0].name
            return trip
        with self.out.acting(Role.PARTIAL):
            offset = self.out.emit(arithmetic.multiply, trip, step)
            index = loop.blocks[0].params[0].clone()
            return self.out.add(arithmetic.add, [start, offset], [index]).result

    def count_trips(self, loop: Statement) -> Var:
        (body,) = loop.blocks
        counter, total = Var(PY_INT, "trips"), Var(PY_INT, "trips")
        out = Builder()
        out.role, out.location = Role.PARTIAL, loop.location
        following = out.emit(arithmetic.add, counter, 1)
        body.statements[:0] = out.current.statements
        body.params.append(counter)
        body.yields.append(following)
        loop.args.append(0)
        loop.results.append(total)
        total.definition = loop
        self.residuals.home[total] = self.residuals.frames[-1].block
        return total

    def call(self, statement: Statement) -> None:
        out, state, label = self.out, self.state, statement.attrs["label"]
        if statement.op is control.ROUTINE:
            reverse = control.Label(f"{label.name}_reverse")
            self.routines[label] = reverse, statement.blocks[0], self.outer_numbers(statement)
        elif label not in self.routines:
            return
        reverse, body, outer = self.routines[label]
        inputs = [k for k, param in enumerate(body.params) if state.is_value(param)]
        outputs = [k for k, operand in enumerate(body.yields) if state.is_value(operand)]
        args = [state.take_dense(var) for var in [statement.results[k] for k in outputs] + outer]
        blocks = []
        if statement.op is control.ROUTINE:
            params = self.like([statement.results[k] for k in outputs] + outer)
            for param in params:
                param.hint = param.hint or "d_result"
            with out.block(params) as new, self.residuals.frame(body, statement, Access.TAPED):
                state.pending.update(zip(outer, params[len(outputs) :]))
                for k, param in zip(outputs, params):
                    state.contribute(body.yields[k], param)
                self.run(body)
                new.yields = [state.take_dense(v) for v in [body.params[k] for k in inputs] + outer]
            blocks = [new]
        results = self.like([body.params[k] for k in inputs] + outer)
        for result in results:
            result.type = types.refreshed(result.type)
        out.add(statement.op, args, results, blocks, {"label": reverse})
        state.pending.update(zip(outer, results[len(inputs) :]))
        for k, result in zip(inputs, results):
            state.contribute(statement.args[k], result)
