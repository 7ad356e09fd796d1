"""Tell whether one call is heavy enough to compile first: by guessing, or by timing it."""

from __future__ import annotations

import ast
import itertools
import math
import re
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from adtransform.driver.kernels import Kernel
from adtransform.driver.loading import load_source
from adtransform.emit.python import Module
from adtransform.ir import control, sizes
from adtransform.ir.nodes import Block, Statement, is_array, shape_of, size_of
from adtransform.ir.sizes import Atom
from adtransform.ir.types import Array
from adtransform.ir.units import inline_calls
from adtransform.optimize.inlining import is_too_large

_SECONDS_PER_NUMBER = 8e-8
_SECONDS_PER_ARRAY = 1e-6
_SECONDS_PER_ELEMENT = 1e-9
_SECONDS_TO_START, _SECONDS_TO_COMPILE_A_STATEMENT = 0.15, 1.5e-3
_UNKNOWN_COUNT = 30.0
_TICKS_BETWEEN_CLOCKS = 64


class TooSlow(BaseException):
    """Not an Exception, so that the user's handlers let it pass."""


class Watchdog:
    """Runs Python that has no side effects, and tells `watch` now and then how long it has been."""

    def __init__(self, module: Module, name: str) -> None:
        self.calls = threading.local()
        namespace = {**module.objects, "_ad_calls": self.calls}
        self.function = load_source(module.source, name, namespace, _with_ticks)[name]

    def __call__(self, watch: Callable[[float], None], /, *args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()

        def batch() -> Iterable[None]:
            watch(time.perf_counter() - start)
            return itertools.repeat(None, _TICKS_BETWEEN_CLOCKS)

        self.calls.tick = itertools.chain.from_iterable(iter(batch, None)).__next__
        return self.function(*args, **kwargs)


def _with_ticks(source: str) -> ast.Module:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.For | ast.While | ast.FunctionDef):
            (tick,) = ast.parse("_ad_calls.tick()").body
            for part in ast.walk(tick):
                ast.copy_location(part, node.body[0])
            node.body.insert(0, tick)
    return tree


class Estimator:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        # What the units hold is seen through a copy, which is for estimates alone.
        self.block = kernel.block if is_too_large(kernel.block) else inline_calls(kernel.block)
        self.has_loops = any(statement.op in control.REPEATING for statement in self.block.walk())
        count = sum(1 for _ in self.block.walk())
        self.seconds_to_compile = _SECONDS_TO_START + _SECONDS_TO_COMPILE_A_STATEMENT * count
        self._last: tuple[object, float] = None, 0.0
        self._readers = {
            param: (root, compile(re.sub(r"\{0\}", "value", template), "<size>", "eval"))
            for param in kernel.block.params
            for root, (template, _) in [kernel.sources[param]]
            if self.has_loops and (is_array(param) or getattr(param.type, "size", None) is not None)
        }

    def seconds(self, values: dict[str, Any]) -> float:
        known: dict[Atom, float] = {}
        for param, (root, code) in self._readers.items():
            value = eval(code, {"np": np, "value": values[root]})
            is_sized = isinstance(param.type, Array)
            pairs = zip(shape_of(param), value.shape) if is_sized else [(size_of(param), value)]
            known.update(
                (atom, min(n, 1e18)) for size, n in pairs if (atom := sizes.sole_atom(size))
            )
        if self.has_loops and self._last[0] != known:
            self._last = known, _seconds(self.block, known)
        return self._last[1]


def _seconds(block: Block, known: dict[Atom, float]) -> float:
    return sum(_statement_seconds(statement, known) for statement in block.statements)


def _statement_seconds(statement: Statement, known: dict[Atom, float]) -> float:
    def value(size: sizes.Size) -> float:
        # A count that cannot be traced to the arguments is often derived from one of them.
        return sizes.estimate(size, known, max([_UNKNOWN_COUNT, *known.values()]) ** 0.75)

    inside = max((_seconds(block, known) for block in statement.blocks), default=0.0)
    if statement.op is control.FOR:
        start, stop, step = (size_of(bound) for bound in statement.args[:3])
        return inside * max(
            value(sizes.subtract(stop, start)) / (step if isinstance(step, int) else 1), 0
        )
    if statement.op in control.REPEATING:
        return inside * value(sizes.unknown())
    arrays = [v for v in statement.results + statement.args[1:2] if is_array(v)]
    if statement.blocks or not arrays:
        return inside + _SECONDS_PER_NUMBER
    return _SECONDS_PER_ARRAY + _SECONDS_PER_ELEMENT * math.prod(map(value, shape_of(arrays[0])))
