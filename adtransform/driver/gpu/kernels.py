"""A function of a row's number as one GPU kernel: the lowered loops, compiled by `cupyx.jit`."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from adtransform.driver import native
from adtransform.driver.entry import LARGEST_NATIVE_ARGUMENT
from adtransform.driver.gpu.transpiling import jit_kernel
from adtransform.driver.program import Program
from adtransform.driver.turns import compiling
from adtransform.emit.python import Function, emit_module
from adtransform.errors import Location, NotNativeError
from adtransform.ir.nodes import Var, dtype_of, is_array
from adtransform.lower.gpu.heaps import Layout, Status, into_heaps
from adtransform.lower.machine import Machine, spell_checks
from adtransform.origins import is_library_file

_THREADS_IN_A_BLOCK = 128
_FIRST_ROOM = 256  # elements for each thread; it doubles until the rows fit
_MOST_SCRATCH = 1 << 28  # elements for all threads together
_FROM_THE_TRANSPILER = (TypeError, ValueError, NameError, AttributeError, NotImplementedError)


class RowKernel:
    """`program`'s first argument is the row. It stores its results in its arguments' arrays."""

    def __init__(self, program: Program) -> None:
        self.program, self.layout, self.room = program, Layout(), _FIRST_ROOM
        code = native.lowered(program, optimistic=True, for_gpu=True)
        for statement in code.in_python:
            raise NotNativeError(
                f"this needs Python at run time, for {statement.op.name}",
                statement.location,
                "Write it with loops and arithmetic, or do it outside the function.",
            )
        (self.kernel,) = code.kernels
        first = next(iter(program.request.signature.parameters))
        self.inputs = [p for p in self.kernel.block.params if self.kernel.sources[p][0] != first]
        self.written = set(self.kernel.block.yields)
        with compiling():
            block = into_heaps(code.blocks[0], Machine([], True, program.read_rule), self.layout)
            block = spell_checks(block, f"return {int(Status.BAILED_OUT)}")
            self.module = emit_module(
                [Function(self.kernel.name, block, self.kernel.docstring)], native=True
            )
        self.row = first

    @functools.cached_property
    def compiled(self) -> Any:
        return jit_kernel(self.module, self.row, f"kernel of {self.program.name}")

    def run(self, count: int, values: Mapping[str, Any]) -> Any:
        """Run every row, given the arguments and globals. Returns the rows that bailed out."""
        cupy = importlib.import_module("cupy")
        given = {param: self._read(param, values) for param in self.inputs}
        whole = [v for p, v in given.items() if not is_array(p) and dtype_of(p).kind in "iu"]
        if any(abs(int(number)) >= LARGEST_NATIVE_ARGUMENT for number in whole):
            return np.arange(count)
        status = cupy.empty(count, np.int64)
        while True:
            threads = max(
                1, min(count, _MOST_SCRATCH // self.room if self.layout.needs_room else count)
            )
            arguments, places = self._in_heaps(cupy, given, threads)
            blocks = -(-threads // _THREADS_IN_A_BLOCK)
            self.launch(blocks, (count, status, *arguments))
            worst = int(status.max())
            if worst != Status.OUT_OF_ROOM:
                break
            if self.room >= _MOST_SCRATCH:
                raise NotNativeError(
                    "one row needs more memory than a GPU kernel is given",
                    self._location(),
                    "Use mode='forward', or checkpointed.",
                )
            self.room *= 2
        for param in self.written.intersection(places):
            given[param][...] = places[param]
        return cupy.flatnonzero(status).get() if worst else np.arange(0)

    def launch(self, blocks: int, arguments: tuple[Any, ...]) -> None:
        """CuPy compiles the kernel the first time."""
        rejected = importlib.import_module("cupy.cuda.compiler").CompileException
        try:
            self.compiled((blocks,), (_THREADS_IN_A_BLOCK,), arguments)
        except (rejected, *_FROM_THE_TRANSPILER) as error:
            reason = str(error).strip().partition("\n")[0]
            raise NotNativeError(
                f"CuPy cannot compile this function as a kernel: {reason}",
                self._location(),
                "Give the batch NumPy arrays.",
            ) from error

    def _location(self) -> Location | None:
        """The first of the user's lines. The outermost function is the batch's own."""
        places = (statement.location for statement in self.kernel.block.walk())
        return next((each for each in places if each and not is_library_file(each.file)), None)

    def _read(self, param: Var, values: Mapping[str, Any]) -> Any:
        root, (template, _) = self.kernel.sources[param]
        return eval(template.replace("{0}", "value"), {"np": np, "value": values[root]})

    def _in_heaps(
        self, cupy: Any, given: Mapping[Var, Any], threads: int
    ) -> tuple[list[Any], dict[Var, Any]]:
        """The kernel's arguments, and where in the heaps each array is."""
        arguments: list[Any] = [threads, self.room]
        starts, places = {}, {}
        for dtype in self.layout.dtypes:
            own = [param for param in given if is_array(param) and dtype_of(param) == dtype]
            front = sum(given[param].size for param in own)
            scratch = threads * self.room * (dtype in self.layout.needs_room)
            heap, start = cupy.empty(front + scratch, dtype), 0
            for param in own:
                array = given[param]
                starts[param], start = start, start + array.size
                places[param] = heap[starts[param] : start].reshape(array.shape)
                places[param][...] = cupy.asarray(array)
            arguments += [heap, front]
        for param, value in given.items():
            arguments += [starts[param], *value.shape] if is_array(param) else [value]
        return arguments, places
