"""Runs one program, as Python or as native code, and tells when compiling would pay."""

from __future__ import annotations

import functools
import math
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.driver import workload
from adtransform.driver.background import Job
from adtransform.driver.contest import Contest, workload_of
from adtransform.driver.entry import Entries
from adtransform.driver.gpu.arrays import may_share_memory
from adtransform.driver.kernels import Parameter, passing
from adtransform.driver.loading import load_source
from adtransform.driver.pipeline import Haste
from adtransform.driver.program import Program, reporting_faults
from adtransform.driver.tapes import out_of_memory
from adtransform.driver.turns import Lazy, compiling
from adtransform.errors import DifferentiationError, Location, NotNativeError
from adtransform.ir.nodes import Block
from adtransform.ir.types import Array, Flavor, Scalar
from adtransform.primitives import arrays
from adtransform.runtime.helpers import Journal, NeedsCare, has_nan, unless_nan

SECONDS_BEFORE_COMPILING = 0.05  # of use
_SECONDS_TO_DISPATCH = 2e-5
_BAILED, _DECLINED, _NAN = object(), object(), object()  # no variant does better after declining
_OUTCOMES = {False: _BAILED, True: _DECLINED, None: _NAN}
Call = Callable[..., Any]


class Inconclusive(BaseException):
    """Hasty code gave NaN, or gave up, so the careful program has to take the call."""


class Outgrown(BaseException):
    """The optimistic variant bailed out, so the runner has gone back to being undecided."""


class Lease:
    """How many calls careful code takes before hasty code is tried again.

    That is none at first, and more each time that hasty code fails again at once.
    """

    def __init__(self) -> None:
        self.calls = self.term = 0
        self.began = self.ended = 0.0

    def begin(self) -> None:
        now = time.perf_counter()
        is_relapse = now - self.ended < 4 * (self.ended - self.began) / (self.term + 1)
        self.calls = self.term = 4 * self.term + 1 if is_relapse else 0
        self.began = now

    def is_over(self) -> bool:
        self.calls -= 1
        self.ended = time.perf_counter() if self.calls < 0 else self.ended
        return self.calls < 0


