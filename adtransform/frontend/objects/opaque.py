"""Python that is kept as written, and the dynamic sites that learn the types it returns.

Whether a derivative would have to pass through such code is found later, by activity analysis,
which then gives the error that is prepared here.
"""

from __future__ import annotations

import copy
import decimal
import fractions
import operator
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.errors import DifferentiationError
from adtransform.frontend.core import diagnostics, records, regions
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.interruptions import Unreachable, Unsupported
from adtransform.frontend.core.kinds import class_member
from adtransform.frontend.core.reach import check_visible, translate_origins
from adtransform.frontend.core.records import may_vary
from adtransform.frontend.core.values import (
    Choice,
    FixedList,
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
    like_tuple,
)
from adtransform.frontend.objects import (
    constant_evaluation,
)
from adtransform.frontend.objects.reify import Reifier
from adtransform.ir import types as ir_types
from adtransform.ir.nodes import Block, Var, defined_by, is_array
from adtransform.ir.types import PY_BOOL, PY_INT, Array, Opaque, Scalar, Type
from adtransform.origins import package
from adtransform.primitives import base, effects, verbatim
from adtransform.primitives.effects import Behaviour
from adtransform.runtime import sites

MOST_KINDS = 16
_DIGITS = (str, bytes, decimal.Decimal, fractions.Fraction)
_OPS = {
    Behaviour.PURE: verbatim.extract,
    Behaviour.REPORTS: verbatim.perform,
    Behaviour.DRAWS: verbatim.perform,
    Behaviour.STORES: verbatim.publish,
    Behaviour.READS: verbatim.observe,
    Behaviour.UNKNOWN: verbatim.invoke,
}
only_reports = effects.only_reports


def _is_method_of(function: Any, receiver: Value) -> bool:
    name = getattr(function, "__name__", "")
    owner = (
        np.ndarray
        if is_numeric(receiver) and hasattr(class_of(receiver), name)
        else class_of(receiver)
    )
    return bool(name) and not name.startswith("__") and class_member(owner, name) is function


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
    behaviour = _behaviour(cx, callee, args, kwargs)
    if behaviour is not Behaviour.UNKNOWN and any(
        map(is_unknown, _inspected(behaviour, args, kwargs))
    ):
        return with_observed(cx, args, kwargs, lambda a, k: call(cx, callee, a, k, refusal, typed))
    if behaviour is Behaviour.PURE and any(_may_act(cx, value) for value in values):
        behaviour = Behaviour.UNKNOWN
    is_pure = behaviour is Behaviour.PURE
    # The arguments of a user's exception need not be what its constructor took.
    is_constant = is_pure and not (_is_exception(real) and package(real) != "builtins")
    if is_constant and (known := constant_evaluation.evaluated(cx, real, args, kwargs)) is not None:
        return known[0]

    reifier = Reifier(cx)
    receiver = cx.facts.sites.get(args[0]) if args and isinstance(args[0], Var) else None
    refusal = (
        refusal
        or cx.hints.exposures.get(receiver)
        or diagnostics.refusal(cx, callee, args, behaviour)
    )
    if args and _is_method_of(real, args[0]):
        spelt = f"{reifier.text(args[0])}.{real.__name__}", reifier.arguments(args[1:], kwargs)
    else:
        spelt = reifier.text(callee), reifier.arguments(args, kwargs)
    if behaviour in (Behaviour.UNKNOWN, Behaviour.STORES):
        _expose(cx, reifier, args[0] if behaviour is Behaviour.STORES else None, refusal)
    if behaviour in (Behaviour.UNKNOWN, Behaviour.REPORTS):
        check_visible(cx, reifier.operands if behaviour is Behaviour.UNKNOWN else [])
    route = {}
    if behaviour in (Behaviour.STORES, Behaviour.REPORTS):
        holder = args[0] if behaviour is Behaviour.STORES else kwargs.get("file")
        positions = (k for k, operand in enumerate(reifier.operands) if operand is holder)
        route["holder"] = next(positions, None) if isinstance(holder, Var) else None

    is_typed = typed and (base.is_typed_by_sample(real) or effects.is_typed(real, behaviour))
    example, shares = (
        constant_evaluation.on_samples(cx, real, args, kwargs) if is_typed else (None, True)
    )
    if behaviour in (Behaviour.REPORTS, Behaviour.STORES):
        kinds: list[Type] = []
    elif example is not None:
        kinds = base.result_types(example)
    else:
        kinds = [Opaque(real if _makes_instance(real, behaviour) else None)]
    op = _OPS[behaviour] if shares or not is_pure else verbatim.compute
    has_objects = any(isinstance(kind, Opaque) for kind in kinds) or any(map(is_opaque, values))
    results = (verbatim.observe if is_pure and has_objects and cx.hints.volatile else op).emit(
        cx.out,
        ("{}({})".format(*spelt), reifier.operands),
        kinds,
        checked=is_pure and not _is_exception(real),
        call=spelt,
        refusal=refusal,
        reads_nothing=effects.only_handles_a_file(real, class_of(args[0]) if args else object),
        **route,
    )
    for result in results:
        cx.facts.sites[result] = cx.site(real if isinstance(real, type) else None)
        result.varied = may_vary(values) and ir_types.is_inexact(result.type)
    if isinstance(example, tuple):
        return like_tuple(type(example), results)
    if results and cx.hints.eager:
        return observed(cx, results[0])
    return results[0] if results else None


