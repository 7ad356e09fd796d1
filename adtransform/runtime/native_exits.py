"""How code that Numba compiles stops early without leaking.

Numba frees nothing when an exception passes through a frame. So whatever fails notes the reason on
the call's watch and returns None, and only the outermost frame raises, once it holds nothing.
"""

# mypy: allow-untyped-decorators

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from adtransform.runtime.assembly.basics import out_of_line
from adtransform.runtime.assembly.watches import (
    OUT_OF_MEMORY,
    PYTHON_RAISED,
    STEPS_BETWEEN_POLLS,
    TOO_DEEP,
    WATCH_FIELDS,
    build_stack_test,
    reason_field,
    signal_poller,
    watch_field,
)


@intrinsic
def start_watch(typing: Any, first: Any) -> Any:
    """A watch for a call, given 0, or for one of its threads, given the call's."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = args[0].type
        watch = builder.ptrtoint(cgutils.alloca_once(builder, word, size=len(WATCH_FIELDS)), word)
        for name in WATCH_FIELDS[:-1]:
            builder.store(word(0), watch_field(builder, watch, name))
        first = builder.select(cgutils.is_null(builder, args[0]), watch, args[0])
        builder.store(first, watch_field(builder, watch, "first"))
        return watch

    return types.intp(types.intp), lower


@intrinsic
def note_reason(typing: Any, watch: Any, reason: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.atomic_rmw("umax", reason_field(builder, args[0]), args[1], "monotonic")
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), lower


def raiser(context: Any, module: Any, word: Any) -> Any:
    """A function of a watch and a reason, which fails as one of Numba's own would."""
    kind = context.call_conv.get_function_type(types.none, (types.intp, types.intp))
    function, builder = out_of_line(module, "adtransform_give_up", kind.return_type, kind.args)
    if builder is None:
        return function
    watch, given = context.call_conv.get_arguments(function)
    noted = builder.load(reason_field(builder, watch))
    reason = builder.select(builder.icmp_signed(">", noted, given), noted, given)
    for code, error in ((TOO_DEEP, RecursionError), (OUT_OF_MEMORY, MemoryError)):
        with builder.if_then(builder.icmp_signed("==", reason, word(code))):
            context.call_conv.return_user_exc(builder, error, ("in native code",))
    with builder.if_then(builder.icmp_signed("==", reason, word(PYTHON_RAISED))):
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        # A thread that Python did not start loses its exception with the GIL.
        is_pending = cgutils.is_not_null(builder, python.err_occurred())
        python.gil_release(lock)
        with builder.if_then(is_pending):
            context.call_conv.return_exc(builder)
    context.call_conv.return_native_none(builder)
    return function


@intrinsic
def give_up(typing: Any, watch: Any, reason: Any) -> Any:
    """Raise for `reason`, or the one noted. In a `return`, Numba has by then freed everything."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function, rules = raiser(context, builder.module, args[0].type), context.call_conv
        status, _ = rules.call_function(builder, function, types.none, signature.args, args)
        with builder.if_then(status.is_error):
            rules.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), lower


@intrinsic
def has_stack(typing: Any, watch: Any, frame: Any) -> Any:
    signature = types.boolean(types.intp, types.intp)
    return signature, lambda context, builder, _, args: build_stack_test(builder, *args)


@intrinsic
def is_interrupted(typing: Any, watch: Any, steps: Any) -> Any:
    """Count `steps`, and say whether a signal handler has raised, or another thread has failed."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        watch, word = args[0], args[0].type
        count = watch_field(builder, watch, "steps")
        total = builder.add(builder.load(count), args[1])
        builder.store(total, count)
        answer = cgutils.alloca_once_value(builder, cgutils.false_bit)
        is_due = builder.icmp_unsigned(">=", total, word(STEPS_BETWEEN_POLLS))
        with cgutils.if_unlikely(builder, is_due):
            builder.store(word(0), count)
            builder.store(builder.call(signal_poller(builder.module), [watch]), answer)
        return builder.load(answer)

    return types.boolean(types.intp, types.intp), lower
