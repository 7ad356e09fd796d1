"""Python that is kept as written, and the dynamic sites that learn the types it returns.

Whether a derivative would have to pass through such code is found later, by activity analysis,
which then gives the error that is prepared here.
"""

from __future__ import annotations

import inspect
import operator
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.errors import DifferentiationError
from adtransform.frontend import (
    arrays,
    calls,
    operators,
    records,
    regions,
    trials,
)
from adtransform.frontend.context import Context, Unreachable
from adtransform.frontend.spelling import Speller
from adtransform.frontend.values import (
    Choice,
    Function,
    GrowingList,
    Indexed,
    Method,
    Record,
    Site,
    Symbolic,
    Value,
    class_of,
    is_numeric,
    is_opaque,
    is_static,
    like_tuple,
)
from adtransform.ir import types as ir_types
from adtransform.ir.nodes import Var, is_array
from adtransform.ir.types import PY_BOOL, PY_INT, Opaque, Type
from adtransform.origins import package
from adtransform.primitives import base, effects, verbatim
from adtransform.primitives.effects import Behaviour
from adtransform.runtime import sites

MOST_KINDS = 16
NO_RULE_ADVICE = (
    "Give it a rule with custom_jvp, or wrap the argument in stop_gradient to hold it constant."
)
only_reports = effects.only_reports


def _describe(callee: Value) -> str:
    real = callee.real if isinstance(callee, Function) else callee
    if isinstance(real, Var):
        return f"this {class_of(real).__name__} object"
    name = getattr(real, "__qualname__", None) or getattr(real, "__name__", repr(real))
    module = getattr(real, "__module__", None) or (
        "scipy.special" if isinstance(real, np.ufunc) else ""
    )
    public = [part for part in module.split(".") if part not in ("builtins", "__main__")]
    while public and public[-1].startswith("_"):
        public.pop()
    return ".".join(filter(None, [*public, name]))


def _refusal(cx: Context, callee: Value, behaviour: Behaviour) -> DifferentiationError:
    if behaviour is Behaviour.STORES:
        return cx.error(
            "a differentiated value is stored outside the function, where its derivative is lost",
            "Return it instead, or store stop_gradient(value).",
        )
    return cx.error(
        f"no derivative is known for {_describe(callee)}",
        "An argument depends on what is being differentiated, "
        f"and it has no Python source to differentiate.\n{NO_RULE_ADVICE}",
    )


def _is_method_of(function: Any, receiver: Value) -> bool:
    name = getattr(function, "__name__", "")
    owner = (
        np.ndarray
        if is_numeric(receiver) and hasattr(class_of(receiver), name)
        else class_of(receiver)
    )
    return (
        bool(name)
        and not name.startswith("__")
        and inspect.getattr_static(owner, name, None) is function
    )


def call(
    cx: Context,
    callee: Value,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    refusal: DifferentiationError | None = None,
    typed: bool = True,
) -> Value:
    real: Any = callee.real if isinstance(callee, Function) else callee
    values = (*args, *kwargs.values())
    behaviour = effects.behaviour(real, [class_of(value) for value in args], list(kwargs))
    if behaviour is Behaviour.PURE and any(_may_act(value) for value in values):
        behaviour = Behaviour.UNKNOWN
    is_typed = typed and (base.is_typed_by_sample(real) or effects.is_typed(real, behaviour))
    if (
        behaviour is Behaviour.PURE
        and (known := trials.evaluated(cx, real, args, kwargs)) is not None
    ):
        return known[0]

    speller = Speller(cx)
    if args and _is_method_of(real, args[0]):
        function, arguments = (
            f"{speller.text(args[0])}.{real.__name__}",
            speller.arguments(args[1:], kwargs),
        )
    else:
        function, arguments = speller.text(callee), speller.arguments(args, kwargs)
    if behaviour in (Behaviour.UNKNOWN, Behaviour.STORES):
        _expose(cx, speller, args[0] if behaviour is Behaviour.STORES else None)

    example, shares = trials.on_samples(cx, real, args, kwargs) if is_typed else (None, True)
    if (
        isinstance(real, type) and example is None and behaviour is not Behaviour.PURE
    ) or _is_exception(real):
        kinds: list[Type] = [Opaque(real)]
    else:
        kinds = [Opaque()] if example is None else base.result_types(example)
    op = {
        Behaviour.PURE: verbatim.extract if shares else verbatim.compute,
        Behaviour.REPORTS: verbatim.perform,
        Behaviour.DRAWS: verbatim.perform,
        Behaviour.STORES: verbatim.publish,
        Behaviour.UNKNOWN: verbatim.invoke,
    }[behaviour]
    is_silent = behaviour in (Behaviour.REPORTS, Behaviour.STORES)
    results = op.emit(
        cx.out,
        (f"{function}({arguments})", speller.operands),
        [] if is_silent else kinds,
        checked=behaviour is Behaviour.PURE and not _is_exception(real),
        call=(function, arguments),
        refusal=refusal or _refusal(cx, callee, behaviour),
    )
    for result in results:
        cx.sites[result] = cx.site(real if is_static(real) and isinstance(real, type) else None)
        result.varied = calls.may_vary(values) and ir_types.is_inexact(result.type)
    if isinstance(example, tuple):
        return like_tuple(type(example), results)
    return None if is_silent else results[0]


