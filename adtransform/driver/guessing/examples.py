"""Example arguments, from stated types, else annotations, else defaults, else the body."""

from __future__ import annotations

import collections.abc
import dataclasses
import enum
import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from adtransform.driver.guessing import hints
from adtransform.driver.guessing.hints import UNSTATED, ArrayKind
from adtransform.driver.guessing.probing import Fact, Search
from adtransform.frontend.core.kinds import is_plain_class
from adtransform.frontend.transforms.requests import Request, Selector
from adtransform.runtime.helpers import with_fields
from adtransform.signatures import annotations_of

HIGHEST_RANK = 4
_LENGTH = 3
_LIST_LENGTH = 16  # long enough to be read as data, so that the code is for any length


class Choice(NamedTuple):
    """What one value might be, likeliest first. Only the first `likely` deserve their own code."""

    options: Sequence[Any]
    likely: int


Key = tuple[Selector, str]


class Examples:
    """Makes arguments for `request`. Where there is a choice, `picks` says which to take."""

    def __init__(self, request: Request, stated: Mapping[Selector, Any]) -> None:
        self.request, self.stated = request, stated
        self.choices: dict[Key, Choice] = {}
        self.picks: Mapping[Key, int] = {}
        self.annotations = _parameter_annotations(request)
        self.facts: list[Fact] = [(path, 0) for path in (*request.selectors, *stated)]
        self.search = Search({selector[0] for selector in request.selectors})
        self.marks, self.guessed = self.search.marks, self.search.guessed

    def arguments(self, picks: Mapping[Key, int]) -> list[Any]:
        """In the order of the derivative's signature."""
        self.picks, request = picks, self.request
        self.guessed.clear()
        primals = dict(zip(request.tangent_names, request.selectors))
        made: dict[str, Any] = {}
        for name, parameter in request.signature.parameters.items():
            annotation = self.annotations.get((name,), UNSTATED)
            if name in primals and (name,) not in self.stated:
                made[name] = _tangent(_select(made, primals[name]))
                if parameter.default is None:
                    made[name] = self.choose((name,), "given", [made[name], None])
            elif parameter.kind is parameter.VAR_KEYWORD:
                made[name] = self.value((name,), UNSTATED, {})
            elif parameter.kind is parameter.VAR_POSITIONAL and (name,) not in self.stated:
                chosen = [s[1][0] for s in request.selectors if s[0] == name and s[1:]]
                least = max(chosen, default=-1) + 1
                count = self.choose((name,), "length", range(least, least + 4))
                made[name] = tuple(self.value((name, (k,)), annotation) for k in range(count))
            else:
                made[name] = self.value((name,), annotation, parameter.default)
        return list(made.values())

    def choose(self, path: Selector, what: str, options: Sequence[Any], likely: int = 0) -> Any:
        if len(options) > 1:
            self.choices[path, what] = Choice(options, min(likely or len(options), len(options)))
        return options[min(self.picks.get((path, what), 0), len(options) - 1)]

    def value(self, path: Selector, annotation: Any, default: Any = UNSTATED) -> Any:
        if path in self.stated:
            made = self.of_type(path, self.stated[path], default)
            if made is UNSTATED:
                name = getattr(self.stated[path], "__name__", self.stated[path])
                raise ValueError(f"cannot make up a {name} for {path[0]}; state a value instead")
            return made
        made = self.of_type(path, annotation, default)
        if made is not UNSTATED:
            is_optional = default is None and made is not None
            return self.choose(path, "given", [made, None]) if is_optional else made
        if default is UNSTATED:
            return self.guess(path)
        if default is None or type(default) is int:
            is_wrt, guess = path in self.request.selectors, self.guess(path)
            options = [default] if type(guess) is type(default) else [default, guess]
            return self.choose(
                path, "given" if default is None else "kind", options[::-1] if is_wrt else options
            )
        return self.of_type(path, bool, default) if type(default) is bool else default

    def of_type(self, path: Selector, kind: Any, default: Any) -> Any:
        origin, args = typing.get_origin(kind), typing.get_args(kind)
        if array := hints.array_kind(kind):
            return self.array(path, array, default)
        if origin is typing.Annotated or hasattr(kind, "__supertype__"):
            return self.of_type(path, args[0] if args else kind.__supertype__, default)
        if type(kind).__name__ == "TypeAliasType":
            return self.of_type(path, kind.__value__, default)
        if origin in (typing.Union, types.UnionType):
            members = sorted(args, key=lambda member: member is types.NoneType)
            return self.of_type(path, self.choose(path, "member", members), default)
        if origin is typing.Literal or kind is bool:
            values = sorted(args or (False, True), key=lambda value: value != default)
            return self.choose(path, "value", values)
        if origin in (tuple, list, collections.abc.Sequence) and args:
            return self.sequence(path, origin, args, default)
        if (origin or kind) is dict and default is UNSTATED:
            return self.entries(path, args[1] if args else UNSTATED)
        if isinstance(kind, type) and kind is not UNSTATED:
            return self.instance(path, kind, default)
        if type(kind) in (tuple, list):
            return type(kind)(self.value((*path, (k,)), item) for k, item in enumerate(kind))
        if type(kind) is dict:
            return {key: self.value((*path, (key,)), item) for key, item in kind.items()}
        is_typing = origin or kind is UNSTATED or type(kind).__module__ == "typing"
        return UNSTATED if is_typing else kind

    def sequence(self, path: Selector, cls: Any, items: Sequence[Any], default: Any) -> Any:
        if cls is tuple and ... not in items:
            return self.of_type(path, tuple(items), default)
        if cls in (list, tuple) and items[0] not in (float, int):
            item = self.of_type((*path, (0,)), items[0], UNSTATED)
            return UNSTATED if item is UNSTATED else cls([item] * _LIST_LENGTH)
        if items[0] not in (float, int):
            return UNSTATED
        if cls in (list, tuple):
            return cls([items[0](1)] * _LIST_LENGTH)
        return self.array(path, ArrayKind(np.dtype(items[0]), (None,)), default)

    def instance(self, path: Selector, cls: type, default: Any) -> Any:
        if cls is types.NoneType:
            return None
        if issubclass(cls, enum.Enum):
            if not len(cls):
                return UNSTATED
            return self.choose(path, "value", sorted(cls, key=lambda value: value is not default))
        if (dtype := hints.dtype_named(cls)) is not None:
            make = cls if cls in (float, int, complex) else dtype.type
            return make(default if isinstance(default, int | float) else _LENGTH)
        if not _is_record(cls):
            return UNSTATED
        declared = hints.fields_of(cls)
        is_complete = dataclasses.is_dataclass(cls) or issubclass(cls, tuple | dict)
        used = [step for step in self.steps_from(path) if isinstance(step, str)]
        for name in used if not is_complete else ():
            if not hasattr(cls, name) or inspect.ismemberdescriptor(getattr(cls, name)):
                declared.setdefault(name, _constructor_annotation(cls, name))
        if issubclass(cls, dict):
            return self.of_type(path, declared, default)
        defaults = getattr(cls, "_field_defaults", None) or {
            name: value
            for name in declared
            if not inspect.isdatadescriptor(value := getattr(cls, name, UNSTATED))
        }
        fields = {
            name: self.value((*path, name), annotation, defaults.get(name, UNSTATED))
            for name, annotation in declared.items()
        }
        try:
            if hasattr(cls, "__del__"):  # which must not run on made-up values
                cls = type(cls.__name__, (cls,), {"__del__": lambda self: None})
            made = cls(**fields) if issubclass(cls, tuple) else with_fields(cls, **fields)
            is_plain = not inspect.isfunction(cls.__getattribute__) and made.__class__ is cls
            return made if is_plain else types.SimpleNamespace(**fields)
        except Exception:  # it is abstract, say, or its __new__ wants arguments
            return types.SimpleNamespace(**fields)

    def steps_from(self, path: Selector) -> list[Any]:
        """The fields and keys of `path` that the body reads or that wrt names."""
        self.guessed.append(path)
        known = (each for each, _ in self.facts if (each, "called") not in self.marks)
        inside = (each for each in known if each[: len(path)] == path != each)
        return list(dict.fromkeys(each[len(path)] for each in inside))

    def entries(self, path: Selector, annotation: Any) -> dict[Any, Any]:
        keys = [s[0] for s in self.steps_from(path) if type(s) is tuple and type(s[0]) is str]
        return {key: self.value((*path, (key,)), annotation) for key in keys}

    def least_rank(self, path: Selector) -> int:
        """A use as a number withdraws the ranks that were guessed before it."""
        last = [0, *(fact for each, fact in self.facts if each == path and fact != "count")][-1]
        return last if isinstance(last, int) else 0

    def guess(self, path: Selector) -> Any:
        steps, uses = self.steps_from(path), {use for each, use in self.marks if each == path}
        if entries := self.entries(path, UNSTATED):
            return entries
        if names := [step for step in steps if isinstance(step, str)]:
            return types.SimpleNamespace(**{n: self.value((*path, n), UNSTATED) for n in names})
        if self.least_rank(path) or steps:
            return self.array(path, ArrayKind(), UNSTATED)
        if (path, "count") in self.facts:
            return _LENGTH
        ranks = [0] if uses & {"scalar", "looped"} else [0, 1, 2]
        rank = self.choose(path, "rank", ranks, 1 + ("elementwise" in uses))
        return np.ones((_LENGTH,) * rank) if rank else 1.0

    def array(self, path: Selector, kind: ArrayKind, default: Any) -> Any:
        shape = kind.shape
        if isinstance(default, np.ndarray) and path not in self.stated:
            return default
        if shape is None:
            self.guessed.append(path)
            least = max(self.least_rank(path), 1)
            most = max(least + 1, 3) if (path, "indexed") not in self.marks else least
            most = max(most, 2 * ((path, "matrix") in self.marks))
            ranks = range(least, HIGHEST_RANK + 1)
            shape = (None,) * self.choose(path, "rank", ranks, most - least + 1)
        guessed = int if (path, "count") in self.facts else float
        dtype = guessed if kind.dtype is None else kind.dtype
        return np.ones([_LENGTH if length is None else length for length in shape], dtype)


