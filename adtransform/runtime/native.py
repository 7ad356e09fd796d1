"""Buffers and lists for code that Numba compiles, as intrinsics, which compile in no time.

Native code keeps every array as a flat buffer, and does its own index arithmetic and checks.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils, datamodel
from numba.cpython import listobj
from numba.extending import intrinsic

from adtransform.runtime.assembly.basics import ask_for_huge_pages, call_c


def array_over(context: Any, builder: Any, kind: Any, data: Any, shape: Any, meminfo: Any) -> Any:
    """A C-ordered array of Numba type `kind` on existing memory."""
    array = context.make_array(kind)(context, builder)
    itemsize = context.get_constant(
        types.intp, context.get_abi_sizeof(context.get_data_type(kind.dtype))
    )
    strides = [itemsize]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    context.populate_array(
        array,
        data=builder.bitcast(data, array.data.type),
        shape=shape,
        strides=strides[: len(shape)],
        itemsize=itemsize,
        meminfo=meminfo,
    )
    return array._getvalue()


@intrinsic
def flat(typing: Any, array: Any) -> Any:
    """The elements of a C-ordered argument. The caller keeps it alive, so nothing is counted."""
    kind = types.Array(array.dtype, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        return array_over(context, builder, kind, source.data, [source.nitems], None)

    return kind(array), lower


class Outgoing(types.Array):  # type: ignore[misc]
    """An array on its way to Python.

    Numba's own conversion runs Python code, and crashes if a signal handler raises in that.
    """

    def __init__(self, dtype: Any, ndim: int) -> None:
        super().__init__(
            dtype, ndim, "C", name=f"{type(self).__module__}.Outgoing({dtype}, {ndim})"
        )


def box_outgoing(kind: Any, value: Any, boxer: Any) -> Any:
    builder, constants, whole = boxer.builder, boxer.env_manager, ir.IntType(32)
    cls, dtype = (
        constants.read_const(constants.add_const(each))
        for each in (np.ndarray, np.dtype(str(kind.dtype)))
    )
    array = builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)
    args = [array, cls, whole(kind.ndim), whole(1), dtype]
    made = call_c(builder, boxer.pyapi.pyobj, "NRT_adapt_ndarray_to_python_acqref", *args)
    boxer.context.nrt.decref(builder, kind, value)
    return made


datamodel.register_default(Outgoing)(datamodel.models.ArrayModel)
extending.box(Outgoing)(box_outgoing)


@intrinsic
def shaped(typing: Any, buffer: Any, offset: Any, shape: Any) -> Any:
    """The part of a buffer from `offset` on, as a C-ordered array."""
    kind = Outgoing(buffer.dtype, len(shape))

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = context.make_array(buffer)(context, builder, args[0])
        context.nrt.incref(builder, buffer, args[0])
        lengths = cgutils.unpack_tuple(builder, args[2], len(shape))
        return array_over(
            context, builder, kind, builder.gep(source.data, [args[1]]), lengths, source.meminfo
        )

    return kind(
        buffer, types.intp, types.UniTuple(types.intp, len(shape)) if len(shape) else shape
    ), lower


@intrinsic
def allocate(typing: Any, count: Any, dtype: Any) -> Any:
    """An uninitialised buffer, if it `exists`. Like NumPy's, a large one asks for huge pages."""
    kind = types.Array(dtype.instance_type, 1, "C")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        intp = args[0].type
        itemsize = context.get_abi_sizeof(context.get_data_type(kind.dtype))
        length = builder.select(builder.icmp_signed(">", args[0], intp(0)), args[0], intp(0))
        # No allocator can meet the bound, so a length whose size would wrap around fails too.
        length = builder.select(
            builder.icmp_signed("<", length, intp(1 << 56)), length, intp(1 << 56)
        )
        size = builder.mul(length, intp(itemsize))
        meminfo = context.nrt.meminfo_alloc_aligned_unchecked(builder, size, 64)
        found = cgutils.alloca_once_value(builder, cgutils.voidptr_t(None))
        with cgutils.if_likely(builder, cgutils.is_not_null(builder, meminfo)):
            builder.store(context.nrt.meminfo_data(builder, meminfo), found)
        data = builder.load(found)
        is_large = builder.icmp_signed(">=", size, intp(4 << 20))
        with cgutils.if_unlikely(
            builder, builder.and_(is_large, cgutils.is_not_null(builder, data))
        ):
            ask_for_huge_pages(builder, data, size)
        return array_over(context, builder, kind, data, [length], meminfo)

    return kind(types.intp, dtype), lower


