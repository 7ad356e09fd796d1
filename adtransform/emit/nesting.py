"""Keep generated code within the nesting that Python's parser accepts.

Each early exit puts the rest of a function one level deeper. Far enough down, branches are
therefore written one after another, each line under a flag:

    if a:                      arm = a
        f()                    if arm: f()
        if b:          =>      arm_2 = arm and b
            g()                if arm_2: g()
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from adtransform.emit.lines import Attempt, Branch, Expression, Line, Loop, Node
from adtransform.errors import DifferentiationError, Location
from adtransform.ir.nodes import Operand, Var
from adtransform.ir.types import PY_BOOL

MOST_NESTED_LOOPS = 20  # Python's own limit, in which a try statement counts too
_DEEPEST_BRANCH = 50  # of Python's 100 levels; loops may take two each


def flattened(nodes: Sequence[Node], depth: int = 0, loops: int = 0) -> list[Node]:
    result: list[Node] = []
    for node in nodes:
        if isinstance(node, Branch) and depth >= _DEEPEST_BRANCH:
            steps = _guarded([node], None)
            for flag, group in itertools.groupby(steps, lambda step: step[0]):
                inner = flattened([each for _, each in group], depth + 1, loops)
                result += inner if flag is None else [Branch(flag, (inner, []))]
            continue
        if isinstance(node, Branch):
            first, second = (flattened(arm, depth + 1, loops) for arm in node.arms)
            node.arms = first, second
        elif isinstance(node, Loop | Attempt):
            if loops + isinstance(node, Attempt) >= MOST_NESTED_LOOPS:
                raise DifferentiationError(
                    f"loops nest more than {MOST_NESTED_LOOPS} deep here, helpers included",
                    next(_locations(node.body), None),
                    "Merge some of them, or give a helper a rule with custom_jvp.",
                )
            node.body = flattened(node.body, depth + 1, loops + 1)
        result.append(node)
    return result


def _guarded(nodes: Sequence[Node], flag: Var | None) -> list[tuple[Var | None, Node]]:
    """Each node that is not a branch, with the flag under which it runs."""
    steps: list[tuple[Var | None, Node]] = []
    for node in nodes:
        if not isinstance(node, Branch):
            steps.append((flag, node))
            continue
        taken, other = Var(PY_BOOL, hint="arm"), Var(PY_BOOL, hint="arm")
        for arm, template, test in ((taken, "bool({1})", node.test), (other, "not {1}", taken)):
            parts: list[Operand] = [flag, test]
            value = Expression("{0} and " * (flag is not None) + template, parts)
            steps.append((None, Line([arm], value)))
        steps += _guarded(node.arms[0], taken) + _guarded(node.arms[1], other)
    return steps


def _locations(nodes: Sequence[Node]) -> Iterator[Location]:
    for node in nodes:
        if isinstance(node, Line) and node.location:
            yield node.location
        elif isinstance(node, Branch):
            yield from _locations(node.arms[0] + node.arms[1])
        elif isinstance(node, Loop | Attempt):
            yield from _locations(node.body)
