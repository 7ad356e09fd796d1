"""Lower a program, write it as LLVM IR, and have that compiled."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from adtransform.driver import cache, pipeline
from adtransform.driver.native import Lowered, lowered
from adtransform.driver.program import Program
from adtransform.driver.turns import compiling
from adtransform.emit import python
from adtransform.llvm import compiler, jit, library
from adtransform.llvm.kernels import module_of
from adtransform.llvm.text import Module
from adtransform.llvm.workers import Worker
from adtransform.lower import machine
from adtransform.lower.interrupts import add_polls
from adtransform.lower.splitting import split_long_blocks
from adtransform.runtime.addresses import most_threads
from adtransform.runtime.bridges import bridge

_MOST_WORKERS = 4


def assembly(code: Lowered) -> list[Module]:
    """The LLVM IR of each kernel."""
    passes = machine.spell_checks, add_polls, split_long_blocks
    return [
        module_of(pipeline.run(b, *passes), list(c)) for b, c in zip(code.blocks, code.callbacks)
    ]


def callbacks_of(code: Lowered, position: int) -> tuple[list[str], python.Module]:
    """The names of a kernel's callbacks, and their source."""
    functions = code.callback_functions(position, bridge)
    with compiling():
        return [function.name for function in functions], python.emit_module(functions)


@functools.cache
def _options() -> str:
    return Path(compiler.__file__).read_text("utf-8")


class _Object:
    """The object code of a module: from the cache, or else from a worker."""

    def __init__(self, source: str, key: str, worker: Callable[[], Worker]) -> None:
        self.key, self.found = key, cache.fetch(key)
        if self.found is None:
            self.worker = worker()
            self.worker.send(source, *jit.host())

    def result(self) -> bytes:
        if self.found is None:
            self.found = self.worker.receive()
            cache.store(self.key, self.found)
        return self.found


_library: list[bytes] = []


def object_code(
    program: Program, optimistic: bool, meanwhile: Callable[[], object], key_for: Callable[..., str]
) -> tuple[Lowered, list[list[bytes]]]:
    """For each kernel, all the objects to link."""
    with ExitStack() as stack:
        idle = [stack.enter_context(Worker())]

        def start(source: str) -> _Object:
            def worker() -> Worker:
                return idle.pop() if idle else stack.enter_context(Worker())

            return _Object(source, key_for(_options(), source), worker)

        with compiling():
            common = None if _library else start(library.source())
            code = lowered(program, optimistic, is_live=True, lanes=compiler.lanes_of(*jit.host()))
            modules = assembly(code)
        if common:
            _library[:] = [common.result()]
            idle += [common.worker] if hasattr(common, "worker") else []
        count = min(most_threads(), _MOST_WORKERS)
        started = [[*map(start, module.shares(count))] for module in modules]
        meanwhile()
        return code, [[*_library, *(share.result() for share in each)] for each in started]
