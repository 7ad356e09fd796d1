"""Recover a function that a package generated, if it is a formula or a forwarding call.

The guess is compiled again and compared with the real code, so a wrong one is never used.
"""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import inspect
import types
from collections.abc import Iterator

import gast

from adtransform.frontend.core.source import Node, meaning

_SKIPPED = ("RESUME", "PRECALL", "PUSH_NULL", "NOP", "RETURN_VALUE")


@functools.lru_cache(maxsize=256)
def expression_tree(code: types.CodeType) -> Node | None:
    for guess in _guesses(code):
        text = "\n" * (code.co_firstlineno - 1) + guess
        (made,) = (c for c in compile(text, "", "exec").co_consts if isinstance(c, types.CodeType))
        if meaning(made) == meaning(code) and _parameters(made) == _parameters(code):
            return gast.ast_to_gast(ast.parse(text)).body[0].value
    return None


def _parameters(code: types.CodeType) -> object:
    return inspect.getargs(code), code.co_argcount, code.co_flags & inspect.CO_GENERATOR


def _guesses(code: types.CodeType) -> Iterator[str]:
    names, starred, named = inspect.getargs(code)
    if code.co_posonlyargcount or code.co_freevars:
        return
    rest, last = [f"*{starred}"] * bool(starred), [f"**{named}"] * bool(named)
    count = code.co_argcount
    if len(names) > count and not rest:
        return
    head = f"lambda {', '.join([*names[:count], *rest, *names[count:], *last])}: "
    with contextlib.suppress(LookupError, SyntaxError):
        ast.parse(body := _expression(code))
        yield head + body
    for count in range(code.co_argcount + 1) if len(code.co_names) == 1 else ():
        given = [*names[:count], *rest, *(f"{name}={name}" for name in names[count:]), *last]
        yield f"{head}{code.co_names[0]}({', '.join(given)})"


def _expression(code: types.CodeType) -> str:
    stack: list[str] = []
    for step in dis.get_instructions(code):
        name, value = step.opname, step.argval
        if name.startswith(("LOAD_FAST", "LOAD_GLOBAL")):
            stack += value if isinstance(value, tuple) else [value]
        elif name in ("LOAD_CONST", "RETURN_CONST", "LOAD_SMALL_INT"):
            stack.append(f"({value!r})")
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            stack[-1] += f".{value}"
        elif name == "UNARY_NEGATIVE":
            stack[-1] = f"(-{stack[-1]})"
        elif name == "BINARY_OP":
            right = stack.pop()
            stack[-1] = f"({stack[-1]} {step.argrepr} {right})"
        elif name == "CALL":
            arguments = [stack.pop() for _ in range(value)]
            stack[-1] += f"({', '.join(reversed(arguments))})"
        elif name not in _SKIPPED:
            raise LookupError(name)
    return stack[-1]
