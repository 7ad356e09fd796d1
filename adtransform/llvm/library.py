"""The routines that kernels call: those compiled once, and those that each takes a copy of."""

from __future__ import annotations

import functools
import importlib.resources
import re
import string
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from adtransform.llvm.text import Body, Leaf
from adtransform.runtime.assembly import threads, watches
from adtransform.runtime.assembly.basics import ask_for_huge_pages

BLOCK_HEADER = 48  # in bytes; see library.ll
CALL_SIZE, CALLBACKS_AT = 56, 6
_TYPES = {
    "void": ir.VoidType(),
    "double": ir.DoubleType(),
    "float": ir.FloatType(),
    "ptr": ir.IntType(8).as_pointer(),
    **{f"i{bits}": ir.IntType(bits) for bits in (1, 8, 16, 32, 64)},
}


def type_named(name: str) -> Any:
    if vector := re.fullmatch(r"<(\d+) x (\w+)>", name):
        return ir.VectorType(_TYPES[vector[2]], int(vector[1]))
    return _TYPES.get(name) or ir.LiteralStructType(map(type_named, name.strip("{}").split(", ")))


def _define(
    module: Any, name: str, result: str, params: Sequence[str], build: Callable[..., Any]
) -> Any:
    kind = ir.FunctionType(type_named(result), map(type_named, params))
    function = ir.Function(module, kind, name)
    builder = ir.IRBuilder(function.append_basic_block())
    value = build(builder, *function.args)
    builder.ret_void() if result == "void" else builder.ret(value)
    return function


@functools.cache
def source() -> str:
    """The module that is compiled once."""
    module = ir.Module()
    for function in (
        watches.signal_poller(module),
        threads.launcher(module),
        _define(module, "adtransform_has_stack", "i1", ["i64"] * 2, watches.build_stack_test),
        _define(module, "adtransform_advise", "void", ["ptr", "i64"], ask_for_huge_pages),
    ):
        function.linkage = "hidden"
    written = importlib.resources.files(__package__).joinpath("library.ll").read_text("utf-8")
    filled = string.Template(written).substitute(vars(watches), head=object.__basicsize__)
    return "\n".join([filled, *map(str, module.globals.values())])


@functools.cache
def imports() -> list[str]:
    """The names of its globals that have to be filled in when it is loaded."""
    return re.findall(r"^@adtransform_(\w+) = hidden global", source(), re.MULTILINE)


@functools.cache
def _built(
    build: Callable[..., Any],
    given: tuple[Any, ...],
    result: str,
    params: tuple[str, ...],
    traits: str,
) -> tuple[str, dict[str, str]]:
    module, name = ir.Module(), ".".join([build.__name__, *given, *params])
    name = re.sub(r"[^\w.]", lambda match: f"_{ord(match[0])}", name)
    function = _define(module, name, result, params, lambda b, *args: build(b, *given, *args))
    function.linkage = "internal"
    texts = {key: str(value) for key, value in module.globals.items()}
    texts[name] = texts[name].replace("\n{", f" nounwind {traits}\n{{", 1)
    return name, texts


def call_built(
    body: Body,
    result: str,
    build: Callable[..., Any],
    args: Sequence[Leaf],
    *given: str,
    traits: str = "alwaysinline",
) -> str:
    """Call a function whose instructions are made by build(builder, *given, *its parameters)."""
    name, texts = _built(build, given, result, tuple(kind for kind, _ in args), traits)
    body.module.include(texts)
    return body.call(result, name, args)
