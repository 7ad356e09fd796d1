"""Notes on where memory may not be as a library function would have left it.

A rule computes its function's values by other means, so it may lay them out in another order, and
it never takes up a permission to overwrite. `optimize/caveats.py` refuses a program that could
tell, and removes the notes.
"""

from __future__ import annotations

from collections.abc import Sequence

from adtransform.ir.nodes import Attrs, Operand
from adtransform.ir.types import Type
from adtransform.primitives.base import Primitive


class Caveat(Primitive):
    """unknown_order(array, whose=) and overwritten(argument, *results, function=)."""

    def infer(self, args: Sequence[Operand], attrs: Attrs) -> Sequence[Type]:
        return []


unknown_order, overwritten = Caveat("unknown_order"), Caveat("overwritten")
