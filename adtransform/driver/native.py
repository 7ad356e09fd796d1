"""Lower a program, and have Numba compile it."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.decisions import Decisions
from adtransform.driver import cache, pipeline
from adtransform.driver.kernels import Kernel
from adtransform.driver.loading import load_source
from adtransform.driver.pipeline import Haste
from adtransform.driver.program import Program, compiling
from adtransform.emit.python import Function, Module, emit_module
from adtransform.errors import Location, NotNativeError
from adtransform.ir import control
from adtransform.ir.nodes import (
    Block,
    Operand,
    Spelling,
    Statement,
    Symbol,
    Var,
    dtype_of,
    is_array,
    variables,
)
from adtransform.ir.switches import is_on
from adtransform.ir.types import Array, Flavor, ListOf, Scalar
from adtransform.ir.units import inline_calls
from adtransform.lower import heaps, loops, machine, rounding, short_arrays
from adtransform.lower.division import spell_out_divisions
from adtransform.lower.legalize import bail_out_on_nan, expand_forms, flag_nan
from adtransform.lower.lowering import Lowering, numba_type
from adtransform.lower.orders import needs_arguments_by_rows
from adtransform.lower.threads import share_loops
from adtransform.lower.unreachable import drop_unreachable
from adtransform.lower.watches import watched
from adtransform.lower.widening import widen_sums
from adtransform.optimize.dead_code import remove_dead_code
from adtransform.optimize.inlining import MOST_INLINED, is_too_large
from adtransform.optimize.loops.blocking import block_sums
from adtransform.optimize.loops.if_conversion import select_in_loops
from adtransform.optimize.loops.induction_variables import solve_counters
from adtransform.optimize.loops.unrolling import unroll_short_loops
from adtransform.optimize.simplify import simplify
from adtransform.primitives.base import RuleReader
from adtransform.primitives.journals import has_effects
from adtransform.runtime.callers import is_interruption, keeping_interruptions
from adtransform.runtime.native_callbacks import callback

# Numba's own checks would raise its own exceptions; the generated code makes the checks itself.
OPTIONS = {"nogil": True, "error_model": "numpy", "boundscheck": False, "no_cfunc_wrapper": True}
_THREADS = min(numba.config.NUMBA_NUM_THREADS, 256)
# Once it has freed a block this large, glibc keeps the memory of smaller ones for the next call
# rather than handing it back to the kernel, to be faulted in again.
np.empty(31 << 20, np.uint8)


@dataclass
class Lowered:
    """`module` has a plain function for each kernel, which returns None or raises to bail out."""

    kernels: list[Kernel]
    module: Module
    signatures: list[str]  # source for the argument types of each
    options: dict[str, Any]
    same_layout: bool  # arguments must be C-ordered as they are, since a reshape is written through
    callbacks: list[Statement]  # those that Python runs


def lowered(
    program: Program,
    optimistic: bool,
    plain: bool = False,
    layout: heaps.Layout | None = None,
    is_live: bool = False,
) -> Lowered:
    """`plain` code is for other compilers than Numba: it has no threads, BLAS or Python in it.

    With a `layout`, which this fills in, it is for a GPU thread and may write to its arguments.
    Code that `is_live` has careful code behind it, so it is hasty even if it is not optimistic.
    """
    outermost = program.translation.cx.outermost
    if program.is_for_gpu and not layout:
        raise NotNativeError("native code runs on the CPU, and these are CuPy arrays", outermost)
    if program.hints.trapping:
        raise NotNativeError(
            "this cannot run as native code: NumPy's warnings may be exceptions here",
            outermost,
            'Use the default backend="auto", which then runs the NumPy code.',
        )
    if is_too_large(program.translation.block):
        raise NotNativeError(
            "this cannot run as native code: "
            f"inlining its helpers takes over {MOST_INLINED:,} statements",
            outermost,
            'Use the default backend="auto", which then runs the NumPy code.',
        )
    read_rule = program.read_rule
    aliases = Aliases(program.translation.block)
    written = {each.var for each in program.written if aliases.is_written(each.var)}
    with compiling():
        same_layout = needs_arguments_by_rows(inline_calls(program.translation.block))
        decisions = Decisions()
        prepare = _switched_on(
            unrolling=unroll_short_loops,
            counters=solve_counters,
            selecting=select_in_loops,
            short_arrays=functools.partial(short_arrays.scalarize, decisions=decisions),
            blocking=functools.partial(block_sums, decisions=decisions),
        )
        kernels = program.differentiated(
            (optimistic and prepare) or [decisions.note],
            preallocate=optimistic and is_on("preallocation"),
            hasty=(optimistic or is_live) and program.may_be_hasty,
        )
        functions, lowerings, blocks = [], [], []
        for kernel in kernels:
            if layout:
                kernel.block.yields, written = (
                    [p for p in kernel.block.params if p in written],
                    set(),
                )
            else:
                kernel.pass_keys_round()
            forms = functools.partial(
                expand_forms, read_rule=read_rule, blas=not plain, decisive=decisions
            )
            has_lists = any(isinstance(v.type, ListOf) for v in variables(kernel.block.yields))
            kernel.flags_nan = is_live and kernel.haste is Haste.BY_NAN and not has_lists
            check = flag_nan if kernel.flags_nan else bail_out_on_nan
            checks = [functools.partial(check, read_rule=read_rule)] * (
                Haste.BY_NAN in kernel.haste
            )
            block = pipeline.tidy(pipeline.run(decisions.note(kernel.block), *checks, forms))
            block = pipeline.run(block, drop_unreachable)
            if optimistic and not plain and is_on("threads"):
                block = pipeline.run(block, functools.partial(share_loops, threads=_THREADS))
            block = block if layout else pipeline.run(block, widen_sums)
            lowerings.append(Lowering(block, read_rule, optimistic, written, decisions, plain))
            block = pipeline.run(lowerings[-1].lowered, simplify, remove_dead_code)
            out = machine.Machine(block.params, optimistic, read_rule)
            out.decisive = decisions
            block = pipeline.run(block, functools.partial(loops.optimize_loops, out=out), simplify)
            if is_on("regrouping"):
                block = pipeline.run(block, rounding.shorten_recurrences, rounding.contract)
            block = pipeline.run(block, remove_dead_code)
            if plain:
                _forbid_callbacks(lowerings[-1])
            block = _finished(block, read_rule, plain, layout)
            _declare_routines(block)
            functions += [_callback(kernel.name, *pair) for pair in lowerings[-1].callbacks.items()]
            blocks.append(block)
            functions.append(Function(kernel.name, block, kernel.docstring))
        module = emit_module(functions, native=True)
    signatures = [f"({''.join(numba_type(p.type, True) + ', ' for p in b.params)})" for b in blocks]
    for kernel, lowering in zip(kernels, lowerings):
        kernel.calls_python = bool(lowering.callbacks)
        kernel.result = kernel.result if layout else _with_numpy_scalars(kernel.result)
    callbacks = [b.statements[-1] for each in lowerings for b in each.callbacks.values()]
    return Lowered(kernels, module, signatures, OPTIONS, same_layout, callbacks)


def _numpy_class(operand: Operand) -> str:
    """The name of the class to convert it to, since numbers leave native code as Python's."""
    kind = operand.type if isinstance(operand, Var) else None
    is_numpys = isinstance(kind, Scalar) and kind.flavor is Flavor.NUMPY
    return dtype_of(operand).name.replace("bool", "bool_") if is_numpys else ""


