"""How `autodiff` reaches the front end, which reads derivative rules for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from adtransform.ir.builder import Builder
from adtransform.ir.nodes import Attrs, Operand, Statement, Var
from adtransform.primitives.base import Rule


class RuleReader(Protocol):
    def __call__(
        self,
        out: Builder,
        rule: Rule,
        args: Sequence[Any],
        attrs: Attrs,
        slope_of: Statement | None = None,
    ) -> Any:
        """Emit `rule(*args, **attrs)`. A slope is spelled in the style of its statement."""


def name_derivative(derivative: Operand, of: Var, since: int = 0) -> None:
    """Call it d_x, if it was made after serial number `since` and has no name yet."""
    if isinstance(derivative, Var) and derivative.name is None and derivative.serial > since:
        derivative.name = of.name and f"d_{of.name}"
        derivative.hint = (of.hint and f"d_{of.hint}") or derivative.hint
