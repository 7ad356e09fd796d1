"""How native code stops early without leaking.

Numba frees nothing when an exception passes through a frame. So whatever fails notes the reason on
the call's watch and returns None, and only the outermost frame raises, once it holds nothing.
"""

# mypy: allow-untyped-decorators

from __future__ import annotations

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Of several reasons, the last of these counts.
TOO_DEEP, OUT_OF_MEMORY, PYTHON_RAISED = 1, 2, 3
WATCH_FIELDS = "steps", "due", "reason", "floor", "first"
_STACK_FOR_CALLS = 64 << 10  # to libraries and to Python, from the deepest frame
_STACK_IF_UNKNOWN = 128 << 10


def watch_field(builder: Any, watch: Any, name: str) -> Any:
    """A watch is known by its address. Those of a call's threads all point to the call's own."""
    words = builder.inttoptr(watch, watch.type.as_pointer())
    return builder.gep(words, [watch.type(WATCH_FIELDS.index(name))])


def reason_field(builder: Any, watch: Any) -> Any:
    return watch_field(builder, builder.load(watch_field(builder, watch, "first")), "reason")


def call_c(builder: Any, result: Any, name: str, *args: Any) -> Any:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def rare_path(module: Any, name: str, kind: Any) -> tuple[Any, Any]:
    """A function that stays out of line, and a builder for it if it has yet to be defined."""
    function = cgutils.get_or_insert_function(module, kind, name)
    if not function.is_declaration:
        return function, None
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("cold")
    return function, ir.IRBuilder(function.append_basic_block())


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
    function, builder = rare_path(module, "adtransform_give_up", kind)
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


def stack_bounds(builder: Any, word: Any) -> tuple[Any, Any]:
    """The lowest address of this thread's stack, and its size. Both are 0 if they are unknown."""
    low, size = (cgutils.alloca_once_value(builder, word(0)) for _ in range(2))
    status = ir.IntType(32)
    if sys.platform == "win32":
        call_c(builder, ir.VoidType(), "GetCurrentThreadStackLimits", low, size)
        return builder.load(low), builder.sub(builder.load(size), builder.load(low))
    if sys.platform == "darwin":
        thread = call_c(builder, word, "pthread_self")
        length = call_c(builder, word, "pthread_get_stacksize_np", thread)
        high = call_c(builder, word, "pthread_get_stackaddr_np", thread)
        return builder.sub(high, length), length
    if sys.platform == "linux":
        thread = call_c(builder, word, "pthread_self")
        attributes = cgutils.alloca_once(builder, word, size=32)
        error = call_c(builder, status, "pthread_getattr_np", thread, attributes)
        with builder.if_then(cgutils.is_null(builder, error)):
            call_c(builder, status, "pthread_attr_getstack", attributes, low, size)
            call_c(builder, status, "pthread_attr_destroy", attributes)
    return builder.load(low), builder.load(size)


def floor_finder(module: Any, word: Any) -> Any:
    """A function from an address on the stack to the lowest that may be used."""
    function, builder = rare_path(module, "adtransform_floor", ir.FunctionType(word, [word]))
    if builder is None:
        return function
    (here,) = function.args

    def return_if_within(low: Any, size: Any) -> None:
        with builder.if_then(builder.icmp_unsigned("<", builder.sub(here, low), size)):
            builder.ret(low)

    # Linux reads a file to answer for the main thread, whose stack lasts as long as the process.
    kept = [cgutils.add_global_variable(module, word, f"main_stack_{k}") for k in range(2)]
    for variable in kept:
        variable.linkage, variable.initializer = "internal", word(0)
    return_if_within(*(builder.load_atomic(variable, "seq_cst", 8) for variable in kept))
    bounds = stack_bounds(builder, word)
    if sys.platform == "linux":
        process = builder.zext(call_c(builder, ir.IntType(32), "getpid"), word)
        thread = call_c(builder, word, "PyThread_get_thread_native_id")
        with builder.if_then(builder.icmp_unsigned("==", thread, process)):
            for value, variable in zip(bounds, kept):
                builder.store_atomic(value, variable, "seq_cst", 8)
    return_if_within(*bounds)
    builder.ret(builder.sub(here, word(_STACK_IF_UNKNOWN)))
    return function


@intrinsic
def has_stack(typing: Any, watch: Any, frame: Any) -> Any:
    """Whether this thread's stack has room for one more frame of `frame` bytes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word, floor = args[0].type, watch_field(builder, args[0], "floor")
        here = builder.ptrtoint(cgutils.alloca_once(builder, word), word)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(floor))):
            builder.store(builder.call(floor_finder(builder.module, word), [here]), floor)
        needed = builder.add(args[1], word(_STACK_FOR_CALLS))
        return builder.icmp_signed(">", builder.sub(here, builder.load(floor)), needed)

    return types.boolean(types.intp, types.intp), lower
