"""Calls to derivatives. The outermost one is translated exactly like one that is nested."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.frontend.core import records, regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.defaults import Default
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.interruptions import Raised
from adtransform.frontend.core.kinds import Compiled
from adtransform.frontend.core.paths import Path
from adtransform.frontend.core.values import (
    Builtin,
    FixedList,
    GrowingList,
    Record,
    Value,
    class_of,
    is_numeric,
    is_static,
    like_tuple,
)
from adtransform.frontend.objects import attributes, iteration
from adtransform.frontend.objects.pytrees import Columns, Tree, tree_of
from adtransform.frontend.transforms import complex_inputs, error_estimates, jacobians
from adtransform.frontend.transforms.planning import Plan
from adtransform.frontend.transforms.replay import Traced, reachable
from adtransform.ir import control
from adtransform.ir.nodes import Op, Operand, dtype_of, is_array, shape_of
from adtransform.ir.types import FLOAT64
from adtransform.primitives import arrays
from adtransform.primitives.steering import CUSTOM_RULES
from adtransform.runtime.helpers import ErrorEstimate

# A parameter's name, then attribute names and (key,) subscripts.
Selector = tuple[Any, ...]
Evaluate = Callable[[Mapping[str, Value]], Value]


class Request(Compiled):
    """Which derivative of which function."""

    primal: Any
    kind: str
    mode: str
    order: int
    diagonal: bool
    stacked = False  # whether a Jacobian is one matrix
    model: Any  # of rounding errors
    selectors: tuple[Selector, ...]
    is_tuple: bool  # whether `wrt` was a tuple, and so the result is one
    primal_signature: inspect.Signature
    signature: inspect.Signature  # with the tangents of jvp and hvp
    tangent_names: tuple[str, ...]
    defaults: Mapping[str, Default] = {}  # those that may be changed
    sparse: Any = False  # or True, or the user's pattern
    only_collects = False  # its function does nothing but gather the results of a derivative
    copies_arguments = False  # at order 0 too
    hasten: Any = None  # (function, backend) -> the same, compiled; only layers above can do that

    @property
    def is_plain(self) -> bool:
        """Whether it stands for its function as it is, with no derivative taken."""
        return self.kind == "compiled"

    def result(self, cx: Context, arguments: Mapping[str, Any]) -> Value:
        """What a call from Python gives."""
        loaded = {
            name: cx.inputs.load(value, Path(None, name, name, position, private=True))
            for position, (name, value) in enumerate(arguments.items())
        }
        return apply_by_name(cx, self, loaded)

    def sparse_matrices(self, cx: Context, problem: Problem) -> Value:
        """The Jacobian of `problem`, in blocks."""
        raise NotImplementedError


def parse_selector(text: str) -> Selector:
    """ "model.weights[2]" gives ("model", "weights", (2,))."""

    def steps(node: ast.expr) -> Selector:
        match node:
            case ast.Name(name):
                return (name,)
            case ast.Attribute(value, name):
                return (*steps(value), name)
            case ast.Subscript(value, key):
                return (*steps(value), (ast.literal_eval(key),))
        raise ValueError

    try:
        return steps(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError):
        raise ValueError(
            f"wrt={text!r} is not a parameter, nor an element or field of one"
        ) from None


def _select(cx: Context, value: Value, steps: Sequence[Any]) -> Value:
    for step in steps:
        value = (
            attributes.get(cx, value, step)
            if isinstance(step, str)
            else cx.get_item(value, step[0])
        )
    return value


def _replaced(cx: Context, value: Value, steps: Selector, new: Value) -> Value:
    """A copy of `value` with the selected part replaced."""
    if not steps:
        return new
    step, new = steps[0], _replaced(cx, _select(cx, value, steps[:1]), steps[1:], new)
    key = step if isinstance(step, str) else step[0]
    if isinstance(value, Record):
        return records.new_record(value.cls, {**records.stored(cx, value), key: new})
    if isinstance(value, tuple):
        items = list(value)
        items[value._fields.index(key) if isinstance(key, str) else key] = new  # type: ignore[attr-defined]
        return like_tuple(type(value), items)
    if isinstance(value, FixedList | GrowingList):
        copy = cx.collect(value)
    else:
        exact = dtype_of(value).kind not in "fc"
        copy = cx.emit(arrays.cast, value, dtype=FLOAT64) if exact else cx.emit(arrays.copy, value)
    cx.set_item(copy, key, new)
    return copy


def _is_differentiable(value: Value) -> bool:
    return is_numeric(value) and dtype_of(value).kind != "b"


def _has_complex(values: Sequence[Operand]) -> bool:
    return any(dtype_of(value).kind == "c" for value in values)


def _unroll(tree: Tree) -> None:
    """Have the leaves come item by item, where a list of records is read field by field."""
    if isinstance(tree, Columns) and len(tree.leaves()) > 1:
        tree.column.unroll()
    for child in tree.children:
        _unroll(child)


def _on_copies(cx: Context, evaluate: Evaluate, arguments: Mapping[str, Value]) -> Value:
    """The derivative of order 0."""
    traced = Traced(cx, lambda: evaluate(arguments), [], [*arguments.values()], False, False)
    values = (cx.emit(arrays.snapshot, v) if is_array(v) else v for v in traced.run_once())
    return traced.result.rebuild(cx, values)


class Problem:
    """A function of named arguments, traced as a function of the selected numbers and arrays."""

    def __init__(
        self, cx: Context, request: Request, arguments: Mapping[str, Value], evaluate: Evaluate
    ) -> None:
        self.cx, self.request = cx, request
        selected = tuple(_select(cx, arguments[name], steps) for name, *steps in request.selectors)
        self.inputs = tree_of(cx, selected if request.is_tuple else selected[0], _is_differentiable)
        if not self.inputs.leaves():
            names = ", ".join(selector[0] for selector in request.selectors)
            kind = class_of(selected[0]).__name__
            cx.refuse(
                f"cannot differentiate with respect to {names}, which is a {kind}",
                "wrt must name a float, an array, or containers of them.",
            )
        for position, leaf in enumerate(self.inputs.leaves()):
            self._make_real(leaf, position)

        def function(*point: Operand) -> Value:
            rebuilt = self.inputs.rebuild(cx, iter(point))
            given = dict(arguments)
            for (name, *steps), part in zip(
                request.selectors, rebuilt if request.is_tuple else [rebuilt]
            ):
                with cx.at((name, *steps)):
                    given[name] = _replaced(cx, given[name], tuple(steps), part)
            cx.memos.given |= {
                v for v in reachable(tuple(given.values()), {}).values() if type(v) is Record
            }
            return evaluate(given)

        keeps_calls = request.kind != "estimate_error"
        self.traced = Traced(cx, function, self.inputs.values(), [*arguments.values()], keeps_calls)
        self.point, self.outputs = tuple(self.traced.point), self.traced.result

    def _make_real(self, leaf: Tree, position: int) -> None:
        cx, value = self.cx, leaf.value
        if dtype_of(value).kind == "c" and self.request.kind == "estimate_error":
            cx.refuse(
                "cannot estimate the error that comes from a complex argument",
                "Pass its real and imaginary parts.",
            )
        if dtype_of(value).kind not in "fc":
            site = cx.site(position)
            if site in cx.hints.counts and self.request.stacked:
                cx.refuse(
                    "a stacked Jacobian has no column for an integer that counts or indexes",
                    "Leave that integer out of wrt.",
                )
            if site in cx.hints.counts:
                leaf.value = leaf.rebuild(cx, iter([value]))
                leaf.is_leaf, leaf.cls = False, None
                return
            leaf.value = cx.emit(arrays.cast, value, dtype=FLOAT64, python=not is_array(value))
            leaf.value.name = getattr(value, "name", None)
            cx.facts.promoted[leaf.value] = site

    def owned(self, value: Operand, like: Operand = None) -> Operand:
        """A result that shares no memory. With respect to float32, it is float32."""
        is_special = like is not None and dtype_of(like) != FLOAT64
        if is_special and dtype_of(value).kind in ("f", dtype_of(like).kind):
            return self.cx.emit(arrays.cast, value, dtype=dtype_of(like))
        return self.cx.emit(arrays.snapshot, value) if is_array(value) else value

    def shaped_as_outputs(
        self, leaves: Sequence[Operand], like: Operand = None, constants: bool = False
    ) -> Value:
        return self.outputs.rebuild(self.cx, (self.owned(leaf, like) for leaf in leaves), constants)

    def value(self, leaves: Sequence[Operand]) -> Value:
        return self.shaped_as_outputs(leaves, constants=True)

    def shaped_as_inputs(self, leaves: Sequence[Operand]) -> Value:
        return self.inputs.rebuild(self.cx, map(self.owned, leaves, self.point), constants=False)

    def product(
        self, mode: Op, seeds: Sequence[Value], sparse: bool = True
    ) -> tuple[list[Operand], list[Operand]]:
        like = self.point if mode is control.FORWARD else self.traced.outputs
        ready = [_typed_seed(self.cx, seed, value) for seed, value in zip(seeds, like)]
        if mode is control.FORWARD or not _has_complex([*self.point, *like]):
            return self.traced.differentiate(mode, ready, sparse)
        values, found = self.traced.differentiate(mode, self._conjugates(ready), sparse)
        return values, self._conjugates(found)

    def _conjugates(self, values: Sequence[Operand]) -> list[Operand]:
        if not _has_complex(values):
            return list(values)
        if not all(isinstance(each, Request | Traced) for each in self.cx.requests):
            self.cx.refuse(
                "a rule cannot take a complex gradient, as its cotangents are not conjugated",
                "Use jvp, or write out the slope.",
            )
        return list(self.cx.call_rule(complex_inputs.conjugates, tuple(values)))

    def require_second_derivative(self) -> None:
        if _has_complex(self.point) and not all(_has_complex([y]) for y in self.traced.outputs):
            self.cx.refuse(
                "a real result has no single second derivative in a complex number",
                "Use hvp, or pass the real and imaginary parts.",
            )

    def require_scalar(self) -> None:
        outputs = self.traced.outputs
        if not self.outputs.is_leaf or self.outputs.cls or shape_of(outputs[0]):
            found = self.outputs.cls or class_of(self.outputs.value)
            what = "an array" if found is np.ndarray else f"a {found.__name__}"
            self.cx.refuse(
                f"a gradient needs a function that returns one number, and this one returns {what}",
                "Use jacobian or derivative for other results.",
            )

    def jacobian(self, mode: str = "", with_value: bool = False) -> Value:
        """The derivative of each output for each input, after the value if that is wanted."""
        cx, outputs, mode = self.cx, self.traced.outputs, mode or self.request.mode
        blocks: Any
        one_input, one_output = (len(v) == 1 and not shape_of(v[0]) for v in (self.point, outputs))
        one_input &= not _has_complex(self.point)  # which has two directions
        if _has_complex(outputs):
            mode = "forward"
        if mode == "auto" and (one_input or one_output):
            mode = "forward" if one_input else "reverse"
        if not outputs or not self.point:
            values, blocks = self.traced.run_first(), [[] for _ in self.point]
        elif mode == "forward" and one_input:
            values, tangents = self.product(control.FORWARD, [1.0], sparse=False)
            blocks = [tangents]
        elif mode == "reverse" and one_output:
            values, cotangents = self.product(control.REVERSE, [1.0], sparse=False)
            blocks = [[cotangent] for cotangent in cotangents]
        else:
            plan = Plan(cx, self.point, outputs)
            mode = plan.cheaper_mode() if mode == "auto" else mode
            values = self.traced.run_first() if with_value else self.shapes(plan, mode)
            use_forward: Operand = mode == "forward"
            if mode == "auto":
                counts = (cx.call_rule(jacobians.count, tuple(v)) for v in (self.point, values))
                use_forward = cx.binary(operator.le, *counts)
            blocks = regions.branch(
                cx, use_forward, lambda: self._columns(values), lambda: self._rows(values)
            )
        if self.request.stacked:
            return self._stacked(values, blocks)
        by_input = map(self.shaped_as_outputs, blocks, self.point)
        value = self.value(values) if with_value else None
        slopes = self.inputs.rebuild(cx, by_input, constants=False)
        return (value, slopes) if with_value else slopes

    def _stacked(self, values: Sequence[Operand], blocks: Any) -> Value:
        if not values:
            self.cx.refuse("a stacked Jacobian needs a result with numbers in it", "Return some.")
        _unroll(self.inputs)
        _unroll(self.outputs)
        typed = (tuple(self.owned(b, x) for b in parts) for parts, x in zip(blocks, self.point))
        return self.cx.call_rule(jacobians.stacked, self.point, tuple(values), tuple(typed))

    def shapes(self, plan: Plan, mode: str) -> list[Operand]:
        """Values shaped like the outputs. After this the function can be replayed."""
        if self.traced.leaves_no_trace() and (stand_ins := plan.stand_ins(mode)):
            self.traced.skip_first()
            return stand_ins
        return self.traced.run_first()

    def seeded(self, mode: Op, is_imaginary: bool = False) -> Builtin:
        """A product with a batch of real seeds, for the rules that build Jacobians."""
        cx, like = self.cx, self.point if mode is control.FORWARD else self.traced.outputs

        def product(seeds: Sequence[Operand]) -> Value:
            typed = [cx.emit(arrays.cast, s, dtype=dtype_of(v)) for s, v in zip(seeds, like)]
            if is_imaginary:
                typed = [cx.binary(operator.mul, s, 1j) if _has_complex([s]) else s for s in typed]
            found = self.traced.differentiate(mode, typed, width=cx.out.dim(seeds[0], -1))[1]
            return tuple(found if mode is control.FORWARD else self._conjugates(found))

        return Builtin(product)

    def _columns(self, values: Sequence[Operand]) -> Value:
        along_x = self._columns_from(values, self.seeded(control.FORWARD))
        if not _has_complex(self.point):
            return along_x
        with self.cx.at(complex):
            along_y = self._columns_from(values, self.seeded(control.FORWARD, is_imaginary=True))
        return self.cx.call_rule(complex_inputs.combined, self.point, along_x, along_y)

    def _columns_from(self, values: Sequence[Operand], product: Builtin) -> Value:
        is_taped = any(statement.op is control.REVERSE for statement in self.traced.block.walk())
        most = jacobians.WIDEST_ON_A_TAPE if is_taped else jacobians.WIDEST
        return self.cx.call_rule(jacobians.by_columns, self.point, tuple(values), product, most)

    def _rows(self, values: Sequence[Operand]) -> Value:
        product = self.seeded(control.REVERSE)
        return self.cx.call_rule(jacobians.by_rows, self.point, tuple(values), product)

    def checked(self, seeds: Sequence[Value], like: Sequence[Operand]) -> list[Value]:
        return [self.cx.call_rule(jacobians.checked_seed, *pair) for pair in zip(seeds, like)]


class PullbackFunction(Builtin):
    """Each call replays the function and reverses it, so calls share no state."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(lambda d_value: self.on_leaves(self.outputs.matching(problem.cx, d_value)))
        self.problem, self.outputs = problem, problem.outputs
        self.values = problem.traced.run_first()
        self.value = problem.value(self.values)

    def on_leaves(self, seeds: Sequence[Value]) -> Value:
        problem = self.problem
        cotangents = problem.product(control.REVERSE, problem.checked(seeds, self.values))[1]
        return problem.shaped_as_inputs(cotangents)


