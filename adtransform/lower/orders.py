"""Memory order decides whether NumPy's reshape is a view or a copy, which a later write can tell.

Native code lays every new array out by rows. NumPy's results follow the order of their operands.
"""

from __future__ import annotations

from collections import defaultdict

from adtransform.analysis.aliases import Aliases
from adtransform.errors import NotNativeError
from adtransform.ir import control
from adtransform.ir.nodes import Block, Operand, Role, Statement, Var, is_array, shape_of
from adtransform.lower.machine import not_native
from adtransform.primitives import arrays, indexing, lists
from adtransform.primitives.elementwise import Elementwise
from adtransform.primitives.matmul import matmul

_BY_ROWS = (arrays.zeros, arrays.empty, arrays.pack, arrays.broadcast)
_AS_OPERANDS = (
    *(arrays.copy, arrays.snapshot, arrays.hold, arrays.cast, arrays.concatenate),
    *(arrays.zeros_like, arrays.empty_like, arrays.reshape, indexing.load, matmul),
)


def shows_sharing(statement: Statement, aliases: Aliases) -> bool:
    is_reshape = statement.op is arrays.reshape and statement.role is Role.PRIMAL
    return is_reshape and aliases.overwritten_after(statement, statement.result)


def depends_on_order(statement: Statement) -> NotNativeError:
    reason = "whether this reshape copies depends on the layout in memory"
    return not_native(reason, statement.location)


def needs_arguments_by_rows(function: Block) -> bool:
    """Whether NumPy agrees with native code only on those. Raises if it may not even then."""
    aliases, sources = Aliases(function), defaultdict[Var, list[Operand]](list)
    for source, target in control.flows(function):
        sources[target].append(source)
    seen: set[Var] = set()
    for reshape in (s for s in function.walk() if shows_sharing(s, aliases)):
        pending = reshape.args[:1]
        while pending:
            array = pending.pop()
            if not is_array(array) or len(shape_of(array)) < 2 or array in seen:
                continue
            seen.add(array)
            made = array.definition
            followed = sources[array] or (_followed(made, aliases) if made else [])
            if followed is None:
                raise depends_on_order(reshape)
            pending += followed
    return any(not array.definition and not sources[array] for array in seen)


def _followed(made: Statement, aliases: Aliases) -> list[Operand] | None:
    """The result is laid out by rows if these are. None if it may not be, whatever they are."""
    op, order = made.op, made.attrs.get("order", "K")
    if op in _BY_ROWS or order == "C" or (op is matmul and len(shape_of(made.result)) == 2):
        return []
    if op in (lists.get, lists.pop):
        writes = aliases.writes.get(aliases.root(made.args[0]), [])
        return [write.args[1] for write in writes if write.op is not lists.pop]
    if op is control.CUSTOM:
        return list(made.blocks[0].yields)
    is_row_choice = op is indexing.gather and "a" not in made.attrs["pattern"].lstrip("a")
    follows = op in _AS_OPERANDS or isinstance(op, Elementwise | arrays.Reduction)
    keeps_axes = op is arrays.transpose and list(made.attrs["axes"]) == sorted(made.attrs["axes"])
    is_plain = (is_row_choice and "m" not in made.attrs["pattern"][1:]) or follows or keeps_axes
    return made.args if is_plain and order == "K" else None
