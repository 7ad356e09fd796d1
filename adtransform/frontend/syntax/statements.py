"""Run statements."""

from __future__ import annotations

import bisect
import importlib
from collections.abc import Callable, Sequence

import gast

from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.interruptions import Raised, evaluate_now
from adtransform.frontend.core.scopes import bound_names, is_endless
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import UNBOUND, Cell, GrowingList, Value, is_number
from adtransform.frontend.objects import (
    arrays,
    attributes,
    containers,
    iteration,
    memos,
    operators,
)
from adtransform.frontend.syntax import cleanups, exceptions, expressions, managers, patterns
from adtransform.frontend.syntax.jumps import (
    clear_exits,
    forget_dead,
    has_exited,
    live_after,
    unless_exited,
)
from adtransform.ir.nodes import Effect, Operand, Var, is_array, next_serial

_JUMPS = (gast.Return, gast.Break, gast.Continue, gast.Raise)


def run_block(cx: Context, block: Sequence[Node]) -> None:
    """A hint about a list only takes it back to the statement that made the list."""
    starts: list[tuple[int, Callable[[], None]]] = []
    position = 0
    while position < len(block):
        if position == len(starts):
            starts.append((next_serial(), cx.fresh_start()))
        try:
            position = _run_from(cx, block, position)
        except Restart as restart:
            position = bisect.bisect(starts, restart.since, key=lambda start: start[0]) - 1
            if position < 0:
                raise
            starts[position][1]()
            del starts[position + 1 :]
            cx.sharing.units.clear()  # one may return the list as it used to be


def _run_from(cx: Context, block: Sequence[Node], position: int) -> int:
    """Run one statement, or all that remain if they need a branch. Returns the next position."""
    node, rest = block[position], block[position + 1 :]
    if isinstance(node, gast.If) and rest and (_jumps(node.body) or _jumps(node.orelse)):
        # What follows belongs to the arm that does not jump, and then needs no flag.
        arms = [arm if _jumps(arm) else [*arm, *rest] for arm in (node.body, node.orelse)]
        _if(cx, node, arms, block[-1])
        return len(block)
    _run(cx, node)
    if rest and any(flag.value is not False for flag in cx.frame.exits):
        unless_exited(cx, lambda: run_block(cx, rest), block[-1])
        return len(block)
    return position + 1


def _jumps(block: Sequence[Node]) -> bool:
    last = block[-1] if block else None
    return isinstance(last, _JUMPS) or (
        isinstance(last, gast.If) and _jumps(last.body) and _jumps(last.orelse)
    )


def _run(cx: Context, node: Node) -> None:
    cx.spend()
    cx.frame.statement = node
    cx.locate(node)
    match node:
        case gast.If():
            _if(cx, node, [node.body, node.orelse], node)
        case gast.For() | gast.While():
            _loop(cx, node)
        case gast.Try():
            exceptions.run_try(cx, node)
        case gast.With():
            managers.run_with(cx, node, node.items)
        case gast.Match():
            patterns.run_match(cx, node)
        case gast.Expr(value=gast.Yield() | gast.YieldFrom()):
            _yield(cx, node.value, cx.evaluate(node.value.value))
        case _:
            _simple(cx, node)
            if cx.frame.cleanups:
                cleanups.renew(cx, set(bound_names(node)))


def _simple(cx: Context, node: Node) -> None:
    frame, evaluate = cx.frame, expressions.evaluate
    match node:
        case gast.Assign():
            value = evaluate(cx, node.value)
            for target in node.targets:
                assign(cx, target, value)
        case gast.AnnAssign():
            if node.value:
                assign(cx, node.target, evaluate(cx, node.value))
        case gast.AugAssign():
            _augmented(cx, node)
        case gast.Expr():
            evaluate(cx, node.value)
        case gast.Return():
            cx.write(frame.result, evaluate(cx, node.value))
            cx.write(frame.returned, True)
        case gast.Break() | gast.Continue():
            cx.write(frame.loops[-1][isinstance(node, gast.Continue)], True)
        case gast.Raise():
            exceptions.run_raise(cx, node)
        case gast.Assert():
            regions.branch(
                cx, expressions.test(cx, node.test), lambda: None, lambda: _fail(cx, node)
            )
        case gast.FunctionDef():
            decorators = [evaluate(cx, decorator) for decorator in node.decorator_list]
            function: Value = expressions.closure(cx, node)
            for decorator in reversed(decorators):
                function = cx.call(decorator, [function], {})
            cx.write(expressions.cell_named(cx, node.name), function)
        case gast.Import() | gast.ImportFrom():
            _import(cx, node)
        case gast.Delete():
            for target in node.targets:
                _delete(cx, target)
        case gast.Pass() | gast.Global() | gast.Nonlocal():
            pass
        case gast.ClassDef():
            cx.refuse(
                "a class cannot be defined inside a differentiated function", "Define it outside."
            )
        case _:
            cx.refuse(f"{type(node).__name__} statements are not supported")


