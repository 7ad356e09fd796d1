"""Calls to functions that the user has given a rule.

The rule is translated beside the call, once for each derivative that is being taken around it:
a rule that calls its own function thereby serves the next order too.
"""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.frontend.core import regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.interruptions import Raised, Unreachable
from adtransform.frontend.core.records import may_vary
from adtransform.frontend.core.values import Function, Record, Value, class_of, is_numeric
from adtransform.frontend.objects.pytrees import Tree, tree_of
from adtransform.frontend.transforms.replay import Traced, as_real
from adtransform.ir import control
from adtransform.ir.builder import Rewriter
from adtransform.ir.nodes import Block, Operand, Var, dtype_of, is_array, numeric_type, shape_of
from adtransform.ir.types import Flavor, Scalar, refreshed
from adtransform.origins import package
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import arrays, indexing, verbatim
from adtransform.primitives.steering import CUSTOM_RULES, CustomRule
from adtransform.signatures import evaluated_signature, signature_of

Leaves = Sequence[Operand]
_INSIDE_A_RULE = object()


def order(cx: Context) -> int:
    """How many derivatives will be taken of the code that is being translated."""
    return sum(isinstance(r, Traced) for r in cx.requests) - sum(
        r is _INSIDE_A_RULE for r in cx.requests
    )


def like(value: Operand, prefix: str = "") -> Var:
    type_ = numeric_type(value)
    if prefix and isinstance(type_, Scalar):
        type_ = Scalar(type_.dtype, Flavor.EITHER)
    name = getattr(value, "name", None) or getattr(value, "hint", None)
    made = Var(type_ if isinstance(value, Var) else refreshed(type_), hint=name and prefix + name)
    made.varied = True
    return made


def with_rule(
    cx: Context,
    args: Leaves,
    primal: Callable[[Leaves], Leaves],
    rule: Callable[[Leaves, Leaves], tuple[Leaves, Leaves]],
    **attrs: Any,
) -> list[Var]:
    """`primal(args)`, whose value and tangents under the innermost derivative are `rule`'s."""
    blocks: list[Block] = []

    def by_rule(params: Leaves, tangents: Leaves) -> Leaves:
        # A rule that comes back to itself does so for the next order, which is not recursion.
        activations, cx.activations = cx.activations, []
        try:
            with cx.differentiating(_INSIDE_A_RULE), cx.at(rule.__name__):
                values, slopes = rule(params, tangents)
        finally:
            cx.activations = activations
        values = conformed(cx, values, blocks[0].yields, "value")
        return [*values, *conformed(cx, slopes, values, "tangent")]

    for count, run in ((1, primal), (2, by_rule)):
        groups = [[like(arg, prefix) for arg in args] for prefix in ("", "d_")[:count]]
        params = [param for group in groups for param in group]
        cx.facts.origins.update((param, [arg]) for param, arg in zip(params, args))
        path = regions.explore(cx, lambda: list(run(*groups)), params)  # noqa: B023
        if path.refusal:
            raise path.refusal
        if not path.finishes:  # it raises, or has met a dynamic site for the first time
            for statement in path.scope.block.walk():
                if statement.op is verbatim.invoke:  # the run stops here, so nothing can escape
                    statement.op = verbatim.observe
            copier = Rewriter(cx.out)
            copier.bind(
                params, [*args, *(arrays.zero_like(cx.out, arg) for arg in args)][: len(params)]
            )
            copier.inline(path.scope.block)
            raise Unreachable
        blocks.append(finished(cx, path))
    results = [like(value) for value in blocks[0].yields]
    for result in results:
        result.type, result.hint = Var(refreshed(result.type)).type, None
    cx.out.add(control.CUSTOM, args, results, blocks, attrs)
    return results


def finished(cx: Context, path: regions.Path) -> Block:
    if path.refusal:
        raise path.refusal
    if path.changes or not path.finishes:
        cx.refuse(
            "a function with a rule, or its rule, changes a variable outside it",
            "Return the new value instead.",
        )
    path.scope.block.yields = path.value
    return path.scope.block


