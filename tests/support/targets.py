"""Ways to look at, and to run, the lowered code of a live derivative."""

import ctypes

import numpy as np
from llvmlite import binding

from adtransform.driver import machine_code
from adtransform.driver.for_numba import dispatcher_of, numba_source
from adtransform.driver.native import lowered

blocks = (ctypes.c_int64 * 2)()  # how many have been made, and freed
_COUNTING = """
declare ptr @real_malloc(i64)
declare void @real_free(ptr)
@made = external global i64
@freed = external global i64
define ptr @malloc(i64 %size) {
  %block = call ptr @real_malloc(i64 %size)
  %exists = icmp ne ptr %block, null
  %one = zext i1 %exists to i64
  %old = atomicrmw add ptr @made, i64 %one monotonic
  ret ptr %block
}
define void @free(ptr %block) nobuiltin {
  %old = atomicrmw add ptr @freed, i64 1 monotonic
  call void @real_free(ptr %block)
  ret void
}
"""


def loops_of(program, optimistic=True):
    return numba_source(lowered(program, optimistic)).module.source


def count_blocks(monkeypatch):
    """Code that is loaded from now on counts its memory in `blocks`."""
    from adtransform.llvm import compiler, jit

    link, libc = binding.JITLibraryBuilder.link, ctypes.CDLL(None)

    def counting(library, *args):
        library.add_object_img(compiler.object_code(_COUNTING, *jit.host()))
        for name in ("malloc", "free"):
            library.import_symbol(f"real_{name}", ctypes.cast(libc[name], ctypes.c_void_p).value)
        for k, name in enumerate(("made", "freed")):
            library.import_symbol(name, ctypes.addressof(blocks) + 8 * k)
        return link(library, *args)

    monkeypatch.setattr(binding.JITLibraryBuilder, "link", counting)


def through_numba(monkeypatch):
    """Live derivatives run the source that built modules and `@njit` callers get."""

    def compile_program(program, optimistic, meanwhile):
        code = lowered(program, optimistic, is_live=True)
        dispatcher = dispatcher_of(numba_source(code))

        def call(*args):
            return dispatcher(*(np.asarray(x, order="C") if np.ndim(x) else x for x in args))

        return [machine_code.NativeKernel(code.kernels[-1], call, code.same_layout)]

    monkeypatch.setattr(machine_code, "compile_program", compile_program)