def _is_record(cls: type) -> bool:
    if cls.__module__ in ("builtins", "typing", "numbers", "collections.abc"):
        return False
    return hasattr(cls, "_fields") or typing.is_typeddict(cls) or is_plain_class(cls)


def _constructor_annotation(cls: Any, name: str) -> Any:
    """An attribute is usually what the constructor was given under the same name."""
    annotation = annotations_of(cls.__init__).get(name.lstrip("_"), UNSTATED)
    return hints.resolved(annotation, hints.namespace_of(cls))


def _parameter_annotations(request: Request) -> dict[Selector, Any]:
    """A forward declaration's take precedence over those of the function itself."""
    primal = request.primal
    while isinstance(primal, Request):
        primal = primal.primal
    sources = [(request.primal_signature, inspect.unwrap(primal))]
    if declaration := getattr(request, "declaration", None):
        sources.append((request.signature, declaration))
    found: dict[Selector, Any] = {}
    if (owner := class_of_method(primal)) and request.signature.parameters:
        found[(next(iter(request.signature.parameters)),)] = owner
    for signature, function in sources:
        for name, parameter in signature.parameters.items():
            kind = hints.resolved(parameter.annotation, hints.namespace_of(function))
            if kind is not UNSTATED and (kind is not typing.Self or (name,) not in found):
                found[(name,)] = kind
    return found