def linear_map(
    cx: Context,
    tangents: Leaves,
    outputs: Leaves,
    transposed: Callable[[Leaves], Leaves],
    forward: Callable[[Leaves], Leaves] | None = None,
) -> list[Var]:
    """In a rule: tangents for `outputs`, from a map that is given by its transpose."""

    def block_of(run: Callable[[Leaves], Leaves], taken: Leaves, given: Leaves) -> Block:
        params = [like(value, "d_") for value in taken]
        path = regions.explore(cx, lambda: conformed(cx, run(params), given, "cotangent"), params)
        if not path.finishes and not path.refusal:
            path.finishes, path.value = True, list(given)
        return finished(cx, path)

    blocks = [block_of(transposed, outputs, tangents)]
    if forward:
        blocks.append(block_of(forward, tangents, outputs))
    results = [like(value, "d_") for value in outputs]
    cx.out.add(control.LINEAR, [*tangents, *outputs], results, blocks)
    return results


def conformed(cx: Context, found: Sequence[Value], wanted: Leaves, what: str) -> list[Operand]:
    """What a rule returned, checked against the shapes that it must have. None is zero."""
    if len(found) != len(wanted):
        cx.refuse(f"this rule's {what} has {len(found)} parts where {len(wanted)} are needed", "")
    return [_conformed(cx, value, model, what) for value, model in zip(found, wanted)]


def _conformed(cx: Context, value: Value, model: Operand, what: str) -> Operand:
    def complain() -> None:
        cx.refuse(
            f"this rule gives a {what} of the wrong shape",
            "A tangent has the shape of the value, and a cotangent that of its argument.",
        )

    if value is None:
        return arrays.zero_like(cx.out, model)
    if not is_numeric(value) or len(shape_of(value)) != len(shape_of(model)):
        complain()
    if what != "value":  # the value's own shape is in another block
        for own, needed in zip(cx.out.shape(value), cx.out.shape(model)):
            regions.branch(cx, cx.apply(ops.not_equal, own, needed), complain, lambda: None)
    value = as_real(cx, value)
    if is_array(value) != is_array(model):
        value = (
            cx.emit(indexing.load, value, pattern="")
            if is_array(value)
            else cx.emit(arrays.copy, value)
        )
    is_other_array = is_array(value) and dtype_of(value) != dtype_of(model)
    return cx.emit(arrays.cast, value, dtype=dtype_of(model)) if is_other_array else value


def rules_for(callee: Value) -> list[CustomRule]:
    real = (
        callee.real
        if isinstance(callee, Function)
        else callee.original
        if isinstance(callee, Record)
        else callee
    )
    return CUSTOM_RULES.rules.get(id(real), [])


def _tangent_names(rule: CustomRule) -> dict[str, str]:
    names = signature_of(rule.function).parameters
    return {name: f"d_{name}" for name in names if f"d_{name}" in names and rule.kind == "jvp"}


