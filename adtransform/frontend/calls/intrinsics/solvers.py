"""Hand a function to a solver, and differentiate it in what it captures.

See `primitives/solvers.py` for what each of these means.
"""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from adtransform.analysis.aliases import Aliases
from adtransform.frontend.calls.intrinsics.switches import Callback
from adtransform.frontend.calls.intrinsics.table import intrinsic
from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import Unreachable
from adtransform.frontend.core.reach import is_changeable
from adtransform.frontend.core.values import Builtin, Symbolic, Value, class_of
from adtransform.frontend.objects import opaque
from adtransform.frontend.objects.pytrees import tree_of
from adtransform.frontend.objects.reify import Reifier
from adtransform.frontend.transforms import custom_rules, requests
from adtransform.frontend.transforms.planning import Plan
from adtransform.ir import control, sizes
from adtransform.ir.builder import DIM, Rewriter, closed_over
from adtransform.ir.nodes import (
    Block,
    Operand,
    Var,
    dtype_of,
    is_array,
    numeric_type,
    shape_of,
    variables,
)
from adtransform.ir.types import (
    FLOAT64,
    Array,
    Flavor,
    Opaque,
    Scalar,
    Type,
    is_inexact,
    refreshed,
    type_of_value,
)
from adtransform.primitives import arrays, effects, solvers, verbatim
from adtransform.primitives.journals import has_effects

intrinsic(solvers.may_move, lazy=True)(Context.may_move)
intrinsic(solvers.is_last_order, lazy=True)(lambda cx: custom_rules.order(cx) == 0)


@intrinsic(solvers.is_short, lazy=True)
def _is_short(cx: Context, vector: Operand, most: int) -> bool:
    (length,) = shape_of(vector)
    return length <= most if isinstance(length, int) else Plan(cx, [vector], []).has_at_most(most)


@contextmanager
def _undifferentiated(cx: Context) -> Iterator[None]:
    were_open = cx.requests
    cx.requests = [each for each in were_open if isinstance(each, requests.Request)]
    try:
        yield
    finally:
        cx.requests = were_open


def _kind_of(example: Value) -> Type:
    if example is ...:
        return Array(FLOAT64, (sizes.unknown_length(),))
    return Opaque() if example is None else numeric_type(example)


def _traced(cx: Context, function: Value, examples: Sequence[Operand]) -> Block:
    """The function's own code. The lengths of arrays from outside are read outside."""
    kinds = [_kind_of(example) for example in examples]
    params = [
        Var(Scalar(kind.dtype, Flavor.EITHER) if isinstance(kind, Scalar) else kind)
        for kind in kinds
    ]

    def run() -> list[Operand]:
        result = cx.call(function, params, {})
        return [result] if isinstance(result, Var) else tree_of(cx, result).values()

    with _undifferentiated(cx):
        path = regions.explore(cx, run, params)
    block = path.scope.block
    if path.refusal:
        raise path.refusal
    if not path.finishes:  # it raises, or has met a dynamic site for the first time
        copier = Rewriter(cx.out)
        given = [cx.emit(arrays.zeros, 1, dtype=FLOAT64) if x is ... else x for x in examples]
        copier.bind(params, given)
        copier.inline(block)
        raise Unreachable
    block.yields, free, aliases = path.value, set(block.free_variables()), Aliases(block)
    if path.changes or has_effects(block) or any(map(aliases.is_written, free)):
        cx.refuse(
            "the function that this solver calls has side effects",
            "Its derivative calls it again. Have it only compute its result.",
        )
    for inner in block.with_inner_blocks():
        for length in [s for s in inner.statements if s.op is DIM and s.args[0] in free]:
            inner.statements.remove(length)
            cx.out.append(length)
    return block


@intrinsic(solvers.closed, lazy=True)
def _closed(cx: Context, *given: tuple[Value, ...]) -> Value:
    if cx.is_under_rule:
        cx.refuse("the rule for the enclosing function gives the derivative")
    functions = [_at_one_site(cx, call[0], position) for position, call in enumerate(given)]
    was_seeking, cx.seeks_captures = cx.seeks_captures, True
    try:
        blocks = [_traced(cx, function, call[1:]) for function, call in zip(functions, given)]
    finally:
        cx.seeks_captures = was_seeking
    free = dict.fromkeys(var for block in blocks for var in block.free_variables())
    moving = [var for var in free if cx.may_move(var)]
    if any(not hasattr(var.type, "shape") or dtype_of(var).kind == "c" for var in moving):
        cx.refuse(
            "the function that this solver calls reads a long list or a complex number that varies",
            "Make a real array of it first.",
        )
    shapes = tuple(cx.out.shape(var) if is_array(var) else None for var in moving)

    def call(function: Value, *args: Value) -> Value:
        if args[-1] is None:
            return cx.call(function, args[:-1], {})
        parts = cx.call_rule(solvers.unpacked, args[-1], shapes)
        replacements = {var: _retyped(cx, part, var) for var, part in zip(moving, parts)}
        copier, block, mark = Rewriter(cx.out), cx.out.current, len(cx.out.current.statements)
        copier.env.update(replacements)
        try:
            result = tree_of(cx, cx.call(function, args[:-1], {}))
        finally:
            for statement in Block(statements=block.statements[mark:]).walk():
                statement.args = copier.values(statement.args)
                for inner in statement.blocks:
                    inner.yields = copier.values(inner.yields)
        return result.rebuild(cx, iter(copier.values(result.values())))

    opened = tuple(Builtin(functools.partial(call, function)) for function in functions)
    return opened, cx.call_rule(solvers.packed, tuple(moving))


