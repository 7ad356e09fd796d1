"""Lets the user's own Numba code call a derivative, and C code too.

There is no Python to fall back on there, so a call that native code cannot finish is an error.
Globals are read when the caller is compiled, as Numba reads its own.
"""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic, overload, register_jitable

from adtransform.driver import native
from adtransform.driver.dispatch import Dispatcher
from adtransform.driver.entry import Entries, size_checks
from adtransform.driver.for_numba import dispatcher_of, numba_source
from adtransform.driver.kernels import Parameter
from adtransform.driver.loading import load_source
from adtransform.driver.program import Program
from adtransform.driver.runner import require_jit
from adtransform.errors import NotNativeError
from adtransform.frontend.core.hints import Hints
from adtransform.ir.nodes import is_array
from adtransform.ir.types import Opaque, Scalar

_NO_OBJECTS: list[Any] = []  # what native code is given when it calls Python with numbers alone
_FAILED = (
    "the function raises an exception here, or needs Python's integers; "
    "call its derivative from Python to see"
)


Freshness = list[Callable[[], bool]]  # tests of whether the globals that were read are unchanged


class _Renewing(CPUDispatcher):  # type: ignore[misc]
    """Numba would give every caller the code that it made for the first, with its globals."""

    def __init__(self, derivative: Dispatcher) -> None:
        self.derivative, self.freshness = derivative, Freshness()
        self.versions = [_version(derivative, self.freshness)]  # callers need theirs kept alive
        options = self.versions[0].targetoptions
        super().__init__(self.versions[0].py_func, targetoptions=dict(options))

    def get_call_template(self, args: Any, kws: Any) -> Any:
        if not all(is_fresh() for is_fresh in self.freshness):
            self.freshness = Freshness()
            self.versions.append(_version(self.derivative, self.freshness))
        return self.versions[-1].get_call_template(args, kws)

    def get_overload(self, signature: Any) -> Any:
        return self.versions[-1].get_overload(signature)


def jitted(derivative: Dispatcher) -> Any:
    """A Numba dispatcher with the derivative's parameters."""
    return _Renewing(derivative)


def _version(derivative: Dispatcher, freshness: Freshness) -> Any:
    parameters = derivative.signature.parameters.values()
    names = [p.name for p in parameters if p.kind is not Parameter.VAR_KEYWORD]
    defaults = {f"_ad_{p.name}": p.default for p in parameters if p.default is not p.empty}
    declared = [
        "*" * (p.kind is Parameter.VAR_POSITIONAL)
        + p.name
        + f"=_ad_{p.name}" * (p.default is not p.empty)
        for p in parameters
        if p.name in names
    ]
    plain = ", ".join(names)
    source = (
        f"def _ad_stub({plain}): pass\n"
        f"def _ad_choose({plain}): return _ad_implement([{plain}])\n"
        f"def {derivative.name}({', '.join(declared)}): return _ad_stub({plain})\n"
    )
    namespace = {
        **defaults,
        "_ad_implement": lambda kinds: _implementation(derivative, names, kinds, freshness),
    }
    scope = load_source(source, f"{derivative.name} for Numba", namespace)
    overload(scope["_ad_stub"], jit_options={"nogil": True})(scope["_ad_choose"])
    return numba.njit(scope[derivative.name], nogil=True)


def _example(kind: Any) -> Any:
    kind = numba.types.unliteral(kind)
    if isinstance(kind, numba.types.Array):
        return np.ones((2,) * kind.ndim, str(kind.dtype))
    if isinstance(kind, numba.types.Number):
        number = np.dtype(kind.name).type(2)
        return number.item() if kind.name in ("float64", "int64", "complex128") else number
    if isinstance(kind, numba.types.BaseTuple):
        items = [_example(item) for item in kind]
        return kind.instance_class(*items) if hasattr(kind, "instance_class") else tuple(items)
    if isinstance(kind, numba.types.NoneType):
        return None
    raise NotNativeError(
        f"native code cannot give a derivative a {kind}",
        advice="Pass numbers, arrays and tuples, and fix anything else with a lambda.",
    )


