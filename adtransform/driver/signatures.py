"""What a derivative is called, what its `wrt` names, and which parameters it takes."""

from __future__ import annotations

import inspect
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adtransform.emit.names import unused_name
from adtransform.frontend.transforms.requests import Selector, parse_selector
from adtransform.ir.identifiers import as_parsed
from adtransform.signatures import signature_of

Function = Callable[..., Any]
Parameter = inspect.Parameter


def identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", as_parsed(text)).strip("_")
    name = "_" * name[:1].isdigit() + name
    return name if name.isidentifier() and name != "lambda" else "function"


def own_signature(function: Function) -> inspect.Signature:
    """A wrapper's own signature, unless all it says is that it passes everything on."""
    if isinstance(function, np.ufunc):
        names = "xyzw"[: function.nin]
        return inspect.Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])
    try:
        own = signature_of(function, follow_wrapped=False)
        starred = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        is_open = all(parameter.kind in starred for parameter in own.parameters.values())
        return signature_of(function) if is_open else own
    except ValueError:  # compiled functions may have none
        return inspect.Signature([Parameter("args", Parameter.VAR_POSITIONAL)])


def selector_for(signature: inspect.Signature, wrt: object) -> Selector:
    parameters = signature.parameters
    if isinstance(wrt, str):
        selector = parse_selector(wrt)
        if selector[0] not in parameters:
            import difflib

            near = difflib.get_close_matches(selector[0], parameters, n=1)
            hint = (
                f"did you mean {near[0]!r}?"
                if near
                else f"it has {', '.join(parameters) or 'none'}"
            )
            raise ValueError(f"wrt={wrt!r}: the function has no such parameter; {hint}")
        return selector
    if isinstance(wrt, bool) or not hasattr(wrt, "__index__"):
        raise TypeError(f"wrt must be a position, a name or a tuple of those, not {wrt!r}")
    position = operator.index(wrt)
    names = [name for name, p in parameters.items() if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    rest = next(
        (name for name, p in parameters.items() if p.kind is Parameter.VAR_POSITIONAL), None
    )
    if rest and position >= len(names):
        return rest, (position - len(names),)
    if not -len(names) <= position < len(names):
        raise ValueError(f"wrt={wrt}: the function has {len(names)} positional parameters")
    return (names[position],)


def label_of(selector: Selector) -> str:
    name, *steps = selector
    return str(name) + "".join(f".{s}" if isinstance(s, str) else f"[{s[0]!r}]" for s in steps)


def with_tangents(
    signature: inspect.Signature, selectors: Sequence[Selector], labels: Sequence[str]
) -> tuple[inspect.Signature, tuple[str, ...]]:
    names: list[str] = []
    for label in labels:
        names.append(unused_name(f"d_{identifier(label)}", [*signature.parameters, *names]))
    parameters = []
    for parameter in signature.parameters.values():
        parameters.append(parameter)
        for name in (n for n, selector in zip(names, selectors) if selector[0] == parameter.name):
            if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
                raise ValueError(
                    f"a tangent cannot follow an item of *{parameter.name}; name the parameter"
                )
            has_default = parameter.default is not parameter.empty
            parameters.append(
                parameter.replace(name=name, default=None if has_default else parameter.empty)
            )
    return signature.replace(parameters=parameters, return_annotation=signature.empty), tuple(names)


def declared_signature(declaration: Function, expected: inspect.Signature) -> inspect.Signature:
    declared = signature_of(declaration)
    if list(declared.parameters) != list(expected.parameters):
        raise TypeError(
            f"{declaration.__name__} must have the parameters ({', '.join(expected.parameters)}), "
            f"not ({', '.join(declared.parameters)})"
        )
    parameters = [
        own.replace(default=other.default)
        if own.default is own.empty or own.default is ...
        else own
        for own, other in zip(declared.parameters.values(), expected.parameters.values())
    ]
    return declared.replace(parameters=parameters)
