"""Recover a function that a package made with `eval`, if it is one plain expression.

The guess is compiled again and compared with the real code, so a wrong one is never used.
"""

from __future__ import annotations

import ast
import dis
import functools
import types

import gast

from adtransform.frontend.core.source import Node, meaning

_SKIPPED = ("RESUME", "PRECALL", "PUSH_NULL", "NOP", "RETURN_VALUE")


@functools.lru_cache(maxsize=256)
def expression_tree(code: types.CodeType) -> Node | None:
    try:
        text = f"lambda {', '.join(code.co_varnames)}: {_expression(code)}"
        (made,) = (c for c in compile(text, "", "eval").co_consts if isinstance(c, types.CodeType))
    except (LookupError, SyntaxError, ValueError):
        return None
    if meaning(made) != meaning(code) or made.co_argcount != code.co_argcount:
        return None
    return gast.ast_to_gast(ast.parse(text, mode="eval").body)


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
