"""Run a native function on several threads.

Threads are started for each loop and joined at its end. With no pool to share, this is safe
whatever threads the caller has, and across fork.
"""

from __future__ import annotations

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def in_parallel(typing: Any, task: Any, count: Any, captured: Any) -> Any:
    """Whether task(k, *captured) returned True for every k in range(count)."""
    captured = types.Tuple([types.unliteral(kind) for kind in captured])
    task.dispatcher.compile((types.intp, *captured))
    compiled = task.dispatcher.overloads[types.intp, *captured]

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.add_linking_libs([compiled.library])
        pointer, word, status = cgutils.voidptr_t, args[1].type, ir.IntType(32)
        # A job holds its number, the captured values, its outcome, its thread, and if that started.
        job_type = ir.LiteralStructType([word, args[2].type, cgutils.bool_t, word, cgutils.bool_t])

        def field(inside: Any, job: Any, position: int) -> Any:
            return cgutils.gep_inbounds(inside, job, 0, position)

        module = builder.module
        worker = ir.Function(
            module, ir.FunctionType(pointer, [pointer]), module.get_unique_name("worker")
        )
        worker.linkage = "internal"
        inside = ir.IRBuilder(worker.append_basic_block())
        job = inside.bitcast(worker.args[0], job_type.as_pointer())
        values = [
            inside.load(field(inside, job, 0)),
            *cgutils.unpack_tuple(inside, inside.load(field(inside, job, 1)), len(captured)),
        ]
        outcome, result = context.call_internal_no_propagate(
            inside, compiled.fndesc, compiled.signature, values
        )
        inside.store(inside.and_(outcome.is_ok, result), field(inside, job, 2))
        inside.ret(pointer(None))

        # A function of its own, so that the jobs take room on the stack only while they run.
        kind = ir.FunctionType(cgutils.bool_t, [word, args[2].type])
        launch = ir.Function(module, kind, module.get_unique_name("launch"))
        launch.linkage = "internal"
        launch.attributes.add("noinline")
        outcome = builder.call(launch, args[1:])
        builder, args = ir.IRBuilder(launch.append_basic_block()), [None, *launch.args]
        jobs = builder.alloca(job_type, size=args[1])
        with cgutils.for_range(builder, args[1]) as loop:
            number = builder.sub(builder.sub(args[1], word(1)), loop.index)  # the caller's own last
            job = builder.gep(jobs, [number])
            builder.store(number, field(builder, job, 0))
            builder.store(args[2], field(builder, job, 1))
            builder.store(cgutils.false_bit, field(builder, job, 4))
            if os.name == "posix":
                with builder.if_then(builder.icmp_signed(">", number, word(0))):
                    kind = ir.FunctionType(
                        status, [word.as_pointer(), pointer, worker.type, pointer]
                    )
                    create = cgutils.get_or_insert_function(module, kind, "pthread_create")
                    error = builder.call(
                        create,
                        [
                            field(builder, job, 3),
                            pointer(None),
                            worker,
                            builder.bitcast(job, pointer),
                        ],
                    )
                    builder.store(cgutils.is_null(builder, error), field(builder, job, 4))
            with builder.if_then(builder.not_(builder.load(field(builder, job, 4)))):
                builder.call(worker, [builder.bitcast(job, pointer)])
        succeeded = cgutils.alloca_once_value(builder, cgutils.true_bit)
        with cgutils.for_range(builder, args[1]) as loop:
            job = builder.gep(jobs, [loop.index])
            if os.name == "posix":
                with builder.if_then(builder.load(field(builder, job, 4))):
                    join = cgutils.get_or_insert_function(
                        module, ir.FunctionType(status, [word, pointer]), "pthread_join"
                    )
                    builder.call(join, [builder.load(field(builder, job, 3)), pointer(None)])
            builder.store(
                builder.and_(builder.load(succeeded), builder.load(field(builder, job, 2))),
                succeeded,
            )
        builder.ret(builder.load(succeeded))
        return outcome

    return types.boolean(task, types.intp, captured), lower