def _with_numpy_scalars(result: Spelling) -> Spelling:
    template, operands = result
    for position, name in enumerate(map(_numpy_class, operands)):
        hole = f"{{{position}}}"
        if name and f"float({hole})" not in template:
            template = template.replace(hole, f"np.{name}({hole})")
    return template, operands


def _finished(
    block: Block, read_rule: RuleReader, plain: bool, layout: heaps.Layout | None
) -> Block:
    if layout:
        block = heaps.into_heaps(block, machine.Machine([], True, read_rule), layout)
        return machine.spell_checks(block, f"return {int(heaps.Status.BAILED_OUT)}")
    if plain:
        return machine.spell_checks(spell_out_divisions(block), "raise ArithmeticError()")
    return pipeline.run(block, machine.spell_checks, watched)


def _forbid_callbacks(lowering: Lowering) -> None:
    for block in lowering.callbacks.values():
        statement = block.statements[-1]
        raise NotNativeError(
            f"this needs Python at run time, for {statement.op.name}",
            statement.location,
            "Write it with loops and arithmetic, or do it outside the function.",
        )


def _switched_on(**passes: pipeline.Pass) -> list[pipeline.Pass]:
    return [each for name, each in passes.items() if is_on(name)]


def _callback(owner: str, symbol: Symbol, block: Block) -> Function:
    def kind(var: Var) -> tuple[str, int | None] | None:
        if not isinstance(var.type, Scalar | Array):
            return None
        return var.type.dtype.name, len(var.type.shape) if is_array(var) else None

    takes = tuple(kind(param) and _numpy_class(param) for param in block.params)
    results = tuple(map(kind, block.yields))
    decorator = "{0}({1}, {2}, {3})", [callback, takes, results, has_effects(block)]
    return Function(f"{owner}_{symbol.name}", block, decorators=[decorator], symbol=symbol)


