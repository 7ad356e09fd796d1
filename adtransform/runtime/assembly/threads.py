"""Run a native function on several threads.

Threads are started for each loop and joined at its end. With no pool to share, this is safe
whatever threads the caller has, and across fork.
"""

from __future__ import annotations

import os
from typing import Any

from llvmlite import ir

from adtransform.runtime.assembly.basics import (
    call_c,
    count_down,
    is_zero,
    null,
    on_stack,
    out_of_line,
    word,
)


def task_type() -> Any:
    """That of task(k, captured), which says whether it succeeded."""
    return ir.FunctionType(ir.IntType(1), [word(0).type, null().type])


def launcher(module: Any) -> Any:
    """A function of a task, a count and what the task captures: whether each run succeeded."""
    flag, whole, pointer, status = ir.IntType(1), word(0).type, null().type, ir.IntType(32)
    params = [task_type().as_pointer(), whole, pointer]
    launch, builder = out_of_line(module, "adtransform_launch", flag, params)
    if builder is None:
        return launch
    # A job holds the task and its two arguments, its outcome, its thread, and if that started.
    job_type, (task, count, captured) = (
        ir.LiteralStructType([*params, flag, whole, flag]),
        launch.args,
    )

    def fields(inside: Any, job: Any) -> list[Any]:
        return [inside.gep(job, [status(0), status(k)]) for k in range(len(job_type.elements))]

    worker, inside = out_of_line(module, "adtransform_work", pointer, [pointer])
    own = fields(inside, inside.bitcast(worker.args[0], job_type.as_pointer()))
    inside.store(inside.call(inside.load(own[0]), [*map(inside.load, own[1:3])]), own[3])
    inside.ret(null())

    jobs = builder.alloca(job_type, size=count)
    (succeeded,) = on_stack(builder, [flag(1)])

    def start(number: Any) -> None:  # the caller's own share is the last
        job = builder.gep(jobs, [number])
        *given, thread, has_started = fields(builder, job)
        for value, place in zip([task, number, captured, flag(0)], [*given[:3], has_started]):
            builder.store(value, place)
        job = builder.bitcast(job, pointer)
        if os.name == "posix":
            with builder.if_then(builder.not_(is_zero(builder, number))):
                error = call_c(builder, status, "pthread_create", thread, null(), worker, job)
                builder.store(is_zero(builder, error), has_started)
        with builder.if_then(builder.not_(builder.load(has_started))):
            builder.call(worker, [job])

    def join(number: Any) -> None:
        outcome, thread, has_started = fields(builder, builder.gep(jobs, [number]))[3:]
        if os.name == "posix":
            with builder.if_then(builder.load(has_started)):
                call_c(builder, status, "pthread_join", builder.load(thread), null())
        builder.store(builder.and_(builder.load(succeeded), builder.load(outcome)), succeeded)

    count_down(builder, count, start)
    count_down(builder, count, join)
    builder.ret(builder.load(succeeded))
    return launch
