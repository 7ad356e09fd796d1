"""Find the syntax tree of a function from its code object."""

from __future__ import annotations

import ast
import bisect
import dis
import functools
import hashlib
import inspect
import linecache
import types
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import gast

from adtransform.origins import is_library_file
from adtransform.runtime.callers import without_warnings

Node = Any  # a gast node


class NoSource(Exception):
    """The message says why."""


def function_tree(function: types.FunctionType) -> Node:
    code = function.__code__
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise NoSource("asynchronous functions are not supported")
    if _RECEIVED and (received := _RECEIVED.get(_fingerprint(code))):
        return received.tree
    if code.co_filename.startswith("<frozen") and "__file__" in function.__globals__:
        return _tree(code, function.__globals__["__file__"])
    linecache.lazycache(code.co_filename, function.__globals__)
    try:
        return _tree(code, code.co_filename)
    except NoSource:
        # The lines may have been read before the module was edited and reloaded.
        linecache.checkcache(code.co_filename)
        linecache.lazycache(code.co_filename, function.__globals__)
        return _tree(code, code.co_filename)


@functools.lru_cache(maxsize=2048)
def _tree(code: types.CodeType, file: str) -> Node:
    # From Python 3.13, the REPL keeps what was typed where only this looks.
    typed: Any = getattr(linecache, "_getlines_from_code", lambda _: [])
    lines = linecache.getlines(file) or typed(code)
    if not (text := "".join(lines)):
        raise NoSource(
            "Python kept no source for it; define it in a file, a notebook or IPython, "
            "and if it was pickled, pickle its derivative instead"
        )
    try:
        with without_warnings():  # the import has given them
            alone = _parsed_alone(code, lines)
            definitions = alone or _definitions(text).get(code.co_firstlineno, [])
            unchanged = is_library_file(file) or any(_same(code, c) for c in _compiled(text))
    except SyntaxError:
        definitions, unchanged = [], False
    named = [node for node in definitions if getattr(node, "name", "<lambda>") == code.co_name]
    if not named or not unchanged:
        raise NoSource("its file has changed since it was imported; reload the module")
    if len(named) > 1:
        spans = [
            ((line, start), (last, end))
            for line, last, start, end in code.co_positions()
            if line is not None and start is not None and (line, start) != (last, end)
        ]
        named = [node for node in named if all(_contains(node.body, *span) for span in spans)]
        if not named or not spans:
            raise NoSource("several lambdas share its line; give it a line of its own")
    tree = max(named, key=lambda node: node.col_offset)
    if not _could_give(tree, code):
        raise NoSource("it was generated, and only claims to come from this file")
    return gast.ast_to_gast(tree)


def _could_give(tree: Any, code: types.CodeType) -> bool:
    """Packages compile wrappers under the name and the line of the function that they wrap."""
    written = set()
    for node in ast.walk(tree):
        for field in ("id", "attr", "arg", "name", "module"):
            written.add(getattr(node, field, None))
    count = code.co_argcount + code.co_kwonlyargcount
    # Private names are mangled, and pytest adds its own.
    names = (name for name in (*code.co_names, *code.co_varnames[:count]) if name.isidentifier())
    return not is_library_file(code.co_filename) or all(
        name in written or (name.startswith("_") and "__" in name[1:-2]) or _is_imported(name, tree)
        for name in names
    )


def _is_imported(name: str, tree: Any) -> bool:
    return any(
        isinstance(node, ast.alias) and name in node.name.split(".") for node in ast.walk(tree)
    )


def _parsed_alone(code: types.CodeType, lines: list[str]) -> list[Any]:
    """A function at the top of its module, from its own lines: the file may be a long one."""
    first = code.co_firstlineno - 1
    is_outermost = code.co_qualname == code.co_name != "<lambda>"
    if not is_outermost or not "".join(lines[first : first + 1]).startswith(("def ", "@")):
        return []
    last = max((end for _, end, _, _ in code.co_positions() if end), default=first + 1)
    later = (k for k in range(last, len(lines)) if lines[k][:1] not in " \t\f\r\n#")
    try:
        body = ast.parse("\n" * first + "".join(lines[first : next(later, None)])).body
    except SyntaxError:  # the line that seemed to end it is in brackets or in a string
        return []
    return [node for node in body[:1] if isinstance(node, ast.FunctionDef)]


