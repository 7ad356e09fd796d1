"""The globals and captured variables of a compiled function, as they were when it was compiled.

Numba puts their values into the machine code. A copy of the function that holds those values is
what gets translated, so later changes reach the derivative no more than they reach the function.
"""

from __future__ import annotations

import dis
import hashlib
import re
import types
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numba.core import ir
from numba.core.dispatcher import Dispatcher
from numba.core.errors import NumbaError

from adtransform.frontend.core.values import like_tuple
from adtransform.origins import is_library, package
from adtransform.runtime.callers import without_warnings

_LARGEST_COPIED = 10**6  # bytes. Numba keeps only the address of a larger array.
_MODULE_DETAILS = ("__name__", "__builtins__", "__file__", "__loader__", "__spec__")
_FROZEN: weakref.WeakKeyDictionary[Any, types.FunctionType] = weakref.WeakKeyDictionary()
_NAME = r'"[^"]*"|[-\w.$]+'
_NAMES = re.compile(
    # An array's bytes may look like names, and so are matched first.
    rf'(?P<bytes>\bc"[^"]*")|@(?P<outer>{_NAME})|%(?P<own>{_NAME})|^(?P<label>{_NAME}):|[!#]\d+|;.*',
    re.MULTILINE,
)
_DATA = re.compile(r"const\.array|dynamic")


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _codes(inner)


