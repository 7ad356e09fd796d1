"""Evaluate expressions."""

from __future__ import annotations

import builtins
import operator
from collections.abc import Sequence
from typing import Any

import gast

from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.frames import Frame
from adtransform.frontend.core.interruptions import Raised, evaluate_now
from adtransform.frontend.core.scopes import bound_names, scope_of
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import (
    DEAD,
    Cell,
    Closure,
    Consumer,
    Cursor,
    GrowingList,
    Super,
    Value,
    is_opaque,
    is_static,
)
from adtransform.frontend.objects import (
    attributes,
    containers,
    dicts,
    generators,
    iteration,
    opaque,
    operators,
)
from adtransform.ir.nodes import Operand, Var
from adtransform.library.python import builtin
from adtransform.origins import is_platform

OPERATORS: dict[type, Any] = {
    gast.Add: operator.add,
    gast.Sub: operator.sub,
    gast.Mult: operator.mul,
    gast.Div: operator.truediv,
    gast.FloorDiv: operator.floordiv,
    gast.Mod: operator.mod,
    gast.Pow: operator.pow,
    gast.MatMult: operator.matmul,
    gast.BitAnd: operator.and_,
    gast.BitOr: operator.or_,
    gast.BitXor: operator.xor,
    gast.LShift: operator.lshift,
    gast.RShift: operator.rshift,
    gast.Lt: operator.lt,
    gast.LtE: operator.le,
    gast.Gt: operator.gt,
    gast.GtE: operator.ge,
    gast.Eq: operator.eq,
    gast.NotEq: operator.ne,
    gast.USub: operator.neg,
    gast.UAdd: operator.pos,
    gast.Invert: operator.invert,
}


def evaluate(cx: Context, node: Node) -> Value:
    match node:
        case None:
            return None
        case gast.Constant():
            return node.value
        case gast.Name():
            return _kept(cx, node, _variable(cx, node))
        case gast.Attribute():
            owner = evaluate(cx, node.value)
            cx.locate(node)
            return _kept(cx, node, attributes.get(cx, owner, mangled(cx, node.attr)))
        case gast.BinOp():
            left, right = evaluate(cx, node.left), evaluate(cx, node.right)
            cx.locate(node)
            return cx.binary(OPERATORS[type(node.op)], left, right)
        case gast.Subscript():
            container, index = evaluate(cx, node.value), evaluate(cx, node.slice)
            cx.locate(node)
            return _kept(cx, node, cx.get_item(container, index))
        case gast.Call():
            return _call(cx, node)
        case gast.UnaryOp(op=gast.Not()):
            return test(cx, node)
        case gast.UnaryOp():
            operand = evaluate(cx, node.operand)
            cx.locate(node)
            return operators.unary(cx, OPERATORS[type(node.op)], operand)
        case gast.Compare():
            return _compare(cx, node, evaluate(cx, node.left), 0)
        case gast.BoolOp():
            return _short_circuit(cx, node, node.values, evaluate)
        case gast.IfExp():
            condition = test(cx, node.test)
            return regions.branch(
                cx, condition, lambda: evaluate(cx, node.body), lambda: evaluate(cx, node.orelse)
            )
        case gast.Slice():
            return slice(*(evaluate(cx, part) for part in (node.lower, node.upper, node.step)))
        case gast.Tuple():
            return tuple(_spread(cx, node.elts))
        case gast.List():
            return _list(cx, node)
        case gast.Dict():
            return _dict(cx, node)
        case gast.Set():
            members = tuple(_spread(cx, node.elts))
            cx.locate(node)
            return cx.call(set, [members], {})
        case gast.ListComp() | gast.GeneratorExp() | gast.SetComp() | gast.DictComp():
            return _comprehension(cx, node)
        case gast.Lambda():
            return closure(cx, node)
        case gast.NamedExpr():
            value = evaluate(cx, node.value)
            cx.assign(node.target, value)
            return value
        case gast.JoinedStr():
            return _formatted(cx, node)
    cx.locate(node)
    if isinstance(node, gast.Yield | gast.YieldFrom):
        cx.refuse("the value of a yield cannot be used", "Make the yield a statement of its own.")
    cx.refuse(f"{type(node).__name__} expressions are not supported")


def _kept(cx: Context, node: Node, value: Value) -> Value:
    """A value that was read from a variable or a container, where it stays."""
    cx.check_shapes(value)
    if isinstance(value, Cursor):
        value.is_shared = True
    dialect = cx.frame.home.dialect
    return dialect.read(cx, node, value) if dialect else value


def test(cx: Context, node: Node) -> Operand:
    """The truth of an expression."""
    if isinstance(node, gast.BoolOp):
        return _short_circuit(cx, node, node.values, test)
    if isinstance(node, gast.UnaryOp) and isinstance(node.op, gast.Not):
        return operators.negation(cx, test(cx, node.operand))
    value = evaluate(cx, node)
    cx.locate(node)
    return operators.truth(cx, value)


