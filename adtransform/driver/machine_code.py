"""From a program to machine code that Python can call."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import llvmlite

from adtransform.driver import cache, native, pipeline
from adtransform.driver.loading import load_source
from adtransform.driver.program import Program
from adtransform.driver.turns import compiling
from adtransform.emit.python import emit_module
from adtransform.ir.nodes import Block
from adtransform.llvm import compiler, jit, library
from adtransform.llvm.kernels import module_of
from adtransform.llvm.workers import Worker
from adtransform.lower import machine
from adtransform.lower.interrupts import add_polls
from adtransform.lower.splitting import split_long_blocks
from adtransform.runtime.addresses import as_builtin
from adtransform.runtime.bridges import bridge


def assembly(code: native.Lowered) -> list[str]:
    """The LLVM IR of each kernel."""
    return [module_of(_finished(block), list(c)) for block, c in zip(code.blocks, code.callbacks)]


def _finished(block: Block) -> Block:
    return pipeline.run(block, machine.spell_checks, add_polls, split_long_blocks)


@functools.cache
def _toolchain() -> str:
    return llvmlite.__version__ + Path(compiler.__file__).read_text("utf-8")


class Compilation:
    """Object code for a module, from the cache or else from `worker`."""

    def __init__(self, worker: Worker, *job: str) -> None:
        self.key, self.worker = "\n".join([_toolchain(), *job]), worker
        self.found = cache.fetch(self.key)
        if self.found is None:
            worker.send(*job)

    def result(self) -> bytes:
        if self.found is None:
            self.found = self.worker.receive()
            cache.store(self.key, self.found)
        return self.found


_library: list[bytes] = []


def compile_program(program: Program, optimistic: bool) -> tuple[native.Lowered, list[Any]]:
    """With a builtin for each kernel, which returns None or raises to bail out."""
    with Worker() as worker:
        with compiling():
            host = jit.host()
            first = None if _library else Compilation(worker, library.source(), *host)
            code = native.lowered(program, optimistic, is_live=True)
            sources = assembly(code)
            callbacks = [_loaded(code, position) for position in range(len(sources))]
        _library[:] = _library if first is None else [first.result()]
        objects = [Compilation(worker, source, *host).result() for source in sources]
    with compiling():
        tables = [jit.load([*_library, each], library.EXPORTS) for each in objects]
    return code, [*map(as_builtin, tables, callbacks)]


def _loaded(code: native.Lowered, position: int) -> tuple[Any, ...]:
    functions = code.callback_functions(position, bridge)
    if not functions:
        return ()
    module = emit_module(functions)
    scope = load_source(module.source, code.kernels[position].name, module.objects)
    return tuple(scope[function.name] for function in functions)