@intrinsic
def exists(typing: Any, buffer: Any) -> Any:
    """Whether there was memory for it."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(buffer)(context, builder, args[0])
        return cgutils.is_not_null(builder, array.meminfo)

    return types.boolean(buffer), lower


@intrinsic
def push(typing: Any, items: Any, item: Any) -> Any:
    """items.append(item), which says whether there was memory for that rather than raising."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        held = listobj.ListInstance(context, builder, items, args[0])
        size, word = held.size, held.size.type
        with cgutils.if_unlikely(builder, builder.icmp_signed(">=", size, held._payload.allocated)):
            room = builder.add(builder.add(size, builder.ashr(size, word(2))), word(8))
            header = context.get_abi_sizeof(context.get_data_type(types.ListPayload(items)))
            length = builder.mul(room, word(listobj.get_itemsize(context, items)))
            before = context.nrt.meminfo_data(builder, held.meminfo)
            after = context.nrt.meminfo_varsize_realloc_unchecked(
                builder, held.meminfo, builder.add(length, word(header))
            )
            with builder.if_else(cgutils.is_null(builder, after)) as (failed, grew):
                with failed:  # Numba forgets the old memory, whose address is a MemInfo's 4th word
                    words = builder.bitcast(held.meminfo, before.type.as_pointer())
                    builder.store(before, builder.gep(words, [word(3)]))
                with grew:
                    held._payload.allocated = room
        fits = builder.icmp_signed("<", size, held._payload.allocated)
        with cgutils.if_likely(builder, fits):
            held.inititem(size, args[1])
            held.size = builder.add(size, word(1))
        return fits

    return types.boolean(items, items.dtype), lower


@intrinsic
def clear(typing: Any, buffer: Any, start: Any, stop: Any) -> Any:
    """buffer[start:stop] = 0, for 0 <= start <= stop <= len(buffer), if the buffer exists."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(buffer)(context, builder, args[0])
        size = builder.mul(builder.sub(args[2], args[1]), array.itemsize)
        with cgutils.if_likely(builder, cgutils.is_not_null(builder, array.data)):
            cgutils.memset(builder, builder.gep(array.data, [args[1]]), size, 0)
        return context.get_dummy_value()

    return types.none(buffer, types.intp, types.intp), lower


@intrinsic
def at(typing: Any, index: Any) -> Any:
    """An index that is known to be in range, so that Numba does not test it for being negative."""
    if binding.llvm_version_info >= (18,):
        # Otherwise LLVM tests whether rows overlap once for a whole loop nest. In a stencil they
        # then always do, and the vectorised loop never runs.
        binding.set_option("adtransform", "-hoist-runtime-checks=false")
    return types.uintp(types.intp), lambda context, builder, signature, args: args[0]


@intrinsic
def within(typing: Any, index: Any, length: Any) -> Any:
    """0 <= index < length, in one comparison."""
    signature = types.boolean(types.intp, types.intp)
    return signature, lambda context, builder, _, args: builder.icmp_unsigned("<", *args)


@intrinsic
def select(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A conditional expression without a branch."""
    kind = typing.unify_types(types.unliteral(if_true), types.unliteral(if_false))
    return kind(
        types.boolean, kind, kind
    ), lambda context, builder, signature, args: builder.select(*args)


@intrinsic
def add_unordered(typing: Any, total: Any, term: Any) -> Any:
    """An addition to a sum whose order does not matter, which lets the loop be vectorised."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*args, flags=("reassoc", "nsz", "contract"))

    return total(total, total), lower
