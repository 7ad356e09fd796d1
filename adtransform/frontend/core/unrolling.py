"""Go back to reading a container item by item, where its columns cannot stand in for it."""

from __future__ import annotations

from adtransform.analysis.aliases import Aliases
from adtransform.frontend.core.columns import Arrays, Sequences
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.data import has_varied
from adtransform.frontend.core.reach import Reaches, runs_unknown_code
from adtransform.ir import control
from adtransform.ir.nodes import Block, is_array
from adtransform.primitives import arrays, verbatim


def follow_hints(cx: Context) -> None:
    """After an attempt has failed. Raises Restart if what it learnt rules out some columns."""
    hints, ruled_out = cx.hints, set()
    for site, data in cx.inputs.data.items():
        is_needed = hints.fixed.get(site) or site in hints.pinned or hints.tables.get(site) is False
        is_changed = any(data.items.site in sites for sites in (hints.opaque, hints.growing))
        if is_needed or is_changed or (data.keys and site in hints.growing):
            ruled_out.add(site)
        elif site in hints.opaque or (site in hints.growing and not data.is_copied):
            hints.growing = dict.fromkeys(hints.growing)  # their elements may mention its columns
    if ruled_out - hints.unrolled:
        hints.unroll(ruled_out)


def retry(cx: Context) -> None:
    """After a refusal, which constant items may avoid."""
    optional = {site for site, data in cx.inputs.data.items() if data.is_optional}
    if optional - cx.hints.unrolled:
        cx.hints.unroll(optional)


def check(cx: Context, block: Block) -> None:
    """Columns are copies, made when the call starts, so nothing may change the items during it."""
    inputs = cx.inputs
    if not inputs.data:
        return
    statements, aliases = list(block.walk_with_subprograms()), Aliases(block)
    # A refusal that is all there is to its branch is a rule's, for values that it cannot take.
    arms = [arm for s in statements for arm in s.blocks if s.op is control.IF]
    conditional = {arm.statements[0] for arm in arms if len(arm.statements) == 1}
    throws = (s for s in statements if s.op is verbatim.throw and s not in conditional)
    needs_compiler = not cx.hints.variant.is_live and any(
        s.op is verbatim.classify for s in statements
    )
    if needs_compiler or any("refusal" in throw.attrs for throw in throws):
        retry(cx)
    given = [s.result for s in statements if s.op is arrays.snapshot and s.attrs.get("argument")]
    given += [each.var for each in inputs.inputs if is_array(each.var)]
    writes_arrays = any(map(aliases.is_written, given))
    calls = list(filter(runs_unknown_code, block.walk()))
    reaches = list(map(Reaches(inputs, block, aliases).of, calls)) if calls else []
    for column in list(inputs.columns.values()):
        data = inputs.data[column.root.text]
        if data.lookups == {True} and data.is_optional and not has_varied(cx, data.path):
            column.unroll()  # constant keys then cost nothing at run time
        if cx.hints.counts and data.is_optional and column.root.text not in cx.hints.unrolled:
            listed = column.contents if isinstance(column, Sequences) else data.items
            if int in listed.classes:  # one that counts would leave all without a derivative
                column.unroll()
        if data.is_plain:
            continue  # it has no objects inside, and is checked after each unknown call
        is_reached = not column.root.private and any(
            reach.covers(inputs, column.root) or not reach.objects.isdisjoint(map(id, column.items))
            for reach in reaches
        )
        if is_reached or (writes_arrays and isinstance(column, Arrays)):
            column.unroll()
