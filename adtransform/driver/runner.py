"""Runs one program: as Python at first, and as native code once that pays."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adtransform.driver import workload
from adtransform.driver.entry import Entries
from adtransform.driver.kernels import Parameter, passing
from adtransform.driver.loading import load_source
from adtransform.driver.program import Program, compiling
from adtransform.errors import DifferentiationError, NotNativeError
from adtransform.ir.types import Array
from adtransform.runtime.helpers import Journal

SECONDS_BEFORE_COMPILING = 0.25  # of steady use
SECONDS_WORTH_COMPILING_FIRST = 0.5  # estimated, for one call in Python
Call = Callable[..., Any]


class Runner:
    """`enter` has the user's signature. Where it cannot answer at once it calls `miss(arguments)`,
    which finds the right runner and calls its `run`.
    """

    def __init__(self, program: Program, backend: str, miss: Call) -> None:
        self.program, self.backend, self.miss = program, backend, miss
        self.kernel = program.kernels[-1]
        names = list(program.request.signature.parameters)
        self.entries = Entries(self.kernel, program.translation.cx.inputs, program.hidden, names)
        self.guard = self.entries.guard()
        self.has_sites = program.translation.has_sites
        self.native: Call | None = None
        self.not_native: NotNativeError | None = None
        self.is_optimistic = True
        self.seconds_in_python = 0.0
        self.enter: Call | None = None
        self._python: Call | None = None
        self._estimate = workload.Estimator(self.kernel)
        if backend == "numba":
            self.compile_native()
        elif backend == "numpy":
            self._enter_python_directly()

    @property
    def python(self) -> Call:
        if self._python is None:
            module = self.program.module
            self._python = load_source(module.source, self.kernel.name, module.objects)[
                self.kernel.name
            ]
        return self._python

    def _enter_python_directly(self) -> None:
        if not self.has_sites and not self.program.written:
            self.enter = self.entries.entry(self.miss, self.entries.calling(self.python))

    def compile_native(self) -> None:
        from adtransform.driver import native  # Numba takes a while to import

        with compiling():
            try:
                compiled = native.lowered(self.program, self.is_optimistic)
                entry_points = native.compile_lowered(compiled)
            except NotNativeError as error:
                if self.backend == "numba":
                    raise self.program.certain_refusal() or error from None
                self.not_native = error
                return self._enter_python_directly()
            symbols: dict[Any, Call] = {}
            for kernel, machine_code in zip(compiled.kernels, entry_points):
                body = self.entries.calling_native(
                    kernel, machine_code, symbols, compiled.same_layout
                )
                if kernel.symbol:
                    fallback = self.python.__globals__[kernel.name]
                    ending = (
                        f"return {self.entries.constant(fallback)}({passing(kernel.parameters)})"
                    )
                    symbols[kernel.symbol] = self.entries.function(kernel, [*body, ending])
            self.native = self.entries.function(
                kernel, [*body, f"return {self.entries.constant(_BAILED)}"]
            )
            self.enter = self.entries.entry(self.miss, [*self._overlap_test(), *body])

    def _overlap_test(self) -> list[str]:
        return [
            f"if {self.entries.constant(np.may_share_memory)}({a}, {b}): {self.entries.constant(_reject_overlap)}({a}, {b}, {a_name!r}, {b_name!r})"
            for (a, a_name), (b, b_name) in self._pairs_that_must_not_overlap()
        ]

    def _pairs_that_must_not_overlap(self) -> list[tuple[tuple[str, str], tuple[str, str]]]:
        """Each array has its own copy and its own shadow, which is wrong if two were one."""
        arrays = [
            e
            for e in self.program.translation.inputs
            if isinstance(e.var.type, Array) and e.conversion == "{}"
        ]
        return [
            ((a.path.text, a.path.name), (b.path.text, b.path.name))
            for a, b in itertools.combinations(arrays, 2)
            if a in self.program.written or b in self.program.written
        ]

    def _call(self, function: Call, values: dict[str, Any]) -> Any:
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for parameter in self.kernel.parameters:
            value = values[parameter.name]
            if parameter.kind is Parameter.VAR_KEYWORD:
                kwargs.update(value)
            elif parameter.kind is Parameter.KEYWORD_ONLY:
                kwargs[parameter.name] = value
            else:
                args += value if parameter.kind is Parameter.VAR_POSITIONAL else [value]
        return function(*args, **kwargs)

    def run(self, arguments: Sequence[Any], hidden: dict[str, Any], journal: Journal) -> Any:
        """The slow way in, which decides how the function runs."""
        values = (
            {**dict(zip(self.entries.names, arguments)), **hidden, "journal": journal}
            if self.program.translation.journal
            else {**dict(zip(self.entries.names, arguments)), **hidden}
        )
        if self.program.written:
            self._call(self._overlap_check, values)
        may_compile = self.backend == "auto" and not self.native and not self.not_native
        if may_compile and self._pays_to_compile(values):
            self.compile_native()
        while self.native:
            if (result := self._call(self.native, values)) is not _BAILED:
                return result
            if not self.is_optimistic:
                break
            self.is_optimistic = False
            self.compile_native()
        python, start = self.python, time.perf_counter()
        try:
            return self._call(python, values)
        finally:
            self.seconds_in_python += time.perf_counter() - start + 2e-5

    @functools.cached_property
    def _overlap_check(self) -> Call:
        return self.entries.function(self.kernel, [*self._overlap_test(), "pass"])

    def _pays_to_compile(self, values: dict[str, Any]) -> bool:
        used = self.seconds_in_python > SECONDS_BEFORE_COMPILING
        return used or self._estimate.seconds(values) > SECONDS_WORTH_COMPILING_FIRST


_BAILED = object()


def _reject_overlap(a: Any, b: Any, a_name: str, b_name: str) -> None:
    if np.shares_memory(a, b):
        raise DifferentiationError(
            f"{a_name} and {b_name} share memory, and the function writes to one of them",
            advice="Pass a copy of one.",
        )
