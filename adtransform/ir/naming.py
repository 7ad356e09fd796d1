"""What to call a value that the user did not name."""

from __future__ import annotations

from adtransform.ir.nodes import Var, variables


def suggested_name(var: Var) -> str | None:
    """Its name, its hint, or something like sin_x or p_0."""
    statement = var.definition
    if var.name or var.hint or not statement:
        return var.name or var.hint
    op, args = statement.op, statement.args
    first = args[0].name if args and isinstance(args[0], Var) else None
    if op.name == "load" and first and set(statement.attrs["pattern"]) == {"i"}:
        parts = [a.name if isinstance(a, Var) else str(a) if a >= 0 else None for a in args[1:]]
        return None if None in parts else "_".join([first, *map(str, parts)])
    is_function = getattr(op, "written", True) is None and op.name not in ("where", "discard_nan")
    if is_function:
        return f"{op.name}_{first}" if first and len(variables(args)) == 1 else op.name
    return first if op.name in ("snapshot", "copy") else None
