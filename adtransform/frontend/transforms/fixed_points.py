"""The limit of an iteration, differentiated by the implicit function theorem.

At a = g(a, p), the tangent solves d_a = A d_a + B d_p, where A and B are g's slopes there. One
more step of g from the limit gives B d_p by ordinary differentiation, captured variables
included. The rest is itself a fixed point, and so is its transpose.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import Builtin, Value
from adtransform.frontend.objects.pytrees import tree_of
from adtransform.frontend.transforms.custom_rules import Leaves, linear_map, order, with_rule
from adtransform.frontend.transforms.replay import Traced, as_real
from adtransform.ir import control
from adtransform.ir.nodes import Block, Op, is_array
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, steering
from adtransform.primitives.journals import has_effects

Step = Callable[[Leaves], Leaves]


def fixed_point(
    cx: Context,
    g: Value,
    start: Value,
    *params: Value,
    tolerance: Value = 1e-12,
    max_steps: Value = 10_000,
) -> Value:
    def apply(tree: Any, leaves: Leaves) -> Value:
        own = (cx.emit(arrays.snapshot, leaf) if is_array(leaf) else leaf for leaf in leaves)
        return cx.call(g, [tree.rebuild(cx, own), *params], {})

    # The first step tells what the iterates look like: the start may be a plain 0.
    mark, given = len(cx.out.current.statements), tree_of(cx, start)
    tree = tree_of(cx, apply(given, [as_real(cx, leaf) for leaf in given.values()]))
    if order(cx) and has_effects(Block(statements=cx.out.current.statements[mark:])):
        cx.refuse(
            "the function of a fixed point cannot have side effects",
            "Its derivative runs it again.",
        )

    def step(leaves: Leaves) -> Leaves:
        return [as_real(cx, leaf) for leaf in tree.matching(cx, apply(tree, leaves))]

    first = [cx.emit(arrays.hold, as_real(cx, leaf)) for leaf in tree.values()]
    return tree.rebuild(cx, iter(_limit(cx, step, first, (tolerance, max_steps), 1.0)))


def _limit(
    cx: Context, step: Step, first: Leaves, limits: tuple[Value, Value], floor: Value
) -> Leaves:
    def iterate(_: Leaves) -> Leaves:
        each = Builtin(lambda leaves: tuple(step(leaves)))
        return list(cx.call_rule(steering.settle, each, tuple(first), *limits, floor))

    if order(cx) == 0:
        return iterate([])

    def held(*_: Leaves) -> tuple[Leaves, Leaves]:
        # Only the innermost derivative holds the limit still; the outer ones see it move.
        return _limit(cx, step, first, limits, floor), [None] * len(first)

    limit = with_rule(cx, [], iterate, held, sees_captured=True)

    def solve(mode: Op, source: Leaves) -> Leaves:
        def linear_step(current: Leaves) -> Leaves:
            traced = Traced(cx, lambda *point: tuple(step(point)), limit, [])
            moved = traced.differentiate(mode, current)[1]
            return [cx.apply(ops.add, a, b) for a, b in zip(moved, source)]

        size = cx.call_rule(steering.largest_difference, tuple(source), None)
        start = [cx.emit(arrays.hold, leaf) for leaf in source]
        with cx.at(mode):
            return _limit(cx, linear_step, start, limits, cx.emit(arrays.hold, size))

    def implicit(values: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
        solvers = (
            lambda source, mode=mode: solve(mode, source)
            for mode in (control.REVERSE, control.FORWARD)
        )
        return values, linear_map(cx, tangents, values, *solvers)

    with cx.at(implicit.__name__):
        return with_rule(cx, step(limit), lambda values: values, implicit)
