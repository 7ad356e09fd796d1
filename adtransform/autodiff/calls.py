"""The derivatives of units. Each is made once, and is a unit too.

    y = f(x)      =>      y, d_y = f_pushforward(x, d_x)      or      d_x = f_pullback(x, d_y)

A pullback runs its function again, so that no tape crosses a call.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adtransform.autodiff.naming import derivative_variable
from adtransform.ir import control
from adtransform.ir.builder import Builder, Rewriter
from adtransform.ir.nodes import Block, Op, Var, is_array, type_of
from adtransform.ir.units import Unit
from adtransform.primitives import arrays

Finish = Callable[[Block], Block]  # replaces a request for a derivative with its code


def derived(
    unit: Unit, mode: Op, inward: Sequence[int], outward: Sequence[int], finish: Finish
) -> Unit:
    """For the parameters at `inward` and the results at `outward`. It takes its seeds last."""
    key = mode, *inward, None, *outward
    if key not in unit.derived:
        suffix = "pushforward" if mode is control.FORWARD else "pullback"
        block = finish(_request(unit.block, mode, inward, outward))
        values = list(unit.sources) if mode is control.FORWARD else []
        sources = values + [range(len(block.params))] * (len(block.yields) - len(values))
        unit.derived[key] = Unit(f"{unit.name}_{suffix}", block, sources, is_finished=True)
    return unit.derived[key]


def _request(function: Block, mode: Op, inward: Sequence[int], outward: Sequence[int]) -> Block:
    out, is_forward = Builder(), mode is control.FORWARD
    copier = Rewriter(out)
    params = copier.cloned(function.params)
    point = [params[k] for k in inward]
    outputs = [Var(type_of(function.yields[k]), hint="result") for k in outward]
    seeds = [derivative_variable(var) for var in (point if is_forward else outputs)]
    copier.out = out = Builder(params + seeds)
    with out.block(copier.cloned([function.params[k] for k in inward])) as body:
        given = copier.inline(function)
        body.yields = [given[k] for k in outward] + given * is_forward
    if not is_forward:  # the function itself has raised whatever this could
        tried = {s for a in body.walk() if a.op is control.ATTEMPT for s in a.walk()}
        for statement in body.walk():
            statement.checked &= statement in tried
    values = [Var(type_of(value)) for value in body.yields]
    slopes = [derivative_variable(var) for var in (outputs if is_forward else point)]
    attrs = {"outputs": len(outward), "sparse": False, "is_returned": True, "is_unguarded": True}
    out.add(mode, point + seeds, values + slopes, [body], attrs)
    results = values[len(outward) :] + slopes
    return out.finish([out.emit(arrays.snapshot, v) if is_array(v) else v for v in results])
