"""The front end as a whole: the state of a translation, and the part that answers each request."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from adtransform.frontend.calls import callees
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Hints
from adtransform.frontend.core.inputs import Inputs
from adtransform.frontend.objects import arrays, containers, iteration, operators
from adtransform.frontend.syntax import expressions, statements
from adtransform.ir.builder import Builder


class Translator(Context):
    def __init__(self, hints: Hints, arguments: Mapping[str, Any]) -> None:
        super().__init__(Builder(), hints)
        self.inputs = Inputs(self, self.out, arguments)

    call = callees.call
    call_rule = callees.call_rule
    call_primal = callees.call_primal
    call_without_custom_rule = callees.call_without_custom_rule
    as_array = arrays.as_array
    collect = containers.collect
    get_item = containers.get_item
    set_item = containers.set_item
    length = containers.length
    new_list = containers.new_list
    indexed = iteration.indexed
    binary = operators.binary
    apply = operators.apply
    assign = statements.assign
    run_block = statements.run_block
    evaluate = expressions.evaluate
