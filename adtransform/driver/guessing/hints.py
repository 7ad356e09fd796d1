"""Annotations as objects, whether they were written in the source or given with `--types`."""

from __future__ import annotations

import ast
import difflib
import inspect
import sys
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import numpy.typing as npt

from adtransform.frontend.transforms.requests import Selector, parse_selector
from adtransform.signatures import annotations_of

UNSTATED = inspect.Parameter.empty
_DTYPES = {
    name: np.dtype(name).type
    for kind, widths in {
        "int": (8, 16, 32, 64),
        "uint": (8, 16, 32, 64),
        "float": (16, 32, 64),
        "complex": (64, 128),
    }.items()
    for name in (f"{kind}{width}" for width in widths)
}
# These are often imported only for type checkers.
_USUAL_NAMES = {
    **{name: getattr(typing, name) for name in ("Any", "Literal", "Optional", "Sequence")},
    **{"np": np, "numpy": np, "npt": npt, "ndarray": np.ndarray},
    **{"NDArray": npt.NDArray, "ArrayLike": npt.ArrayLike, **_DTYPES},
}


@dataclass(frozen=True)
class ArrayKind:
    """None stands for whatever was not stated: the dtype, the rank or a length."""

    dtype: np.dtype[Any] | None = None
    shape: tuple[int | None, ...] | None = None


class _ArraySyntax(ast.NodeTransformer):
    """Binds each `float64[:, 3]` to a name, since it is not something that Python can evaluate."""

    def __init__(self) -> None:
        self.bound: dict[str, Any] = {}

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        name = ast.unparse(node.value).removeprefix("np.")
        if name not in (*_DTYPES, "float", "int", "bool", "complex"):
            return self.generic_visit(node)
        axes = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        texts = [ast.unparse(axis) for axis in axes]
        if texts != ["..."] and not all(text == ":" or text.isdigit() for text in texts):
            raise ValueError(f"each axis in {ast.unparse(node)} must be a colon or a length")
        shape = None if texts == ["..."] else tuple(None if t == ":" else int(t) for t in texts)
        key = f"_array_{len(self.bound)}"
        self.bound[key] = Annotated[np.ndarray, ArrayKind(np.dtype(name), shape)]
        return ast.Name(key, ast.Load())


def _evaluate(node: ast.expr, namespace: Mapping[str, Any]) -> Any:
    syntax = _ArraySyntax()
    tree = ast.fix_missing_locations(ast.Expression(syntax.visit(node)))
    return eval(compile(tree, "<types>", "eval"), {**_USUAL_NAMES, **namespace, **syntax.bound})


def namespace_of(owner: object) -> Mapping[str, Any]:
    """Where the names in the annotations of a function or a class are looked up."""
    module = sys.modules.get(getattr(owner, "__module__", None) or "")
    names: Mapping[str, Any] = getattr(owner, "__globals__", vars(module) if module else {})
    return names


def resolved(annotation: Any, namespace: Mapping[str, Any]) -> Any:
    """An annotation that cannot be evaluated says nothing, as it does when the function runs."""
    # A quoted annotation is quoted again by `from __future__ import annotations`.
    for _ in range(2):
        text = getattr(annotation, "__forward_arg__", annotation)
        if isinstance(text, str):
            try:
                annotation = _evaluate(ast.parse(text.strip(), mode="eval").body, namespace)
            except (AttributeError, NameError, SyntaxError, TypeError, ValueError):
                return UNSTATED
    return UNSTATED if isinstance(annotation, str) else annotation


def fields_of(cls: type) -> dict[str, Any]:
    """The annotations of what instances hold."""
    found = dict.fromkeys(getattr(cls, "_fields", ()), UNSTATED)
    for owner in reversed(cls.__mro__):
        for name, annotation in annotations_of(owner).items():
            if not any(word in str(annotation) for word in ("ClassVar", "InitVar", "KW_ONLY")):
                found[name] = resolved(annotation, namespace_of(owner))
    return found


def array_kind(annotation: Any) -> ArrayKind | None:
    """For `np.ndarray` in any of its spellings."""
    origin, args = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated and isinstance(args[1], ArrayKind):
        return args[1]
    if any(annotation is each for each in (np.ndarray, npt.NDArray, npt.ArrayLike)):
        return ArrayKind()
    if origin is npt.NDArray:
        return ArrayKind(dtype_named(args[0]))
    if origin is not np.ndarray:
        return None
    axes = typing.get_args(args[0])
    scalars = typing.get_args(args[-1]) if len(args) == 2 else ()
    shape = (None,) * len(axes) if axes and ... not in axes else None
    return ArrayKind(dtype_named(scalars[0]) if scalars else None, shape)


def dtype_named(scalar: Any) -> np.dtype[Any] | None:
    scalar = typing.get_origin(scalar) or scalar
    if scalar in (*_DTYPES.values(), np.bool_, float, int, bool, complex):
        dtype: np.dtype[Any] = np.dtype(scalar)
        return dtype
    families = {np.integer: int, np.floating: float, np.complexfloating: complex}
    matches = (c for f, c in families.items() if isinstance(scalar, type) and issubclass(scalar, f))
    return next(map(np.dtype, matches), None)


def parse_types(text: str, namespace: Mapping[str, Any]) -> dict[Selector, Any]:
    """Reads 'x: float64[:, :], n: int'. Raises ValueError with a message for the user."""
    try:
        entries = ast.parse(f"{{{text}}}", mode="eval").body
    except SyntaxError:
        entries = ast.Constant(None)
    if not isinstance(entries, ast.Dict) or None in entries.keys:
        raise ValueError(f"cannot read the types {text!r}; write them like 'x: float64[:], n: int'")
    found = {}
    for key, value in zip(filter(None, entries.keys), entries.values):
        name = ast.unparse(key)
        try:
            found[parse_selector(name)] = _evaluate(value, namespace)
        except NameError as error:
            known = ["float", "int", "bool", *_USUAL_NAMES, *namespace]
            near = difflib.get_close_matches(error.name or "", known, n=1)
            hint = f"; did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"unknown type {error.name!r} for {name}{hint}") from None
        except (AttributeError, TypeError) as error:
            raise ValueError(f"cannot read the type of {name}: {error}") from None
    return found