def class_of_method(function: Any) -> type | None:
    """The class whose instances an unbound method takes as its first argument."""
    if not isinstance(function, types.FunctionType) or "." not in function.__qualname__:
        return None
    first, *rest, name = function.__qualname__.split(".")
    owner = hints.namespace_of(inspect.unwrap(function)).get(first)
    for part in rest:
        owner = getattr(owner, part, None)
    if not isinstance(owner, type) or isinstance(vars(owner).get(name), staticmethod):
        return None
    return owner


def _select(arguments: Mapping[str, Any], selector: Selector) -> Any:
    value = arguments[selector[0]]
    for step in selector[1:]:
        if isinstance(step, str):
            value = getattr(value, step)
        else:  # an example array may be shorter than the real one
            value = value[0 if isinstance(value, np.ndarray) and type(step[0]) is int else step[0]]
    return value


def _tangent(value: Any) -> Any:
    """Like `value`, in new containers: one object given twice would be required to be so."""
    if isinstance(value, np.ndarray):
        return value.astype(value.dtype if value.dtype.kind == "f" else float)
    if isinstance(value, dict):
        return {key: _tangent(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return getattr(type(value), "_make", type(value))(map(_tangent, value))
    if _is_record(type(value)) and not isinstance(value, enum.Enum):
        names = getattr(value, "__dict__", None) or hints.fields_of(type(value))
        return with_fields(type(value), **{name: _tangent(getattr(value, name)) for name in names})
    return 1.0 if type(value) in (int, np.float64) else value
