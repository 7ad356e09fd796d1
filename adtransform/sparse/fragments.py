"""Run a block of IR as a function, with the back ends and the caches of any derivative."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from adtransform.driver.dispatch import Dispatcher
from adtransform.driver.runner import Runner
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.hints import Variant
from adtransform.frontend.core.paths import Path
from adtransform.frontend.core.values import Value
from adtransform.ir.builder import Rewriter
from adtransform.ir.nodes import Block
from adtransform.runtime.sites import NewKind


class Fragment(Dispatcher):
    """It has no guards, since the program that its block came from has them."""

    kind, is_tuple, selectors, tangent_names = "fragment", False, (), ()

    def __init__(
        self,
        owner: Dispatcher,
        part: str,
        make_block: Callable[[], Block],
        backend: str,
        is_trapping: bool,
    ) -> None:
        super().__init__()
        self.primal, self.name, self.description = owner, f"{owner.name}_{part}", owner.description
        self.block, self.backend, self.fold = functools.cache(make_block), backend, True
        self.is_trapping = is_trapping

    @functools.cached_property
    def signature(self) -> inspect.Signature:  # type: ignore[override]
        names = (f"x{k}" for k in range(len(self.block().params)))
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in names])

    def __call__(self, *args: Any) -> Any:
        return self._enter(*args)

    def first_variant(self, is_live: bool) -> Variant:
        return Variant(is_live)

    def result(self, cx: Context, arguments: Mapping[str, Any]) -> Value:
        cx.hints.trapping, copier = self.is_trapping, Rewriter(cx.out)
        for position, (name, param) in enumerate(zip(arguments, self.block().params)):
            path = Path(None, name, name, position, private=True)
            copier.env[param] = cx.inputs.parameter(param.type, path)
        return tuple(copier.inline(self.block()))

    def latest_runner(self) -> Runner | None:
        self.catch_up()
        return next(iter(self._runners), None)

    def _learn(self, runner: Runner, new: NewKind) -> None:
        raise new  # only the derivative that this is part of can be translated again
