"""Lower a function to loops over flat buffers.

Requires: `expand_forms` has run, and no derivative is left to expand.
Ensures: only numbers, flat buffers and lists remain, and every access is checked.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Sequence

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.extents import hot_statements
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.flatten import Slot
from adtransform.ir.nodes import (
    UNDEFINED,
    Aliasing,
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Symbol,
    Var,
    dtype_of,
    is_array,
    shape_of,
    type_of,
    variables,
)
from adtransform.ir.switches import is_on
from adtransform.ir.types import PY_BOOL, PY_INT, Array, ListOf, Opaque, Scalar, Type
from adtransform.lower import (
    faithful,
    fusion,
    helpers,
    machine,
    nests,
    orders,
    products,
    scalars,
    tensors,
    threads,
)
from adtransform.lower.array_ops import ArrayLowering, name_of
from adtransform.lower.machine import Machine, buffer_type, number
from adtransform.lower.tensors import Tensor
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, lists, verbatim
from adtransform.primitives.base import RuleReader
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.lapack import Lapack
from adtransform.primitives.matmul import matmul

DEEPEST_RECURSION = 1500
_PLAIN = (DIM, indexing.load, arrays.transpose, arrays.reshape, arrays.shares_memory, arrays.pack)


class Lowering(ArrayLowering):
    def __init__(
        self,
        function: Block,
        read_rule: RuleReader,
        optimistic: bool,
        written_globals: Collection[Var],
        decisive: Container[Statement],
        is_plain: bool,
    ) -> None:
        self.written_globals = written_globals
        self.objects = Var(PY_INT, "objects")  # see runtime/native_callbacks.py
        self.callbacks: dict[Symbol, Block] = {}
        params = [param for param in function.params if not isinstance(param.type, Opaque)]
        super().__init__(Machine(params, optimistic, read_rule))
        self.out.decisive, self.out.is_plain = decisive, is_plain
        self.aliases = aliases = Aliases(function)
        self.assumed_lengths = fusion.Lengths(function, optimistic)
        statements = list(function.walk())
        # Memory that is written keeps its layout as it passes through control flow and lists.
        self.strided = {
            aliases.root(s.result) for s in statements if _may_leave_gaps(s) and s.result.mutable
        }
        self.depth = Slot(PY_INT, 0, "depth")
        self.out.by_reciprocal = scalars.shared_divisions(function) if optimistic else set()
        self.unbounded: set[Block] = set()
        has_threads = optimistic and not is_plain and is_on("threads")
        self.outermost = set(threads.outermost_blocks(function)) if has_threads else set()
        self.hot = hot_statements(function) if has_threads else set()
        self.lowered = self.function(function)

    def could_see_sharing(self, reshape: Statement) -> bool:
        return orders.shows_sharing(reshape, self.aliases)

    def function(self, function: Block) -> Block:
        out = self.out
        for param in function.params:
            users = (s for s in function.walk() if any(arg is param for arg in s.args))
            out.location = next((s.location for s in users), None)
            if isinstance(param.type, Opaque):
                self.env[param] = [p for p in function.params if isinstance(p.type, Opaque)].index(
                    param
                )
                continue
            if isinstance(param.type, ListOf):
                raise out.not_native("its pullback needs a list")
            scalars.check_dtype(out, param.type.dtype)
            if isinstance(param.type, Array):
                if param.mutable and param in self.written_globals:
                    raise out.not_native(f"it writes to the global array {param.name}")
                self.env[param] = self.from_array(param, param.type)
        self.visit_block(function)
        out.stop_if_failed()
        if any(isinstance(value.type, Opaque) for value in variables(function.yields)):
            raise out.not_native("its result holds an object that is not a number or an array")
        out.current.params += [self.objects] * bool(self.callbacks)
        return out.finish([self.as_object(value) for value in function.yields] or [True])

    def from_array(self, array: Var, type_: Array) -> Tensor:
        out = self.out
        buffer = out.formula("{1}({0})", buffer_type(type_.dtype), array, helpers.flat)
        buffer.hint = array.name and f"{array.name}_data"
        dims = [
            n if isinstance(n, int) else out.emit(DIM, array, axis=k)
            for k, n in enumerate(type_.shape)
        ]
        for axis, dim in enumerate(dims):
            if isinstance(dim, Var):
                dim.name = f"{array.name}_size{axis if len(dims) > 1 else ''}"
        return tensors.dense(out, buffer, dims)

    def as_object(self, operand: Operand) -> Operand:
        """A value as Python will see it."""
        out, value = self.out, self.value(operand)
        if not is_array(operand):
            if isinstance(value, list):
                if not isinstance(operand.type.element, Scalar):
                    raise out.not_native("the result is a list of arrays")
                return value[0]
            is_object = isinstance(type_of(operand), Opaque)
            return value if is_object else scalars.converted(out, value, dtype_of(operand))
        whole = self.dense(value)
        shape = "".join(f"{{{k + 3}}}, " for k in range(len(whole.dims)))
        return out.emit(
            machine.shaped,
            whole.buffer,
            whole.offset,
            helpers.shaped,
            *whole.dims,
            template=f"{{2}}({{0}}, {{1}}, ({shape}))",
            type=operand.type,
        )

    def leaf_types(self, var: Var, type_: Type | None = None) -> list[Type]:
        type_ = type_ or var.type
        if isinstance(type_, Opaque):
            return [PY_INT]
        if isinstance(type_, Scalar):
            return [number(type_.dtype)]
        if isinstance(type_, ListOf):
            return [ListOf(leaf) for leaf in self.leaf_types(var, type_.element)]
        return [
            buffer_type(type_.dtype),
            *[PY_INT] * (1 + len(type_.shape) * (1 + self.is_strided(var))),
        ]

    def is_strided(self, var: Var) -> bool:
        while isinstance(var.type, ListOf) and (inner := self.aliases.contents(var)):
            var = inner
        return self.aliases.root(var) in self.strided

    def parts(self, operand: Operand, target: Var, type_: Type | None = None) -> list[Operand]:
        out, type_ = self.out, type_ or target.type
        if operand is UNDEFINED:
            return [self.stand_in(leaf) for leaf in self.leaf_types(target, type_)]
        value = self.value(operand)
        if isinstance(type_, Array):
            if self.is_strided(target):
                return [value.buffer, value.offset, *value.dims, *value.strides]
            whole = self.dense(value)
            return [whole.buffer, whole.offset, *whole.dims]
        if isinstance(type_, Opaque):
            if not isinstance(operand, Var) and operand is not None:
                raise out.not_native("it chooses between objects")
            return [0 if operand is None else value]
        return (
            [scalars.converted(out, value, type_.dtype)]
            if isinstance(type_, Scalar)
            else list(value)
        )

    def stand_in(self, type_: Type) -> Operand:
        out = self.out
        if isinstance(type_, Scalar):
            return scalars.converted(out, 0, type_.dtype)
        if isinstance(type_, Array):
            return out.buffer(0, type_.dtype)
        assert isinstance(type_, ListOf)
        return out.emit(lists.new_list, self.stand_in(type_.element), element=type_.element)

    def assemble(self, target: Var, leaves: Sequence[Operand]) -> None:
        if isinstance(target.type, Array):
            shape = target.type.shape
            buffer, offset, *rest = leaves
            dims = [n if isinstance(n, int) else dim for n, dim in zip(shape, rest)]
            strided = Tensor(buffer, offset, dims, rest[len(shape) :], is_forward=False)
            self.env[target] = (
                strided
                if self.is_strided(target)
                else tensors.dense(self.out, buffer, dims, offset)
            )
        else:
            self.env[target] = list(leaves) if isinstance(target.type, ListOf) else leaves[0]

    def receive(self, target: Var) -> tuple[list[Var], Callable[[], None]]:
        leaves = [
            Var(leaf, hint=name_of(target) and f"{name_of(target)}_size")
            for leaf in self.leaf_types(target)
        ]
        leaves[0].name, leaves[0].hint = target.name, target.hint
        return leaves, lambda: self.assemble(target, leaves)

    def slots_in(self, statement: Statement) -> Sequence[Slot]:
        recurses = any(s.op is control.RECURSE for s in statement.walk())
        return [self.out.failed, *[self.depth] * recurses]

    def visit_block(self, block: Block) -> None:
        out = self.out
        plan = fusion.Plan(block, self.aliases, self.assumed_lengths, out.optimistic)
        shared = threads.shared_nests(plan, self.hot) if block in self.outermost else {}
        for step in plan.steps:
            works, endings = [], []
            for statement in step if isinstance(step, list) else [step]:
                out.role, out.location = statement.role, statement.location
                if statement.results and statement.results[0] in plan.virtual:
                    self.env[statement.result] = self.mapped(statement)
                elif isinstance(step, list):
                    work, ending = self.work(statement, statement in plan.overlapping)
                    work.statement = statement
                    works.append(work)
                    endings.append(ending)
                else:
                    self.visit(statement)
            if works and isinstance(step, list):
                nests.run(out, works, shared.get(step[0], 0), plan.is_pointwise(step))
            for ending in endings:
                ending()
        if block in self.unbounded:
            out.stop_if_failed()

    def visit(self, statement: Statement) -> None:
        out, op, args = self.out, statement.op, self.values(statement.args)
        if control.is_control(statement):
            self.control(statement)
        elif op is verbatim.throw:
            out.require(False)
        elif isinstance(op, Elementwise) and not scalars.is_native(statement):
            self.in_python(statement)
        elif isinstance(op, lists.ListOp):
            self.list_operation(statement)
        elif isinstance(op, indexing.Store) or fusion.is_map(statement, out.optimistic):
            work, ending = self.work(statement, False)
            nests.run(out, [work])
            ending()
        elif isinstance(op, Elementwise):
            self.bind(statement.results, [scalars.elementwise(out, statement, args)])
        elif op is arrays.cast:
            self.bind(statement.results, [scalars.cast(out, statement, args[0])])
        elif op is machine.thread_limit:
            self.keep(statement)
        elif op is matmul:
            self.env[statement.result] = products.matmul(out, statement, *args)
        elif isinstance(op, Lapack) and not out.is_plain:
            for result, made in zip(statement.results, products.lapack(out, statement, op, args)):
                self.bind_whole(result, made)
        elif op is faithful.ordered_product:
            self.bind_whole(statement.result, products.in_numpys_order(out, statement, *args))
        elif isinstance(op, faithful.WholeArray):
            self.env[statement.result] = self.in_numpys_loop(statement, op.ufunc.__name__)
        elif op is faithful.ordered_sum:
            total = nests.sum_in_numpys_order(out, self.dense(args[0]), statement.attrs["axes"])
            if is_array(statement.result):
                self.bind_reduced(statement, total)
            else:
                self.bind_whole(statement.result, total)
        elif op in _PLAIN or isinstance(op, arrays.Allocate | arrays.AllocateLike):
            self.bind(statement.results, [self.plain(statement)])
        else:
            self.in_python(statement)

    def bind_whole(self, result: Var, made: Tensor) -> None:
        self.env[result] = made if is_array(result) else made.element(self.out, ())

    def in_python(self, statement: Statement) -> None:
        """Have Python run one statement that has no native form."""
        out, taken = self.out, list(dict.fromkeys(variables(statement.args)))
        if any(isinstance(var.type, ListOf) for var in taken):
            raise out.not_native("it hands a list to a function that has no native form")
        shares = statement.op.aliasing is not Aliasing.FRESH
        if (
            shares
            and any(is_array(v) and v.mutable for v in taken)
            and any(map(is_array, statement.results))
        ):
            raise out.not_native("its result may share memory with an array that is written")
        if statement.op is verbatim.invoke and any(
            is_array(v) and not self.value(v).is_dense for v in taken
        ):
            raise out.not_native("it may write to part of an array")
        out.stop_if_failed()
        copier = Rewriter(Builder([var.clone() for var in taken]))
        copier.env.update(zip(taken, copier.out.current.params))
        symbol = Symbol(f"python_{len(self.callbacks) + 1}")
        self.callbacks[symbol] = copier.out.finish(copier.keep(statement).results)

        args = [self.as_object(var) for var in taken]
        leaves = [[Var(leaf) for leaf in self.leaf_types(v)] for v in statement.results]
        for result, each in zip(statement.results, leaves):
            each[0].hint = name_of(result)
            if is_array(result):
                each[1:] = each[2 : 2 + len(shape_of(result))]
        template = f"{{0}}({{1}}, ({''.join(f'{{{k + 2}}}, ' for k in range(len(args)))}))"
        is_pure = statement.op.effect is Effect.NONE
        out.add(
            machine.formula if is_pure else machine.perform,
            [symbol, self.objects, *args],
            [*(leaf for each in leaves for leaf in each), Var(PY_BOOL, hint="returned")],
            attrs={"template": template},
            checked=statement.checked,
        )
        for result, (first, *dims) in zip(statement.results, leaves):
            self.env[result] = tensors.dense(out, first, dims) if is_array(result) else first

    def control(self, statement: Statement) -> None:
        out, op = self.out, statement.op
        if op in (control.WHILE, control.ROUTINE):
            self.unbounded.add(statement.blocks[0])  # garbage could keep it from ending
        if op is control.FOR and statement.role is Role.PRIMAL:
            scalars.check_counter(out, statement.args[0], self.value(statement.args[0]))
        if "parallel" in statement.attrs:
            (body,), count = statement.blocks, self.value(statement.args[1])
            out.launch(count, self.cloned(body.params)[0], lambda _: self.visit_block(body))
            return
        if op is control.ROUTINE and control.always_recurses(statement.blocks[0], statement):
            # Only an exception can end it, and Numba could not tell what it returns.
            out.require(False)
            for result in statement.results:
                self.assemble(result, self.parts(UNDEFINED, result))
            return
        if op is not control.RECURSE:
            self.region(statement)
            return
        # Python has a limit of its own, so it is left to say whether this is too deep.
        out.stop_if_failed()
        out.require(out.do(ops.less, self.depth.value, DEEPEST_RECURSION))
        self.depth.value = out.sum(self.depth.value, 1)
        self.region(statement)
        self.depth.value = out.sum(self.depth.value, -1)

    def list_operation(self, statement: Statement) -> None:
        """A list is one list for each leaf of its items."""
        out, op = self.out, statement.op
        if op is lists.new_list:
            made = [self.stand_in(leaf) for leaf in self.leaf_types(statement.result)]
            for column in made:
                column.hint = name_of(statement.result)
            self.env[statement.result] = made
            return
        container = statement.args[0]
        columns, index = self.value(container), []
        if op is lists.length:
            self.bind(statement.results, [out.emit(op, columns[0])])
            return
        if op in (lists.get, lists.put):
            index = [
                tensors.position(
                    out, self.value(statement.args[-1]), out.emit(lists.length, columns[0])
                )
            ]
        elif op is lists.pop and statement.checked:
            out.require(out.do(ops.greater, out.emit(lists.length, columns[0]), 0))
        with out.acting(Role.PARTIAL):
            if statement.results:
                self.assemble(
                    statement.result, [out.emit(op, column, *index) for column in columns]
                )
                return
            for column, leaf in zip(
                columns, self.parts(statement.args[1], container, container.type.element)
            ):
                out.emit(op, column, leaf, *index)


def _may_leave_gaps(statement: Statement) -> bool:
    if statement.op is indexing.load and is_array(statement.result):
        return not tensors.keeps_density(statement.attrs["pattern"], statement.args[1:])
    return statement.op is arrays.transpose
