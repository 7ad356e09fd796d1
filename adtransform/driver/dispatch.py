"""The cache in memory: finds, or makes, the program for each call."""

from __future__ import annotations

import functools
import inspect
import math
import traceback
import types
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from adtransform.driver.background import Job
from adtransform.driver.contest import Contest
from adtransform.driver.program import Program
from adtransform.driver.runner import SECONDS_BEFORE_COMPILING, Inconclusive, Outgrown, Runner
from adtransform.driver.status import announcing
from adtransform.driver.turns import this_thread
from adtransform.driver.workload import TooSlow
from adtransform.errors import DifferentiationError
from adtransform.frontend.core.hints import Hints, Variant
from adtransform.frontend.transforms.requests import Request
from adtransform.ir import control
from adtransform.ir.nodes import Block, is_array, shape_of
from adtransform.ir.switches import is_on, turned_off
from adtransform.ir.units import has_calls
from adtransform.optimize.inlining import is_too_large
from adtransform.origins import names_used_by
from adtransform.primitives.journals import has_effects
from adtransform.runtime.callers import is_interruption
from adtransform.runtime.helpers import Journal
from adtransform.runtime.sites import NewKind
from adtransform.runtime.unwinding import unwinding

_MOST_EXACT_SHAPES = 8  # programs that are each for one shape of a package's arguments
MOST_PROGRAMS = 64  # for one derivative; the least recently used goes first


@functools.lru_cache(maxsize=128)
def _first_made(key: Hashable) -> dict[None, Dispatcher]:
    return {}


