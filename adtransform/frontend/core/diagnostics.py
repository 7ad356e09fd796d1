"""The error for code that is kept as written, should a derivative have to pass through it."""

from __future__ import annotations

import inspect
import itertools
import sys
import types
from collections.abc import Sequence

from adtransform.errors import DifferentiationError
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import Function, Value, class_of
from adtransform.ir.nodes import Var
from adtransform.primitives.effects import Behaviour

_MOST_SEARCHED = 20  # values, for a name to put in a message


NO_RULE_ADVICE = (
    "Give it a rule with custom_jvp, or wrap the argument in stop_gradient to hold it constant."
)


def describe(callee: Value) -> str:
    real = callee.real if isinstance(callee, Function) else callee
    if isinstance(real, Var):
        return f"this {class_of(real).__name__} object"
    name = getattr(real, "__qualname__", None) or getattr(real, "__name__", repr(real))
    module = getattr(real, "__module__", None) or (
        "scipy.special" if getattr(sys.modules.get("scipy.special"), name, None) is real else ""
    )
    public = [part for part in module.split(".") if part not in ("builtins", "__main__")]
    while public and public[-1].startswith("_"):
        public.pop()
    return ".".join(filter(None, [*public, name]))


def refusal(
    cx: Context, callee: Value, args: Sequence[Value], behaviour: Behaviour
) -> DifferentiationError:
    if behaviour is Behaviour.STORES:
        return cx.error(
            "a differentiated value is stored outside the function, where its derivative is lost",
            "Return it instead, or store stop_gradient(value).",
        )
    real = callee.real if isinstance(callee, Function) else callee
    has_source = isinstance(real, types.FunctionType)
    given = (cx.inputs.value_at(each.path) for each in cx.inputs.inputs if each.var is real)
    callee = next((each for each in given if inspect.isroutine(each)), callee)
    obstacle = (
        "its code cannot be translated"
        if has_source
        else "it has no Python source to differentiate"
    )
    return cx.error(
        f"no derivative is known for {describe(callee)}",
        f"{_culprit(cx, args)}, and {obstacle}.\n{NO_RULE_ADVICE}",
    )


def _culprit(cx: Context, args: Sequence[Value]) -> str:
    """The first argument that seems to carry a derivative, and a variable that it is from."""
    cells = {} if cx.frame.is_rule else cx.frame.cells
    for ordinal, arg in zip(("first", "second", "third", "fourth"), args):
        pending = [arg]
        for var in itertools.islice(pending, _MOST_SEARCHED):
            if not isinstance(var, Var) or not var.varied:
                continue
            if name := next((n for n, cell in cells.items() if cell.value is var), None):
                return f"Its {ordinal} argument depends on `{name}`"
            pending += var.definition.args if var.definition else []
    return "An argument depends on what is being differentiated"