def _implementation(
    derivative: Dispatcher, names: Sequence[str], kinds: Sequence[Any], freshness: Freshness
) -> Any:
    flags = [name for name, kind in zip(names, kinds) if isinstance(kind, numba.types.Boolean)]
    examples = {name: _example(kind) for name, kind in zip(names, kinds) if name not in flags}
    lines = [f"def call({', '.join(names)}):"]
    namespace: dict[str, Any] = {}
    # A derivative is compiled for each value of a flag.
    for values in itertools.product((True, False), repeat=len(flags)):
        given = examples | dict(zip(flags, values))
        arguments = [given.get(name, {}) for name in derivative.signature.parameters]
        test = " and ".join(f"{name} == {value}" for name, value in zip(flags, values)) or "True"
        body, constants = _attempts(derivative.program(arguments, Hints()), arguments, freshness)
        lines += [f"    if {test}:", *(f"        {line}" for line in body)]
        namespace |= constants
    lines.append(f"    raise ValueError({derivative.name + ': ' + _FAILED!r})")
    return load_source("\n".join(lines) + "\n", f"{derivative.name} for Numba", namespace)["call"]


def _require_independence(program: Program) -> None:
    if error := program.certain_refusal() or program.dynamic_site():
        raise error
    inputs, where = program.translation.cx.inputs, program.translation.cx.outermost
    paths = (guard.path for guard in inputs.guards)
    pinned = [p for p in paths if p.private and p.text in program.hints.pinned]
    if pinned:
        reason = f"it is compiled for one size or value of {pinned[0].name}"
    elif not program.is_repeatable:
        reason = "it has side effects, or returns a function"
    elif any(isinstance(param.type, Opaque) for param in program.kernels[-1].block.params):
        reason = "it reads a Python object"
    else:
        return
    raise NotNativeError(f"native code cannot call this derivative: {reason}", where)


def _fingerprint(hidden: dict[str, Any] | None) -> list[object] | None:
    def of(value: Any) -> object:
        is_numeric = isinstance(value, np.ndarray)
        return (
            (value.shape, hashlib.sha256(value.tobytes()).digest()) if is_numeric else repr(value)
        )

    return None if hidden is None else [*map(of, hidden.values())]


def _attempts(
    program: Program, arguments: Sequence[Any], freshness: Freshness
) -> tuple[list[str], dict[str, Any]]:
    """Lines that return the result of the first variant that has one, and what they refer to."""
    _require_independence(program)
    variants = [native.lowered(program, optimistic) for optimistic in (True, False)]
    entries = Entries(program)
    guard = entries.guard()
    hidden = guard(*arguments) or {}
    seen = _fingerprint(hidden)
    freshness.append(lambda: _fingerprint(guard(*arguments)) == seen)
    lines = [f"{name} = {entries.constant(value)}" for name, value in hidden.items()]
    for a, b in program.pairs_that_must_not_overlap():
        first, second = (
            each.path.text
            if each.path.private
            else entries.constant(eval(each.path.text, entries.namespace))
            for each in (a, b)
        )
        lines.append(f"{entries.constant(_reject_overlap)}({first}, {second})")
    for position, code in enumerate(variants):
        (kernel,), dispatcher = code.kernels, dispatcher_of(numba_source(code))
        checks, passed = ["True"], []
        for param in kernel.block.params:
            root, (template, _) = kernel.sources[param]
            text = template.replace("{0}", root).replace("np.", "_ad_np.")
            if is_array(param):
                checks += [f"{text}.flags.c_contiguous"] * code.same_layout
                text = f"_ad_np.ascontiguousarray({text})" if param.type.shape else text  # type: ignore[union-attr]
            elif isinstance(param.type, Scalar) and param.type.dtype.kind in "iu":
                checks += size_checks(text, param.type)
            passed.append(text)
        passed += [str(id(_NO_OBJECTS))] * kernel.calls_python
        out = f"_ad_out{position}"
        whole = f"{entries.constant(_present)}({out})"
        lines += [
            f"if {' and '.join(checks)}:",
            f"    {out} = {entries.constant(dispatcher)}({', '.join(passed)})",
            f"    if {out} is not None:",
            f"        return {entries.result(kernel, whole, {})}",
        ]
    return lines, entries.namespace


