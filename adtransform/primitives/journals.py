"""Send a block's side effects through a journal, so that running it again does not repeat them."""

from __future__ import annotations

import zlib

from adtransform.errors import Location
from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Block, Effect, Var
from adtransform.ir.types import Opaque
from adtransform.primitives import verbatim
from adtransform.runtime.helpers import Journal


def is_journal(var: Var) -> bool:
    """Every effect takes the journal as an operand, but no value flows through it."""
    return isinstance(var.type, Opaque) and var.type == Opaque(Journal)


def has_effects(block: Block) -> bool:
    return any(statement.op.effect is Effect.WORLD for statement in block.walk())


def _place(location: Location | None) -> str:
    """Its line and column, and a digest of the calls that led there."""
    if not location:
        return ""
    digest = f"/{zlib.crc32(_place(location.caller).encode()):x}" if location.caller else ""
    return f"{location.line}:{location.start}-{location.end}{digest}"


def route_through(journal: Var, block: Block) -> None:
    """Effects that already have a journal inside the block keep it, and that uses this one."""
    for statement in block.walk():
        attrs, hole = dict(statement.attrs), f"{{{len(statement.args)}}}"
        if statement.op.effect is Effect.WORLD and "call" in attrs:
            arguments = ", ".join(filter(None, attrs.pop("call")))
            attrs["template"] = f"{hole}.call({_place(statement.location)!r}, {arguments})"
        elif attrs.pop("is_outermost_journal", False):
            attrs["template"] = f"{{0}}({hole})"
        else:
            continue
        statement.attrs = {**attrs, "journaled": True}
        statement.args.append(journal)


def give_journal(out: Builder, block: Block) -> Var | None:
    """Emit a new journal for the effects in `block`, if it has any."""
    if not has_effects(block):
        return None
    free = set(block.free_variables())
    routed = [s for s in block.walk() if s.attrs.get("journaled") and s.args[-1] in free]
    spelling = ("{0}({1})", [Journal, routed[0].args[-1]]) if routed else ("{0}()", [Journal])
    flags = {"journaled" if routed else "is_outermost_journal": True}
    (journal,) = verbatim.compute.emit(out, spelling, [Opaque(Journal)], False, **flags)
    journal.name = "journal"
    for statement in routed:
        statement.args[-1] = journal
    route_through(journal, block)
    return journal