def _behaviour(
    cx: Context, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Behaviour:
    real = callee.real if isinstance(callee, Function) else callee
    if is_opaque(real) and _is_steady(cx, real):
        real, args = class_member(class_of(real), "__call__"), [real, *args]
    if isinstance(real, Var | Symbolic):
        return Behaviour.UNKNOWN

    def kind(value: Value) -> type:
        return types.NoneType if value is False else class_of(value)

    return effects.behaviour(real, [*map(kind, args)], {k: kind(v) for k, v in kwargs.items()})


def _inspected(
    behaviour: Behaviour, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Sequence[Value]:
    """The arguments whose classes could show that a call behaves otherwise."""
    if behaviour is Behaviour.REPORTS:
        return [kwargs.get("file")]
    return [*args, *kwargs.values()] if behaviour is Behaviour.PURE else ()


def with_observed(
    cx: Context,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    use: Callable[[Sequence[Value], Mapping[str, Value]], Value],
) -> Value:
    """`use(args, kwargs)`, with code for each kind that an unknown argument turns out to be."""

    def chosen(*values: Value) -> Value:
        return use(values[: len(args)], dict(zip(kwargs, values[len(args) :])))

    return regions.dispatch_all(cx, [observed(cx, v) for v in (*args, *kwargs.values())], chosen)


def _makes_instance(function: Any, behaviour: Behaviour) -> bool:
    """Whether calling it surely returns an instance of exactly that class."""
    if not isinstance(function, type) or behaviour is Behaviour.PURE:
        return _is_exception(function)
    chooses = (function.__new__, type(function).__call__)
    return not any(isinstance(method, types.FunctionType) for method in chooses)


def _is_exception(function: Any) -> bool:
    return isinstance(function, type) and issubclass(function, BaseException)


def _may_act(cx: Context, value: Value) -> bool:
    """Whether handing `value` to a pure function could run code with effects, or use it up."""
    if isinstance(value, tuple | FixedList | Choice):
        parts = records.held_by(cx.read(value.cell) if isinstance(value, FixedList) else value)
        return any(_may_act(cx, part) for part in parts)
    if is_opaque(value):
        return not effects.is_inert(class_of(value))
    if isinstance(value, Record) and not value.is_dict and not value.stands_for:
        return not effects.is_inert(value.cls)
    is_function = (callable(value) and not isinstance(value, type)) or issubclass(
        class_of(value), types.FunctionType | types.MethodType
    )
    return is_function and _behaviour(cx, value, [], {}) is not Behaviour.PURE


def _expose(cx: Context, reifier: Reifier, only: Value, refusal: DifferentiationError) -> None:
    """Unknown code may change the containers that it is given, so they must be real ones."""
    if not cx.hints.volatile and any(map(_is_taken_as_constant, reifier.operands)):
        cx.hints.volatile = True
        raise Restart
    if only is None and any(isinstance(operand, frozenset) for operand in reifier.operands):
        records.give_up_on(cx, set)
    for container in reifier.containers if only is None else ():
        if isinstance(container, Record) and container.path and not container.is_dict:
            cx.inputs.exposed.add(container)
        elif isinstance(container, Record) and hasattr(container.cls, "made_by"):
            if not hasattr(container.cls, "is_immutable"):  # a change would be made to a copy
                raise Unsupported(refusal)
        else:
            site = container.sites[0] if isinstance(container, GrowingList) else container.site
            if site is not None:
                cx.hints.exposures.setdefault(site, refusal)
            records.give_up_on(cx, site)


def _is_taken_as_constant(value: Value) -> bool:
    """Whether it is an object that could be changed, but that pure calls make or read."""
    if not is_opaque(value) or effects.is_immutable(class_of(value)):
        return False
    assumed = defined_by(value, verbatim.assume)
    origin = assumed.args[0] if assumed else value
    return effects.is_inert(class_of(value)) or defined_by(origin, verbatim.extract) is not None


def _is_steady(cx: Context, value: Value) -> bool:
    """Whether looking at it gives the same answer whenever that is done."""
    if not is_opaque(value) or effects.is_immutable(class_of(value)):
        return True
    return effects.is_inert(class_of(value)) and not cx.hints.volatile


def real_object(cx: Context, value: Value, site: Site, cls: type | None = None) -> Var:
    """A real container that ordinary Python handles, converted to `cls` if that is given."""
    reifier, cls = Reifier(cx), cls or class_of(value)
    function = copy.copy if cls is class_of(value) else cls
    call = reifier.text(function), reifier.text(value)
    refusal = cx.hints.exposures.get(site) or cx.error(
        "this container holds a differentiated value, but has to be an ordinary Python object",
        diagnostics.NO_RULE_ADVICE,
    )
    # As an effect, it is made once even if the code runs again, as are the changes to it.
    spelling = "{}({})".format(*call), reifier.operands
    (made,) = verbatim.observe.emit(
        cx.out, spelling, [Opaque(cls)], call=call, refusal=refusal, is_harmless=True
    )
    cx.facts.sites[made] = site
    return made


def store_item(cx: Context, container: Var, key: Value, value: Value) -> None:
    if may_vary(value):
        translate_origins(cx, container)
    call(cx, operator.setitem, [container, key, value], {})


def typed_call(
    cx: Context,
    op: verbatim.Verbatim,
    function: Any,
    args: Sequence[Value],
    type_: Type,
    **attrs: Any,
) -> Var:
    reifier = Reifier(cx)
    if isinstance(function, types.MethodDescriptorType):
        call = f"{reifier.text(args[0])}.{function.__name__}", reifier.arguments(args[1:], {})
    else:
        call = reifier.text(function), reifier.arguments(args, {})
    reason = f"the derivative cannot pass through {diagnostics.describe(function)}"
    attrs.setdefault("refusal", cx.error(reason, diagnostics.NO_RULE_ADVICE))
    spelling = "{}({})".format(*call), reifier.operands
    (result,) = op.emit(cx.out, spelling, [type_], call=call, **attrs)
    cx.facts.sites[result] = cx.site(function)
    return result


def text(cx: Context, function: Any, *args: Value) -> Var:
    op = verbatim.compute if all(_is_steady(cx, arg) for arg in args) else verbatim.perform
    return typed_call(cx, op, function, args, Opaque(str), formats=True)


def character(cx: Context, string: Value, index: Value) -> Var:
    args = [string, index]
    return typed_call(cx, verbatim.compute, operator.getitem, args, Opaque(str), checked=True)


def is_formatted(value: Value) -> bool:
    """Whether it is text that the program puts together, which unrolling may make a constant."""
    return isinstance(value, Var) and bool(
        value.definition and value.definition.attrs.get("formats")
    )


def convert(cx: Context, function: Any, *args: Value) -> Var:
    """len, bool, float and the like: the type of the result is known whatever the object."""
    result = {len: PY_INT, int: PY_INT, float: ir_types.PY_FLOAT}.get(function, PY_BOOL)
    if all(_is_steady(cx, arg) for arg in args):
        attrs: dict[str, Any] = {"checked": function in (int, float)}
        attrs |= _decoding(cx) if function is int else {}
        return typed_call(cx, verbatim.compute, function, args, result, **attrs)
    op = verbatim.observe if function is float else verbatim.perform
    return typed_call(cx, op, function, args, result)


def _decoding(cx: Context) -> dict[str, Any]:
    """An integer that is read from text may hold all the digits of a float."""
    refusal = cx.error(
        "this reads a differentiated value back from its digits, and its derivative would be lost",
        "Keep the value as a float, or convert stop_gradient(value).",
    )
    return {"is_strict": True, "refusal": refusal}


def attribute(cx: Context, value: Value, name: str, type_: Type | None = None) -> Var:
    is_steady = _is_steady(cx, value)
    op = verbatim.extract if is_steady else verbatim.observe
    made = typed_call(cx, op, getattr, [value, name], type_ or Opaque())
    if is_steady and made.definition:
        made.definition.attrs = {**made.definition.attrs, "template": f"{{1}}.{name}"}
    return made


def operate(cx: Context, function: Callable[..., Any], a: Value, b: Value) -> Value:
    """A binary operator with an operand that is not a number, an array or a known container."""
    for position, (this, other) in enumerate(((a, b), (b, a))):
        if is_opaque(this) and is_numeric(other):
            cls, name = class_of(this), function.__name__.strip("_")
            if rule := base.lookup_method(cls, f"__{'r' * position}{name}__"):
                return cx.call_rule(rule, this, other)
            if issubclass(cls, list | tuple) and is_array(other):
                this = cx.as_array(this)
                return cx.binary(function, *((other, this) if position else (this, other)))
    if class_of(a) is str and function in (operator.add, operator.mod, operator.mul):
        return text(cx, function, a, b)
    if class_of(a) is class_of(b) is str and function in (operator.eq, operator.ne):
        return convert(cx, function, a, b)
    return call(cx, function, [a, b], {})


def item_of(cx: Context, items: Var, position: Value) -> Value:
    """An item of a real list or tuple that nothing else can reach."""
    return observed(
        cx, typed_call(cx, verbatim.extract, operator.getitem, [items, position], Opaque())
    )


def tuple_of(cx: Context, iterable: Var) -> Value:
    """Its items. A dynamic site learns how many there are."""
    items = observed(cx, typed_call(cx, verbatim.observe, tuple, [iterable], Opaque()))

    def checked(option: Value) -> Value:
        if is_opaque(option):
            cx.refuse("there are too many items here to pass as arguments")
        return option

    return regions.dispatch(cx, items, checked)


def listed(cx: Context, iterable: Var) -> Indexed:
    site = cx.site(listed)
    if cx.hints.fixed.get(site):
        return cx.indexed(tuple_of(cx, iterable))
    items = typed_call(cx, verbatim.observe, tuple, [iterable], Opaque(tuple))
    cx.facts.lists[items] = (site,)
    length = typed_call(cx, verbatim.compute, len, [items], PY_INT)
    return Indexed(length, lambda position: item_of(cx, items, position))


def is_unknown(value: Value) -> bool:
    return isinstance(value, Var) and value.type == Opaque()


def observed(cx: Context, value: Value) -> Value:
    """`value` with a known type. An unknown one passes a dynamic site.

    The site has code for each kind of value that it has met. Meeting a new kind stops the run,
    and the driver compiles that kind in and runs again.
    """
    if not is_unknown(value):
        return value
    if (known := cx.out.recall(("observed", value))) is not None:
        return known[0]
    key = cx.facts.sites.get(value) or cx.site(observed)
    examples = cx.hints.examples[key]
    if len(examples) > MOST_KINDS:
        cx.refuse(f"this value has had more than {MOST_KINDS} different types")
    origin, mark = value.definition, len(cx.out.current.statements)
    (tag,) = verbatim.classify.emit(
        cx.out,
        ("{0}({1})", [sites.Site(key, examples), value]),
        [PY_INT],
        refusal=origin.attrs.get("refusal") if origin else None,
        unseen=not examples,
    )
    if not examples:
        cx.has_unseen_site = True
        raise Unreachable
    choice = Choice(tag, tuple(_Example(example) for example in examples))
    result = regions.dispatch(cx, choice, lambda option: _assumed(cx, value, "{0}", option.value))
    block = cx.out.current.statements
    is_late = not any(statement is origin for statement in reversed(block[:mark]))
    for look in Block(statements=block[mark:]).walk():
        if look.op is verbatim.assume:
            look.attrs = {**look.attrs, "is_late": is_late or bool(origin and origin.blocks)}
    cx.out.remember(("observed", value), (result,))
    return result


def known_text(cx: Context, text: Value, step: object) -> Value:
    """A string that is only known at run time, as each constant that it has turned out to be."""
    if not is_opaque(text):
        return text
    with cx.at(step):
        word = typed_call(cx, verbatim.compute, sites.Word, [text], Opaque())
    return regions.dispatch(cx, observed(cx, word), str)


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
    if kind == "slice":
        names = ("start", "stop", "step")
        return slice(*(_assumed(cx, source, f"{template}.{n}", getattr(example, n)) for n in names))
    if kind == "method":
        function = _assumed(cx, source, f"{template}.__func__", example.__func__)
        return Method(function, _assumed(cx, source, f"{template}.__self__", example.__self__))
    if kind == "closure":
        captured = {
            name: _assumed(
                cx, source, f"{template}.__closure__[{k}].cell_contents", cell.cell_contents
            )
            for k, (name, cell) in enumerate(
                zip(example.__code__.co_freevars, example.__closure__ or ())
            )
        }
        defaults = _assumed(cx, source, f"{template}.__defaults__", example.__defaults__) or ()
        (whole,) = verbatim.assume.emit(
            cx.out, (template, [source]), [Opaque(types.FunctionType)], refusal=None
        )
        return Function(example, captured=captured, defaults=defaults, whole=whole)
    type_ = ir_types.refreshed(ir_types.type_of_value(example))
    is_integer = isinstance(type_, Scalar | Array) and type_.dtype.kind in "iu"
    is_decoded = is_integer and any(class_of(v) in _DIGITS for v in cx.provenance([source]))
    attrs = _decoding(cx) if is_decoded else {"refusal": None}
    (typed,) = verbatim.assume.emit(cx.out, (template, [source]), [type_], **attrs)
    typed.hint = source.name or source.hint
    cx.facts.sites[typed] = cx.facts.sites.get(source), template
    return typed
