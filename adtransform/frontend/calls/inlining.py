"""Inline a Python function. One that calls itself at run time becomes a routine."""

from __future__ import annotations

import dataclasses
import os
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import gast

from adtransform.frontend.calls import decompiling, sharing
from adtransform.frontend.core import abstract, records, regions, source
from adtransform.frontend.core.abstract import Abstract, Packer, describe, join, new_leaves
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.frames import Frame
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.interruptions import Raised, Unreachable
from adtransform.frontend.core.scopes import is_endless, scope_of
from adtransform.frontend.core.source import Node
from adtransform.frontend.core.values import (
    DEAD,
    Cell,
    Closure,
    Consumer,
    Function,
    Record,
    Value,
    is_numeric,
    is_static,
)
from adtransform.frontend.objects import generators, instances
from adtransform.frontend.syntax import exceptions
from adtransform.ir import control
from adtransform.ir.nodes import Var, identity, next_serial
from adtransform.origins import Origin, is_library, is_platform, origin_of
from adtransform.primitives import verbatim

DEEPEST_INLINING = 100
_MOST_INLINED_SELF_CALLS = 24
_MOST_NESTED = 8  # runs of one generator, inside each other's run-time branches and loops
_PACKAGE = os.path.join(Path(__file__).parents[2], "")


def is_rule(function: types.FunctionType) -> bool:
    return function.__code__.co_filename.startswith(_PACKAGE)