def _fail(cx: Context, node: Node) -> None:
    message = [cx.evaluate(node.msg)] if node.msg else []
    raise Raised(cx.call(AssertionError, message, {}), deliberate=True)


def assign(cx: Context, target: Node, value: Value) -> None:
    match target:
        case gast.Name():
            if dialect := cx.frame.home.dialect:
                value = dialect.assigned(cx, target.id, value)
            _christen(cx, value, target.id)
            cx.write(expressions.cell_named(cx, target.id), value)
        case gast.Tuple() | gast.List():
            stars = [k for k, part in enumerate(target.elts) if isinstance(part, gast.Starred)]
            cx.locate(target)
            items = iteration.unpack(cx, value, len(target.elts), stars[0] if stars else None)
            for part, item in zip(target.elts, items):
                assign(cx, part.value if isinstance(part, gast.Starred) else part, item)
        case gast.Subscript():
            container = cx.evaluate(target.value)
            index = cx.evaluate(target.slice)
            cx.locate(target)
            cx.set_item(container, index, value)
        case gast.Attribute():
            owner = cx.evaluate(target.value)
            cx.locate(target)
            if target.attr == "shape" and isinstance(target.value, gast.Name) and is_array(owner):
                assign(cx, target.value, arrays.reshaped_in_place(cx, owner, value))
            else:
                attributes.assign(cx, owner, expressions.mangled(cx, target.attr), value)


def _christen(cx: Context, value: Value, name: str) -> None:
    for var in value.columns if isinstance(value, GrowingList) else [value]:
        if isinstance(var, Var) and var.name is None:
            if cx.frame.is_rule or (name == "_" and var.definition):
                var.hint = var.hint or name
            else:
                var.name = name


def _augmented(cx: Context, node: Node) -> None:
    target, function, evaluate = (
        node.target,
        expressions.OPERATORS[type(node.op)],
        expressions.evaluate,
    )
    if isinstance(target, gast.Name):
        old, operand = evaluate(cx, target), evaluate(cx, node.value)
        cx.locate(node)
        return assign(cx, target, operators.in_place(cx, function, old, operand))
    owner = evaluate(cx, target.value)
    if isinstance(target, gast.Attribute):
        name = expressions.mangled(cx, target.attr)
        old = attributes.get(cx, owner, name)
        operand = evaluate(cx, node.value)
        cx.locate(node)
        return attributes.assign(cx, owner, name, operators.in_place(cx, function, old, operand))
    index = evaluate(cx, target.slice)
    cx.locate(target)
    old = cx.get_item(owner, index)
    read = old.definition if is_array(owner) and isinstance(old, Var) else None
    mark = len(cx.out.current.statements)
    operand = evaluate(cx, node.value)
    cx.locate(node)
    since = (s for new in cx.out.current.statements[mark:] for s in new.walk())
    is_view = read is not None and read.op.name == "load" and read.args[0] is owner
    is_direct = is_view and (is_array(old) or is_number(operand))
    if is_direct and (dialect := cx.frame.home.dialect):
        is_direct = dialect.is_usual(old, operand)
    if (
        is_direct
        and operators.can_accumulate(function, old, operand)
        and all(s.op.effect is Effect.NONE for s in since)
    ):
        assert read
        operators.accumulate(cx, function, owner, operand, read)
    elif (new := operators.in_place(cx, function, old, operand)) is not old or not (
        is_view or old is owner
    ):
        cx.set_item(owner, index, new)


