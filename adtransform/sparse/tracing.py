"""Make a linearised function record its graph, in place of computing its tangents.

An array of tangents becomes an array of node numbers, so views, gathers and writes are repeated as
they stand. Arithmetic only changes the terms of a tangent.

A speculated branch runs for its values alone. Both arms are then gone through for their tangents:
what an arm writes is blended with what was there, by factors of 1 and 0 that say which was taken.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.flatten import Flattener, Slot
from adtransform.ir.nodes import (
    Aliasing,
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    dtype_of,
    identity,
    is_array,
    shape_of,
    variables,
)
from adtransform.ir.types import FLOAT64, INT64, Array, Flavor, ListOf, Scalar, Type, sample
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, lists
from adtransform.primitives.base import Linearity
from adtransform.primitives.elementwise import NUMPY, Elementwise
from adtransform.sparse.forms import MOVING_ENTRIES
from adtransform.sparse.recording import Recorder, Term, Terms
from adtransform.sparse.structure import Structure

_MOST_TERMS = 24
_MOST_ARRAY_TERMS = 10
_UNKNOWN = object()  # a value that a speculated arm could not hand out


def _numbering(kind: Type) -> Type:
    """The type of the node numbers of a tangent."""
    if isinstance(kind, ListOf):
        return ListOf(_numbering(kind.element))
    return Array(INT64, kind.shape) if isinstance(kind, Array) else Scalar(INT64, Flavor.EITHER)


def _unknown(terms: Terms) -> Terms:
    return [term._replace(scale=math.nan) for term in terms]


class Tracer(Flattener):
    def __init__(self, out: Builder, structure: Structure, recorder: Recorder) -> None:
        super().__init__(out)
        self.structure, self.recorder = structure, recorder
        self.is_tangent, self.is_memory = structure.is_tangent, structure.aliases.is_memory
        self.terms: dict[Var, Terms] = {}
        self.taken: Operand = None  # in a speculated arm, whether it is
        self.hidden: set[Var] = set()  # the values of that arm
        self.exported: dict[Var, Operand] = {}  # and those that its real run hands out
        self.idle: list[Statement] = []  # what is emitted for speculated arms

    # Tangents, as terms and as nodes

    def terms_of(self, operand: Operand) -> Terms:
        if not self.is_tangent(operand):
            return [Term(self._zeros(operand))] if shape_of(operand) else []
        if self.is_memory(operand):
            return [Term(self._steady(self.value(operand)))]
        return self.out.recall((Tracer, operand)) or self.terms[operand]

    def _zeros(self, like: Operand) -> Operand:
        return self.out.emit(arrays.zeros, *self.out.shape(self.value(like)), dtype=INT64)

    def _steady(self, value: Operand) -> Operand:
        """As it is now, however much later it is read."""
        if is_array(value) and not shape_of(value):
            return self.out.emit(indexing.load, value, pattern="")
        return self.out.emit(arrays.snapshot, value) if is_array(value) else value

    def nodes(self, operand: Operand) -> Operand:
        if self.is_tangent(operand) and self.is_memory(operand):
            return self.value(operand)
        nodes = self.recorder.nodes(self.terms_of(operand))
        if self.is_tangent(operand):
            self.out.remember((Tracer, operand), [Term(nodes)])
        is_boxed = is_array(operand) and not is_array(nodes)
        return self.out.emit(arrays.copy, nodes) if is_boxed else nodes

    def define(self, var: Var, terms: Terms) -> None:
        most = _MOST_ARRAY_TERMS if shape_of(var) else _MOST_TERMS
        if self.is_memory(var):
            self.env[var] = self.out.emit(arrays.copy, self.recorder.nodes(terms))
        else:
            self.terms[var] = terms if len(terms) <= most else [Term(self.recorder.nodes(terms))]

    def number(self, var: Var, nodes: Operand, scale: float = 1.0) -> None:
        """Give a tangent these nodes. If it is memory, then they are too."""
        if isinstance(nodes, Var) and nodes.definition:
            nodes.hint = nodes.hint or var.name or var.hint
        self.env[var] = nodes
        if not self.is_memory(var):
            self.terms[var] = [Term(nodes if shape_of(nodes) else self._steady(nodes), None, scale)]

    # Arithmetic on terms

    def _known(self, operand: Operand) -> Operand:
        """The real value of a factor or a mask."""
        if isinstance(operand, Var) and operand in self.hidden:
            return self.exported.get(operand, _UNKNOWN)
        return self._steady(self.value(operand))

    def _scaled(self, terms: Terms, op: Elementwise, by: Operand) -> Terms:
        out = self.out
        if not isinstance(by, Var) and dtype_of(by).kind != "c" and abs(by) not in (0, math.inf):
            return [t._replace(scale=float(op.ufunc(t.scale, float(by)))) for t in terms]
        value = self._known(by)
        if value is _UNKNOWN or dtype_of(by).kind == "c":
            return self._blurred(terms, by)
        if dtype_of(value) != FLOAT64:
            value = out.emit(arrays.cast, value, dtype=FLOAT64)
        if op is ops.divide:
            value = out.emit(op, 1.0, value, style=NUMPY)
        products = (
            value if t.factor is None else out.emit(ops.multiply, t.factor, value) for t in terms
        )
        return [term._replace(factor=product) for term, product in zip(terms, products)]

    def _blurred(self, terms: Terms, by: Operand) -> Terms:
        """Times something of which only the shape is known."""
        return [*_unknown(terms), *([Term(self._zeros(by))] if shape_of(by) else [])]

    def _masked(self, terms: Terms, mask: Operand, keeps: bool = True) -> Terms:
        if mask is _UNKNOWN:
            return _unknown(terms)
        pairs = ((1.0 if term.factor is None else term.factor, 0.0) for term in terms)
        chosen = (self.out.emit(ops.where, mask, *pair[:: 1 if keeps else -1]) for pair in pairs)
        return [term._replace(factor=factor) for term, factor in zip(terms, chosen)]

    def _sum(self, *parts: Terms) -> Terms:
        merged: dict[object, Term] = {}
        for term in (term for part in parts for term in part):
            key = identity(term.nodes)
            merged[key] = self._added(merged[key], term) if key in merged else term
        return list(merged.values())

    def _added(self, a: Term, b: Term) -> Term:
        out = self.out
        if a.factor is b.factor:
            return a._replace(scale=a.scale + b.scale)
        is_known = not math.isnan(a.scale + b.scale)
        parts = (
            t.scale
            if t.factor is None
            else t.factor
            if t.scale == 1
            else out.emit(ops.multiply, t.factor, t.scale)
            for t in (a, b)
        )
        return Term(a.nodes, out.emit(ops.add, *parts), 1.0 if is_known else math.nan)

    def _operand_terms(self, operand: Operand, result: Var) -> Terms:
        """One that is about to be repeated along an axis is summed first."""
        if len(shape_of(operand)) < len(shape_of(result)) and len(self.terms_of(operand)) > 1:
            self.nodes(operand)
        return self.terms_of(operand)

    def elementwise(self, statement: Statement) -> Terms:
        op, args, result = statement.op, statement.args, statement.result
        assert isinstance(op, Elementwise)
        moving = [k for k, arg in enumerate(args) if self.is_tangent(arg)]
        if len(moving) == 1 and (op is ops.multiply or (op is ops.divide and moving == [0])):
            return self._scaled(
                self._operand_terms(args[moving[0]], result), op, args[1 - moving[0]]
            )
        if op is ops.discard_nan:
            return self.terms_of(args[0])
        parts = [self._operand_terms(arg, result) for arg in args[op is ops.where :]]
        if op is ops.where:
            return self._selected(args[0], *parts)
        if op in (ops.subtract, ops.negative):
            parts[-1] = self._scaled(parts[-1], ops.multiply, -1.0)
        is_linear = op.linearity is Linearity.JOINT and op not in (ops.imag, ops.magnitude)
        return self._sum(*parts) if is_linear else _unknown(self._sum(*parts))

    def _selected(self, mask: Operand, chosen: Terms, other: Terms) -> Terms:
        out = self.out
        if self.structure.is_fixed(mask):
            mask = self._steady(self.value(mask))
            return [
                *(t._replace(nodes=out.emit(ops.where, mask, t.nodes, 0)) for t in chosen),
                *(t._replace(nodes=out.emit(ops.where, mask, 0, t.nodes)) for t in other),
                *([] if chosen or other else self.terms_of(mask)),
            ]
        known = self._known(mask)
        terms = self._sum(self._masked(chosen, known), self._masked(other, known, False))
        return self._blurred(terms, mask) if known is _UNKNOWN or not terms else terms

    # Statements

    def visit(self, statement: Statement) -> None:
        if statement not in self.structure.involved:
            self.primal(statement)
            return
        with self.out.acting(Role.PARTIAL):
            if statement in self.structure.speculated:
                self.speculate(statement)
            elif control.is_control(statement):
                # An array that a loop reads is summed once, not in every iteration.
                outer = Block(statements=[statement]).free_variables()
                for var in outer * (statement.op in control.REPEATING):
                    if self.is_tangent(var) and not self.is_memory(var):
                        self.nodes(var)
                self.region(statement)
            else:
                self.tangent(statement)

    def primal(self, statement: Statement) -> None:
        if self.taken is None:
            self.keep_whole(statement)
        elif statement.op.effect is Effect.NONE and statement.op is not control.ATTEMPT:
            self.keep(statement).checked = False
        else:
            for result in statement.results:
                self.env[result] = arrays.stand_in(self.out, result.type)

    def tangent(self, statement: Statement) -> None:
        out, op, args = self.out, statement.op, statement.args
        if isinstance(op, indexing.Store):
            self.write(statement)
        elif isinstance(op, lists.ListOp):
            self.on_list(statement)
        elif op is DIM or (isinstance(op, arrays.AllocateLike) and self.is_tangent(args[0])):
            self.measure(statement)
        elif not any(map(self.is_tangent, args)):  # memory that tangents are written to later
            made = self.restate(
                statement, self.values(args), [r.clone() for r in statement.results]
            )
            for result, like in zip(statement.results, made.results):
                made.checked = False
                self.number(result, out.emit(arrays.zeros_like, like, dtype=INT64))
        elif op in MOVING_ENTRIES:
            self.move(statement)
        else:
            if isinstance(op, Elementwise):
                terms = self.elementwise(statement)
            else:
                terms = self.terms_of(args[0]) if op is arrays.cast else self.summed(statement)
            is_complex = dtype_of(statement.result).kind == "c"
            self.define(statement.result, _unknown(terms) if is_complex else terms)

    def measure(self, statement: Statement) -> None:
        out, (array,), result = self.out, statement.args, statement.result
        if self.is_memory(array):
            like = self.value(array)
        else:
            like = out.emit(arrays.empty, *self.recorder.shape(self.terms_of(array)), dtype=INT64)
        if self.is_tangent(result):
            self.number(result, out.emit(arrays.zeros_like, like, dtype=INT64))
        else:
            self.restate(statement, [like], self.cloned([result]))

    def move(self, statement: Statement) -> None:
        op, args, result = statement.op, statement.args, statement.result
        if op in (arrays.copy, arrays.snapshot) and not self.is_memory(result):
            self.terms[result] = self.terms_of(args[0])
            return
        count = len(args) if op in (arrays.pack, arrays.concatenate) else 1
        scale, is_plain = 1.0, count == 1 and not any(map(self.is_memory, (args[0], result)))
        if is_plain and len(terms := self.terms_of(args[0])) == 1 and terms[0].factor is None:
            data, scale = [terms[0].nodes], terms[0].scale
            if is_array(args[0]) and not is_array(data[0]):
                data = [self.out.emit(arrays.copy, data[0])]
        else:
            data = [self.nodes(arg) for arg in args[:count]]
        attrs = {**statement.attrs, **({"dtype": INT64} if op is arrays.pack else {})}
        nodes = self.out.emit(op, *data, *self.values(args[count:]), **attrs)
        if is_array(nodes) and op.aliasing is Aliasing.VIEW:
            nodes.type = _numbering(result.type)
        self.number(result, nodes, scale)

    def summed(self, statement: Statement) -> Terms:
        out, recorder, result = self.out, self.recorder, statement.result
        terms = self.terms_of(statement.args[0])
        if statement.op is arrays.unbroadcast:
            made = recorder.new_nodes(self.values(statement.args[1:]))
            recorder.link(made, terms)
            return [Term(made)]
        axes, dims = statement.attrs["axes"], recorder.shape(terms)
        kept = [1 if axis in axes else n for axis, n in enumerate(dims)] if shape_of(result) else []
        made = recorder.new_nodes(kept)
        recorder.link(made, terms)
        if kept and not statement.attrs.get("keepdims"):
            made = out.emit(arrays.reshape, made, *(n for k, n in enumerate(dims) if k not in axes))
        return [Term(made)]

    def write(self, statement: Statement) -> None:
        out, recorder, pattern = self.out, self.recorder, statement.attrs["pattern"]
        shadow, value, index = (
            self.value(statement.args[0]),
            statement.args[1],
            self.values(statement.args[2:]),
        )
        terms = self.terms_of(value) if self.is_tangent(value) else []
        if statement.attrs.get("subtract"):
            terms = self._scaled(terms, ops.multiply, -1.0)
        if is_complex := dtype_of(statement.args[0]).kind == "c":
            terms = _unknown(terms)
        terms = terms if self.taken is None else self._masked(terms, self.taken)

        def read() -> Operand:
            return self._steady(out.emit(indexing.reader(pattern), shadow, *index, pattern=pattern))

        def store(nodes: Operand) -> None:
            out.emit(indexing.store, shadow, nodes, *index, pattern=pattern)

        if statement.op is indexing.store and self.taken is None:
            store(self.nodes(value) if terms and not is_complex else recorder.nodes(terms))
        elif statement.op is indexing.store:
            store(recorder.nodes([*self._masked([Term(read())], self.taken, False), *terms]))
        elif indexing.is_basic(pattern):
            store(recorder.nodes([Term(read()), *terms]))
        else:
            # Of the new nodes for an entry that is named twice, the last takes all the terms.
            old = read()
            store(made := recorder.new_nodes(out.shape(old)))
            recorder.link(made, [Term(old)])
            recorder.link(read(), terms)

    def on_list(self, statement: Statement) -> None:
        op, args = statement.op, self.values(statement.args)
        if op in (lists.append, lists.put):
            value = statement.args[1]
            args[1] = self.nodes(value)
        results = [
            Var(_numbering(result.type), hint=result.name or result.hint)
            if self.is_tangent(result)
            else result.clone()
            for result in statement.results
        ]
        made = self.restate(statement, args, results)
        made.checked = False
        if op is lists.new_list:
            made.attrs = {"element": results[0].type.element}  # type: ignore[union-attr]
        for result, new in zip(statement.results, results):
            self.number(result, new) if self.is_tangent(result) else self.bind([result], [new])

    # Regions

    def slots_in(self, statement: Statement) -> Sequence[Slot]:
        return self.recorder.counters

    def parts(self, operand: Operand, target: Var) -> list[Operand]:
        return [self.nodes(operand) if self.is_tangent(target) else self.value(operand)]

    def receive(self, target: Var) -> tuple[list[Var], Callable[[], None]]:
        if not self.is_tangent(target):
            return super().receive(target)
        nodes = Var(_numbering(target.type), hint=target.name or target.hint)
        return [nodes], lambda: self.number(target, nodes)

    def speculate(self, branch: Statement) -> None:
        out, outer, mark = self.out, self.taken, len(self.out.current.statements)
        if outer is None:
            self._run_for_values(branch)
            mark = len(out.current.statements)
            self.hidden = {var for arm in branch.blocks for var in control.defined_in(arm)}
        test, parts = self._known(branch.args[0]), []
        for arm, outcome in zip(branch.blocks, (True, False)):
            if test is _UNKNOWN or outer is _UNKNOWN:
                self.taken = _UNKNOWN
            else:
                self.taken = out.emit(ops.where, test, outcome, not outcome)
                self.taken.hint = "is_taken"
                if outer is not None:
                    self.taken = out.emit(ops.bitwise_and, outer, self.taken)
            self.visit_block(arm)
            given = (self.terms_of(y) if self.is_tangent(y) else [] for y in arm.yields)
            parts.append([self._masked(terms, self.taken) for terms in given])
        self.taken = outer
        for result, *arms in zip(branch.results, *parts):
            if self.is_tangent(result):
                self.define(result, self._sum(*arms))
        if outer is None:
            self.hidden = set()
            self.idle += Block(statements=out.current.statements[mark:]).walk()
        else:
            self._run_for_shapes(branch)

    def _run_for_shapes(self, branch: Statement) -> None:
        """A branch inside a speculated arm. Its own arms have the shapes of its results."""
        for position, result in enumerate(branch.results):
            if not self.is_tangent(result):
                given = [arm.yields[position] for arm in branch.blocks]
                alike = (y for y in given if is_array(y) and shape_of(y) == shape_of(result))
                self.env[result] = self.value(next(alike, None)) or arrays.stand_in(
                    self.out, result.type
                )

    def _run_for_values(self, branch: Statement) -> None:
        """The real branch, which also hands out the numbers that its tangents are scaled by."""
        copier = _Exporter(self.out, self.structure, branch)
        for var in Block(statements=[branch]).free_variables():
            if not self.is_tangent(var):
                copier.env[var] = self.value(var)
            elif is_array(var):
                dims = self.recorder.shape(self.terms_of(var))
                copier.env[var] = self.out.emit(arrays.zeros, *dims, dtype=dtype_of(var))
            else:
                copier.env[var] = arrays.stand_in(self.out, var.type)
        copier.visit(branch)
        self.exported = copier.exported
        for result in branch.results:
            if not self.is_tangent(result):
                self.env[result] = copier.value(result)


class _Exporter(Rewriter):
    """Copies a branch. Dead code removal then drops its tangents, which start from stand-ins."""

    def __init__(self, out: Builder, structure: Structure, branch: Statement) -> None:
        super().__init__(out)
        self.involved, self.exported = structure.involved, dict[Var, Operand]()
        steps = (s for s in branch.walk() if s in structure.involved)
        read = (
            v
            for s in steps
            if isinstance(s.op, Elementwise) or s.op is control.IF
            for v in variables(s.args)
        )
        self.wanted = {
            v for v in read if isinstance(v.type, Scalar) and not structure.is_tangent(v)
        }

    def visit(self, statement: Statement) -> None:
        if statement.op is not control.IF:
            before, copy = dict(self.exported), self.keep(statement)
            copy.checked &= statement not in self.involved
            self.exported = before  # nothing leaves a loop
        else:
            self._branch(statement)
        for result in self.wanted.intersection(statement.results):
            self.exported[result] = self.value(result)

    def _branch(self, branch: Statement) -> None:
        outer, arms, found = self.exported, [], []
        for arm in branch.blocks:
            self.exported = {}
            arms.append(self.nested(arm))
            found.append(self.exported)
        self.exported, extra = outer, []
        for own, other, values in zip(arms, arms[::-1], found):
            for var, value in sorted(values.items(), key=lambda item: item[0].serial):
                assert isinstance(var.type, Scalar)
                own.yields.append(value)
                other.yields.append(sample(var.type))
                outer[var] = Var(Scalar(var.type.dtype, var.type.flavor), hint=var.name or var.hint)
                extra.append(outer[var])
        self.restate(branch, self.values(branch.args), self.cloned(branch.results) + extra, arms)
