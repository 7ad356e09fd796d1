"""`future_loss` as a value."""

from __future__ import annotations

from collections.abc import Callable

from adtransform.frontend.context import Context
from adtransform.frontend.values import Builtin, Value


class FutureLoss(Builtin):
    def __init__(
        self, cx: Context, run: Callable[[Value], Value], proposal: Value, is_trial: bool = False
    ) -> None:
        super().__init__(run)
