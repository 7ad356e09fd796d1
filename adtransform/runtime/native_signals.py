"""Lets Ctrl-C, or any other signal whose handler raises, stop native code.

Loops count their steps on a watch. Now and then that leads to a look at the clock, and ten times
a second to taking the GIL and running Python's handlers.
"""

from __future__ import annotations

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from adtransform.runtime.native_exits import (
    PYTHON_RAISED,
    call_c,
    rare_path,
    reason_field,
    watch_field,
)


def milliseconds(builder: Any, word: Any) -> Any:
    status = ir.IntType(32)
    if os.name != "posix":
        return builder.zext(call_c(builder, status, "clock"), word)
    now = cgutils.alloca_once(builder, word, size=2)
    call_c(builder, status, "clock_gettime", status(0), now)
    seconds, nanoseconds = (builder.load(builder.gep(now, [word(k)])) for k in (0, 1))
    return builder.add(builder.mul(seconds, word(1000)), builder.sdiv(nanoseconds, word(10**6)))


def signal_poller(context: Any, module: Any, word: Any) -> Any:
    kind = ir.FunctionType(cgutils.bool_t, [word])
    function, builder = rare_path(module, "adtransform_poll", kind)
    if builder is None:
        return function
    (watch,) = function.args
    due, reason = watch_field(builder, watch, "due"), reason_field(builder, watch)
    builder.store(word(0), watch_field(builder, watch, "steps"))
    now, deadline = milliseconds(builder, word), builder.load(due)
    # Not "now > deadline", since the clock may be set back.
    with builder.if_then(builder.icmp_unsigned(">", builder.sub(deadline, now), word(100))):
        builder.store(builder.add(now, word(100)), due)
        is_running = cgutils.is_null(builder, builder.load(reason))
        with builder.if_then(builder.and_(cgutils.is_not_null(builder, deadline), is_running)):
            python = context.get_python_api(builder)
            lock = python.gil_ensure()
            status = call_c(builder, ir.IntType(32), "PyErr_CheckSignals")
            with builder.if_then(cgutils.is_not_null(builder, status)):
                builder.store_atomic(word(PYTHON_RAISED), reason, "monotonic", 8)
            python.gil_release(lock)
    builder.ret(cgutils.is_not_null(builder, builder.load_atomic(reason, "monotonic", 8)))
    return function


@intrinsic
def is_interrupted(typing: Any, watch: Any, steps: Any) -> Any:
    """Count `steps`, and say whether a signal handler has raised, or another thread has failed."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        watch, word = args[0], args[0].type
        count = watch_field(builder, watch, "steps")
        total = builder.add(builder.load(count), args[1])
        builder.store(total, count)
        before = builder.block
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", total, word(1 << 16))):
            polled = builder.call(signal_poller(context, builder.module, word), [watch])
            polling = builder.block
        answer = builder.phi(cgutils.bool_t)
        answer.add_incoming(cgutils.false_bit, before)
        answer.add_incoming(polled, polling)
        return answer

    return types.boolean(types.intp, types.intp), lower
