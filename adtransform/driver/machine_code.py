"""From a program to machine code that Python can call, by way of the cache on disk."""

from __future__ import annotations

import marshal
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import llvmlite
import numpy as np

from adtransform.driver import cache, fingerprints
from adtransform.driver.kernels import Kernel
from adtransform.driver.loading import load_source
from adtransform.driver.pipeline import Haste
from adtransform.driver.program import Program
from adtransform.driver.turns import compiling
from adtransform.ir.nodes import Block
from adtransform.llvm import EXPORTS, jit
from adtransform.runtime.addresses import as_builtin

# Once it has freed a block this large, glibc keeps the memory of smaller ones for the next call
# rather than handing it back to the kernel, to be faulted in again.
np.empty(31 << 20, np.uint8)


class NativeKernel(NamedTuple):
    kernel: Kernel  # only its interface
    function: Callable[..., Any]  # returns None, or raises, to bail out
    same_layout: bool


class _Stored(NamedTuple):
    """A compiled kernel as plain data. Positions are in the program's own interface."""

    objects: Sequence[bytes]
    params: list[int]
    template: str
    operands: list[int]
    haste: int
    flags_nan: bool
    same_layout: bool
    callbacks: list[str]
    callback_source: str


def key_for(*parts: str) -> str:
    return "\n".join([llvmlite.__version__, *jit.host(), *parts])


def compile_program(
    program: Program, optimistic: bool, meanwhile: Callable[[], object]
) -> list[NativeKernel]:
    """`meanwhile` is other work, which is best done while LLVM is busy."""
    with compiling():
        fingerprint = fingerprints.of_program(program)
        key = fingerprint and key_for(fingerprint, str(optimistic))
    if found := key and cache.fetch(key):
        stored, namespaces = (
            [_Stored(*each) for each in marshal.loads(found)],
            [dict[str, Any]()] * 2,
        )
        meanwhile()
    else:
        stored, namespaces = _compiled(program, optimistic, meanwhile)
        if key and not any(namespaces):
            cache.store(key, marshal.dumps([*map(tuple, stored)]))
    with compiling():
        return [*map(_loaded, program.interfaces, stored, namespaces)]


def _compiled(
    program: Program, optimistic: bool, meanwhile: Callable[[], object]
) -> tuple[list[_Stored], list[dict[str, Any]]]:
    """With the objects that each kernel's callbacks refer to."""
    with compiling():  # or a fork could come in the middle of this import
        from adtransform.driver.assembling import callbacks_of, object_code

    code, objects = object_code(program, optimistic, meanwhile, key_for)
    stored, namespaces = [], []
    for position, (kernel, interface) in enumerate(zip(code.kernels, program.interfaces)):
        (names, module), given = callbacks_of(code, position), [*map(id, interface.result[1])]
        template, operands = kernel.result
        params = [*map(list(interface.sources).index, kernel.block.params)]
        stored.append(
            _Stored(
                objects=objects[position],
                params=params,
                template=template,
                operands=[given.index(id(x)) for x in operands],
                haste=kernel.haste.value,
                flags_nan=kernel.flags_nan,
                same_layout=code.same_layout,
                callbacks=names,
                callback_source=module.source,
            )
        )
        namespaces.append(module.objects)
    return stored, namespaces


def _loaded(interface: Kernel, stored: _Stored, namespace: dict[str, Any]) -> NativeKernel:
    kernel = replace(
        interface,
        block=Block([list(interface.sources)[k] for k in stored.params]),
        result=(stored.template, [interface.result[1][k] for k in stored.operands]),
        haste=Haste(stored.haste),
        flags_nan=stored.flags_nan,
        calls_python=bool(stored.callbacks),
    )
    scope = load_source(stored.callback_source, kernel.name, namespace) if stored.callbacks else {}
    callbacks = tuple(scope[name] for name in stored.callbacks)
    function = as_builtin(jit.load(stored.objects, EXPORTS), callbacks)
    return NativeKernel(kernel, function, stored.same_layout)
