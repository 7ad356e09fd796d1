"""Programs for when there is no call to look at, as in `show`, `build` and `source()`."""

from __future__ import annotations

import contextlib
import difflib
import functools
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from adtransform.driver.dispatch import Dispatcher
from adtransform.driver.guessing.examples import HIGHEST_RANK, Choice, Examples, Key
from adtransform.driver.guessing.probing import Fact, Misuse, Probe
from adtransform.driver.program import Program, reporting_faults
from adtransform.driver.turns import compiling
from adtransform.errors import DifferentiationError
from adtransform.frontend.core.hints import Hints
from adtransform.frontend.transforms.requests import Request, Selector
from adtransform.frontend.translate import translate
from adtransform.primitives import verbatim
from adtransform.runtime.arguments import describe

MOST_ATTEMPTS = 32
MOST_REMEDIES = 12  # that are tried for one misuse
STATE_THE_TYPES = "Annotate the parameters, or give their types with --types or example arguments."


@dataclass
class Assumption:
    """A program, and the example arguments that it was made for."""

    arguments: dict[str, Any]
    program: Program
    is_likely: bool

    def __str__(self) -> str:
        return _described(self.arguments)


def assumed_program(derivative: Dispatcher) -> Program:
    return next(assumptions(derivative)).program


def assumptions(
    derivative: Dispatcher,
    stated: Mapping[Selector, Any] | None = None,
    name: str = "",
    ties_lengths: bool = True,
) -> Iterator[Assumption]:
    """The kinds of argument that make sense, likeliest first. Raises if there are none."""
    parameters = derivative.signature.parameters
    for unknown in (path[0] for path in stated or {} if path[0] not in parameters):
        near = difflib.get_close_matches(unknown, parameters, n=1)
        hint = f"did you mean {near[0]!r}?" if near else f"it has {', '.join(parameters)}"
        raise ValueError(f"the function has no parameter {unknown!r}; {hint}")
    examples = fitted_examples(derivative, stated or {})
    failures: list[DifferentiationError] = []
    fewest_faults: int | None = None
    for picks in _combinations(examples.choices):
        arguments = dict(zip(parameters, examples.arguments(picks)))
        try:
            hints = Hints(replace(derivative.first_variant(False), ties_lengths=ties_lengths))
            program = derivative.program(list(arguments.values()), hints, name)
            _require_a_result(program)
        except DifferentiationError as error:
            advice = f"{error.advice}\nThis assumed {_described(arguments)}. {STATE_THE_TYPES}"
            failures.append(DifferentiationError(error.reason, error.location, advice.strip()))
            continue
        faults = _count_faults(program)
        # A later guess must do better than move the same fault into a loop or a branch.
        if not picks or faults <= (fewest_faults or 0):
            is_likely = all(pick < examples.choices[key].likely for key, pick in picks.items())
            yield Assumption(arguments, program, is_likely or fewest_faults is None)
            fewest_faults = faults
    if fewest_faults is None:
        raise failures[0]


def fitted_examples(derivative: Dispatcher, stated: Mapping[Selector, Any]) -> Examples:
    """Examples that suit the body, under each of the options that choose among its paths."""
    examples = Examples(derivative, stated)
    _fit(examples, {})
    for key, choice in list(examples.choices.items()):
        for pick in range(1, len(choice.options)) if key[1] not in ("rank", "kind") else ():
            _fit(examples, {key: pick})
    examples.choices.clear()
    examples.arguments({})
    return examples


def _fit(examples: Examples, picks: Mapping[Key, int]) -> None:
    """Add facts until no misuse is left. One that no remedy gets past is the function's own."""
    # Not copy.copy, which gives the derivative itself if that is pickled by its name.
    search, function = examples.search, Request()
    vars(function).update(vars(examples.request), kind="derivative", order=0)

    def first_misuse(facts: list[Fact]) -> Misuse | None:
        examples.facts, search.reached = facts, set()
        arguments = dict(zip(function.signature.parameters, examples.arguments(picks)))
        # Any other failure comes again, and is reported, when the derivative is made.
        with compiling(), contextlib.suppress(DifferentiationError), reporting_faults(None):
            try:
                if search.guessed:
                    translate(function, arguments, Hints(), functools.partial(Probe, search))
            except Misuse as misuse:
                return misuse
        return None

    misuse = first_misuse(examples.facts)
    while misuse:
        known, place = examples.facts, misuse.place
        trials = [[*known, fact] for fact in misuse.remedies]
        for facts in itertools.islice(trials, MOST_REMEDIES):
            if isinstance(last := facts[-1][1], int) and last > HIGHEST_RANK:
                continue
            if is_withdrawal := last in ("scalar", "called"):
                search.marks.add(facts[-1])
            misuse = first_misuse(facts)
            if misuse and misuse.place == place and not is_withdrawal:
                further = ([*facts, fact] for fact in misuse.remedies)
                trials += [new for new in further if set(new) not in map(set, trials)]
            elif is_withdrawal or place[0] in search.reached:
                break
        else:
            search.excused.add(place)
            misuse = first_misuse(known)


def _described(arguments: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}: {describe(value)}" for name, value in arguments.items())


def _combinations(choices: Mapping[Key, Choice]) -> Iterator[dict[Key, int]]:
    """The first choices, then arrays that all have one rank, then ever more departures."""
    choices = dict(choices)

    def with_rank(rank: int, likely_only: bool, floats: bool) -> dict[Key, int]:
        return {
            key: options.index(rank)
            for key, (options, likely) in choices.items()
            if key[1] == "rank"
            and rank in options[1 : likely if likely_only else None]
            and (floats or options[0])
        }

    def departures() -> Iterator[dict[Key, int]]:
        open_ = [key for key, choice in choices.items() if choice.likely > 1]
        open_.sort(key=lambda key: key[1] == "rank")
        for count in range(1, len(open_) + 1):
            for keys in itertools.combinations(open_, count):
                for picks in itertools.product(*(range(1, choices[key].likely) for key in keys)):
                    yield dict(zip(keys, picks))

    def uniform(likely_only: bool) -> list[dict[Key, int]]:
        return [with_rank(r, likely_only, floats) for r in range(1, 5) for floats in (True, False)]

    seen: list[dict[Key, int]] = []
    likely = itertools.chain([{}], uniform(True), departures())
    for picks in (*itertools.islice(likely, MOST_ATTEMPTS), *uniform(False)):
        if picks not in seen:
            seen.append(picks)
            yield picks


def _require_a_result(program: Program) -> None:
    if refusal := program.certain_refusal():
        raise refusal
    for statement in program.kernels[-1].block.statements:
        if statement.op is verbatim.throw:
            cls, *details = statement.args
            what = ": ".join([getattr(cls, "__name__", "an exception"), *map(str, details[:1])])
            raise DifferentiationError(f"the function always raises {what}", statement.location)


def _count_faults(program: Program) -> int:
    """How many paths end in the errors that arguments of the wrong kind cause."""
    return sum(
        "refusal" in statement.attrs or statement.args[0] in (TypeError, IndexError, AttributeError)
        for statement in program.kernels[-1].block.walk()
        if statement.op is verbatim.throw
    )
