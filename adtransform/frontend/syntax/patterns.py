"""The `match` statement."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial

import gast

from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import Value, class_of
from adtransform.frontend.objects import attributes, containers, iteration, opaque, operators
from adtransform.frontend.syntax import expressions
from adtransform.frontend.syntax.jumps import forget_dead, live_after
from adtransform.ir.nodes import Operand

Test = Callable[[], Operand]


def run_match(cx: Context, node: Node) -> None:
    subject = opaque.observed(cx, cx.evaluate(node.subject))

    def from_case(position: int, value: Value) -> None:
        if position < len(node.cases):
            case = node.cases[position]
            guard = [partial(expressions.test, cx, case.guard)] if case.guard else []
            regions.branch(
                cx,
                _all(cx, [partial(_matches, cx, case.pattern, value), *guard]),
                lambda: run_case(case),
                lambda: from_case(position + 1, value),
            )
        finish()

    def run_case(case: Node) -> None:
        cx.run_block(case.body)
        finish()

    def finish() -> None:
        forget_dead(cx, live_after(cx, node))

    regions.dispatch(cx, subject, partial(from_case, 0))


def _all(cx: Context, tests: Sequence[Test]) -> Operand:
    if not tests:
        return True
    return regions.branch(cx, tests[0](), lambda: _all(cx, tests[1:]), lambda: False)


def _bind(cx: Context, name: str | None, value: Value) -> bool:
    if name:
        cx.write(expressions.cell_named(cx, name), value)
    return True


def _without(cx: Context, mapping: Value, keys: Sequence[Value]) -> Value:
    rest = cx.call(dict, [mapping], {})
    for key in keys:
        containers.delete_item(cx, rest, key)
    return rest


def _matches(cx: Context, pattern: Node, value: Value) -> Operand:
    return regions.dispatch(cx, opaque.observed(cx, value), partial(_option_matches, cx, pattern))


def _option_matches(cx: Context, pattern: Node, value: Value) -> Operand:
    def each(patterns: Sequence[Node], get: Callable[[int], Value]) -> Operand:
        def matches_part(position: int) -> Operand:
            return _matches(cx, patterns[position], get(position))

        return _all(cx, [partial(matches_part, k) for k in range(len(patterns))])

    match pattern:
        case gast.MatchValue():
            wanted = cx.evaluate(pattern.value)
            return operators.truth(cx, cx.binary(operator.eq, value, wanted))
        case gast.MatchSingleton():
            return operators.is_same(cx, value, pattern.value)
        case gast.MatchAs() | gast.MatchStar():
            inner = (
                [partial(_matches, cx, pattern.pattern, value)]
                if getattr(pattern, "pattern", None)
                else []
            )
            return _all(cx, [*inner, partial(_bind, cx, pattern.name, value)])
        case gast.MatchOr():
            failures = [
                lambda p=p: operators.negation(cx, _matches(cx, p, value)) for p in pattern.patterns
            ]
            return operators.negation(cx, _all(cx, failures))
        case gast.MatchSequence():
            if not issubclass(class_of(value), tuple | list):
                return False
            count = len(pattern.patterns)
            star = next(
                (k for k, p in enumerate(pattern.patterns) if isinstance(p, gast.MatchStar)), None
            )
            fits = (operator.eq, count) if star is None else (operator.ge, count - 1)
            long_enough = cx.binary(fits[0], cx.length(value), fits[1])
            return _all(
                cx,
                [
                    lambda: long_enough,
                    lambda: each(
                        pattern.patterns, iteration.unpack(cx, value, count, star).__getitem__
                    ),
                ],
            )
        case gast.MatchMapping():
            if not issubclass(class_of(value), dict):
                return False
            keys = [cx.evaluate(key) for key in pattern.keys]
            present = [partial(containers.contains, cx, value, key) for key in keys]
            return _all(
                cx,
                [
                    *present,
                    lambda: each(pattern.patterns, lambda k: cx.get_item(value, keys[k])),
                    lambda: not pattern.rest or _bind(cx, pattern.rest, _without(cx, value, keys)),
                ],
            )
        case gast.MatchClass():
            cls = cx.evaluate(pattern.cls)
            names = [
                *getattr(cls, "__match_args__", [None])[: len(pattern.patterns)],
                *pattern.kwd_attrs,
            ]

            def field(k: int) -> Value:
                return attributes.get(cx, value, names[k]) if names[k] else value

            is_instance = partial(cx.call, isinstance, [value, cls], {})
            return _all(
                cx, [is_instance, lambda: each(pattern.patterns + pattern.kwd_patterns, field)]
            )
    cx.refuse("this pattern is not supported")
