"""What a pickled derivative takes along, for a process that lacks the user's files.

cloudpickle sends functions as bytecode. The compiler needs their source, and the rules that were
given for them, so those travel with the derivative: each definition alone, never a whole file.
"""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from adtransform.frontend.core import source
from adtransform.frontend.transforms.requests import Request
from adtransform.origins import is_library
from adtransform.primitives.steering import CUSTOM_RULES, CustomRule

Luggage = tuple[list[tuple[Any, ...]], list[tuple[str, Any, Any]]]


def pack(roots: Iterable[Any]) -> Luggage:
    definitions: list[tuple[Any, ...]] = []
    rules = []
    for value in _reachable(roots):
        if isinstance(value, types.FunctionType) and not is_library(value):
            definitions += map(tuple, source.definitions_to_ship(value))
        rules += [(r.kind, r.target, r.function) for r in _rules_for(value) if _must_travel(r)]
    return definitions, rules


def unpack(luggage: Luggage) -> None:
    definitions, rules = luggage
    for definition in definitions:
        source.receive(definition)
    for kind, target, function in rules:
        # Importing its module, or an earlier pickle, may have brought it already.
        if not any(_is_copy(function, rule.function) for rule in _rules_for(target)):
            CUSTOM_RULES.add(kind, target, function)


def _rules_for(value: Any) -> list[CustomRule]:
    return CUSTOM_RULES.rules.get(id(value), [])


def _is_copy(a: Any, b: Any) -> bool:
    """A rule that reads no global but modules and functions, and captures nothing, is its code."""
    read = [b.__globals__.get(name) for name in _names(b.__code__) if name in b.__globals__]
    is_closed = not b.__closure__ and all(callable(x) or inspect.ismodule(x) for x in read)
    return a is b or (a.__code__ == b.__code__ and is_closed)


def _must_travel(rule: CustomRule) -> bool:
    """One that pickle cannot find by name is left to its module's import, where there is one."""
    function = rule.function
    if is_library(function):
        return False
    if by_name(function) is function or "<locals>" in function.__qualname__:
        return True
    cloudpickle = sys.modules.get("cloudpickle")
    by_value = ["__main__", *cloudpickle.list_registry_pickle_by_value()] if cloudpickle else []
    return any(f"{function.__module__}.".startswith(f"{module}.") for module in by_value)


def by_name(value: Any) -> Any:
    """What pickle would find under the name of `value`."""
    found = sys.modules.get(value.__module__)
    for part in value.__qualname__.split("."):
        found = getattr(found, part, None)
    return found


def _names(code: types.CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)


def _reachable(roots: Iterable[Any]) -> Iterator[Any]:
    pending, seen = list(roots), {}
    while pending:
        value = pending.pop()
        if id(value) not in seen and not isinstance(value, int | float | str | types.NoneType):
            seen[id(value)] = value
            yield value
            pending += [*_held_by(value), *(rule.function for rule in _rules_for(value))]


def _held_by(value: Any) -> Iterable[Any]:
    if isinstance(value, types.FunctionType):
        return _used_by(value)
    if isinstance(value, Request):
        return value.primal, value.model
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple | set | frozenset):
        return *value, type(value)
    if isinstance(value, type):
        return () if is_library(value) else (*vars(value).values(), *value.__bases__)
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, types.ModuleType):
        return ()
    inside = ("__func__", "__self__", "__wrapped__", "py_func", "fget", "fset", "func")
    wrapped = [
        inspect.getattr_static(value, name, None) and getattr(value, name) for name in inside
    ]
    is_own = not is_library(type(value)) or type(value).__module__.startswith(
        ("adtransform", "types")
    )
    slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ()) if is_own]
    return *wrapped, *slots, *([type(value), getattr(value, "__dict__", None)] if is_own else [])


def _used_by(function: types.FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # it was never set
            continue
    yield from (function.__defaults__, function.__kwdefaults__, vars(function))
    if is_library(function):
        return
    names, namespaces = _names(function.__code__), [function.__globals__]
    for namespace in namespaces:
        for found in (namespace[name] for name in sorted(names) if name in namespace):
            if isinstance(found, types.ModuleType) and not any(
                vars(found) is n for n in namespaces
            ):
                namespaces.append(vars(found))
            yield found