def mangled(cx: Context, name: str) -> str:
    owners = cx.frame.home.real.__code__.co_qualname.split(".")[:-1]
    if not name.startswith("__") or name.endswith("__") or not owners:
        return name
    classes = [
        o for o, following in zip(owners, [*owners[1:], ""]) if "<locals>" not in (o, following)
    ]
    return f"_{classes[-1].lstrip('_')}{name}" if classes else name


def cell_named(cx: Context, name: str) -> Cell:
    real = cx.frame.home.real
    return cx.frame.cell(name) or cx.inputs.global_cell(real.__globals__, name, is_platform(real))


def _variable(cx: Context, node: Node) -> Value:
    cell = cell_named(cx, node.id)

    def missing() -> Value:
        if cell.path and hasattr(builtins, node.id):
            return getattr(builtins, node.id)
        cx.locate(node)
        if cell.path:
            raise Raised(NameError(f"name {node.id!r} is not defined"))
        raise Raised(
            UnboundLocalError(f"cannot access local variable {node.id!r} before it is set")
        )

    held = regions.narrowed(cx, cx.read(cell))
    value = regions.bound(cx, held, missing)
    if value is not held and not cell.path:
        cx.set_cells({cell: value})  # it need not be checked again
    return value


def _short_circuit(cx: Context, node: Node, operands: Sequence[Node], compute: Any) -> Value:
    first = compute(cx, operands[0])
    if len(operands) == 1:
        return first
    is_and, condition = isinstance(node.op, gast.And), operators.truth(cx, first)
    settled = (not is_and) if isinstance(first, Var) and condition is first else first
    arms = [lambda: _short_circuit(cx, node, operands[1:], compute), lambda: settled]
    return regions.branch(cx, condition, *(arms if is_and else arms[::-1]))


def _compare(cx: Context, node: Node, left: Value, position: int) -> Value:
    op, right = node.ops[position], evaluate(cx, node.comparators[position])
    cx.locate(node)
    if isinstance(op, gast.Is | gast.IsNot):
        result = operators.is_same(cx, left, right)
    elif isinstance(op, gast.In | gast.NotIn):
        result = containers.contains(cx, right, left)
    else:
        result = cx.binary(OPERATORS[type(op)], left, right)
    if isinstance(op, gast.IsNot | gast.NotIn):
        result = operators.negation(cx, result)
    if position + 1 == len(node.ops):
        return result
    holds = operators.truth(cx, result)
    return regions.branch(cx, holds, lambda: _compare(cx, node, right, position + 1), lambda: False)


def _spread(cx: Context, nodes: Sequence[Node]) -> list[Value]:
    values = []
    for node in nodes:
        if isinstance(node, gast.Starred):
            iterable = evaluate(cx, node.value)
            cx.locate(node)
            values += iteration.all_items(cx, iterable)
        else:
            values.append(evaluate(cx, node))
    return values


def _list(cx: Context, node: Node) -> Value:
    if not any(isinstance(item, gast.Starred) for item in node.elts):
        values = _spread(cx, node.elts)
        cx.locate(node)
        return cx.new_list(values)
    cx.locate(node)
    made = cx.new_list(())
    for item in node.elts:
        is_starred = isinstance(item, gast.Starred)
        value = evaluate(cx, item.value if is_starred else item)
        cx.locate(item)
        cx.call(list.extend if is_starred else list.append, [made, value], {})
    return made


def _entries(cx: Context, mapping: Value) -> list[tuple[Value, Value]]:
    keys = iteration.all_items(cx, cx.call(attributes.get(cx, mapping, "keys"), [], {}))
    return [(key, cx.get_item(mapping, key)) for key in keys]


def _dict(cx: Context, node: Node) -> Value:
    entries = []
    for key, value in zip(node.keys, node.values):
        pair = evaluate(cx, key), evaluate(cx, value)
        entries += [pair] if key else _entries(cx, pair[1])
    cx.locate(node)
    return dicts.new(cx, entries)


def _call(cx: Context, node: Node) -> Value:
    callee = evaluate(cx, node.func)
    if callee is zip and len(node.args) == 1 and isinstance(node.args[0], gast.Starred):
        return _transposed(cx, node)
    groups = [_argument_group(cx, arg) for arg in node.args]
    kwargs = {}
    for keyword in node.keywords:
        value = evaluate(cx, keyword.value)
        entries = [(keyword.arg, value)] if keyword.arg else _entries(cx, value)
        for position, (key, item) in enumerate(entries):
            name = opaque.known_text(cx, key, (keyword, position))
            if not isinstance(name, str):
                cx.refuse("the keywords of this call must be the same strings in every call")
            if name in kwargs:
                raise Raised(TypeError(f"got multiple values for keyword argument {name!r}"))
            kwargs[name] = item
    cx.locate(node)
    if callee is super and not groups:
        return Super(cx.read(cell_named(cx, "__class__")), cx.frame.first_argument)

    def call(*chosen: Sequence[Value]) -> Value:
        args, dialect = [arg for group in chosen for arg in group], cx.frame.home.dialect
        return dialect.call(cx, callee, args, kwargs) if dialect else cx.call(callee, args, kwargs)

    return regions.dispatch_all(cx, groups, call)


