"""What to call a value that the user did not name."""

from __future__ import annotations

import re

from adtransform.ir.nodes import Role, Statement, Var, is_array, variables
from adtransform.ir.types import BOOL

_LONGEST = 24
# How to name the result after one operand, after two pieces of one value, and after two values.
_FORMS = {
    "add": ("shifted_{}", "{}_sum", "{}_plus_{}"),
    "subtract": ("shifted_{}", "{}_difference", "{}_minus_{}"),
    "multiply": ("scaled_{}", "{}_product", "{}_times_{}"),
    "divide": ("{}_ratio", "{}_ratio", "{}_over_{}"),
    "matmul": ("{}_product", "{}_product", "{}_dot_{}"),
    "power": ("{}_power", "{}_power", "{}_to_the_{}"),
    "negative": ("minus_{}", "", ""),
    "transpose": ("{}_T", "", ""),
    "dim": ("{}_length", "", ""),
}
_READS = ("load", "gather")
_SAME_VALUES = ("snapshot", "copy", "cast", "broadcast", "unbroadcast", "reshape", "discard_nan")
_BY_ROLE = {Role.PRIMAL: "{}_term", Role.PARTIAL: "{}_slope"}
_TARGET = re.compile(r"([^\W\d][\w.]*)(?:\[.*\])? [-+*/]?= ")


def suggested_name(var: Var, as_formula: bool = True) -> str | None:
    """Its name, its hint, or something like sin_x, p_0, u_difference or mass_times_speed."""
    hint, statement = var.hint or "", var.definition
    # A library's `a` or `result` says less than how the value was made.
    if var.name or not statement or (len(hint) > 1 and hint != "result"):
        return var.name or var.hint
    is_operation = variables(statement.args) and len(statement.results) == 1
    if not is_operation or not (hasattr(statement.op, "linearity") or statement.op.name == "dim"):
        return var.hint
    if statement.op.name in _SAME_VALUES and isinstance(statement.args[0], Var):
        return suggested_name(statement.args[0], as_formula)
    name = _function_returning(statement) or _after_operands(statement, as_formula)
    return name if name and len(name) <= _LONGEST else _after_its_line(statement)


def _function_returning(statement: Statement) -> str | None:
    place = statement.location
    if not place or statement.role is not Role.PRIMAL:
        return None
    is_whole = len(place.statement) == len("return ") + (place.end or 0) - place.start
    is_returned = is_whole and place.statement.startswith("return ")
    return place.function if is_returned and place.function[0].isalpha() else None


def _after_operands(statement: Statement, as_formula: bool) -> str | None:
    name, (_, *rest) = statement.op.name, statement.args
    stems = [_stem(var) for var in variables(statement.args)]
    if name in _READS:
        parts = [a.name if isinstance(a, Var) else f"{a}".replace("-1", "last") for a in rest]
        is_plain = set(statement.attrs["pattern"]) == {"i"} and all(parts)
        tail = "_".join(map(str, parts)) if is_plain else ""
        kind = "part" if is_array(statement.result) else "entry"
        return stems[0] and f"{stems[0]}_{tail if f'_{tail}'.isidentifier() and tail else kind}"
    if name == "power" and type(rest[0]) is int and rest[0] == 2:
        return stems[0] and f"{stems[0]}_squared"
    if name not in _FORMS:
        if getattr(statement.op, "written", None):
            is_test = getattr(statement.result.type, "dtype", None) == BOOL
            return ("mask" if is_array(statement.result) else "condition") if is_test else None
        if stems[0] and not stems[1:]:
            return f"{name}_{stems[0]}"
        return None if name in ("where", "sum") else name
    alone, pieces, pair = _FORMS[name]
    if not stems[1:]:
        return stems[0] and alone.format(stems[0])
    subject, *others = set(_subjects(statement))
    return (subject and not others and pieces.format(subject)) or (
        pair.format(*stems) if as_formula and all(stems) else None
    )


def _after_its_line(statement: Statement) -> str:
    place, form = statement.location, _BY_ROLE.get(statement.role, "d_{}_term")
    target = place and _TARGET.match(place.statement)
    name = target[1].rpartition(".")[2] if target else place.function if place else ""
    return form.format(name) if name[:1].isalpha() else form.replace("{}_", "")


def _stem(var: Var) -> str | None:
    """The name of a value, of the one that it is a piece or a copy of, or like sin_x."""
    made = var.definition
    if made and not var.name and made.op.name in (*_READS, "transpose", *_SAME_VALUES):
        return _stem(made.args[0]) if isinstance(made.args[0], Var) else None
    is_call = made and hasattr(made.op, "function") and made.op.name not in _FORMS
    if made and is_call and not var.name and len(made.args) == 1 and variables(made.args):
        return made.args[0].name and f"{made.op.name}_{made.args[0].name}"
    return var.name


def _subjects(statement: Statement, depth: int = 3) -> list[str | None]:
    """The names of all that a few steps of arithmetic start from."""
    found: list[str | None] = []
    for var in variables(statement.args):
        made, stem = var.definition, _stem(var)
        is_step = depth and not stem and made and made.op.name in _FORMS and variables(made.args)
        found += _subjects(made, depth - 1) if made and is_step else [stem]
    return found
