"""What a primitive is, and the registry that ties library functions to rules.

A rule is ordinary Python that the front end reads; it is never run. Calling a primitive in a
rule emits it: positional arguments are its operands, keywords its compile-time attributes.
"""

from __future__ import annotations

import enum
import functools
import importlib.util
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from adtransform.ir import types
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import (
    Aliasing,
    Attrs,
    Op,
    Operand,
    Spelling,
    Statement,
    Var,
    is_array,
    numeric_type,
    shape_of,
    size_of,
)
from adtransform.ir.sizes import Size
from adtransform.ir.types import Array, Type
from adtransform.runtime.callers import without_warnings

# A number or an array, in the signatures of rules.
Num: TypeAlias = Any
Rule: TypeAlias = Callable[..., Any]
# One rule per operand (None where there is none), or one rule that takes the position first.
Rules: TypeAlias = Sequence[Rule | None] | Rule | None
F = TypeVar("F", bound=Rule)


class Linearity(enum.Enum):
    NONE = "not linear"
    JOINT = "linear in its inexact operands together, like concatenate"
    EACH = "linear in each operand with the others fixed, like matmul"
    FLAT = "piecewise constant, so the derivative is zero"


class Primitive(Op):
    """An operation with derivative rules.

    jvp:       (d, result, *operands, **attrs) -> the change in the result due to one operand.
               Linear primitives need none.
    transpose: (d_result, *operands, **attrs) -> the cotangent of an operand that it is linear
               in. That operand lends only its shape and dtype.
    native:    (*operands, **attrs) -> the result, from simpler operations, for the native back end.
               Without one, or where it calls the primitive itself, native code calls Python.
    entrywise: the same for a sparse derivative, from indexing, sums and elementwise products. It
               may multiply by NaN for a factor that it does not know. A linear primitive's
               `native` serves by default.
    mixes:     (rank, **attrs) -> the axes along which entries affect each other, if it has no such
               form. By default a sparse derivative takes all to do so.
    """

    linearity = Linearity.NONE
    jvp: Rules = None
    transpose: Rules = None
    native: Rule | None = None
    entrywise: Rule | None = None
    mixes: Rule | None = None
    core_axes = 2  # trailing axes along which its operands are never broadcast

    def may_overflow(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        """Whether it raises for huge or infinite numbers, which only matters if that is caught."""
        return False

    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        raise TypeError(f"{self.name} is compiled, not called")


class RuleReader(Protocol):
    """How passes reach the front end, which reads rules for them."""

    def __call__(
        self,
        out: Builder,
        rule: Rule,
        args: Sequence[Any],
        attrs: Attrs,
        slope_of: Statement | None = None,
    ) -> Any:
        """Emit `rule(*args, **attrs)`. A slope is spelled in the style of its statement."""


def rule_for(rules: Rules, position: int) -> tuple[Rule, tuple[int, ...]] | None:
    """The rule for one operand, and the arguments that go ahead of the usual ones."""
    if callable(rules):
        return rules, (position,)
    rule = rules[position] if rules and position < len(rules) else None
    return (rule, ()) if rule else None


def holes(count: int, first: int = 0) -> str:
    return ", ".join(f"{{{k}}}" for k in range(first, first + count))


def call_spelling(function: object, args: Sequence[Operand], keywords: Attrs) -> Spelling:
    named = [f"{key}={{{k}}}" for k, key in enumerate(keywords, 1 + len(args))]
    arguments = ", ".join(filter(None, [holes(len(args), 1), *named]))
    return f"{{0}}({arguments})", [function, *args, *keywords.values()]


def result_types(value: Any) -> list[Type]:
    """The types of what a call on samples returned, with nothing known of their sizes."""
    values = value if isinstance(value, tuple) else (value,)
    return [types.refreshed(types.type_of_value(item)) for item in values]


def call_quietly(function: Rule, *args: Any, **kwargs: Any) -> Any:
    with np.errstate(all="ignore"), without_warnings():
        return function(*args, **kwargs)


class Function(Primitive):
    """A primitive that generated code computes by calling `function(*operands, **attrs)`.

    function: from NumPy or SciPy, or a helper that needs only them, so `build` can embed it.
    shape:    the result's shape (a list of shapes for several results), given each array
              operand's shape, each other operand's symbolic value, and the attributes.
              Without it the lengths are unknown.
    dtype:    the result's dtype, given the operands' dtypes and the attributes. Without it
              `function` is tried on one-element samples, which also gives the ranks.
    raises:   it can raise on some values, so it runs even where its result is not needed.
    by_rows:  each row of the result comes from that row of the first operand alone.
    on_stacks: its operands are matrices, and it treats each in a stack of them by itself.
    bails_on_ties: given the attributes, whether `native` cannot order equal values as NumPy does.
    """

    def __init__(
        self,
        function: Rule,
        *,
        shape: Rule | None = None,
        dtype: Rule | None = None,
        linearity: Linearity = Linearity.NONE,
        jvp: Rules = None,
        transpose: Rules = None,
        native: Rule | None = None,
        entrywise: Rule | None = None,
        mixes: Rule | None = None,
        raises: bool = False,
        by_rows: bool = False,
        on_stacks: bool = False,
        bails_on_ties: Rule = lambda **attrs: False,
        aliasing: Aliasing = Aliasing.FRESH,
    ) -> None:
        super().__init__(function.__name__)
        self.function, self.shape, self.dtype, self.raises = function, shape, dtype, raises
        self.linearity, self.jvp, self.transpose = linearity, jvp, transpose
        self.native, self.aliasing, self.by_rows = native, aliasing, by_rows
        self.entrywise, self.mixes, self.on_stacks = entrywise, mixes, on_stacks
        self.bails_on_ties = bails_on_ties

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        shapes: Any = None
        if self.shape:
            shapes = self.shape(
                *(shape_of(a) if is_array(a) else size_of(a) for a in args), **attrs
            )
            shapes = shapes if isinstance(shapes, list) else [shapes]
        if self.dtype:
            dtype = np.dtype(self.dtype(*(numeric_type(a).dtype for a in args), **attrs))
            return [types.numeric(dtype, tuple(shape)) for shape in shapes]
        samples = [types.sample(numeric_type(a)) if isinstance(a, Var) else a for a in args]
        found = result_types(call_quietly(self.function, *samples, **attrs))
        if shapes is None:
            return found
        return [_with_shape(type_, shape) for type_, shape in zip(found, shapes, strict=True)]

    def may_raise(self, args: Sequence[Operand], attrs: Attrs) -> bool:
        return self.raises

    def spell(self, statement: Statement) -> Spelling:
        return call_spelling(self.function, statement.args, statement.attrs)


def _with_shape(type_: Type, shape: Sequence[Size]) -> Type:
    return Array(type_.dtype, tuple(shape)) if isinstance(type_, Array) else type_


# Keyed by identity, since rules attach to the object that a name refers to.
_RULES: dict[object, tuple[object, Rule]] = {}
_TYPED_BY_SAMPLE: dict[int, object] = {}
ARRAY_PROPERTIES: dict[str, Rule] = {}

SAMPLES: dict[Rule, Sequence[Rule]] = {}
STANDBYS: set[Rule] = set()
_LIBRARY = Path(__file__).parent.with_name("library")


def _import_rules(place: Path) -> None:
    """From a folder, or from the file of that name."""
    for file in sorted([*place.rglob("[!_]*.py"), *place.parent.glob(f"{place.name}.py")]):
        parts = file.relative_to(_LIBRARY).with_suffix("").parts
        importlib.import_module(".".join(["adtransform.library", *parts]))


@functools.cache
def load_rules(module: str) -> None:
    """Import the rules for pandas or scipy.x, or for "numpy" those of Python too."""
    home, _, part = module.partition(".")
    if module == "numpy":
        _import_rules(_LIBRARY / "numpy")
        _import_rules(_LIBRARY / "python")
    elif home == "pandas" or (home == "scipy" and part):
        _import_rules(_LIBRARY / home / (part if home == "scipy" else ""))


def _key(function: object) -> object:
    owner = getattr(function, "__self__", None) if inspect.isbuiltin(function) else None
    # A class method of a compiled class is a new object each time it is looked up.
    return (id(owner), function.__name__) if isinstance(owner, type) else id(function)  # type: ignore[attr-defined]


def register(function: object, rule: Rule) -> None:
    _RULES[_key(function)] = function, rule


def composite(
    *functions: object, method: str = "", attribute: str = "", samples: Sequence[Rule] = ()
) -> Callable[[F], F]:
    """Stand in for `functions`, and for an array's method or attribute, with plain Python.

    The rule raises NotImplementedError for arguments that it does not handle; such a call
    then runs as written if no derivative passes through it.

    samples: lambdas that call the real functions, for the check that every rule passes. Their
    parameters' names choose the inputs: see INPUTS in tests/library/test_rules.py.
    """

    def decorate(rule: F) -> F:
        for function in functions:
            register(function, rule)
        SAMPLES[rule] = samples
        if method:
            register(getattr(np.ndarray, method), rule)
        if attribute:
            ARRAY_PROPERTIES[attribute] = rule
        return rule

    return decorate


def standby(*functions: object, samples: Sequence[Rule]) -> Callable[[F], F]:
    """`composite`, for calls in which an argument varies. The rest stay the library's own.

    It suits a rule that is slower than its function, or that builds only part of an object.
    """

    def decorate(rule: F) -> F:
        STANDBYS.add(rule)
        return composite(*functions, samples=samples)(rule)

    return decorate


def typed_by_sample(*functions: object) -> None:
    """Declare pure functions whose results' dtypes and ranks follow from their arguments' types.

    Calls to them need no dynamic site. Integer and boolean results carry no derivative.
    """
    _TYPED_BY_SAMPLE.update((id(function), function) for function in functions)


def _load_rules_for(function: object) -> None:
    load_rules("numpy")
    module = getattr(function, "__module__", None)
    if module is None and isinstance(function, np.ufunc):
        module = "scipy.special"
    if isinstance(module, str):
        load_rules(".".join(module.split(".")[:2]))


def lookup(function: object) -> Rule | None:
    _load_rules_for(function)
    entry = _RULES.get(_key(function))
    return entry[1] if entry else None


def lookup_method(cls: type, name: str) -> Rule | None:
    _load_rules_for(cls)
    return lookup(getattr(cls, name, None))


def is_typed_by_sample(function: object) -> bool:
    _load_rules_for(function)
    return isinstance(function, np.ufunc) or id(function) in _TYPED_BY_SAMPLE


def registered() -> list[tuple[object, Rule]]:
    """Every library function that has a rule, with that rule."""
    load_rules("numpy")
    _import_rules(_LIBRARY / "scipy")
    if importlib.util.find_spec("pandas"):
        load_rules("pandas")
    return list(_RULES.values())


def constant(value: Any) -> Any:
    """In a rule: `value`, which must be known at compile time. A sequence becomes a tuple."""
    raise TypeError("constant is compiled, not called")


def is_constant(value: object) -> bool:
    """In a rule: whether a value is known at compile time."""
    raise TypeError("is_constant is compiled, not called")