def _declare_routines(function: Block) -> None:
    """Numba needs to be told the types of a function that calls itself."""
    for statement in function.walk():
        if statement.op is not control.ROUTINE:
            continue
        (body,) = statement.blocks
        if any(s.op is control.ROUTINE and _calls(s, statement) for s in body.walk()):
            raise NotNativeError(
                "this cannot run as native code: these functions call each other",
                statement.location,
            )
        options = ", ".join(f"{key}={value!r}" for key, value in OPTIONS.items())
        declared = f"{_signature(statement, function)}, " if "returns" in statement.attrs else ""
        decorator = f"numba.njit({declared}no_cpython_wrapper=True, {options})"
        statement.attrs = {**statement.attrs, "decorators": ((decorator, ()),)}


def _signature(routine: Statement, function: Block) -> str:
    (body,) = routine.blocks
    results = ", ".join(map(numba_type, routine.attrs["returns"]))
    returned = f"numba.types.Optional(numba.types.Tuple([{results}]))"
    taken = ", ".join(
        numba_type(var.type, var in function.params) for var in body.params + body.free_variables()
    )
    return f"numba.core.typing.signature({returned}, {taken})"


def _calls(inner: Any, outer: Any) -> bool:
    return any(
        s.op is control.RECURSE and s.attrs["label"] is outer.attrs["label"] for s in inner.walk()
    )


def require_numba(where: Location | None = None) -> None:
    if numba.config.DISABLE_JIT:
        raise NotNativeError(
            "this cannot run as native code: NUMBA_DISABLE_JIT is set",
            where,
            'Unset it, or use the default backend="auto", which then runs the NumPy code.',
        )


def compile_lowered(code: Lowered) -> list[Any]:
    """Numba's dispatcher for each kernel, compiled for its one signature."""
    source = code.module.source
    name = cache.module_name(source + repr((code.signatures, code.options)))
    file = None if code.module.objects else cache.store(name, source)
    try:
        return _compile(code, name, file)
    except Exception as error:
        if is_interruption(error):
            raise
        if isinstance(error, numba.NumbaError):
            raise NotNativeError(f"Numba could not compile this function: {error}") from error
        if file is None:
            raise
        cache.discard(file.parent)  # a damaged entry, or a full disk
        return _compile(code, name, None)


@contextmanager
def _caching_beside_the_source() -> Iterator[None]:
    """NUMBA_CACHE_DIR may name a folder that is neither private nor ever trimmed."""
    chosen, numba.config.CACHE_DIR = numba.config.CACHE_DIR, ""
    try:
        yield
    finally:
        numba.config.CACHE_DIR = chosen


@keeping_interruptions()
def _compile(code: Lowered, name: str, file: Any) -> list[Any]:
    module = sys.modules[name] = types.ModuleType(name)
    if file:
        exec(compile(code.module.source, file, "exec"), vars(module))
    else:
        vars(module).update(
            load_source(
                code.module.source, code.kernels[-1].name, {**code.module.objects, "__name__": name}
            )
        )
    dispatchers = []
    for kernel, text in zip(code.kernels, code.signatures):
        with _caching_beside_the_source():
            dispatcher = numba.njit(getattr(module, kernel.name), cache=bool(file), **code.options)
        dispatcher.compile(eval(text, {"numba": numba}))
        dispatcher.disable_compile()
        dispatchers.append(dispatcher)
        setattr(module, kernel.name, dispatcher)  # keeps the machine code alive
    return dispatchers