def _argument_group(cx: Context, node: Node) -> Value:
    """The arguments that `node` stands for, as a tuple or a choice of tuples."""
    if not isinstance(node, gast.Starred):
        return (evaluate(cx, node),)
    iterable = evaluate(cx, node.value)
    cx.locate(node)

    def as_tuple(option: Value) -> Value:
        if is_opaque(option):
            return opaque.tuple_of(cx, option)
        return tuple(iteration.all_items(cx, option))

    return regions.dispatch(cx, opaque.observed(cx, iterable), as_tuple)


def _transposed(cx: Context, node: Node) -> Value:
    """zip(*rows), which need not know how many rows there are."""
    rows = evaluate(cx, node.args[0].value)
    options = {keyword.arg: evaluate(cx, keyword.value) for keyword in node.keywords}
    cx.locate(node)
    rows = rows if isinstance(rows, tuple) else cx.collect(rows)
    example = iteration.examples(cx, rows)
    if isinstance(rows, GrowingList) and len(example) == 1 and isinstance(example[0], tuple):
        return cx.call_rule(builtin.transposed, rows, len(example[0]))
    return cx.call(zip, iteration.all_items(cx, rows), options)


def closure(cx: Context, node: Node) -> Closure:
    arguments = node.args
    defaults = tuple(evaluate(cx, default) for default in arguments.defaults)
    named = zip(arguments.kwonlyargs, arguments.kw_defaults)
    keyword_defaults = {param.id: evaluate(cx, default) for param, default in named if default}
    cells = {name: cx.frame.cell(name) for name in sorted(scope_of(node).outer)}
    captured = {name: cell for name, cell in cells.items() if cell}
    attributes = cx.frame.scope.function_attributes.get(node, ()) if cx.frame.scope else ()
    captured |= {f".{name}": Cell(name=name) for name in attributes}
    return Closure(node, captured, defaults, keyword_defaults, cx.frame.home)


def _comprehension(cx: Context, node: Node) -> Value:
    parent, first = cx.frame, evaluate(cx, node.generators[0].iter)
    names = set().union(*(bound_names(clause.target) for clause in node.generators))
    statement, path = parent.statement, cx.path

    def produce(consume: Consumer) -> None:
        frame = Frame(
            parent.name, parent.home, None, names, parent.cell, parent.caller, parent.is_rule
        )
        frame.statement, frame.first_argument = statement, parent.first_argument
        with cx.running(frame), cx.at((path, node)):
            _clause(cx, node, 0, first, consume)

    cx.locate(node)
    with cx.at(node):
        items = generators.new(cx, produce)
    builders = {gast.ListComp: list, gast.SetComp: set, gast.DictComp: dict}
    return cx.call(builders[type(node)], [items], {}) if type(node) in builders else items


def _clause(cx: Context, node: Node, position: int, iterable: Value, consume: Consumer) -> Operand:
    """Run one `for` of a comprehension, and say whether the outer ones should go on."""
    frame, clause, going = cx.frame, node.generators[position], Cell(True, "go_on")
    if clause.is_async:
        cx.refuse("asynchronous comprehensions are not supported")
    lambdas = [inner for inner in gast.walk(node) if isinstance(inner, gast.Lambda)]
    captured = set().union(*(scope_of(inner).outer for inner in lambdas))

    def if_kept(conditions: Sequence[Node]) -> Operand:
        if conditions:
            keep = test(cx, conditions[0])
            return regions.branch(cx, keep, lambda: if_kept(conditions[1:]), lambda: True)
        if position + 1 < len(node.generators):
            following = evaluate(cx, node.generators[position + 1].iter)
            return _clause(cx, node, position + 1, following, consume)
        if isinstance(node, gast.DictComp):
            return consume(tuple(_spread(cx, [node.key, node.value])))
        return consume(evaluate(cx, node.elt))

    def body(item: Value) -> Operand:
        with cx.running(frame):
            cx.assign(clause.target, item)
            cx.write(going, if_kept(clause.ifs))
            for name in bound_names(clause.target) - captured:
                cx.write(cell_named(cx, name), DEAD)
        return going.value

    cx.locate(clause.iter)
    iteration.for_each(cx, iterable, body)
    return going.value


def _formatted(cx: Context, node: Node) -> Value:
    values: list[Value] = []

    def pattern(joined: Node) -> str:
        text = ""
        for part in joined.values:
            if isinstance(part, gast.Constant):
                text += part.value.replace("{", "{{").replace("}", "}}")
                continue
            values.append(evaluate(cx, part.value))
            conversion = f"!{chr(part.conversion)}" if part.conversion != -1 else ""
            text += (
                "{"
                + conversion
                + (f":{pattern(part.format_spec)}" if part.format_spec else "")
                + "}"
            )
        return text

    text = pattern(node)
    cx.locate(node)
    if is_static(tuple(values)):
        return evaluate_now(text.format, *values)
    return opaque.text(cx, str.format, text, *values)
