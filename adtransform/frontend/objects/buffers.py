"""Memory that the program writes but did not make: its arguments, and what unknown code returns."""

from __future__ import annotations

from adtransform.analysis.aliases import Aliases
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.hints import Restart
from adtransform.frontend.core.paths import Input
from adtransform.frontend.core.reach import (
    Reaches,
    is_changeable,
    reach_of,
    runs_unknown_code,
    translate_origins,
)
from adtransform.frontend.core.stores import holder_of
from adtransform.frontend.core.values import class_of
from adtransform.ir import control
from adtransform.ir.nodes import Block, Effect, Statement, Var, defined_by, is_array, variables
from adtransform.ir.types import Opaque
from adtransform.origins import Origin
from adtransform.primitives import arrays, caveats, verbatim
from adtransform.runtime.private import private_copies


def settle(cx: Context, statements: list[Statement], aliases: Aliases, reaches: Reaches) -> None:
    """An array from unknown code can take derivatives only if nothing else can see its memory.

    Its shadow starts where a dynamic site first looks at it, so there must be just one look.
    """
    buffers = [var for var in variables(cx.written) if defined_by(var, verbatim.assume)]
    for written in (buffer for buffer in buffers if buffer.varied):
        translate_origins(cx, written)
    calls = [s for s in statements if runs_unknown_code(s)]
    foreign = [s for s in calls if reaches.of(s).code is not Origin.PLATFORM]
    for look in (s for s in statements if s.op is verbatim.assume and is_array(s.result)):
        writes = aliases.writes.get(aliases.root(look.result), [])
        if not any(write.op.effect is Effect.WRITE for write in writes):
            continue
        source = look.args[0]
        if any(_may_see(call, look.result, writes, aliases) for call in calls):
            for written in buffers:
                translate_origins(cx, written)
            cx.out.location = next(w for w in writes if w.op.effect is Effect.WRITE).location
            cx.refuse(
                "this writes to an array inside an object, which a later call may read",
                "Change a copy of the array, and store that in the object.",
            )
        if look.attrs["is_late"] and not cx.hints.eager:
            cx.hints.eager = True
            raise Restart
        maker = defined_by(source, verbatim.invoke, verbatim.extract, verbatim.observe)
        is_cached = maker and hasattr(maker.args[0], "cache_info")
        may_return_it_again = maker in foreign and (
            len(foreign) > 1 or aliases.horizon(maker) != aliases.position[maker]
        )
        if look.attrs["is_late"] or is_cached or may_return_it_again:
            with cx.out.acting(cx.out.role, writes[0].location):
                refusal = cx.error(
                    "this writes a differentiated value to an array that other code may hold",
                    "Write to a copy of it, from .copy().",
                )
            look.attrs = {**look.attrs, "refusal": refusal, "is_strict": True}


def _may_see(call: Statement, array: Var, writes: list[Statement], aliases: Aliases) -> bool:
    """Through an object, which a repeated run may leave out of its writes: it gets a copy."""
    first = min(aliases.position[write] for write in writes if write.op.effect is Effect.WRITE)
    holders = (arg for arg in call.args if is_changeable(arg))
    return aliases.horizon(call) > first and aliases.root(array) in map(aliases.root, holders)


def protect_arguments(cx: Context, block: Block, aliases: Aliases) -> None:
    """Start with copies of the arguments that would otherwise be changed for real."""
    holders = (holder_of(s) for s in block.walk())
    changed = {*aliases.writes, *map(aliases.root, variables(list(holders)))}
    given = [each for each in cx.inputs.inputs if each.path.private]
    at_risk = [each for each in given if aliases.root(each.var) in changed]
    objects = [each for each in at_risk if is_changeable(each.var) and holds_data(cx, each)]
    with cx.out.block() as start:
        for each in at_risk:
            # A derivative copies the others itself, each time that it runs the function.
            if is_array(each.var) and aliases.is_indirect(each.var) and each.conversion == "{}":
                copy = hand_over(each, block)
                cx.out.add(arrays.snapshot, [each.var], [copy], attrs={"argument": True})
        if objects:
            _copy_objects(cx, block, objects)
    block.statements[:0] = start.statements


def note_gaps(cx: Context, block: Block, aliases: Aliases) -> None:
    """A copy or a shadow of a strided input has no gaps, so a reshape of it may share otherwise."""
    reshapes = (s.result for s in block.walk() if s.op is arrays.reshape)
    at_risk = {aliases.root(result) for result in reshapes if aliases.is_written(result)}
    if not at_risk or cx.inputs.is_for_gpu:
        return
    paths = {each.var: each.path for each in cx.inputs.inputs if each.conversion == "{}"}
    for statement in block.walk():
        if statement.op in (control.FORWARD, control.REVERSE):
            pairs = zip(statement.blocks[0].params, statement.args)
        elif statement.op is arrays.snapshot:
            pairs = zip(statement.results, statement.args)
        else:
            continue
        paths.update({copy: paths[of] for copy, of in pairs if is_array(of) and of in paths})
    for inner in block.with_inner_blocks():
        for array in [*inner.params, *(r for s in inner.statements for r in s.results)]:
            if array in paths and is_array(array) and aliases.root(array) in at_risk:
                is_dense = cx.inputs.value_at(paths[array]).flags.forc
                cx.inputs.guard(paths[array], Test.DENSE, is_dense)
                if not is_dense:
                    with cx.out.block() as noting:
                        whose = f"the caller's {paths[array].name}"
                        cx.emit(caveats.unknown_order, array, whose=whose)
                    inner.statements += noting.statements


def holds_data(cx: Context, given: Input) -> bool:
    cls = class_of(given.var)
    return not (hasattr(cls, "__next__") or cls.__module__.startswith(("numpy.random", "random")))


def hand_over(given: Input, block: Block) -> Var:
    """Give an input a new parameter, and return the old one for its copy to take over."""
    old, given.var = given.var, given.var.clone()
    block.params[block.params.index(old)] = given.var
    return old


def _copy_objects(cx: Context, block: Block, objects: list[Input]) -> None:
    inputs = cx.inputs
    held = set().union(*(reach_of(inputs.value_at(each.path)).objects for each in objects))
    globals_ = (each for each in inputs.inputs if not each.path.private)
    shared = [each.var for each in globals_ if id(inputs.value_at(each.path)) in held]
    copies = [hand_over(each, block) for each in objects]
    # As an effect, it is the same dict if the code runs again, even for other objects.
    (made,) = verbatim.perform.emit(
        cx.out, ("{0}()", [dict]), [Opaque(dict)], call=("{0}", ""), is_harmless=True
    )
    made.name = "copies"
    operands = [private_copies, made, *(each.var for each in objects), *shared]
    holes = [f"{{{k}}}, " for k in range(2, len(operands))]
    groups = ["".join(holes[: len(objects)]), "".join(holes[len(objects) :])]
    template = f"{{0}}({{1}}, {', '.join(f'({group})' for group in groups if group)})"
    (bundle,) = verbatim.perform.emit(
        cx.out, (template, operands), [Opaque(tuple)], is_harmless=True
    )
    for position, copy in enumerate(copies):
        attrs = {"template": f"{{0}}[{position}]"}
        cx.out.add(verbatim.compute, [bundle], [copy], attrs=attrs)