def outer_values(function: types.FunctionType) -> dict[str, Any]:
    """What its globals and captured variables hold now."""
    steps = (step for code in _codes(function.__code__) for step in dis.get_instructions(code))
    names = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    values = {name: function.__globals__[name] for name in sorted(names & {*function.__globals__})}
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    return values | {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


def changeable(function: types.FunctionType) -> list[str]:
    """The outer names that hold something other than a library's module or function."""

    def is_steady(value: Any) -> bool:
        is_helper = package(type(value)) == "numba" and hasattr(value, "__wrapped__")
        is_code = callable(value) or isinstance(value, types.ModuleType)
        return is_code and not is_helper and is_library(value)

    return [name for name, value in outer_values(function).items() if not is_steady(value)]


def _copied(value: Any, names: set[str], modules: dict[int, Any]) -> Any:
    if isinstance(value, np.ndarray):
        is_copied = value.flags.forc and value.nbytes <= _LARGEST_COPIED
        return value.copy("K") if is_copied else value
    if isinstance(value, tuple):
        return like_tuple(type(value), [_copied(item, names, modules) for item in value])
    if not isinstance(value, types.ModuleType) or is_library(value):
        return value
    if id(value) not in modules:
        module = modules[id(value)] = types.ModuleType(value.__name__)
        for name in {*names, *_MODULE_DETAILS} & {*vars(value)}:
            setattr(module, name, _copied(vars(value)[name], names, modules))
    return modules[id(value)]


def _holding(function: types.FunctionType, values: dict[str, Any]) -> types.FunctionType:
    code, home = function.__code__, function.__globals__
    names = {name for each in _codes(code) for name in each.co_names}
    values = {name: _copied(value, names, {}) for name, value in values.items()}
    cells = tuple(types.CellType(values.pop(name, None)) for name in code.co_freevars)
    values |= {name: home[name] for name in _MODULE_DETAILS if name in home}
    copy = types.FunctionType(code, values, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy


def is_from_cache(overload: Any) -> bool:
    return not hasattr(overload.type_annotation, "blocks")


def _recorded(function: types.FunctionType, overload: Any) -> dict[str, Any]:
    """The objects that the outer names held, as far as Numba still has them."""
    code = function.__code__
    lines = {line for each in _codes(code) for *_, line in each.co_lines()}
    blocks = () if is_from_cache(overload) else overload.type_annotation.blocks.values()
    return {
        read.name: read.value
        for block in blocks
        for read in (statement.value for statement in block.find_insts(ir.Assign))
        if isinstance(read, ir.Global | ir.FreeVar)
        and read.loc.filename == code.co_filename
        and read.loc.line in lines
        and (read.name in code.co_freevars or read.name in function.__globals__)
    }


def _has_contents(value: Any) -> bool:
    """Whether what Numba took from it can change while it stays the same object."""
    if isinstance(value, tuple):
        return any(map(_has_contents, value))
    is_inlined = getattr(value, "targetoptions", {}).get("inline", "never") != "never"
    return is_inlined or isinstance(value, np.ndarray | np.void | types.ModuleType)


def _machine_code(overload: Any) -> set[str]:
    """Digests of its functions, less the names, which differ from one compilation to the next."""
    module = overload.library._get_module_for_linking()
    functions = {f.name: f for f in module.functions if not f.is_declaration}
    data = {g.name: g for g in module.global_variables if _DATA.search(g.name)}
    digests: dict[str, str] = {
        f.name: f.name for f in module.functions if f.is_declaration and f.name[0] != "_"
    }

    def digest(name: str) -> str:
        part = functions.get(name) or data.get(name)
        if name not in digests and part is not None:
            digests[name] = ""  # where it mentions itself
            numbers: dict[str, int] = {}

            def renamed(match: re.Match[str]) -> str:
                if match["outer"]:
                    return digest(match["outer"].strip('"'))
                own = match["own"] or match["label"]
                return f"%{numbers.setdefault(own, len(numbers))}" if own else match["bytes"] or ""

            text = " ".join(_NAMES.sub(renamed, str(part)).split())
            digests[name] = hashlib.sha256(text.encode()).hexdigest()
        return digests.get(name, "")

    # The wrappers through which Python and C call it hold none of its constants.
    names = [name for name in functions if not re.match(r"_ZN7cpython|cfunc\.", name)]
    return {digest(name) for name in (overload.fndesc.mangled_name, *names)}


def _compiles_to(dispatcher: Any, function: types.FunctionType, overload: Any) -> bool:
    """Compile `function` afresh, and compare. Nothing else shows what an array held."""
    options = dict(dispatcher.targetoptions)
    # A function that does not set fastmath takes it from its first caller.
    for inherited in [{}] if "fastmath" in options else [{}, {"fastmath": True}]:
        twin = type(dispatcher)(
            function, locals=dict(dispatcher.locals), targetoptions=options | inherited
        )
        try:
            with without_warnings():
                twin.compile(overload.signature)
        except NumbaError:
            return False
        if _machine_code(next(iter(twin.overloads.values()))) == _machine_code(overload):
            return True
    return False


def _is_same(a: Any, b: Any) -> bool:
    is_plain = type(a) is type(b) and isinstance(a, int | float | complex | str | np.number)
    return a is b or (is_plain and repr(a) == repr(b))


def _calls_old_code(function: types.FunctionType, overload: Any) -> bool:
    """Whether a helper that it calls has been compiled again since."""
    helpers = [each for each in outer_values(function).values() if isinstance(each, Dispatcher)]
    names = {helper.py_func.__qualname__ for helper in helpers}
    present = [each.library for helper in helpers for each in helper.overloads.values()]
    linked = overload.library._linking_libraries
    return any(library.name in names and library not in present for library in linked)


def _agrees(dispatcher: Any, function: types.FunctionType, overload: Any) -> bool:
    recorded, values = _recorded(function, overload), outer_values(function)
    is_evident = all(
        name in recorded
        and not _has_contents(values[name])
        and _is_same(values[name], recorded[name])
        for name in changeable(function)
    )
    return is_evident or _compiles_to(dispatcher, function, overload)


def note_compiled(dispatcher: Any, overload: Any) -> None:
    """`overload` has just been compiled, from the present values."""
    function = dispatcher.py_func
    if not is_from_cache(overload):
        _FROZEN.setdefault(overload.library, _holding(function, outer_values(function)))


def frozen(compiled: Sequence[tuple[Any, Any]]) -> types.FunctionType | None:
    """The function as all these dispatchers' overloads have it; None if that cannot be told."""
    known = (_FROZEN[each.library] for _, each in compiled if each.library in _FROZEN)
    if (function := next(known, None)) is None:
        original, overload = compiled[0][0].py_func, compiled[0][1]
        function = _holding(original, outer_values(original) | _recorded(original, overload))
    for dispatcher, overload in compiled:
        if _calls_old_code(function, overload) and not _compiles_to(dispatcher, function, overload):
            return None
        if _FROZEN.get(overload.library) is not function:
            if not _agrees(dispatcher, function, overload):
                return None
            _FROZEN[overload.library] = function
    return function