def _is_exception(function: Any) -> bool:
    return isinstance(function, type) and issubclass(function, BaseException)


def _may_act(value: Value) -> bool:
    """Whether handing `value` to a pure function could run code with effects, or use it up."""
    if isinstance(value, tuple):
        return any(map(_may_act, value))
    if is_opaque(value):
        return not effects.is_inert(class_of(value))
    if isinstance(value, Record) and value.path and not value.is_dict:
        return not effects.is_inert(value.cls)
    is_function = (callable(value) and not isinstance(value, type)) or issubclass(
        class_of(value), types.FunctionType | types.MethodType
    )
    return is_function and effects.behaviour(value, [], []) is not Behaviour.PURE


def _expose(cx: Context, speller: Speller, only: Value) -> None:
    """Unknown code may change the containers that it is given, so they must be real ones."""
    for container in speller.containers if only is None else ():
        if isinstance(container, Record) and container.path and not container.is_dict:
            cx.inputs.exposed.add(container)
        else:
            records.give_up_on(
                cx, container.sites[0] if isinstance(container, GrowingList) else container.site
            )


def real_object(cx: Context, value: Value, site: Site, cls: type | None = None) -> Var:
    """A real container that ordinary Python handles, converted to `cls` if that is given."""
    speller = Speller(cx)
    text = speller.text(value)
    spelling = f"{cls.__name__}({text})" if cls else text, speller.operands
    refusal = cx.error(
        "this container holds a differentiated value, but has to be an ordinary Python object",
        NO_RULE_ADVICE,
    )
    (made,) = verbatim.extract.emit(
        cx.out, spelling, [Opaque(cls or class_of(value))], refusal=refusal
    )
    cx.sites[made] = site
    return made


def _typed(
    cx: Context, op: verbatim.Verbatim, function: Any, args: Sequence[Value], type_: Type
) -> Var:
    speller = Speller(cx)
    if function is str.format:
        call = f"{speller.text(args[0])}.format", speller.arguments(args[1:], {})
    else:
        call = speller.text(function), speller.arguments(args, {})
    refusal = cx.error(f"the derivative cannot pass through {_describe(function)}", NO_RULE_ADVICE)
    spelling = "{}({})".format(*call), speller.operands
    (result,) = op.emit(cx.out, spelling, [type_], call=call, refusal=refusal)
    cx.sites[result] = cx.site(function)
    return result


def text(cx: Context, function: Any, *args: Value) -> Var:
    return _typed(cx, verbatim.compute, function, args, Opaque(str))


def convert(cx: Context, function: Any, *args: Value) -> Var:
    """len, bool, float and the like: the type of the result is known whatever the object."""
    result = {len: PY_INT, int: PY_INT, float: ir_types.PY_FLOAT}.get(function, PY_BOOL)
    is_steady = all(not is_opaque(arg) or effects.is_inert(class_of(arg)) for arg in args)
    return _typed(cx, verbatim.compute if is_steady else verbatim.perform, function, args, result)