class Dispatcher(Request):
    """Calling it goes straight to the entry function of the program that was used last."""

    name: str
    description: str
    backend: str
    fold: bool

    __call__: Callable[..., Any]

    def __init__(self) -> None:
        self._runners: list[Runner] = []
        self._seen = Hints().seen
        self._enter: Callable[..., Any] = self._enter_slowly

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        bound = self.signature.bind(*args, **kwargs)
        for name in self.defaults.keys() - bound.arguments.keys():
            bound.arguments[name] = self.defaults[name].read()
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _enter_slowly(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._calls_itself and _is_running(self.primal):
            return self.primal(*args, **kwargs)  # as `.primal` does, when it recurses
        if not self._runners and (key := self._shared_under()):
            first = _first_made(key).setdefault(None, self)
            if first is not self:
                self._runners, self._enter = first._runners, first
                return first(*args, **kwargs)
        return self._dispatch(self.bind(args, kwargs))

    def _shared_under(self) -> Hashable:
        """`gradient(f)(x)` in a loop compiles once, if `f` is a module's and so lives on anyway."""
        function = self.primal
        if not isinstance(function, types.FunctionType) or "<" in function.__qualname__:
            return None
        defaults = (id(parameter.default) for parameter in self.signature.parameters.values())
        options = self.kind, self.mode, self.order, self.diagonal, self.backend, self.fold
        chosen = repr(self.selectors), self.is_tuple, self.name, id(self.model), turned_off()
        return function, *self.signature.parameters, *defaults, *options, self.stacked, *chosen

    def program(
        self,
        arguments: Sequence[Any],
        hints: Hints | None = None,
        name: str = "",
        is_for_native: bool = False,
    ) -> Program:
        """A new program for arguments like these, which are given in the signature's order."""
        named, name = dict(zip(self.signature.parameters, arguments)), name or self.name
        hints = hints or Hints(self.first_variant(is_live=False))
        with announcing(f"differentiating {name}"):
            is_for_native |= self.backend == "numba" and hints.variant.is_live
            return Program(self, named, name, self.description, self.fold, hints, is_for_native)

    def first_variant(self, is_live: bool) -> Variant:
        fitted = sum(runner.program.hints.exact_shapes for runner in self._runners)
        return Variant(
            is_live,
            shares_calls=self.backend != "numba" and is_on("sharing"),
            may_fix_shapes=is_live and fitted < _MOST_EXACT_SHAPES,
            ties_lengths=True,
        )

    def _native_variant(self, program: Program) -> Variant:
        block, inputs = program.translation.block, program.translation.cx.inputs
        # The first native program takes short axes as constants. If other lengths follow, they
        # are not worth a compilation each.
        least_rank = 1 if any(s.op in control.LOOPS for s in block.walk_with_subprograms()) else 2
        has_short_axes = inputs.rank_with_short_axes >= least_rank or _loses_shapes(block)
        is_first = not any(runner.program.hints.variant.short_axes for runner in self._runners)
        variant = program.hints.variant
        return replace(
            variant,
            shares_calls=variant.shares_calls and not has_calls(block),
            short_axes=has_short_axes and is_first and not program.hints.exact_shapes,
            journaled=has_effects(block),
        )

    def known_runner(self, arguments: Sequence[Any]) -> tuple[Runner, dict[str, Any]] | None:
        for runner in tuple(self._runners):
            if (hidden := runner.guard(*arguments)) is not None:
                return runner, hidden
        return None

    def _add(self, program: Program, general: Program | None = None) -> Runner:
        runner = Runner(program, self._dispatch, general)
        if self._stays_in_python(program):
            runner.settle_on_python()
        self._runners[:] = [runner, *self._runners][:MOST_PROGRAMS]
        return runner

    def _stays_in_python(self, program: Program) -> bool:
        return self.backend == "numpy" or (self.backend == "auto" and program.is_for_gpu)

    def _forget(self, runner: Runner) -> None:
        self._runners[:] = [each for each in self._runners if each is not runner]

    def _fitted(self, runner: Runner, arguments: Sequence[Any]) -> Runner:
        """A runner for the same call whose program suits native code. A job runs this."""
        program = runner.program
        known, variant = program.hints, self._native_variant(program)
        is_worth_it = variant != known.variant and not is_too_large(program.translation.block)
        if not is_worth_it or runner.general is not program or not runner.is_optimistic:
            return runner
        examples = defaultdict(list, {key: [*seen] for key, seen in [*known.examples.items()]})
        hints = Hints(replace(variant, shares_calls=False), examples=examples, seen=self._seen)
        hints.exact_shapes = known.exact_shapes
        return Runner(self.program(arguments, hints, is_for_native=True), self._dispatch, program)

    def _compile(self, runner: Runner, arguments: Sequence[Any]) -> None:
        runner.start_compiling(functools.partial(self._fitted, runner, arguments))

    def _watch(self, runner: Runner, arguments: Sequence[Any], seconds: float) -> None:
        """Give up a long call in Python once native code is there, or is due."""
        if seconds > SECONDS_BEFORE_COMPILING and not this_thread.is_background:
            self._compile(runner, arguments)
            if not runner.job or runner.job.is_done or seconds > runner.seconds_to_compile:
                raise TooSlow

    def _ready(
        self, runner: Runner, arguments: Sequence[Any], hidden: dict[str, Any], is_urgent: bool
    ) -> Runner:
        """The runner to take this call. Compiling starts here, and its outcome is taken up."""
        if (
            this_thread.is_background
        ):  # the compiler is evaluating a call, and cannot wait for itself
            return runner
        seconds = (
            math.inf
            if is_urgent or self.backend == "numba"
            else runner.seconds_for(arguments, hidden)
        )
        if runner.seconds_in_python + seconds > SECONDS_BEFORE_COMPILING:
            self._compile(runner, arguments)
        is_urgent = seconds == math.inf or seconds > runner.seconds_to_compile
        if not runner.job or not (is_urgent or runner.job.is_done):
            return runner
        fitted = self._take_up(runner, runner.job, is_urgent)
        if fitted is runner or fitted.guard(*arguments) is not None:
            return fitted
        return self._ready(runner, arguments, hidden, is_urgent)  # that was for an earlier call

    def _take_up(self, runner: Runner, job: Job[Runner], is_urgent: bool = False) -> Runner:
        """Put to use what `job` has made of `runner`."""
        try:
            fitted = job.result()
        except (DifferentiationError, MemoryError) as error:
            if is_interruption(error):
                raise
            if self.backend == "numba":
                self._forget(runner)
                raise runner.program.certain_refusal() or error from error.__cause__
            runner.not_native = error
            runner.settle_on_python()
            return runner
        if not fitted.is_settled:
            fitted.is_urgent = is_urgent
            fitted.settle_on_native(Contest() if is_urgent else runner.contest)
        if fitted is not runner:
            runner.job, runner.contest = None, Contest()
            others = (each for each in self._runners if each is not fitted)
            self._runners[:] = [fitted, *others][:MOST_PROGRAMS]
        return fitted

    def catch_up(self) -> None:
        """Take up the compilations that have ended since the last call."""
        for runner in tuple(self._runners):
            if (job := runner.job) and job.is_done and not runner.is_settled:
                self._take_up(runner, job)

    def _made_careful(self, hasty: Runner) -> Runner:
        runner = hasty.careful
        if not runner.is_settled and self._stays_in_python(hasty.program):
            runner.settle_on_python()
        assert runner.lease
        runner.lease.begin()
        self._runners[:] = [runner, *(each for each in self._runners if each is not runner)]
        return runner

    def _entry_after(self, runner: Runner) -> Callable[..., Any]:
        """Where the next call goes, now that `runner` has had one."""
        lease, enter = runner.lease, runner.enter or self._enter_slowly

        def enter_if_it_may(*args: Any, **kwargs: Any) -> Any:
            if (lease and lease.calls <= 0) or (self._calls_itself and _is_running(self.primal)):
                return self._enter_slowly(*args, **kwargs)
            if lease:
                lease.calls -= 1
            return enter(*args, **kwargs)

        return enter_if_it_may if runner.enter and (lease or self._calls_itself) else enter

    @functools.cached_property
    def _calls_itself(self) -> bool:
        """Whether a decorator gave it its function's name, which that function goes on to use."""
        function = self.primal
        if not isinstance(function, types.FunctionType):
            return False
        name = function.__name__
        cell = dict(zip(function.__code__.co_freevars, function.__closure__ or ())).get(name)
        named = cell.cell_contents if cell else function.__globals__.get(name)
        return named is self and name in names_used_by(function)

    def _dispatch(self, arguments: Sequence[Any]) -> Any:
        with unwinding():
            return self._run_to_the_end(arguments)

    def _run_to_the_end(self, arguments: Sequence[Any]) -> Any:
        known, journal = self.known_runner(arguments), Journal()
        if known and known[0].lease and known[0].lease.is_over():
            self._forget(known[0])
            known = self.known_runner(arguments)
        runner = (
            known[0]
            if known
            else self._add(
                self.program(arguments, Hints(self.first_variant(True), seen=self._seen))
            )
        )
        runner.general.hints.library_effort = 0  # the limit is on the work for one call
        is_urgent = False
        while True:
            hidden = known[1] if known else _hidden_for(runner, arguments)
            if not runner.is_settled:
                ready = self._ready(runner, arguments, hidden, is_urgent)
                hidden = hidden if ready is runner else _hidden_for(ready, arguments)
                runner = ready
            if self._runners[:1] != [runner]:
                self._runners[:] = [runner, *(each for each in self._runners if each is not runner)]
            written = [
                n for n, each in runner.program.hidden.items() if each in runner.program.written
            ]
            before = [(hidden[name], hidden[name].copy()) for name in written if runner.has_sites]
            try:
                return runner.run(
                    arguments, hidden, journal, functools.partial(self._watch, runner, arguments)
                )
            except (TooSlow, Outgrown) as reason:
                known, is_urgent = None, isinstance(reason, TooSlow)
                continue
            except Inconclusive:
                journal.rewind()
                known, runner = None, self._made_careful(runner)
                continue
            except NewKind as new:
                self._learn(runner, new)
            finally:
                self._enter = self._entry_after(runner)
            # A dynamic site met a new kind of value. The journal keeps effects from repeating.
            for array, content in before:
                array[...] = content
            journal.rewind()
            self._runners[:] = [
                each for each in self._runners if each.general is not runner.general
            ]
            known, runner = None, self._add(self.program(arguments, runner.general.hints))

    def _learn(self, runner: Runner, new: NewKind) -> None:
        runner.general.hints.examples[new.site.key].append(new.value)


def _loses_shapes(block: Block) -> bool:
    """Whether a loop carries an array whose length is lost, perhaps only for that of a slice."""
    loops = (statement for statement in block.walk() if statement.op in control.LOOPS)
    return any(
        is_array(param) and shape_of(param) != shape_of(first)
        for loop in loops
        for first, param, _, _ in control.carried(loop)
    )


def _is_running(function: types.FunctionType) -> bool:
    frames = traceback.walk_stack(inspect.currentframe())
    return any(frame.f_code is function.__code__ for frame, _ in frames)


def _hidden_for(runner: Runner, arguments: Sequence[Any]) -> dict[str, Any]:
    hidden = runner.guard(*arguments)
    assert hidden is not None, "a program must accept the arguments that it was made for"
    return hidden