def inline(cx: Context, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if isinstance(callee, types.FunctionType):
        if not is_platform(callee):
            cx.inputs.guard(cx.inputs.root(callee), Test.CODE, callee.__code__)
        callee = Function(callee)
    home = callee.home if isinstance(callee, Closure) else callee
    real = home.real
    try:
        node = callee.node if isinstance(callee, Closure) else _tree_of(real)
    except source.NoSource as reason:
        if (result := instances.run_generated(cx, real, args, kwargs)) is not NotImplemented:
            return result
        cx.refuse(f"cannot read the source of {real.__qualname__}: {reason}", "")
    scope, name, rule = scope_of(node), getattr(node, "name", "<lambda>"), is_rule(real)
    outer = (
        callee.cells.get
        if isinstance(callee, Closure)
        else lambda n: cx.inputs.captured_cell(home, n)
    )
    try:
        bound = _bind(cx, callee, node.args, args, kwargs)
    except TypeError as error:
        if rule:
            cx.refuse(f"this form of the call is not supported: {error}")
        raise Raised(TypeError(f"{name}() {error}")) from None
    caller, call_site = None if cx.out.location is cx.outermost else cx.out.location, cx.node

    def run(values: Mapping[str, Value], consumer: Consumer | None = None) -> Value:
        frame = Frame(name, home, scope, scope.locals, outer, caller, rule, consumer=consumer)
        frame.first_argument = next(iter(values.values()), None)
        for parameter, value in values.items():
            if isinstance(value, Var) and value.hint is None:
                value.hint = parameter
            frame.cells[parameter] = Cell(value, None if rule else parameter, serial=frame.serial)
        with cx.running(frame), cx.at((call_site, node)):
            try:
                cx.run_block(scope.body)
            except Raised as raised:
                if (
                    rule
                    and not raised.deliberate
                    and not isinstance(raised.exception, ArithmeticError | ValueError | LookupError)
                ):
                    cx.refuse(f"these arguments are not supported: {raised.exception}")
                raise
            return regions.branch(
                cx, frame.returned.value, lambda: frame.result.value, lambda: None
            )

    def produce(consumer: Consumer) -> None:
        if any(map(is_endless, gast.walk(node))):
            generators.forbid_running_ahead(cx)
        if (
            sum(each.key is node and each.depth < cx.depth for each in cx.activations)
            > _MOST_NESTED
        ):
            cx.need_constant("a generator that calls itself needs a depth that is known in advance")
        cx.activations.append(_Activation(node, name, cx.depth))
        try:
            run(bound, consumer)
        finally:
            cx.activations.pop()

    if len(cx.activations) >= DEEPEST_INLINING:
        cx.refuse(
            f"calls nest more than {DEEPEST_INLINING} deep", "Rewrite the recursion as a loop."
        )
    if scope.is_generator:
        with cx.at(node):  # one expression can make several, as zip(f(), g()) does
            return generators.new(cx, produce)
    code = callee if isinstance(callee, Closure) else real
    key = None if rule else (node, _shape(code), _shape(tuple(bound.values())))
    is_installed = not rule and is_library(real)

    def activate(values: Mapping[str, Value]) -> Value:
        return _activate(cx, _Activation(key, name, cx.depth, is_installed), dict(values), run)

    if rule or home.dialect or any(each.key == key for each in cx.activations):
        return activate(bound)
    return sharing.call(
        cx,
        node,
        callee if callee is not home or home.path or home.captured else real,
        bound,
        activate,
        is_installed,
    )


def _tree_of(function: types.FunctionType) -> Node:
    try:
        return source.function_tree(function)
    except source.NoSource:
        is_packages = is_library(function) or origin_of(function.__globals__) is Origin.INSTALLED
        if is_packages and (tree := decompiling.expression_tree(function.__code__)):
            return tree
        raise


def call_recursive(
    cx: Context,
    key: object,
    name: str,
    bound: dict[str, Value],
    run: Callable[[Mapping[str, Value]], Value],
) -> Value:
    """`run(bound)`, which becomes a routine if it comes back here with the same `key`."""
    return _activate(cx, _Activation(key, name, cx.depth), bound, run)


def _bind(
    cx: Context, callee: Value, signature: Node, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> dict[str, Value]:
    positional = [param.id for param in signature.posonlyargs + signature.args]
    named = positional[len(signature.posonlyargs) :] + [param.id for param in signature.kwonlyargs]
    given = dict(zip(positional, args))
    extra: dict[str, Value] = {}
    if len(args) > len(positional) and not signature.vararg:
        raise TypeError(f"takes {len(positional)} positional arguments but {len(args)} were given")
    for name, value in kwargs.items():
        if name in named and name in given:
            raise TypeError(f"got multiple values for argument {name!r}")
        if name not in named and not signature.kwarg:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        (given if name in named else extra)[name] = value
    bound = {
        name: given[name] if name in given else _default(cx, callee, name, positional)
        for name in dict.fromkeys(positional + named)
    }
    if signature.vararg:
        bound[signature.vararg.id] = tuple(args[len(positional) :])
    if signature.kwarg:
        bound[signature.kwarg.id] = records.new_record(dict, extra)
    return bound


def _default(cx: Context, callee: Value, name: str, positional: list[str]) -> Value:
    is_made_here = isinstance(callee, Closure) or callee.captured is not None
    if is_made_here:
        defaults, by_name = callee.defaults, getattr(callee, "keyword_defaults", {})
    else:
        defaults, by_name = callee.real.__defaults__ or (), callee.real.__kwdefaults__ or {}
    key = positional.index(name) - len(positional) + len(defaults) if name in positional else name
    if key not in by_name and key not in range(len(defaults)):
        raise TypeError(f"is missing the argument {name!r}")
    value = by_name[key] if isinstance(key, str) else defaults[key]
    if is_made_here:
        return value
    inputs, attribute = cx.inputs, "__kwdefaults__" if isinstance(key, str) else "__defaults__"
    holder = inputs.attribute_path(callee.path or inputs.root(callee.real), attribute)
    path = dataclasses.replace(inputs.item_path(holder, key), name=name)
    if callee.path and not is_platform(callee.real):
        return inputs.load(value, path)
    if not is_platform(callee.real):
        inputs.guard(path, Test.IS, value)
    return inputs.library_value(value, path)


def _shape(value: Value) -> object:
    """What must agree for two calls to share one routine: everything but their numbers."""
    if is_numeric(value):
        return None
    if isinstance(value, tuple):
        return tuple(map(_shape, value))
    if isinstance(value, Record) and value.site is None and value.is_dict:  # **kwargs
        return tuple(value.cells)
    if isinstance(value, Record) and (value.address or not value.path):
        return value.cls
    return (
        identity(value) if is_static(value) or isinstance(value, Closure | Record) else type(value)
    )


@dataclass(eq=False)
class _Activation:
    key: object
    name: str
    depth: int
    is_installed: bool = False
    self_calls: int = 0
    # Once it is known to be a routine: what passes in and out, as the arguments or the result
    # followed by the outer cells that it changes.
    label: control.Label | None = None
    horizon: int = 0
    cells: list[Cell] = field(default_factory=list)
    inward: list[Abstract] = field(default_factory=list)
    outward: list[Abstract] = field(default_factory=list)
    # An exit cannot leave a routine, so one whose exceptions may be caught returns them.
    reports: bool = False


_Body = Callable[[Mapping[str, Value]], Value]


class _IsRecursive(Exception):
    """An activation must be translated again: as a routine, or with wider templates."""

    def __init__(self, activation: _Activation) -> None:
        self.activation = activation


def _activate(cx: Context, this: _Activation, bound: dict[str, Value], run: _Body) -> Value:
    earlier = next((a for a in cx.activations if this.key is not None and a.key == this.key), None)
    if earlier and earlier.label:
        outcome = _recurse(cx, earlier, list(bound.values()))
        return exceptions.unwrap(cx, outcome) if earlier.reports else outcome
    if earlier:
        earlier.self_calls += 1
        if cx.depth > earlier.depth or earlier.self_calls > _MOST_INLINED_SELF_CALLS:
            raise _IsRecursive(earlier)
    roll_back = cx.checkpoint()
    cx.activations.append(this)
    try:
        while True:
            try:
                if not this.label:
                    return run(bound)
                outcome = _routine(cx, this, bound, run)
                return exceptions.unwrap(cx, outcome) if this.reports else outcome
            except _IsRecursive as found:
                if found.activation is not this:
                    raise
            roll_back()
            cx.spend()
            if not this.label:
                this.label, this.horizon = control.Label(this.name.strip("<>")), next_serial()
                this.inward = [_anywhere(cx, value, this) for value in bound.values()]
                this.outward, this.reports = [None], bool(cx.catchers)
    finally:
        cx.activations.pop()


def _anywhere(cx: Context, value: Value, routine: _Activation) -> Abstract:
    """A template for `value` that holds at every depth of the recursion."""
    template = describe(cx, value, routine.horizon)
    return template if isinstance(template, abstract.Same) else abstract.loosened(template)


def _widen(
    cx: Context, routine: _Activation, known: list[Abstract], values: Sequence[Value]
) -> None:
    found = [_anywhere(cx, value, routine) for value in values]
    wider = [
        abstract.loosened(join(cx, old, new)) if old else new for old, new in zip(known, found)
    ]
    if wider != known:
        known[:] = wider
        raise _IsRecursive(routine)


def _results(cx: Context, routine: _Activation) -> tuple[list[Var], Callable[[], Value]]:
    leaves = [new_leaves(template) for template in routine.outward]

    def rebuild() -> Value:
        if routine.outward[0] is None:
            # No path is known to return yet. If one does, this is translated again.
            verbatim.raise_error(cx.out, RecursionError)
            raise Unreachable
        value, *held = (
            Packer(cx).rebuild(t, iter(each)) for t, each in zip(routine.outward, leaves)
        )
        cx.set_cells(dict(zip(routine.cells, held)))
        return value

    return [leaf for each in leaves for leaf in each], rebuild


def _recurse(cx: Context, routine: _Activation, values: list[Value]) -> Value:
    if cx.catchers and not routine.reports:
        routine.reports, routine.outward[0] = True, None
        raise _IsRecursive(routine)
    values += [cell.value for cell in routine.cells]
    _widen(cx, routine, routine.inward, values)
    results, rebuild = _results(cx, routine)
    args = regions.flatten_all(Packer(cx), values, routine.inward)
    cx.out.add(control.RECURSE, args, results, attrs={"label": routine.label})
    return rebuild()


def _routine(cx: Context, this: _Activation, bound: dict[str, Value], run: _Body) -> Value:
    names = [*bound, *(cell.name for cell in this.cells)]
    args = regions.flatten_all(
        Packer(cx), [*bound.values(), *(c.value for c in this.cells)], this.inward
    )
    leaves = [new_leaves(template, name) for template, name in zip(this.inward, names)]
    params = [leaf for each in leaves for leaf in each]
    cx.facts.origins.update({param: [arg] for param, arg in zip(params, args)})

    def body() -> Value:
        packer = Packer(cx)
        values = [
            packer.rebuild(template, iter(each)) for template, each in zip(this.inward, leaves)
        ]
        for copy in packer.copies:
            if copy.site is not None or not isinstance(copy, Record):  # **kwargs is its own
                cx.freeze(copy)  # the caller's object would not see a change
        cx.set_cells(dict(zip(this.cells, values[len(bound) :])))
        given = dict(zip(bound, values))
        return exceptions.wrap(cx, lambda: run(given)) if this.reports else run(given)

    path = regions.explore(cx, body, params, this.horizon)
    if changed := [cell for cell in path.changes if cell not in this.cells]:
        this.cells += changed
        this.inward += [_anywhere(cx, cell.value, this) for cell in changed]
        this.outward = [None] * (1 + len(this.cells))
        raise _IsRecursive(this)
    with regions.resumed(cx, path):
        outcome = [path.value, *(cell.value if path.finishes else DEAD for cell in this.cells)]
        _widen(cx, this, this.outward, outcome)
        path.scope.block.yields = regions.flatten_all(Packer(cx), outcome, this.outward)
    results, rebuild = _results(cx, this)
    cx.out.add(control.ROUTINE, args, results, [path.scope.block], {"label": this.label})
    return rebuild()