def _delete(cx: Context, target: Node) -> None:
    match target:
        case gast.Name():
            cx.write(expressions.cell_named(cx, target.id), UNBOUND)
        case gast.Subscript():
            container = cx.evaluate(target.value)
            containers.delete_item(cx, container, cx.evaluate(target.slice))
        case gast.Tuple() | gast.List():
            for part in target.elts:
                _delete(cx, part)
        case gast.Attribute():
            owner = cx.evaluate(target.value)
            attributes.delete(cx, owner, expressions.mangled(cx, target.attr))


def _import(cx: Context, node: Node) -> None:
    for alias in node.names:
        if isinstance(node, gast.Import):
            value = evaluate_now(importlib.import_module, alias.name)
            value = value if alias.asname else importlib.import_module(alias.name.partition(".")[0])
        else:
            namespace = cx.frame.home.real.__globals__
            module = evaluate_now(
                __import__, node.module or "", namespace, None, (alias.name,), node.level
            )
            if not hasattr(module, alias.name):
                raise Raised(
                    ImportError(f"cannot import name {alias.name!r} from {module.__name__!r}")
                )
            value = attributes.get(cx, module, alias.name)
        cx.write(expressions.cell_named(cx, alias.asname or alias.name.partition(".")[0]), value)


def _yield(cx: Context, node: Node, value: Value) -> None:
    frame = cx.frame

    def give(item: Value) -> Operand:
        assert frame.consumer
        with cx.running(frame):
            go_on = frame.consumer(item)
        cx.write(frame.returned, operators.negation(cx, go_on))
        return go_on

    if isinstance(node, gast.Yield):
        give(value)
    else:
        iteration.for_each(cx, value, give)


def _if(cx: Context, node: Node, arms: Sequence[Sequence[Node]], last: Node) -> None:
    cx.frame.statement = node

    def arm(block: Sequence[Node]) -> None:
        run_block(cx, block)
        forget_dead(cx, live_after(cx, last))

    condition = expressions.test(cx, node.test)
    if not isinstance(condition, Var):
        memos.check_skipped(cx, node.test, lambda: run_block(cx, arms[bool(condition)]))
    regions.branch(cx, condition, lambda: arm(arms[0]), lambda: arm(arms[1]))


def _loop(cx: Context, node: Node) -> None:
    frame = cx.frame
    assert frame.scope
    at_head = frame.scope.live_at_head[node]
    broke, continued = Cell(False, "stopped"), Cell(False, "skipped")
    flags = {broke: live_after(cx, node), continued: at_head}

    def body(*item: Value) -> Operand:
        with cx.running(frame):
            frame.exits.update(flags)
            frame.loops.append((broke, continued))
            try:
                clear_exits(cx)
                frame.statement = node
                for value in item:
                    assign(cx, node.target, value)
                run_block(cx, node.body)
                cx.write(continued, False)
                go_on = operators.negation(cx, has_exited(cx))
                forget_dead(cx, at_head)
                cx.write(broke, broke.value if node.orelse else False)
            finally:
                del frame.loops[-1], frame.exits[broke], frame.exits[continued]
                frame.statement = node
        return go_on

    def test() -> Operand:
        frame.statement = node
        return expressions.test(cx, node.test)

    iterable = cx.evaluate(getattr(node, "iter", None))
    forget_dead(cx, at_head)
    assigned = [c for name in sorted(bound_names(node)) if (c := frame.cells.get(name))]
    cx.locate(node.iter if isinstance(node, gast.For) else node.test)
    if isinstance(node, gast.For):
        iteration.for_each(cx, iterable, body, assigned)
    else:
        iteration.repeat_while(cx, test, body, assigned)
    if is_endless(node) and len(frame.exits) == 1:
        cx.write(frame.returned, True)
    if node.orelse:
        frame.exits[broke] = flags[broke]
        try:
            unless_exited(cx, lambda: _without(cx, broke, node.orelse), node)
        finally:
            frame.exits.pop(broke, None)


def _without(cx: Context, flag: Cell, block: Sequence[Node]) -> None:
    live = cx.frame.exits.pop(flag)
    try:
        run_block(cx, block)
    finally:
        cx.frame.exits[flag] = live
