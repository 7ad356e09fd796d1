"""Where a varying value leaves what the compiler can see.

The invariant: a varying value goes into an operation with a derivative, to a person, or into code
that is known to keep nothing and whose results need no derivative. Any other use is refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from adtransform.analysis.activity import Activity
from adtransform.analysis.aliases import Aliases
from adtransform.errors import DifferentiationError
from adtransform.ir import control
from adtransform.ir.nodes import Block, Statement, Var
from adtransform.ir.verify import Malformed
from adtransform.primitives import verbatim


def escape(statement: Statement, activity: Activity) -> DifferentiationError | None:
    """The refusal for code that is kept as written, if it would lose a derivative."""
    op, attrs = statement.op, statement.attrs
    is_needed = any(map(activity.is_active, statement.results))
    if op is verbatim.assume:  # it only gives a value its type, so it needs a reason of its own
        is_needed = is_needed and attrs["refusal"] is not None
    may_write = op is verbatim.invoke and any(map(activity.is_active, statement.args))
    for channel, error in attrs.get("receives", {}).items() if is_needed or may_write else ():
        if activity.is_varied(channel):
            return cast(DifferentiationError, error)
    escapes = op is verbatim.invoke or is_needed or attrs.get("decodes")
    return attrs["refusal"] if escapes and any(map(activity.is_varied, statement.args)) else None


def verify_routes(
    block: Block, inputs: Sequence[Var], outer: Aliases, from_rules: set[Statement]
) -> None:
    """Raise `Malformed` if differentiated code lets a varying value escape, and carries on."""
    kept = [s for s in block.walk() if isinstance(s.op, verbatim.Verbatim)]
    if all(statement.op is verbatim.throw for statement in kept):
        return
    activity = Activity(block, Aliases(block, outer), inputs)
    pending = [block]
    for inner in pending:
        if any(s.op is verbatim.throw and "refusal" in s.attrs for s in inner.statements):
            continue
        for statement in (s for s in inner.statements if s not in from_rules):
            if statement.op is control.IF or statement.op in control.REPEATING:
                pending += statement.blocks
            elif isinstance(statement.op, verbatim.Verbatim) and escape(statement, activity):
                raise Malformed(f"a varying value escapes into {statement.op}", statement.location)