@intrinsic
def _present(typing: Any, value: Any) -> Any:
    """An optional value that is known not to be None, with arrays of the usual type."""
    kind = value.type if isinstance(value, numba.types.Optional) else value

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = context.cast(builder, args[0], value, kind)
        context.nrt.incref(builder, kind, found)
        return found

    return _usual(kind)(value), lower


def _usual(kind: Any) -> Any:
    if isinstance(kind, numba.types.BaseTuple):
        return numba.types.Tuple([*map(_usual, kind)])
    is_array = isinstance(kind, numba.types.Array)
    return numba.types.Array(kind.dtype, kind.ndim, "C") if is_array else kind


@register_jitable
def _extent(array: Any) -> tuple[int, int]:
    low = high = np.int64(array.ctypes.data)
    for axis in range(array.ndim):
        reach = (array.shape[axis] - 1) * array.strides[axis]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return int(low), int(high)


@register_jitable
def _reject_overlap(a: Any, b: Any) -> None:
    (a_low, a_high), (b_low, b_high) = _extent(a), _extent(b)
    if a.size and b.size and a_low <= b_high and b_low <= a_high:
        raise ValueError("two arrays may share memory, and the function writes to one of them")


def c_function(derivative: Dispatcher, examples: Sequence[Any]) -> Any:
    """See `Derivative.cfunc`."""
    require_jit()
    call, kinds = _version(derivative, []), [numba.typeof(example) for example in examples]
    declared: dict[str, Any] = {}
    passed = []
    for position, kind in enumerate(kinds):
        name = f"x{position}"
        if isinstance(kind, numba.types.Array):
            lengths = [f"{name}_{axis}" for axis in range(kind.ndim)]
            declared |= {
                name: numba.types.CPointer(kind.dtype),
                **dict.fromkeys(lengths, numba.int64),
            }
            passed.append(f"numba.carray({name}, ({''.join(n + ', ' for n in lengths)}))")
            kinds[position] = numba.types.Array(kind.dtype, kind.ndim, "C")
        elif isinstance(kind, numba.types.Integer | numba.types.Float | numba.types.Boolean):
            declared[name] = kind
            passed.append(name)
        else:
            raise TypeError(f"a C function takes real numbers and arrays, not {kind}")
    result = call.get_call_template(tuple(kinds), {}) and call.nopython_signatures[-1].return_type
    is_number = isinstance(result, numba.types.Float)
    lines = ["try:", f"    result = call({', '.join(passed)})", "except Exception:"]
    if is_number:
        lines += ["    return np.nan", "return result"]
    else:
        declared |= {"out": numba.types.CPointer(numba.float64), "room": numba.int64}
        lines += ["    return -1", "count = 0"]
        lines += [f"count = store({leaf}, out, room, count)" for leaf in _leaves("result", result)]
        lines.append("return count")
    source = "\n    ".join([f"def {derivative.name}({', '.join(declared)}):", *lines]) + "\n"
    namespace = {"numba": numba, "np": np, "call": call, "store": _store}
    function = load_source(source, f"{derivative.name} for C", namespace)[derivative.name]
    return numba.cfunc((numba.float64 if is_number else numba.int64)(*declared.values()))(function)


def _leaves(text: str, kind: Any) -> list[str]:
    """Source for each of a result's numbers and arrays, as a flat sequence."""
    if isinstance(kind, numba.types.BaseTuple):
        return [leaf for k, item in enumerate(kind) for leaf in _leaves(f"{text}[{k}]", item)]
    if isinstance(getattr(kind, "dtype", kind), numba.types.Complex):
        raise TypeError("a C function's results must be real")
    if isinstance(kind, numba.types.NoneType):
        return []
    return [f"{text}.flat" if isinstance(kind, numba.types.Array) else f"({text},)"]


@register_jitable
def _store(values: Any, out: Any, room: int, count: int) -> int:
    for value in values:
        if count < room:
            out[count] = value
        count += 1
    return count
