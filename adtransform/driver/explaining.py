"""Say how a program runs, and why."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from adtransform.driver.program import Program
from adtransform.driver.runner import SECONDS_BEFORE_COMPILING, Runner
from adtransform.driver.tapes import recordings
from adtransform.errors import NotNativeError
from adtransform.ir.nodes import Statement, Var, shape_of
from adtransform.ir.types import Array
from adtransform.primitives import verbatim


def explanation(program: Program, backend: str, runner: Runner | None) -> str:
    """`runner` is the one that has been running `program`, if any has."""
    from adtransform.driver import native  # only native code needs these passes

    obstacle, callbacks = runner.not_native if runner else None, []
    try:
        callbacks = native.lowered(program, optimistic=True).in_python
    except NotNativeError as error:
        obstacle = error
    taped = [statement for kernel in program.kernels for statement in recordings(kernel)]
    sites = [s for s in program.translation.block.walk() if s.op is verbatim.classify]
    lines = [
        f"{program.name}: {program.docstring}",
        f"Back end: {_back_end(backend, runner, obstacle)}",
        *_listed("Native code calls Python for", (_at(s.op.name, s) for s in callbacks)),
        *_listed("Types are learnt at run time for", (_at("a value", s) for s in sites)),
        *(_listed("The tape holds", (_at(_saved(s), s) for s in taped)) or ["No tape is needed."]),
    ]
    return "\n".join(lines)


def _back_end(backend: str, runner: Runner | None, obstacle: Exception | None) -> str:
    if obstacle:
        return f"{'none' if backend == 'numba' else 'NumPy'}, because {obstacle}"
    if backend == "numpy":
        return "NumPy, as was asked for. It could be native."
    if runner and runner.contest.python_wins:
        return f"NumPy, which was timed to be faster, from {runner.python_from} elements on."
    if runner and runner.native:
        variant = "" if runner.is_optimistic else " It is the slower variant that assumes less."
        return f"native.{variant}"
    if backend == "numba":
        return "native, as was asked for."
    return (
        "NumPy while the work is light. It becomes native before a heavy call, "
        f"or is compiled in the background after {SECONDS_BEFORE_COMPILING} s of use."
    )


def _saved(append: Statement) -> str:
    value = append.args[1]
    is_array = isinstance(value, Var) and isinstance(value.type, Array)
    kind = f"an array of rank {len(shape_of(value))}" if is_array else "a number"
    return f"{value.name}, {kind}," if isinstance(value, Var) and value.name else kind


def _at(what: str, statement: Statement) -> str:
    if not (place := statement.location):
        return what.rstrip(",")
    return f"{what} at {Path(place.file).name}:{place.line}: {place.statement}"


def _listed(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"  {item}" for item in dict.fromkeys(items)]
    return [f"{title}:", *lines] if lines else []
