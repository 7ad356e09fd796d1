"""Turn the views that rules make as copies into plain copies, where no write could tell."""

from __future__ import annotations

from adtransform.analysis.aliases import Aliases, views_of
from adtransform.errors import DifferentiationError
from adtransform.ir import control
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.nodes import Block, Effect, Statement, is_array, variables
from adtransform.primitives import arrays, verbatim


def settle_loose_views(function: Block) -> Block:
    return _Settler(function).run(function)


class _Settler(Rewriter):
    def __init__(self, function: Block) -> None:
        super().__init__(Builder(function.params))
        self.function, self.aliases = function, Aliases(function)

    def visit(self, statement: Statement) -> None:
        if statement.op is not arrays.loose_view:
            self.keep(statement)
            return
        if self.could_tell(statement):
            error = statement.attrs.get("refusal") or DifferentiationError(
                "this result shares memory with its argument, and one of them is then written",
                statement.location,
                "Take a copy of the result with .copy().",
            )
            verbatim.refuse(self.out, error)
        value = self.value(statement.args[0])
        self.bind(
            statement.results, [self.out.emit(arrays.snapshot, value) if is_array(value) else value]
        )

    def could_tell(self, view: Statement) -> bool:
        if not self.aliases.overwritten_after(view, view.result):
            return False
        views = views_of(self.function, view.results)
        readers = (s for s in self.function.walk() if s.op is not DIM)
        users = [s for s in readers if views.intersection(variables(s.args))]
        travels = any(v.definition is None or control.is_control(v.definition) for v in views)
        is_kept = any(
            s.op.effect is Effect.WRITE and (s.args[0] in views or s.op.name in ("append", "put"))
            for s in users
        )
        return (
            travels
            or is_kept
            or any(self.aliases.written_during(view.result, view, s) for s in users)
        )
