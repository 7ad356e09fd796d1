"""Outcomes, which are pairs of a result and a loss, and the programs that can have none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NoReturn

from adtransform.choice import scopes
from adtransform.choice.outline import Outline
from adtransform.choice.recording import Question, copied
from adtransform.errors import DifferentiationError
from adtransform.frontend import extension
from adtransform.frontend.extension import Context, Packer, Unreachable, Value
from adtransform.ir import control
from adtransform.ir.nodes import Block, Operand, Statement, Var
from adtransform.ir.types import Opaque
from adtransform.primitives import verbatim


def _fail(message: str) -> NoReturn:
    raise DifferentiationError(message)


def no_result(cx: Context) -> Var:
    """Stands for the result of a future that stops early. It raises unless it is dead code."""
    error = cx.error(
        "a handler uses the result of resume, inside a future_loss that stops before there is one",
        "Use only the loss that resume returns, or put the handle inside the local.",
    )
    return verbatim.compute.emit(cx.out, ("{0}({1})", [_fail, str(error)]), [Opaque()])[0]


def only_loss(cx: Context, yields: Sequence[Operand], packer: Packer) -> Value:
    if not yields:
        raise Unreachable
    return no_result(cx), yields[0]


def loss_in(cx: Context, outcome: Value) -> Operand:
    """The loss in what a handler returns, which is passed on when it is not the outermost."""

    def second(pair: Value) -> Operand:
        if not isinstance(pair, tuple) or len(pair) != 2:
            cx.refuse(
                "a handler of this choice does not return a pair of a result and a loss",
                "Return what resume returns.",
            )
        return extension.dispatch(cx, cx.get_item(pair, 1), lambda each: scopes.as_loss(cx, each))

    return extension.dispatch(cx, outcome, second)


def loss_block(cx: Context, run: Callable[[], Value]) -> Block:
    """A block that yields the loss of an outcome, or nothing if it never finishes."""
    path = extension.explore(cx, lambda: loss_in(cx, run()))
    if path.refusal:
        raise path.refusal
    path.scope.block.yields = [path.value] * path.finishes
    return path.scope.block


def check_places(cx: Context, outline: Outline) -> None:
    for statement in outline.questions:
        for region in list(outline.chain(statement))[1:]:
            if region.op is not control.IF and not outline.is_loop(region):
                cx.out.location = statement.location
                refuse_inside(cx, region)


def refuse_inside(cx: Context, region: Statement) -> NoReturn:
    if region.op is control.ROUTINE and not region.attrs.get("checkpoint"):
        cx.prefer_constant(*region.args)
        what, advice = (
            "a recursion whose depth is only known at run time",
            "Write it as a loop, or make the recursive call the last thing that the function does.",
        )
    elif region.op is control.ATTEMPT:
        what, advice = "this try statement", "Make the choice before it."
    else:
        what = "a derivative, a checkpoint or a function with a custom rule"
        advice = "Make the choice before it and pass in the answer, or put the handle inside."
    cx.refuse(f"a choice cannot be resumed from inside {what}", advice)


def refuse_borrowed(cx: Context, question: Question) -> NoReturn:
    cx.out.location = question.location
    cx.refuse(
        "this choice is made inside the future_loss of an inner handler, "
        "from where it cannot see the rest of its own handler's program",
        "Give both operations to one handle(program, {...}), or wrap the choice in local().",
    )


def result_leaves(cx: Context, outline: Outline, leaves: Sequence[Operand]) -> Sequence[Operand]:
    """A later resumption may put the program's arrays back as they were."""
    return copied(cx, leaves) if outline.split else leaves
