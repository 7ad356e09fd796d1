"""Put the user's rules in place of their functions, after checking that they can be right."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from adtransform.analysis.activity import Activity, data_operands
from adtransform.analysis.aliases import Aliases
from adtransform.autodiff.adjoints import is_linear_in
from adtransform.errors import DifferentiationError
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.nodes import (
    Block,
    Effect,
    Operand,
    Role,
    Statement,
    Var,
    defined_by,
    type_of,
    variables,
)
from adtransform.primitives import arithmetic, arrays, verbatim
from adtransform.primitives.elementwise import Elementwise

_ADDITIVE = (arithmetic.add, arithmetic.subtract, arithmetic.where, arrays.pack, arrays.concatenate)
_LINEAR_ADVICE = (
    "A tangent may be added to another, and scaled by values that depend on no tangent."
)


def refusal(call: Statement, is_varied: Callable[[Operand], bool]) -> DifferentiationError | None:
    """Why the rule of this CUSTOM cannot be used here, if it cannot."""
    primal, rule = call.blocks
    for position, name in call.attrs.get("unpartnered", {}).items():
        if is_varied(call.args[position]):
            return DifferentiationError(
                f"the rule for this function has no derivative with respect to {name}",
                call.location,
                f"Give the rule a parameter d_{name}, or wrap the argument in stop_gradient.",
            )
    if not call.attrs.get("sees_captured") and any(map(is_varied, _captured(primal))):
        return DifferentiationError(
            "this function has a rule, but also captures a value that is being differentiated",
            call.location,
            "Pass that value as an argument, so that the rule can account for it.",
        )
    for block in call.blocks:
        aliases = Aliases(block)
        writes = (w for p in block.params for w in aliases.writes.get(aliases.root(p), ()))
        if write := next((w for w in writes if w.op.effect is Effect.WRITE), None):
            return DifferentiationError(
                "a function with a rule, and its rule, may not write to their arguments",
                write.location,
                "Write to a copy, and return it.",
            )
    return nonlinearity(rule, rule.params[len(call.args) :], len(call.results), call)


def _captured(block: Block) -> set[Var]:
    """The values from outside that a block reads, other than for their lengths."""
    yields = [y for statement in block.walk() for inner in statement.blocks for y in inner.yields]
    read = [arg for statement in block.walk() if statement.op is not DIM for arg in statement.args]
    return set(block.free_variables()).intersection(variables(read + yields + block.yields))


def _is_zero(operand: Operand) -> bool:
    if not isinstance(operand, Var):
        return operand is None or bool(operand == 0)
    if scaled := defined_by(operand, arithmetic.multiply):
        return any(map(_is_zero, scaled.args))
    spread = defined_by(operand, arrays.broadcast, arrays.cast, arrays.copy, arrays.snapshot)
    is_blank = defined_by(operand, arrays.zeros, arrays.zeros_like) and not operand.mutable
    return bool(is_blank) or bool(spread and _is_zero(spread.args[0]))


def nonlinearity(
    block: Block, tangents: Sequence[Var], values: int, owner: Statement
) -> DifferentiationError | None:
    """An error unless what `block` yields after its first `values` is linear in `tangents`."""
    is_linear = Activity(block, Aliases(block), tangents).is_varied

    def offends(statement: Statement) -> bool:
        op, args = statement.op, statement.args
        if (
            control.is_control(statement)
            or isinstance(op, verbatim.Verbatim)
            or op.effect is Effect.WRITE
            or op.name == "get"
        ):
            return False
        data = data_operands(statement)
        linear = [k for k, arg in enumerate(data) if is_linear(arg)]
        if not linear:  # a test on a tangent
            return isinstance(op, Elementwise) and not data and any(map(is_linear, args))
        if op in _ADDITIVE and not all(is_linear(arg) or _is_zero(arg) for arg in data):
            return True
        return any(map(is_linear, statement.results)) and not is_linear_in(statement, linear)

    culprit = next(filter(offends, _outside_maps(block)), None)
    wrong = [v for v in block.yields[:values] if is_linear(v)]
    wrong += [v for v in block.yields[values:] if not is_linear(v) and not _is_zero(v)]
    if not culprit and not wrong:
        return None
    culprit = culprit or next((v.definition for v in variables(wrong) if v.definition), owner)
    return DifferentiationError(
        "this rule is not linear in its tangents", culprit.location, _LINEAR_ADVICE
    )


def _outside_maps(block: Block) -> list[Statement]:
    inside = {s for m in block.walk() if m.op is control.LINEAR for b in m.blocks for s in b.walk()}
    return [statement for statement in block.walk() if statement not in inside]


class RuleInliner(Rewriter):
    """Copies a rule. What depends on its tangents counts as generated, and needs no rule itself."""

    def __init__(self, out: Builder, rule: Block, tangents: Sequence[Var]) -> None:
        super().__init__(out)
        self.is_linear = Activity(rule, Aliases(rule), tangents).is_varied

    def visit(self, statement: Statement) -> None:
        is_linear = any(map(self.is_linear, statement.args))
        if statement.op is control.CUSTOM and is_linear:
            self.bind(statement.blocks[0].params, self.values(statement.args))
            self.bind(statement.results, self.inline(statement.blocks[0]))
            return
        new = self.keep(statement)
        if is_linear and not new.checked:
            new.role = Role.TANGENT


class MapExpander(Rewriter):
    """For forward mode: a LINEAR map becomes its forward form, or the transpose of its pullback."""

    def visit(self, statement: Statement) -> None:
        if statement.op is not control.LINEAR:
            (self.keep_whole if statement.op is control.CUSTOM else self.keep)(statement)
            return
        out, (pullback, *forward) = self.out, statement.blocks
        count = len(pullback.yields)
        tangents, like = self.values(statement.args[:count]), self.values(statement.args[count:])
        if forward:
            self.bind(forward[0].params, tangents)
            self.bind(statement.results, self.inline(forward[0]))
            return
        if error := nonlinearity(pullback, pullback.params, 0, statement):
            advice = "Forward mode transposes it. Use mode='reverse', or give a custom_jvp rule."
            verbatim.refuse(
                out, DifferentiationError("this pullback is not linear", error.location, advice)
            )
        body, origin = self.nested(pullback), [arrays.zero_like(out, value) for value in like]
        values = [Var(type_of(value)) for value in body.yields]
        attrs = {"outputs": count, "sparse": True}
        out.add(
            control.REVERSE,
            origin + tangents,
            values + self.cloned(statement.results),
            [body],
            attrs,
        )
