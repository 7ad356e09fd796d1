"""Lower a program to the loops that every native target starts from."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from adtransform.analysis.aliases import Aliases
from adtransform.analysis.decisions import Decisions
from adtransform.autodiff.residuals import Taping
from adtransform.driver import pipeline
from adtransform.driver.kernels import Kernel
from adtransform.driver.pipeline import Haste
from adtransform.driver.program import Program
from adtransform.driver.turns import compiling
from adtransform.emit.python import Function
from adtransform.errors import NotNativeError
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
from adtransform.lower import loops, machine, rounding, short_arrays
from adtransform.lower.legalize import (
    bail_out_on_nan,
    expand_forms,
    expand_searches,
    flag_nan,
    is_search,
)
from adtransform.lower.lowering import Lowering
from adtransform.lower.orders import needs_arguments_by_rows
from adtransform.lower.threads import share_loops
from adtransform.lower.unreachable import drop_unreachable
from adtransform.lower.widening import widen_sums
from adtransform.optimize.dead_code import remove_dead_code
from adtransform.optimize.inlining import MOST_INLINED, is_too_large
from adtransform.optimize.loops.blocking import block_sums
from adtransform.optimize.loops.clearing import clear_in_loops
from adtransform.optimize.loops.contractions import raise_products
from adtransform.optimize.loops.extremes import pick_extremes
from adtransform.optimize.loops.first_writes import mark_first_writes
from adtransform.optimize.loops.if_conversion import select_in_loops
from adtransform.optimize.loops.induction_variables import solve_counters
from adtransform.optimize.loops.jamming import jam_recurrences, run_forwards
from adtransform.optimize.loops.privatization import privatize
from adtransform.optimize.loops.regrouping import open_sums
from adtransform.optimize.loops.rows import loop_over_rows
from adtransform.optimize.loops.searches import settle_searches
from adtransform.optimize.loops.unrolling import unroll_short_loops
from adtransform.optimize.simplify import simplify
from adtransform.primitives.journals import has_effects


@dataclass
class Lowered:
    kernels: list[Kernel]
    blocks: list[Block]  # the lowered IR of each, with its checks not yet spelled
    callbacks: list[dict[Symbol, Block]]  # for each, the statements that Python runs
    same_layout: bool  # arguments must be C-ordered as they are, since a reshape is written through

    def callback_functions(self, position: int, decorator: object) -> list[Function]:
        """A kernel's callbacks. See `runtime/bridges.py` for what the decorator is given."""

        def kind(var: Var) -> tuple[str, int | None] | None:
            if not isinstance(var.type, Scalar | Array):
                return None
            return var.type.dtype.name, len(var.type.shape) if is_array(var) else None

        functions = []
        for symbol, block in self.callbacks[position].items():
            takes = tuple(kind(param) and _numpy_class(param) for param in block.params)
            given = [decorator, takes, tuple(map(kind, block.yields)), has_effects(block)]
            name = f"{self.kernels[position].name}_{symbol.name}"
            functions.append(
                Function(name, block, decorators=[("{0}({1}, {2}, {3})", given)], symbol=symbol)
            )
        return functions

    @property
    def in_python(self) -> list[Statement]:
        return [block.statements[-1] for each in self.callbacks for block in each.values()]


def lowered(
    program: Program, optimistic: bool, for_gpu: bool = False, is_live: bool = False, lanes: int = 0
) -> Lowered:
    """Code `for_gpu` has no threads or BLAS in it, and may write to its arguments.

    Code that `is_live` has careful code behind it, so it is hasty even if it is not optimistic.
    Only LLVM's target has `lanes`, the number of iterations that run side by side.
    """
    outermost = program.translation.cx.outermost
    if program.is_for_gpu and not for_gpu:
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
            contractions=functools.partial(raise_products, decisions=decisions),
            privatization=privatize,
            open_sums=functools.partial(open_sums, decisions=decisions),
            searches=settle_searches,
            rows=functools.partial(loop_over_rows, decisions=decisions),
            unrolling=unroll_short_loops,
            counters=solve_counters,
            selecting=select_in_loops,
            short_arrays=functools.partial(short_arrays.scalarize, decisions=decisions),
            blocking=functools.partial(block_sums, decisions=decisions),
            extremes=functools.partial(pick_extremes, read_rule=read_rule),
            first_writes=mark_first_writes,
        )
        kernels = program.differentiated(
            (optimistic and prepare) or [decisions.note],
            taping=Taping.ARRAYS if optimistic and is_on("preallocation") else Taping.LISTS,
            hasty=(optimistic or is_live) and program.may_be_hasty,
        )
        callbacks, blocks = [], []
        for kernel in kernels:
            if for_gpu:
                kernel.block.yields, written = (
                    [p for p in kernel.block.params if p in written],
                    set(),
                )
            else:
                kernel.pass_keys_round()
            forms = functools.partial(
                expand_forms, read_rule=read_rule, blas=not for_gpu, decisive=decisions
            )
            has_lists = any(isinstance(v.type, ListOf) for v in variables(kernel.block.yields))
            kernel.flags_nan = is_live and kernel.haste is Haste.BY_NAN and not has_lists
            check = flag_nan if kernel.flags_nan else bail_out_on_nan
            checks: list[pipeline.Pass] = [functools.partial(check, read_rule=read_rule)] * (
                Haste.BY_NAN in kernel.haste
            )
            checks += _switched_on(forwards=run_forwards, clearing=clear_in_loops) * optimistic
            block = pipeline.tidy(pipeline.run(decisions.release(kernel.block), *checks, forms))
            if any(is_search(statement.op) for statement in block.walk()):
                takes_ties = is_live and not optimistic
                searches = functools.partial(
                    expand_searches, **forms.keywords, takes_ties=takes_ties
                )
                block = pipeline.tidy(pipeline.run(block, searches))
            block = pipeline.run(block, drop_unreachable)
            if optimistic and not for_gpu:
                reorder = _switched_on(threads=share_loops, jamming=jam_recurrences)
                block = pipeline.run(block, *reorder)
            block = block if for_gpu else pipeline.run(block, widen_sums)
            lowering = Lowering(block, read_rule, optimistic, written, decisions, for_gpu)
            block = pipeline.run(lowering.lowered, simplify, remove_dead_code)
            out = machine.Machine(block.params, optimistic, read_rule)
            out.decisive, out.is_plain = decisions, for_gpu
            width = lanes if optimistic and is_on("lanes") else 0
            block = pipeline.run(
                block, functools.partial(loops.optimize_loops, out=out, lanes=width), simplify
            )
            if is_on("regrouping"):
                block = pipeline.run(block, rounding.shorten_recurrences, rounding.contract)
            blocks.append(pipeline.run(block, remove_dead_code))
            callbacks.append(lowering.callbacks)
            kernel.calls_python = bool(lowering.callbacks)
            kernel.result = kernel.result if for_gpu else _with_numpy_scalars(kernel.result)
    return Lowered(kernels, blocks, callbacks, same_layout)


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


def _switched_on(**passes: pipeline.Pass) -> list[pipeline.Pass]:
    return [each for name, each in passes.items() if is_on(name)]