def attribute(cx: Context, value: Value, name: str) -> Var:
    is_steady = not is_opaque(value) or effects.is_inert(class_of(value))
    made = _typed(
        cx, verbatim.extract if is_steady else verbatim.observe, getattr, [value, name], Opaque()
    )
    if is_steady and made.definition:
        made.definition.attrs = {**made.definition.attrs, "template": f"{{1}}.{name}"}
    return made


def operate(cx: Context, function: Callable[..., Any], a: Value, b: Value) -> Value:
    """A binary operator with an operand that is not a number, an array or a known container."""
    for position, (this, other) in enumerate(((a, b), (b, a))):
        if is_opaque(this) and is_numeric(other):
            cls, name = class_of(this), function.__name__.strip("_")
            if rule := base.lookup_method(cls, f"__{'r' * position}{name}__"):
                return calls.call_rule(cx, rule, this, other)
            if issubclass(cls, list | tuple) and is_array(other):
                this = arrays.as_array(cx, this)
                return operators.binary(
                    cx, function, *((other, this) if position else (this, other))
                )
    if class_of(a) is str and function in (operator.add, operator.mod, operator.mul):
        return text(cx, function, a, b)
    return call(cx, function, [a, b], {})


def listed(cx: Context, iterable: Var) -> Indexed:
    cls = class_of(iterable)
    if (
        not hasattr(cls, "__len__")
        and package(cls) == "itertools"
        and cls.__name__ in ("count", "cycle", "repeat")
    ):
        cx.refuse(f"an endless itertools.{cls.__name__} cannot be read here")
    items = _typed(cx, verbatim.observe, list, [iterable], Opaque(list))

    def item(k: Value) -> Value:
        found = _typed(cx, verbatim.extract, operator.getitem, [items, k], Opaque())
        return observed(cx, found)

    return Indexed(_typed(cx, verbatim.compute, len, [items], PY_INT), item)


def observed(cx: Context, value: Value) -> Value:
    """`value` with a known type. An unknown one passes a dynamic site.

    The site has code for each kind of value that it has met. Meeting a new kind stops the run,
    and the driver compiles that kind in and runs again.
    """
    if not (isinstance(value, Var) and value.type == Opaque()):
        return value
    if (known := cx.out.recall(("observed", value))) is not None:
        return known[0]
    key = cx.sites.get(value) or cx.site(observed)
    examples = cx.lessons.examples[key]
    if len(examples) > MOST_KINDS:
        cx.refuse(f"this value has had more than {MOST_KINDS} different types")
    origin = value.definition
    (tag,) = verbatim.classify.emit(
        cx.out,
        ("{0}({1})", [sites.Site(key, examples), value]),
        [PY_INT],
        refusal=origin.attrs.get("refusal") if origin else None,
        unseen=not examples,
    )
    if not examples:
        raise Unreachable
    choice = Choice(tag, tuple(_Example(example) for example in examples))
    result = regions.dispatch(cx, choice, lambda option: _assumed(cx, value, "{0}", option.value))
    cx.out.remember(("observed", value), (result,))
    return result


class _Example(Symbolic):
    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value = value


def _assumed(cx: Context, source: Var, template: str, example: Any) -> Value:
    kind = sites.kind_of(example)[0]
    if kind == "constant":
        return example
    if kind == "tuple":
        items = (_assumed(cx, source, f"{template}[{k}]", item) for k, item in enumerate(example))
        return like_tuple(type(example), items)
    if kind == "method":
        function = _assumed(cx, source, f"{template}.__func__", example.__func__)
        return Method(function, _assumed(cx, source, f"{template}.__self__", example.__self__))
    if kind == "closure":
        captured = {
            name: _assumed(
                cx, source, f"{template}.__closure__[{k}].cell_contents", cell.cell_contents
            )
            for k, (name, cell) in enumerate(zip(example.__code__.co_freevars, example.__closure__))
        }
        return Function(example, captured=captured)
    type_ = ir_types.refreshed(ir_types.type_of_value(example))
    (typed,) = verbatim.assume.emit(cx.out, (template, [source]), [type_], refusal=None)
    typed.hint = source.name or source.hint
    cx.sites[typed] = cx.sites.get(source), template
    return typed
