"""Give no slope to a value that has reached a limit, so that no 0 * inf comes of it.

    y = 1 / (1 + exp(-x))    =>    y = stop_gradient(y) if the divisor is infinite else y

An infinity from overflow or from a constant stays infinite nearby, and a zero from underflow or
from a constant factor stays zero. An infinity at a pole, or a zero that the point moves through,
does not, and still gives NaN. The two kinds are told apart by an *alarm* for each group of
values that can pass such a thing on, which is raised wherever one of the moving kind is born.

All this only ever replaces a NaN, so it is left to careful code.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from adtransform.analysis.activity import Activity, data_operands
from adtransform.analysis.aliases import Aliases
from adtransform.care.common import anywhere, differentiated, negated, variation
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    is_array,
    variables,
)
from adtransform.ir.types import INT64, Array, Scalar
from adtransform.library.numpy.linalg.norms import root
from adtransform.optimize.algebra import is_literal
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, lists
from adtransform.primitives.base import Linearity, Primitive, call_quietly
from adtransform.primitives.elementwise import NUMPY, Elementwise

_SUMS = (ops.add, ops.subtract)
_SCALINGS = (ops.multiply, ops.divide, ops.power)
_MOVES = (
    *(arrays.copy, arrays.snapshot, arrays.cast, arrays.reshape, arrays.transpose, arrays.pack),
    *(arrays.broadcast, arrays.concatenate, arrays.largest, arrays.smallest, indexing.store),
    *(ops.where, ops.maximum, ops.minimum, ops.absolute, ops.negative, ops.positive, ops.twin),
)
_PROBES = (-1e300, -1e4, -30.0, -1.0, -0.5, 0.0, 0.5, 1.0, 30.0, 1e4, 1e300)


def _is_curved(statement: Statement) -> bool:
    op = statement.op
    is_elementwise = isinstance(op, Elementwise) and op.linearity is Linearity.NONE
    return is_elementwise and op not in _MOVES and _is_real(statement.result, *statement.args)


def _is_real(*operands: Operand) -> bool:
    return all(dtype_of(operand).kind != "c" for operand in operands)


@functools.cache
def _values(op: Elementwise, position: int, others: tuple[float, ...]) -> dict[float, float]:
    """Its values as one operand goes over the whole line."""
    points = (-np.inf, *_PROBES, np.inf)
    rows = ([*others[:position], point, *others[position + 1 :]] for point in points)
    try:
        return {x: float(call_quietly(op.ufunc, *row)) for x, row in zip(points, rows)}
    except (TypeError, ValueError):
        return {}


def _behaviour(statement: Statement, position: int) -> dict[float, float]:
    assert isinstance(statement.op, Elementwise)
    others = tuple(arg if is_literal(arg) else 0.75 for arg in statement.args)
    return _values(statement.op, position, others)


def _absorbs_infinity(statement: Statement, position: int) -> bool:
    values = _behaviour(statement, position)
    is_any_power = statement.op is ops.power and len(variables(statement.args)) == 2
    return is_any_power or any(np.isfinite(values.get(x, np.nan)) for x in (-np.inf, np.inf))


def _is_steep_at_zero(statement: Statement, position: int) -> bool:
    op, last = statement.op, statement.args[-1]
    assert isinstance(op, Elementwise)
    if op is ops.power:
        return position == 0 and not (is_literal(last) and (last >= 1 or last == 0))
    return op.singular or np.isinf(_behaviour(statement, position).get(0.0, 0.0))


def _only_underflows(statement: Statement) -> bool:
    """Whether it is positive wherever it can be told from zero, as exp is."""
    values = _behaviour(statement, 0) if len(statement.args) == 1 else {}
    return bool(values) and all(values[x] > 0 for x in (-1.0, -0.5, 0.0, 0.5, 1.0))


def _keeps_zeros(statement: Statement) -> bool:
    """Whether its result is zero only where an operand is, or by underflow."""
    op = statement.op
    is_move = op in _MOVES or isinstance(op, indexing.Load | lists.ListOp)
    return is_move or op in _SCALINGS or op.name in ("sqrt", "root", "cbrt", "square", "hypot")


def _adds(statement: Statement) -> bool:
    linearity = getattr(statement.op, "linearity", None)
    return linearity in (Linearity.JOINT, Linearity.EACH) and not _keeps_zeros(statement)


class _Groups:
    """The varying values that are connected through the statements that `passes` accepts."""

    def __init__(self, plan: _Plan, passes: Callable[[Statement], bool]) -> None:
        self._aliases = plan.aliases
        self._parent: dict[Var, Var] = {}
        links = [[source, target] for source, target in control.flows(plan.function)]
        for statement in filter(passes, plan.statements):
            kept = statement.args[:1] if statement.op in (ops.divide, ops.power) else None
            sources = kept if kept and passes is not _is_operation else data_operands(statement)
            links.append([*sources, *statement.results])
        for link in links:
            roots = [self.of(var) for var in link if plan.activity.is_varied(var)]
            self._parent.update((each, roots[0]) for each in roots if each is not roots[0])

    def of(self, var: Var) -> Var:
        var = self._aliases.root(var)
        while var in self._parent:
            self._parent[var] = var = self._parent.get(self._parent[var], self._parent[var])
        return var


def _is_operation(statement: Statement) -> bool:
    return isinstance(statement.op, Primitive)


class _Plan:
    def __init__(self, function: Block) -> None:
        self.function, self.aliases = function, Aliases(function)
        self.activity = activity = variation(function, self.aliases)
        self.statements = [
            s
            for s in differentiated(function)
            if _is_operation(s) and any(map(activity.is_varied, data_operands(s)))
        ]
        curved = list(filter(_is_curved, self.statements))
        # Only a slope that is not a constant can be infinite, or zero for a moment.
        scaled = [s for s in self.statements if s.op.linearity is not Linearity.JOINT]  # type: ignore[attr-defined]
        scaled = [s for s in scaled if len(variables(s.args)) > 1 or _is_curved(s)]
        is_scaled = activity.starting_at([r for s in scaled for r in s.results]).is_varied
        operands = [(s, k) for s in curved for k, arg in enumerate(s.args) if is_scaled(arg)]
        self.infinite = {pair for pair in operands if _absorbs_infinity(*pair)}
        self.zero = {pair for pair in operands if _is_steep_at_zero(*pair)}
        self.lengths = {
            s for s, _ in self.zero if _is_root(s) and self.is_sum_of_squares(s.args[0])
        }
        self.products = {
            s
            for s in self.statements
            if s.op.name == "matmul" and _is_real(*s.args) and self.may_be_dropped(s.result)
        }

    @functools.cached_property
    def sources(self) -> dict[Var, list[Statement | Operand]]:
        """For each class of aliases: what computes or writes it, and what flows into it."""
        found: dict[Var, list[Statement | Operand]] = {}
        for source, target in control.flows(self.function):
            found.setdefault(self.aliases.root(target), []).append(source)
        for statement in self.function.walk():
            written = statement.args[:1] if statement.op.effect is Effect.WRITE else []
            for var in () if statement.op in control.LOOPS else (*statement.results, *written):
                if statement.op is not control.IF:
                    found.setdefault(self.aliases.root(var), []).append(statement)
        return found

    def is_sum_of_squares(self, value: Var) -> bool:
        pending: list[Statement | Operand] = [value]
        seen: set[Var] = set()
        for each in pending:
            if isinstance(each, Statement):
                terms = _terms(each, self.activity)
                if terms is None:
                    return False
                pending += terms
            elif self.activity.is_varied(each) and self.aliases.root(each) not in seen:
                seen.add(self.aliases.root(each))
                pending += self.sources.get(self.aliases.root(each)) or [each.definition]
            elif each is None:
                return False
        return True

    def may_be_dropped(self, value: Var) -> bool:
        """Whether a selection comes later, which may leave out a row of NaN."""
        is_later = self.activity.starting_at([value]).is_varied
        return any(
            (s.op is ops.where or "m" in s.attrs.get("pattern", "")) and any(map(is_later, s.args))
            for s in self.statements
        )

    def __bool__(self) -> bool:
        return bool(self.infinite or self.zero or self.products)


def _is_root(statement: Statement) -> bool:
    is_power = statement.op is ops.power and is_literal(statement.args[1], 0.5)
    return is_power or statement.op.name == "sqrt"


def _terms(statement: Statement, activity: Activity) -> Sequence[Operand] | None:
    """What must be sums of squares for its result to be one. None if it cannot be."""
    op, args = statement.op, statement.args
    moving = [arg for arg in data_operands(statement) if activity.is_varied(arg)]
    if op.name == "square" or (op is ops.power and is_literal(args[1], 2)):
        return []
    if (op is ops.multiply or op.name == "matmul") and _are_same(*args):
        return []
    if op is ops.multiply:  # by a weight, or of a weight and one of two equal factors
        inner = [arg.definition for arg in moving if arg.definition]
        factors = [f for s in inner if s.op is ops.multiply for f in s.args]
        if len(moving) == 2:
            return [] if any(_are_same(f, arg) for f in factors for arg in moving) else None
        return moving
    if op is ops.divide:
        return args[:1]
    is_sum = op in (ops.add, arrays.total, indexing.accumulate) and not statement.attrs.get(
        "subtract"
    )
    return (
        moving
        if is_sum or not moving or (_keeps_zeros(statement) and op is not ops.power)
        else None
    )


def _are_same(a: Operand, b: Operand, depth: int = 4) -> bool:
    """Whether they are spelled alike, as in `(p[i] - q[i]) * (p[i] - q[i])`."""
    if not (isinstance(a, Var) and isinstance(b, Var)) or a is b:
        return a is b or (is_literal(a) and is_literal(b) and a == b)
    x, y = a.definition, b.definition
    if not (x and y and depth and x.op is y.op and _is_operation(x) and x.attrs == y.attrs):
        return False
    return all(_are_same(p, q, depth - 1) for p, q in zip(x.args, y.args))


def has_limits(function: Block) -> bool:
    return bool(_Plan(function))


def hold_limits(function: Block) -> Block:
    plan = _Plan(function)
    return _Holder(plan).run(function) if plan else function


class _Holder(Rewriter):
    def __init__(self, plan: _Plan) -> None:
        super().__init__(Builder(plan.function.params))
        self.plan, self.statements = plan, set(plan.statements)
        self.zeros = _Groups(plan, lambda s: _keeps_zeros(s) or _adds(s))
        self.poles = _Groups(plan, _is_operation)
        watched = [(self.zeros, s.args[k]) for s, k in plan.zero]
        watched += [(self.poles, s.args[k]) for s, k in plan.infinite]
        keys = sorted(watched, key=lambda pair: pair[1].serial)
        self.slots = dict.fromkeys((groups, groups.of(var)) for groups, var in keys)
        self.slot = {key: position for position, key in enumerate(self.slots)}
        self.alarms: Var | None = None

    def emit(self, op: Primitive, *args: Operand) -> Operand:
        return self.out.emit(op, *args)

    def both(self, *truths: Operand) -> Operand:
        return functools.reduce(functools.partial(self.emit, ops.bitwise_and), truths)

    def is_infinite(self, value: Operand) -> Operand:
        return self.emit(ops.equal, self.emit(ops.absolute, value), np.inf)

    def is_quiet(self, groups: _Groups, var: Var) -> Operand:
        slot = self.slot[groups, groups.of(var)]
        return self.emit(ops.equal, self.out.emit(indexing.load, self.alarms, slot, pattern="i"), 0)

    def alarm(self, groups: _Groups, var: Var, is_born: Callable[[], Operand]) -> None:
        slot = self.slot.get((groups, groups.of(var)))
        if slot is not None and isinstance(var.type, Scalar | Array):
            count = self.emit(ops.where, anywhere(self.out, is_born()), 1, 0)
            self.out.emit(indexing.accumulate, self.alarms, count, slot, pattern="i")

    def held(self, truth: Operand, value: Operand) -> Operand:
        chosen = self.emit(
            ops.where, negated(self.out, truth), value, self.emit(arrays.hold, value)
        )
        return self.emit(ops.twin, chosen, value) if is_array(chosen) == is_array(value) else chosen

    def visit(self, statement: Statement) -> None:
        if statement.op in control.REQUESTS:
            self.request(statement)
        elif statement not in self.statements:
            self.keep(statement)
        elif statement in self.plan.products:
            self.product(statement)
        else:
            kept = self.curve(statement) if _is_curved(statement) else self.keep(statement)
            with self.out.acting(Role.PARTIAL):
                self.watch_zeros(statement, kept)

    def request(self, request: Statement) -> None:
        out, (body,), outer = self.out, request.blocks, self.alarms
        with out.block(self.cloned(body.params)) as new:
            with out.acting(Role.PARTIAL):
                self.alarms = outer or out.emit(arrays.zeros, len(self.slot) or 1, dtype=INT64)
                self.alarms.name = "alarms"
                self.watch_all(body.params)
            new.yields = self.inline(body)
        self.alarms = outer
        self.restate(request, self.values(request.args), self.cloned(request.results), [new])
        with out.acting(Role.PARTIAL):
            given = request.results[len(body.yields) * request.attrs.get("batched", False) :]
            self.watch_all(given if outer else [])  # a batch of derivatives comes with no values

    def watch_all(self, values: Sequence[Var]) -> None:
        for var in filter(self.plan.activity.is_varied, values):
            self.alarm(self.zeros, var, functools.partial(self.emit, ops.equal, self.value(var), 0))

    def watch_zeros(self, statement: Statement, kept: Statement) -> None:
        op, out, args = statement.op, self.out, kept.args
        if _keeps_zeros(statement) or (_is_curved(statement) and _only_underflows(statement)):
            return
        if op is indexing.accumulate:
            pattern = statement.attrs["pattern"]

            def cancels() -> Operand:
                place = out.emit(indexing.reader(pattern), args[0], *args[2:], pattern=pattern)
                return self.both(
                    self.emit(ops.equal, place, 0), self.emit(ops.not_equal, args[1], 0)
                )

            self.alarm(self.zeros, statement.args[0], cancels)
        elif op in _SUMS:
            tests = (ops.equal, kept.result), (ops.not_equal, args[0])
            self.alarm(
                self.zeros,
                statement.result,
                lambda: self.both(*(self.emit(test, value, 0) for test, value in tests)),
            )
        elif op.name in ("sum", "matmul") and _is_real(*args):  # terms of one sign cannot cancel

            def may_cancel() -> Operand:
                signs = (anywhere(out, self.emit(ops.less, arg, 0)) for arg in args)
                is_mixed = functools.reduce(functools.partial(self.emit, ops.bitwise_or), signs)
                return self.both(self.emit(ops.equal, kept.result, 0), is_mixed)

            self.alarm(self.zeros, statement.result, may_cancel)
        else:
            self.watch_all(statement.results)

    def curve(self, statement: Statement) -> Statement:
        plan, out = self.plan, self.out
        kept = self.keep(statement)
        args, result = list(kept.args), kept.result
        moving = [k for k, arg in enumerate(statement.args) if plan.activity.is_varied(arg)]
        with out.acting(Role.PARTIAL):
            limits: dict[int, Operand] = {}
            for k in moving:
                truths = []
                if (statement, k) in plan.zero:
                    is_zero = self.emit(ops.equal, args[k], 0)
                    truths.append(self.both(is_zero, self.is_quiet(self.zeros, statement.args[k])))
                if (statement, k) in plan.infinite:
                    is_absorbed = self.is_infinite(args[k]), self.emit(ops.isfinite, result)
                    truths.append(
                        self.both(*is_absorbed, self.is_quiet(self.poles, statement.args[k]))
                    )
                if truths:
                    limits[k] = functools.reduce(
                        functools.partial(self.emit, ops.bitwise_or), truths
                    )
            self.alarm(self.poles, statement.result, lambda: self.is_pole(statement, kept, limits))
            if statement in plan.lengths:
                smooth = out.emit(root, args[0], style=NUMPY)
                self.env[statement.result] = self.emit(
                    ops.twin, self.held(limits[0], smooth), result
                )
            elif limits and (len(moving) == 1 or statement.op is ops.divide):
                self.env[statement.result] = self.held(limits[max(limits)], result)
            elif limits:
                args = [
                    self.held(limits[k], arg) if k in limits else arg for k, arg in enumerate(args)
                ]
                again = out.emit(statement.op, *args, style=NUMPY)
                self.env[statement.result] = self.emit(ops.twin, again, result)
        return kept

    def is_pole(self, statement: Statement, kept: Statement, limits: dict[int, Operand]) -> Operand:
        """An overflow looks like one too, unless its function is known to have none."""
        op, args = statement.op, kept.args
        assert isinstance(op, Elementwise)
        if op.total or op.name in ("exp", "exp2", "exp10", "expm1", "sinh", "cosh", "square"):
            return False
        truths = [self.is_infinite(kept.result), *(self.emit(ops.isfinite, arg) for arg in args)]
        if op in (ops.divide, ops.power):
            position = int(op is ops.divide)
            if not self.plan.activity.is_varied(statement.args[position]):
                return False
            truths.append(self.emit(ops.equal, args[position], 0))
        return self.both(*truths, *(negated(self.out, limit) for limit in limits.values()))

    def product(self, statement: Statement) -> None:
        """A row with a NaN gets NaN slopes from a factor of its own, which a selection can drop."""
        out, kept = self.out, self.keep(statement)
        with out.acting(Role.PARTIAL):
            self.watch_zeros(statement, kept)
            clean = [self.emit(ops.where, self.emit(ops.equal, a, a), a, 0.0) for a in kept.args]
            is_number = self.emit(ops.equal, kept.result, kept.result)
            factor = self.emit(ops.where, is_number, 1.0, np.nan)
            smooth = self.emit(ops.multiply, out.emit(statement.op, *clean, **kept.attrs), factor)
            self.env[statement.result] = self.emit(ops.twin, smooth, kept.result)