def _at_one_site(cx: Context, function: Value, position: int) -> Builtin:
    """`function`, such that what one translation of it learns holds for the others."""
    home = (*cx.path, cx.node, position), cx.out.location, cx.frame, cx.node

    def call(*args: Value) -> Value:
        saved, (cx.path, location, frame, node) = cx.path, home
        try:
            with cx.running(frame), cx.out.acting(cx.out.role, location):
                cx.node = node
                return cx.call(function, args, {})
        finally:
            cx.path = saved

    return Builtin(call)


def _retyped(cx: Context, part: Operand, like: Var) -> Var:
    is_python = isinstance(like.type, Scalar) and like.type.flavor is Flavor.PYTHON
    typed: Var = cx.emit(arrays.cast, part, dtype=dtype_of(like), python=is_python)
    typed.type, typed.name = replace(like.type), like.name
    return typed


@dataclass(eq=False, repr=False)
class _Lent(Symbolic):
    function: Value
    examples: Sequence[Operand]
    may_be_native: bool


@intrinsic(solvers.lent, lazy=True)
def _lent(cx: Context, function: Value, *examples: Operand, native: bool = False) -> _Lent:
    return _Lent(function, examples, native)


class _Speller(Reifier):
    def text(self, value: Value) -> str:
        cx = self.cx
        if cx.hints.volatile and is_changeable(value) and effects.is_inert(class_of(value)):
            # The solver may run again after the object has been changed.
            value = opaque.typed_call(cx, verbatim.observe, copy.deepcopy, [value], value.type)
        if not isinstance(value, _Lent):
            return super().text(value)
        block = _traced(cx, value.function, value.examples)
        block, captured = closed_over(block)
        partial = self.hole(functools.partial)
        function = self.hole(Callback("callback", block, len(captured)))
        held = [cx.emit(arrays.hold, var) if cx.may_move(var) else var for var in captured]
        if value.may_be_native and (request := _native_request(cx, block)):
            function = f"{self.hole(request.hasten)}({function}, {request.backend!r})"
        return f"{partial}({', '.join([function, *map(self.hole, held)])})"


def _native_request(cx: Context, callback: Block) -> Any:
    """The outermost derivative, if it may compile a callback that would gain by that."""
    request: Any = next((each for each in cx.requests if getattr(each, "hasten", None)), None)
    is_allowed = request and request.backend != "numpy" and cx.hints.variant.is_live
    needs_python = any(isinstance(each, Callback) for each in callback.subprograms()) or any(
        isinstance(param.type, Opaque) for param in callback.params
    )
    return request if is_allowed and not needs_python else None


@intrinsic(solvers.outside, lazy=True)
def _outside(cx: Context, solver: Value, /, *args: Value, like: Value, **kwargs: Value) -> Value:
    reifier = _Speller(cx)
    text = f"{reifier.text(solver)}({reifier.arguments(args, kwargs)})" + "[0]" * (len(like) == 1)
    kinds = [each.type if isinstance(each, Var) else type_of_value(each) for each in like]
    refusal = cx.error(
        "no derivative is known for this part of what the solver returns, or for its options",
        "Use only its solution, or hold the rest constant with stop_gradient.",
    )
    results = verbatim.compute.emit(
        cx.out,
        (text, reifier.operands),
        [Opaque() if each is None else refreshed(kind) for each, kind in zip(like, kinds)],
        checked=solver is not solvers.same_object,
        refusal=refusal,
    )
    for position, result in enumerate(results):
        cx.facts.sites[result] = cx.site(position)
        result.varied = is_inexact(result.type) and any(
            v.varied for v in variables(reifier.operands)
        )
    return tuple(results)


@intrinsic(solvers.refuse_if, lazy=True)
def _refuse_if(cx: Context, condition: Operand, message: tuple[str, str]) -> None:
    with cx.out.block() as refusing:
        verbatim.refuse(cx.out, cx.error(*message))
    cx.out.add(control.IF, [condition], [], [refusing, Block()])


@intrinsic(solvers.jacobian_of, lazy=True)
def _jacobian_of(cx: Context, function: Value, wrt: int | tuple[int, ...] = 0) -> Builtin:
    def call(*args: Value) -> Value:
        names = [f"x{k}" for k in range(len(args))]
        request = requests.Request()
        request.primal, request.kind, request.mode, request.order = function, "jacobian", "auto", 1
        request.is_tuple, request.tangent_names = isinstance(wrt, tuple), ()
        request.selectors = tuple((names[k],) for k in (wrt if isinstance(wrt, tuple) else [wrt]))
        request.signature = request.primal_signature = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
        )
        return requests.apply(cx, request, args, {})

    return Builtin(call)
