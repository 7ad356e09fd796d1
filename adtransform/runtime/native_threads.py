"""The threads of `assembly/threads.py`, as a Numba intrinsic."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from adtransform.runtime.addresses import most_threads
from adtransform.runtime.assembly.threads import launcher, task_type


@intrinsic
def thread_limit(typing: Any) -> Any:
    return types.intp(), lambda context, *_: context.get_constant(types.intp, most_threads())


@intrinsic
def in_parallel(typing: Any, task: Any, count: Any, captured: Any) -> Any:
    """Whether task(k, *captured) returned True for every k in range(count)."""
    captured = types.Tuple([types.unliteral(kind) for kind in captured])
    task.dispatcher.compile((types.intp, *captured))
    compiled = task.dispatcher.overloads[types.intp, *captured]

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.add_linking_libs([compiled.library])
        module, held = builder.module, cgutils.alloca_once_value(builder, args[2])
        worker = ir.Function(module, task_type(), module.get_unique_name("task"))
        worker.linkage = "internal"
        inside = ir.IRBuilder(worker.append_basic_block())
        values = inside.load(inside.bitcast(worker.args[1], held.type))
        outcome, result = context.call_internal_no_propagate(
            inside,
            compiled.fndesc,
            compiled.signature,
            [worker.args[0], *cgutils.unpack_tuple(inside, values, len(captured))],
        )
        inside.ret(inside.and_(outcome.is_ok, result))
        given = [worker, args[1], builder.bitcast(held, cgutils.voidptr_t)]
        return builder.call(launcher(module), given)

    return types.boolean(task, types.intp, captured), lower