def _typed_seed(cx: Context, seed: Operand, like: Operand) -> Operand:
    if is_array(like) and not is_array(seed):
        seed = cx.emit(arrays.copy, seed)
    is_special = dtype_of(like).kind in "fc" and dtype_of(like) != FLOAT64
    is_other = dtype_of(seed) != dtype_of(like) and (is_array(seed) or is_special)
    return cx.emit(arrays.cast, seed, dtype=dtype_of(like)) if is_other else seed


def apply(
    cx: Context, request: Request, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    if request.sparse is not False:
        cx.refuse(
            "a sparse derivative cannot be called from code that is differentiated or compiled",
            "Use a dense one here, or jvp or hvp.",
        )
    try:
        bound = request.signature.bind(*args, **kwargs)
    except TypeError as error:
        raise Raised(error) from None
    arguments = dict(bound.arguments)
    for name, parameter in request.signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments[name] = records.new_record(dict, arguments.get(name, {}))
        elif name not in arguments and (kept := request.defaults.get(name)):
            holder = cx.inputs.attribute_path(cx.inputs.root(kept.owner), kept.attribute)
            path = dataclasses.replace(cx.inputs.item_path(holder, kept.key), name=name)
            arguments[name] = cx.inputs.load(kept.read(), path)
        elif name not in arguments:
            default = () if parameter.kind is parameter.VAR_POSITIONAL else parameter.default
            if is_static(default):
                default = cx.inputs.library_value(default, cx.inputs.root(default, name))
            arguments[name] = default
    return apply_by_name(cx, request, arguments)


def apply_by_name(cx: Context, request: Request, arguments: dict[str, Value]) -> Value:
    tangents = tuple(arguments.pop(name) for name in request.tangent_names)
    function = request.primal
    if is_static(function):
        function = cx.inputs.load(function, cx.inputs.root(function, "function"))

    def primal(given: Mapping[str, Value]) -> Value:
        args: list[Value] = []
        kwargs: dict[str, Value] = {}
        for name, parameter in request.primal_signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                kwargs.update(records.stored(cx, given[name]))
            elif parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[name] = given[name]
            elif parameter.kind is parameter.VAR_POSITIONAL:
                args += iteration.all_items(cx, given[name])
            else:
                args.append(given[name])
        with cx.differentiating(request):
            return cx.call_primal(function, args, kwargs)

    def problem(evaluate: Evaluate, given: Mapping[str, Value] = arguments) -> Problem:
        with cx.at(evaluate is primal):
            return Problem(cx, request, given, evaluate)

    def gradient(given: Mapping[str, Value]) -> Value:
        inner = problem(primal, given)
        inner.require_scalar()
        if kind == "hessian":
            inner.require_second_derivative()
        if _has_complex(inner.traced.outputs):
            return inner.jacobian("forward")
        return inner.shaped_as_inputs(inner.product(control.REVERSE, [1.0], sparse=False)[1])

    def derivative(order: int) -> Evaluate:
        def evaluate(given: Mapping[str, Value]) -> Value:
            inner = problem(derivative(order - 1), given)
            if kind == "hessian" or request.order > 1:
                inner.require_second_derivative()
            return inner.jacobian()

        return evaluate if order else primal

    kind = request.kind
    cx.inputs.guard(cx.inputs.root(CUSTOM_RULES), Test.VERSION, CUSTOM_RULES.version)
    if request.is_plain:
        return primal(arguments)
    if request.sparse is not False:
        return request.sparse_matrices(cx, problem(gradient if kind == "hessian" else primal))
    if kind == "estimate_error":
        scalar = problem(primal)
        scalar.require_scalar()
        model = cx.inputs.load(request.model, cx.inputs.root(request.model, "model"))
        errors = error_estimates.errors_by_variable(cx, scalar.traced, model)
        total = cx.call(sum, [tuple(errors.values()), 0.0], {})
        return like_tuple(ErrorEstimate, (total, records.new_record(dict, errors)))
    if kind in ("gradient", "value_and_gradient"):
        scalar = problem(primal)
        scalar.require_scalar()
        return scalar.jacobian(with_value=kind != "gradient")
    if kind in ("jvp", "hvp"):
        pushed = problem(primal if kind == "jvp" else gradient)
        given = pushed.inputs.matching(cx, tangents if request.is_tuple else tangents[0])
        seeds = pushed.checked(given, pushed.point)
        values, slopes = pushed.product(control.FORWARD, seeds)
        return (
            (pushed.value(values), pushed.shaped_as_outputs(slopes))
            if kind == "jvp"
            else pushed.shaped_as_outputs(slopes)
        )
    if kind == "vjp":
        pullback = PullbackFunction(problem(primal))
        return pullback.value, pullback
    if kind == "hessian" and request.diagonal:
        curved = problem(gradient)
        if _has_complex(curved.traced.outputs):
            cx.refuse("the diagonal of a complex Hessian has no rule", "Take the whole Hessian.")
        curved.shapes(Plan(cx, curved.point, curved.traced.outputs), "forward")
        entries = cx.call_rule(jacobians.diagonal, curved.point, curved.seeded(control.FORWARD))
        return curved.shaped_as_inputs(entries)
    if kind == "hessian":
        return Problem(cx, request, arguments, derivative(1)).jacobian("forward")
    if request.order == 0 and request.copies_arguments:
        return _on_copies(cx, primal, arguments)
    return derivative(request.order)(arguments)