class Runner:
    """`enter` has the user's signature. Where it cannot answer at once it calls `miss(arguments)`,
    which finds the right runner and calls its `run`.
    """

    def __init__(self, program: Program, miss: Call, general: Program | None = None) -> None:
        self.program, self.miss = program, miss
        self.general = general or program  # as it is before being fitted for native code
        self.entries = Entries(program)
        self.kernel = self.entries.kernel
        self.guard = self.entries.guard()
        self.has_sites = program.translation.has_sites
        self.enter: Call | None = None
        self.native: Call | None = None
        self.not_native: Exception | None = None
        self.is_settled = False  # whether it is decided how the program runs
        self.is_optimistic = True
        self.bails_for_care = False  # whether a bail-out may be hasty code giving up
        self.seconds_in_python = 0.0
        self.job: Job[Runner] | None = None  # that compiles it, or its fitted twin
        self.is_urgent = False  # whether a call has waited for that
        self.contest = Contest()
        self.python_from = math.inf  # the number of elements from which NumPy code is faster
        self._native_lines: list[str] = []
        self._compiled_call: Call | None = None
        self.native_pullback: Call | None = None
        self.lease: Lease | None = None  # if it stands in for a hasty runner

    @Lazy
    def careful(self) -> Runner:
        twin = Runner(self.program.careful(), self.miss, self.general)
        twin.lease = Lease()
        return twin

    @Lazy
    def _functions(self) -> dict[str, Call]:
        module = self.program.module
        scope = load_source(module.source, self.kernel.name, module.objects)
        for kernel in (k for k in self.program.kernels if k.symbol and k.is_hasty):
            scope[kernel.name] = functools.partial(unless_nan, scope[kernel.name], self._pull_back)
        return scope

    @property
    def python(self) -> Call:
        return self._functions[self.kernel.name]

    def _pull_back(self, *args: Any) -> Any:
        """With care. Both programs come from one translation, so they capture the same values."""
        careful = self.careful
        if self.native and not careful.is_settled:
            careful.start_compiling(lambda: careful)
            if self.is_urgent and careful.job:
                careful.job.wait()
        in_python = careful._functions[self.program.kernels[0].name]
        return (careful.native_pullback or in_python)(*args)

    def _pull_back_in_python(self, name: str, *args: Any) -> Any:
        return self._functions[name](*args)

    def settle_on_python(self) -> None:
        self.is_settled = True
        self._enter_with(self.entries.calling(self.python))

    def _enter_with(self, body: Sequence[str]) -> None:
        if not self.has_sites and not self.program.translation.journal:
            self.enter = self.entries.entry(
                self.miss, [*self._overlap_test(), *body], self.program.request.defaults
            )

    def start_compiling(self, fitted: Callable[[], Runner]) -> None:
        """Unless that has begun. `fitted` gives the runner to compile."""
        if not self.job or self.job.is_lost:
            title, has_rival = f"compiling {self.program.name}", not self.contest.is_over
            self.job = Job(title, lambda: fitted()._compiled(has_rival))

    def _compiled(self, has_rival: bool) -> Runner:
        """Raises NotNativeError if a line prevents that. A contest needs the NumPy code too."""
        with compiling():  # or a fork could come in the middle of this import
            from adtransform.driver.machine_code import compile_program

        if self.program.hints.trapping:  # only NumPy notices floating-point errors
            return self
        where, entries = self.program.translation.cx.outermost, self.entries
        require_jit(where)
        with reporting_faults(where):
            compiled = compile_program(
                self.program, self.is_optimistic, lambda: has_rival and self.python
            )
        uses_numpy = _uses_numpy(self.program.translation.block)
        symbols: dict[Any, Any] = {}
        for kernel, function, same_layout in compiled:
            body = entries.calling_native(kernel, function, symbols, same_layout, uses_numpy)
            if kernel.symbol:
                in_python = functools.partial(self._pull_back_in_python, kernel.name)
                fallback = entries.constant(self._pull_back if kernel.is_hasty else in_python)
                ending = f"return {fallback}({passing(kernel.parameters)})"
                self.native_pullback = entries.function(kernel, [*body, ending])
                symbols[kernel.symbol] = self.native_pullback
        self.bails_for_care = kernel.is_hasty and not kernel.flags_nan
        ending = f"return {entries.constant(_OUTCOMES)}[_ad_declined]"
        self._native_lines, self._compiled_call = body, entries.function(kernel, [*body, ending])
        return self

    def settle_on_native(self, contest: Contest) -> None:
        """Once it is compiled. `contest` has the NumPy code's times."""
        if not self._native_lines:
            return self.settle_on_python()
        self.native, self.contest, self.is_settled = self._compiled_call, contest, True
        if contest.is_over:
            self._enter_with(self._native_lines)

    def _end_contest(self, count: int) -> None:
        """`count` is how many elements the calls had."""
        lines = self._native_lines
        if self.contest.python_wins:
            self.python_from = count // 4
            lines = [
                f"if {self.entries.element_count()} >= {self.python_from}:",
                *(f"    {line}" for line in self.entries.calling(self.python)),
                "else:",
                *(f"    {line}" for line in lines),
            ]
        self._enter_with(lines)

    @Lazy
    def _element_count(self) -> Call:
        return self.entries.function(self.kernel, [f"return {self.entries.element_count()}"])

    def _overlap_test(self) -> list[str]:
        may_overlap = may_share_memory if self.program.is_for_gpu else np.may_share_memory
        test, reject = map(self.entries.constant, (may_overlap, _reject_overlap))
        where = self.entries.constant(self.program.translation.cx.outermost)
        return [
            f"if {test}({arrays}): {reject}({arrays}, {a.path.name!r}, {b.path.name!r}, {where})"
            for a, b in self.program.pairs_that_must_not_overlap()
            for arrays in [f"{a.path.text}, {b.path.text}"]
        ]

    @Lazy
    def _check_overlap(self) -> Call:
        return self.entries.function(self.kernel, [*self._overlap_test(), "pass"])

    @Lazy
    def _estimator(self) -> workload.Estimator:
        return workload.Estimator(self.program.kernels[-1])

    @Lazy
    def _watchdog(self) -> workload.Watchdog | None:
        """The Python code, made to be watched, where it is safe to start a call again."""
        can_restart = self.program.is_repeatable and not self.program.translation.pullback
        if not can_restart or not self._estimator.has_loops:
            return None
        return workload.Watchdog(self.program.module, self.kernel.name)

    @property
    def seconds_to_compile(self) -> float:
        return self._estimator.seconds_to_compile

    def seconds_for(self, arguments: Sequence[Any], hidden: Mapping[str, Any]) -> float:
        """An estimate of what the loops of this call would take in Python."""
        return self._estimator.seconds({**dict(zip(self.entries.names, arguments)), **hidden})

    def run(
        self,
        arguments: Sequence[Any],
        hidden: Mapping[str, Any],
        journal: Journal,
        watch: Callable[[float], None],
    ) -> Any:
        """The slow way in. While it is not settled, long calls tell `watch` how long they are."""
        values = {"journal": journal, **dict(zip(self.entries.names, arguments)), **hidden}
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
        if self.program.written:
            self._check_overlap(*args, **kwargs)
        work, contest = workload_of([*arguments, *hidden.values()]), self.contest

        def note(is_native: bool, seconds: float) -> None:
            if not self.native:
                contest.note_python(work, seconds)
            elif not contest.is_over:
                contest.note(work, is_native, seconds)
                if contest.is_over:
                    self._end_contest(self._element_count(*args, **kwargs))

        is_large = contest.python_wins and self._element_count(*args, **kwargs) >= self.python_from
        if (native := self.native) and contest.is_natives_turn(work) and not is_large:
            start = time.perf_counter()
            result = native(*args, **kwargs)
            if not any(result is outcome for outcome in _OUTCOMES.values()):
                note(True, time.perf_counter() - start)
                return result
            journal.rewind()
            if result is _NAN or (result is _BAILED and self.bails_for_care):
                raise Inconclusive
            if result is _BAILED and self.is_optimistic:
                self.is_optimistic = self.is_settled = False
                self.native = self.enter = self.job = None
                self.contest, self.python_from = Contest(), math.inf
                raise Outgrown
        is_watched = not self.is_settled and sys.gettrace() is None and self._watchdog
        python = (
            functools.partial(self._watchdog, watch)
            if is_watched and self._watchdog
            else self.python
        )
        start = time.perf_counter()
        try:
            result = python(*args, **kwargs)
        except MemoryError as error:
            raise out_of_memory(self.program.kernels[-1], error) from None
        except NeedsCare:
            raise Inconclusive from None
        finally:
            self.seconds_in_python += time.perf_counter() - start + _SECONDS_TO_DISPATCH
        if Haste.BY_NAN in self.program.kernels[-1].haste and has_nan(result):
            raise Inconclusive
        note(False, time.perf_counter() - start)
        return result


def require_jit(where: Location | None = None) -> None:
    numba: Any = sys.modules.get("numba")
    if (
        numba.config.DISABLE_JIT
        if hasattr(numba, "config")
        else os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")
    ):
        raise NotNativeError(
            "this cannot run as native code: NUMBA_DISABLE_JIT is set",
            where,
            'Unset it, or use the default backend="auto", which then runs the NumPy code.',
        )


def _uses_numpy(function: Block) -> bool:
    steps = (
        s for s in function.walk_with_subprograms() if not s.blocks and s.op is not arrays.snapshot
    )
    values = [*function.params, *(result for step in steps for result in step.results)]
    kinds = (var.type for var in values if isinstance(var.type, Scalar | Array))
    return any(isinstance(kind, Array) or kind.flavor is not Flavor.PYTHON for kind in kinds)


def _reject_overlap(a: Any, b: Any, a_name: str, b_name: str, where: Location | None) -> None:
    if np.shares_memory(a, b):
        raise DifferentiationError(
            f"{a_name} and {b_name} share memory, and the function writes to one of them",
            where,
            "Pass a copy of one.",
        )