class Definition(NamedTuple):
    """One function's source, for another process. Pickles hold its fields as a plain tuple."""

    fingerprint: str
    file: str
    first_line: int
    lines: list[str]
    tree: ast.AST


_RECEIVED: dict[str, Definition] = {}  # with their trees as gast


def file_of(code: types.CodeType) -> str:
    """cloudpickle may have changed the name that the code itself has."""
    received = _RECEIVED.get(_fingerprint(code)) if _RECEIVED else None
    return received.file if received else code.co_filename


@functools.lru_cache(maxsize=2048)
def _fingerprint(code: types.CodeType) -> str:
    place = code.co_name, code.co_firstlineno, list(code.co_positions())
    return hashlib.sha256(repr((place, meaning(code))).encode()).hexdigest()


def definitions_to_ship(function: types.FunctionType) -> list[Definition]:
    """Its own, unless it has no source here either."""
    try:
        tree, code = gast.gast_to_ast(function_tree(function)), function.__code__
    except NoSource:
        return []
    lines = linecache.getlines(file_of(code))[tree.lineno - 1 : tree.end_lineno]
    return [Definition(_fingerprint(code), file_of(code), tree.lineno, lines, tree)]


def receive(fields: Sequence[Any]) -> None:
    fingerprint, file, first, lines, tree = definition = Definition(*fields)
    if fingerprint not in _RECEIVED:
        _RECEIVED[fingerprint] = definition._replace(tree=gast.ast_to_gast(tree))
        known = list(linecache.getlines(file))
        known += ["\n"] * (first - 1 + len(lines) - len(known))
        if not "".join(known[first - 1 : first - 1 + len(lines)]).strip():  # for error messages
            known[first - 1 : first - 1 + len(lines)] = lines
            linecache.cache[file] = 0, None, known, file


def _contains(node: Any, start: tuple[Any, Any], end: tuple[Any, Any]) -> bool:
    return bool(
        (node.lineno, node.col_offset) <= start and end <= (node.end_lineno, node.end_col_offset)
    )


@functools.lru_cache(maxsize=64)
def _definitions(text: str) -> dict[int, list[Any]]:
    by_line: dict[int, list[Any]] = {}
    pending: list[ast.AST] = [ast.parse(text)]
    lambda_lines = [number for number, line in enumerate(text.split("\n"), 1) if "lambda" in line]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min([node.lineno, *(d.lineno for d in getattr(node, "decorator_list", ()))])
            by_line.setdefault(first, []).append(node)
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr) or bisect.bisect_left(
                lambda_lines, child.lineno
            ) < bisect.bisect_right(lambda_lines, child.end_lineno or child.lineno):
                pending.append(child)
    return by_line


@functools.lru_cache(maxsize=64)
def _compiled(text: str) -> list[types.CodeType]:
    def nested(code: types.CodeType) -> Iterator[types.CodeType]:
        yield code
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                yield from nested(constant)

    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return list(nested(compile(text, "<source>", "exec", flags, dont_inherit=True)))


def _same(running: types.CodeType, saved: types.CodeType) -> bool:
    if (running.co_name, running.co_firstlineno) != (saved.co_name, saved.co_firstlineno):
        return False
    # pytest rewrites assertions as it imports, so there the two cannot be compared.
    return (
        running == saved
        or "@pytest_ar" in repr(meaning(running))
        or meaning(running) == meaning(saved)
    )


def meaning(code: types.CodeType) -> list[object]:
    """A function's instructions, less those that vary with how its module was compiled."""
    steps: list[object] = [code.co_varnames]
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname.replace("LOAD_METHOD", "LOAD_ATTR"), instruction.argval
        if isinstance(value, types.CodeType):
            steps.append(meaning(value))
        elif name not in ("PUSH_NULL", "EXTENDED_ARG", "NOP"):
            is_jump = instruction.opcode in dis.hasjrel
            value = sorted(map(repr, value)) if isinstance(value, frozenset) else value
            steps.append((name, None if is_jump else repr(value)))
    return steps