def _bound(
    rule: CustomRule, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> inspect.BoundArguments | None:
    """The call's arguments by the rule's names for them, if this overload takes them."""
    signature = evaluated_signature(rule.function)
    tangents = _tangent_names(rule).values()
    own = signature.replace(
        parameters=[p for p in signature.parameters.values() if p.name not in tangents]
    )
    try:
        bound = own.bind(*args, **kwargs)
    except TypeError:
        return None
    fits = all(
        _is_instance(value, own.parameters[name].annotation)
        for name, value in bound.arguments.items()
    )
    return bound if fits else None


def _is_instance(value: Value, annotation: Any) -> bool:
    origin = typing.get_origin(annotation)
    if origin in (typing.Union, type(int | float)):
        return any(_is_instance(value, option) for option in typing.get_args(annotation))
    cls = origin or annotation
    if cls in (inspect.Parameter.empty, Any) or not isinstance(cls, type):
        return True
    wider = {float: (float, int, np.floating, np.integer), int: (int, np.integer)}
    return issubclass(class_of(value), wider.get(cls, cls))


def _is_real(value: Value) -> bool:
    return isinstance(value, Var) and is_numeric(value) and dtype_of(value).kind in "fc"


def _read_arguments(
    cx: Context, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> None:
    """The rule may need the derivative of an argument that the function itself ignores."""
    arguments, rule = [*args, *kwargs.values()], rules_for(callee)[0]
    if package(rule.function) == "adtransform" and (bound := _bound(rule, args, kwargs)):
        # A solver's options only seem to vary, and its rule would refuse them if they did.
        arguments = [bound.arguments[name] for name in _tangent_names(rule)]
    for argument in arguments:
        if not _is_opaque_object(argument):
            for leaf in filter(cx.may_move, tree_of(cx, argument, _is_real).values()):
                cx.emit(arrays.hold, leaf)


def call(cx: Context, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    if order(cx) == 0:
        if cx.seeks_captures:
            _read_arguments(cx, callee, args, kwargs)
        return cx.call_without_custom_rule(callee, args, kwargs)
    overloads = [
        (rule, bound)
        for rule in reversed(rules_for(callee))
        if (bound := _bound(rule, args, kwargs))
    ]
    if not overloads:
        kinds = ", ".join(class_of(arg).__name__ for arg in args)
        cx.refuse(
            f"no rule for this function takes ({kinds})",
            "Add an overload, or check the rule's parameters.",
        )
    # The latest of the rules whose annotations say the most.
    rule, bound = max(overloads, key=lambda pair: _specificity(pair[1]))
    function = cx.inputs.load(rule.function, cx.inputs.root(rule.function, "rule"))
    partners = _tangent_names(rule)
    trees = {
        name: tree_of(cx, value, is_numeric if name in partners else _is_real)
        if not _is_opaque_object(value)
        else Tree(value=value)
        for name, value in bound.arguments.items()
    }
    leaves = [as_real(cx, leaf) for tree in trees.values() for leaf in tree.values()]
    owners = [name for name, tree in trees.items() for _ in tree.leaves()]
    outputs: list[Tree] = []

    def rebuilt(values: Leaves, constants: bool = True) -> dict[str, Value]:
        remaining = iter(values)
        return {name: tree.rebuild(cx, remaining, constants) for name, tree in trees.items()}

    def invoke(
        target: Callable[..., Value], signature: inspect.Signature, named: dict[str, Value]
    ) -> Value:
        call = inspect.BoundArguments(signature, named)
        return target(call.args, call.kwargs)

    def primal(values: Leaves) -> Leaves:
        result = invoke(
            lambda a, k: cx.call_without_custom_rule(callee, a, k),
            bound.signature,
            rebuilt(values),
        )
        outputs.append(tree_of(cx, result))
        return [as_real(cx, leaf) for leaf in outputs[0].values()]

    def run_rule(named: dict[str, Value]) -> tuple[list[Value], Value]:
        result = invoke(lambda a, k: cx.call(function, a, k), signature_of(rule.function), named)
        if not isinstance(result, tuple) or len(result) != 2:
            second = "tangent" if rule.kind == "jvp" else "pullback"
            cx.refuse(f"the rule {rule.function.__name__} must return (value, {second})", "")
        return _matching(cx, outputs[0], result[0]), result[1]

    def jvp(values: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
        slopes = {
            partners[n]: d for n, d in rebuilt(tangents, constants=False).items() if n in partners
        }
        value, tangent = run_rule(
            {**dict.fromkeys(partners.values(), 0.0), **rebuilt(values), **slopes}
        )
        return value, _matching(cx, outputs[0], tangent)

    def vjp(values: Leaves, tangents: Leaves) -> tuple[Leaves, Leaves]:
        value, pullback = run_rule(rebuilt(values))
        value = [as_real(cx, leaf) for leaf in value]

        def transposed(cotangents: Leaves) -> Leaves:
            given = cx.call(pullback, [outputs[0].rebuild(cx, iter(cotangents), False)], {})
            if not isinstance(given, tuple) or len(given) < len(trees):
                cx.refuse("a pullback must return a tuple with an entry for each argument", "")
            names = list(bound.signature.parameters)
            parts = {name: given[names.index(name)] for name in trees}
            return [
                leaf for name, tree in trees.items() for leaf in _matching(cx, tree, parts[name])
            ]

        return value, linear_map(cx, tangents, value, transposed)

    fixed = {
        k: name for k, name in enumerate(owners) if rule.kind == "jvp" and name not in partners
    }
    results = with_rule(cx, leaves, primal, jvp if rule.kind == "jvp" else vjp, unpartnered=fixed)
    return outputs[0].rebuild(cx, iter(results))


def _specificity(bound: inspect.BoundArguments) -> int:
    annotations = [
        (bound.signature.parameters[name].annotation, value)
        for name, value in bound.arguments.items()
    ]
    return sum(
        (a is not inspect.Parameter.empty) + (a is class_of(value)) for a, value in annotations
    )


def _is_opaque_object(value: Value) -> bool:
    """An existing object that nothing being differentiated has gone into is passed on whole."""
    return isinstance(value, Record) and value.path is not None and not may_vary(value)


def _matching(cx: Context, tree: Tree, value: Value) -> list[Value]:
    if value is None:
        return [None] * len(tree.leaves())
    try:
        return tree.matching(cx, value)
    except Raised:
        cx.refuse("this rule's result is not in the same containers as the function's", "")
