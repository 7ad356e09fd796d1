"""Where a varying value leaves what the compiler can see.

The invariant: a varying value goes into an operation with a derivative, to a person, or into code
that is known to keep nothing and whose results need no derivative. Any other use is refused.
"""

from __future__ import annotations

from collections.abc import Sequence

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
    # Giving a value its type loses nothing.
    is_needed = op is not verbatim.assume and any(map(activity.is_active, statement.results))
    received = (error for c, error in attrs.get("receives", {}).items() if activity.is_varied(c))
    refusal: DifferentiationError | None = next(received, None)
    if refusal and (is_needed or any(map(activity.is_active, statement.args))):
        return refusal
    escapes = op is verbatim.invoke or is_needed or attrs.get("is_strict")
    if escapes and any(map(activity.is_varied, statement.args)):
        return refusal or attrs["refusal"]
    return None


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
