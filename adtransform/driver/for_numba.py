"""Lowered code as source for Numba: to read, to build into a module, and to call from `@njit`."""

from __future__ import annotations

import hashlib
import sys
import types
from dataclasses import dataclass
from typing import Any

import numba

from adtransform.driver import pipeline
from adtransform.driver.loading import load_source
from adtransform.driver.native import Lowered
from adtransform.driver.turns import compiling
from adtransform.emit.python import Function, Module, emit_module
from adtransform.errors import NotNativeError
from adtransform.ir import control
from adtransform.ir.nodes import Block, Statement
from adtransform.ir.types import ListOf, Opaque, Scalar, Type
from adtransform.lower import machine
from adtransform.lower.watches import watched
from adtransform.runtime.callers import is_interruption, keeping_interruptions
from adtransform.runtime.native_callbacks import callback

# Numba's own checks would raise its own exceptions; the generated code makes the checks itself.
OPTIONS = {"nogil": True, "error_model": "numpy", "boundscheck": False, "no_cfunc_wrapper": True}


@dataclass
class NumbaSource:
    """`module` has a plain function for each kernel, which returns None or raises to bail out."""

    code: Lowered
    module: Module
    signatures: list[str]  # source for the argument types of each


def numba_source(code: Lowered) -> NumbaSource:
    functions = []
    with compiling():
        for position, (kernel, block) in enumerate(zip(code.kernels, code.blocks)):
            block = pipeline.run(block, machine.spell_checks, watched)
            _declare_routines(block)
            functions += code.callback_functions(position, callback)
            functions.append(Function(kernel.name, block, kernel.docstring))
        module = emit_module(functions, native=True)
    taken = ("".join(f"{numba_type(p.type, True)}, " for p in b.params) for b in code.blocks)
    return NumbaSource(code, module, [f"({each})" for each in taken])


def numba_type(type_: Type, is_argument: bool = False) -> str:
    """Source for the Numba type of a lowered value."""
    if isinstance(type_, ListOf):
        return f"numba.types.List({numba_type(type_.element)})"
    assert not isinstance(type_, Opaque)
    element = f"numba.types.{'boolean' if type_.dtype.kind == 'b' else type_.dtype.name}"
    if isinstance(type_, Scalar):
        return element
    return f"numba.types.Array({element}, {len(type_.shape)}, 'C'{', readonly=True' * is_argument})"


def _declare_routines(function: Block) -> None:
    """Numba needs to be told the types of a function that calls itself."""
    for statement in function.walk():
        if statement.op is not control.ROUTINE:
            continue
        (body,) = statement.blocks
        if any(s.op is control.ROUTINE and _calls(s, statement) for s in body.walk()):
            raise NotNativeError(
                "this cannot be compiled by Numba: these functions call each other",
                statement.location,
            )
        options = ", ".join(f"{key}={value!r}" for key, value in OPTIONS.items())
        declared = f"{_signature(statement, function)}, " if "returns" in statement.attrs else ""
        decorator = f"numba.njit({declared}no_cpython_wrapper=True, {options})"
        statement.attrs = {**statement.attrs, "decorators": ((decorator, ()),)}
        if launcher := statement.attrs.get("launcher"):
            statement.attrs = {**statement.attrs, "launcher": launcher.for_numba()}


def _signature(routine: Statement, function: Block) -> str:
    (body,) = routine.blocks
    results = ", ".join(map(numba_type, routine.attrs["returns"]))
    returned = f"numba.types.Optional(numba.types.Tuple([{results}]))"
    taken = ", ".join(
        numba_type(var.type, var in function.params) for var in body.params + body.free_variables()
    )
    return f"numba.core.typing.signature({returned}, {taken})"


def _calls(inner: Any, outer: Any) -> bool:
    return any(
        s.op is control.RECURSE and s.attrs["label"] is outer.attrs["label"] for s in inner.walk()
    )


@keeping_interruptions()
def dispatcher_of(source: NumbaSource) -> Any:
    """Numba's dispatcher for the last kernel, compiled for its one signature."""
    text, kernel = source.module.source, source.code.kernels[-1]
    # Calls to Python find their functions by the name of this module.
    key = f"{text}{[*map(id, source.module.objects.values())]}"
    name = f"adtransform_native_{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    module = sys.modules[name] = types.ModuleType(name)
    scope = load_source(text, kernel.name, {**source.module.objects, "__name__": name})
    dispatcher = numba.njit(scope[kernel.name], **OPTIONS)
    vars(module).update(scope, **{kernel.name: dispatcher})  # keeps the machine code alive
    try:
        dispatcher.compile(eval(source.signatures[-1], {"numba": numba}))
    except numba.NumbaError as error:
        if is_interruption(error):
            raise
        raise NotNativeError(f"Numba could not compile this function: {error}") from error
    dispatcher.disable_compile()
    return dispatcher
