"""A call's watch: it lets Ctrl-C stop native code, guards the stack, and says why a call stopped.

Loops count their steps. Now and then that leads to a look at the clock, and ten times a second to
taking the GIL and running Python's signal handlers.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from llvmlite import ir

from adtransform.runtime.assembly.basics import call_c, is_zero, on_stack, out_of_line, word

# Of several reasons, the last of these counts.
TOO_DEEP, OUT_OF_MEMORY, PYTHON_RAISED = 1, 2, 3
WATCH_FIELDS = "steps", "due", "reason", "floor", "first"
STEPS_BETWEEN_POLLS = 1 << 16
_STACK_FOR_CALLS = 64 << 10  # to libraries and to Python, from the deepest frame
_STACK_IF_UNKNOWN = 128 << 10


def watch_field(builder: Any, watch: Any, name: str) -> Any:
    """A watch is known by its address. Those of a call's threads all point to the call's own."""
    words = builder.inttoptr(watch, watch.type.as_pointer())
    return builder.gep(words, [word(WATCH_FIELDS.index(name))])


def reason_field(builder: Any, watch: Any) -> Any:
    return watch_field(builder, builder.load(watch_field(builder, watch, "first")), "reason")


def milliseconds(builder: Any) -> Any:
    status = ir.IntType(32)
    if os.name != "posix":
        return builder.zext(call_c(builder, status, "clock"), word(0).type)
    now = on_stack(builder, [word(0)] * 2)
    call_c(builder, status, "clock_gettime", status(0), now[0])
    seconds, nanoseconds = map(builder.load, now)
    return builder.add(builder.mul(seconds, word(1000)), builder.sdiv(nanoseconds, word(10**6)))


def signal_poller(module: Any) -> Any:
    """A function of a watch: whether a signal handler has raised, or another thread has failed."""
    function, builder = out_of_line(module, "adtransform_poll", ir.IntType(1), [word(0).type])
    if builder is None:
        return function
    (watch,), status = function.args, ir.IntType(32)
    due, reason = watch_field(builder, watch, "due"), reason_field(builder, watch)
    now, deadline = milliseconds(builder), builder.load(due)
    # Not "now > deadline", since the clock may be set back.
    with builder.if_then(builder.icmp_unsigned(">", builder.sub(deadline, now), word(100))):
        builder.store(builder.add(now, word(100)), due)
        is_running = is_zero(builder, builder.load(reason))
        with builder.if_then(builder.and_(builder.not_(is_zero(builder, deadline)), is_running)):
            lock = call_c(builder, status, "PyGILState_Ensure")
            raised = builder.not_(is_zero(builder, call_c(builder, status, "PyErr_CheckSignals")))
            with builder.if_then(raised):
                builder.store_atomic(word(PYTHON_RAISED), reason, "monotonic", 8)
            call_c(builder, ir.VoidType(), "PyGILState_Release", lock)
    builder.ret(builder.not_(is_zero(builder, builder.load_atomic(reason, "monotonic", 8))))
    return function


def stack_bounds(builder: Any) -> tuple[Any, Any]:
    """The lowest address of this thread's stack, and its size. Both are 0 if they are unknown."""
    (low, size), status, whole = on_stack(builder, [word(0)] * 2), ir.IntType(32), word(0).type
    if sys.platform == "win32":
        call_c(builder, ir.VoidType(), "GetCurrentThreadStackLimits", low, size)
        return builder.load(low), builder.sub(builder.load(size), builder.load(low))
    if sys.platform == "darwin":
        thread = call_c(builder, whole, "pthread_self")
        length = call_c(builder, whole, "pthread_get_stacksize_np", thread)
        high = call_c(builder, whole, "pthread_get_stackaddr_np", thread)
        return builder.sub(high, length), length
    if sys.platform == "linux":
        thread = call_c(builder, whole, "pthread_self")
        (attributes,) = on_stack(builder, [word(0)], gap=32)
        error = call_c(builder, status, "pthread_getattr_np", thread, attributes)
        with builder.if_then(is_zero(builder, error)):
            call_c(builder, status, "pthread_attr_getstack", attributes, low, size)
            call_c(builder, status, "pthread_attr_destroy", attributes)
    return builder.load(low), builder.load(size)


def floor_finder(module: Any) -> Any:
    """A function from an address on the stack to the lowest that may be used."""
    whole = word(0).type
    function, builder = out_of_line(module, "adtransform_floor", whole, [whole])
    if builder is None:
        return function
    (here,) = function.args

    def return_if_within(low: Any, size: Any) -> None:
        with builder.if_then(builder.icmp_unsigned("<", builder.sub(here, low), size)):
            builder.ret(low)

    # Linux reads a file to answer for the main thread, whose stack lasts as long as the process.
    kept = [ir.GlobalVariable(module, whole, f"main_stack_{k}") for k in range(2)]
    for variable in kept:
        variable.linkage, variable.initializer = "internal", word(0)
    return_if_within(*(builder.load_atomic(variable, "seq_cst", 8) for variable in kept))
    bounds = stack_bounds(builder)
    if sys.platform == "linux":
        process = builder.zext(call_c(builder, ir.IntType(32), "getpid"), whole)
        thread = call_c(builder, whole, "PyThread_get_thread_native_id")
        with builder.if_then(builder.icmp_unsigned("==", thread, process)):
            for value, variable in zip(bounds, kept):
                builder.store_atomic(value, variable, "seq_cst", 8)
    return_if_within(*bounds)
    builder.ret(builder.sub(here, word(_STACK_IF_UNKNOWN)))
    return function


def build_stack_test(builder: Any, watch: Any, frame: Any) -> Any:
    """Whether this thread's stack has room for one more frame of `frame` bytes."""
    floor = watch_field(builder, watch, "floor")
    here = builder.ptrtoint(on_stack(builder, [word(0)])[0], watch.type)
    with builder.if_then(is_zero(builder, builder.load(floor))):
        builder.store(builder.call(floor_finder(builder.module), [here]), floor)
    needed = builder.add(frame, word(_STACK_FOR_CALLS))
    return builder.icmp_signed(">", builder.sub(here, builder.load(floor)), needed)
