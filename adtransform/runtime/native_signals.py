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


def watch_field(builder: Any, watch: Any, name: str) -> Any:
    """A watch is known by its address. Those of a call's threads all point to the call's own."""
    words = builder.inttoptr(watch, watch.type.as_pointer())
    return builder.gep(words, [watch.type(["steps", "due", "stopped", "first"].index(name))])


def milliseconds(builder: Any, word: Any) -> Any:
    if os.name != "posix":
        clock = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.IntType(32), []), "clock"
        )
        return builder.zext(builder.call(clock, []), word)
    now, status = cgutils.alloca_once(builder, word, size=2), ir.IntType(32)
    kind = ir.FunctionType(status, [status, now.type])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "clock_gettime"), [status(0), now]
    )
    seconds, nanoseconds = (builder.load(builder.gep(now, [word(k)])) for k in (0, 1))
    return builder.add(builder.mul(seconds, word(1000)), builder.sdiv(nanoseconds, word(10**6)))


def signal_poller(context: Any, module: Any, word: Any) -> Any:
    """The rare path, as a function of its own so that it does not slow the loops down."""
    kind = ir.FunctionType(cgutils.bool_t, [word])
    function = cgutils.get_or_insert_function(module, kind, "adtransform_poll")
    if not function.is_declaration:
        return function
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("cold")
    builder, (watch,) = ir.IRBuilder(function.append_basic_block()), function.args
    first = builder.load(watch_field(builder, watch, "first"))
    due, stopped = watch_field(builder, watch, "due"), watch_field(builder, first, "stopped")
    builder.store(word(0), watch_field(builder, watch, "steps"))
    now, deadline = milliseconds(builder, word), builder.load(due)
    # Not "now > deadline", since the clock may be set back.
    with builder.if_then(builder.icmp_unsigned(">", builder.sub(deadline, now), word(100))):
        builder.store(builder.add(now, word(100)), due)
        is_running = cgutils.is_null(builder, builder.load(stopped))
        with builder.if_then(builder.and_(cgutils.is_not_null(builder, deadline), is_running)):
            python = context.get_python_api(builder)
            lock = python.gil_ensure()
            check = cgutils.get_or_insert_function(
                module, ir.FunctionType(ir.IntType(32), []), "PyErr_CheckSignals"
            )
            with builder.if_then(cgutils.is_not_null(builder, builder.call(check, []))):
                builder.store_atomic(word(1), stopped, "monotonic", 8)
            python.gil_release(lock)
    builder.ret(cgutils.is_not_null(builder, builder.load_atomic(stopped, "monotonic", 8)))
    return function


@intrinsic
def start_watch(typing: Any, first: Any) -> Any:
    """A watch for a call, given 0, or for one of its threads, given the call's."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = args[0].type
        watch = builder.ptrtoint(cgutils.alloca_once(builder, word, size=4), word)
        for name in ("steps", "due", "stopped"):
            builder.store(word(0), watch_field(builder, watch, name))
        first = builder.select(cgutils.is_null(builder, args[0]), watch, args[0])
        builder.store(first, watch_field(builder, watch, "first"))
        return watch

    return types.intp(types.intp), lower


@intrinsic
def is_interrupted(typing: Any, watch: Any, steps: Any) -> Any:
    """Count `steps`, and say whether a signal handler has raised."""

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


@intrinsic
def raise_interrupt(typing: Any) -> Any:
    """Leave with the handler's exception. Numba has by then freed all that is no longer needed."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.if_then(cgutils.true_bit):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(), lower
