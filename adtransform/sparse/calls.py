"""Translate a call of a sparse derivative: it hands the function's values to `Matrices`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from adtransform.driver.dispatch import Dispatcher
from adtransform.driver.program import reporting_faults
from adtransform.driver.turns import compiling
from adtransform.errors import PatternError
from adtransform.frontend.core.context import Context
from adtransform.frontend.core.values import Value
from adtransform.frontend.transforms.requests import Problem
from adtransform.frontend.translate import rule_reader
from adtransform.ir import control
from adtransform.ir.nodes import Block, Operand, Spelling, Subprogram, dtype_of
from adtransform.ir.types import FLOAT64, Opaque
from adtransform.primitives import verbatim
from adtransform.runtime.sparse.layouts import as_pattern
from adtransform.runtime.sparse.matrices import Matrices, Tracing, sparse_derivative
from adtransform.sparse.fragments import Fragment
from adtransform.sparse.programs import Programs, Traced, seed_dtypes

Function = Callable[..., Any]


def given_pattern(given: Any) -> Any:
    """The user's pattern, which may be in blocks like the result's, as one matrix."""
    if isinstance(given, tuple):
        columns = [each if isinstance(each, tuple) else (each,) for each in given]
        return as_pattern(sparse.hstack([sparse.vstack([*map(given_pattern, c)]) for c in columns]))
    matrix = given if sparse.issparse(given) else np.asarray(given)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biufc":
        raise TypeError(f"sparse must be True, False or a matrix, not {type(given).__name__!r}")
    return as_pattern(matrix)


class LiveMatrices(Matrices):
    """Its programs are made when they are first needed, and compiled like any other."""

    def __init__(
        self, cx: Context, owner: Dispatcher, programs: Programs, native: Function, **options: Any
    ) -> None:
        self.owner, self.programs, self._native = owner, programs, native
        self.location, self.is_trapping = cx.outermost, cx.hints.trapping
        push, pull = (
            self._fragment(mode.name, functools.partial(programs.product, mode))
            for mode in (control.FORWARD, control.REVERSE)
        )
        tracings = [
            functools.cache(functools.partial(self._tracing, each)) for each in (True, False)
        ]
        super().__init__(tracings, push, pull, **options)

    def _fragment(self, part: str, block: Callable[[], Block], is_rare: bool = False) -> Fragment:
        backend = "auto" if is_rare and self.owner.backend == "numba" else self.owner.backend
        return Fragment(self.owner, part, block, backend, self.is_trapping)

    def _tracing(self, may_speculate: bool) -> Tracing:
        with compiling(), reporting_faults(self.location):
            traced = self.programs.traced(may_speculate)
        if may_speculate and not traced.speculates:
            del self.tracings[1:]
        graph = self._fragment("graph", lambda: traced.graph, is_rare=True)
        entries = self._fragment("entries", lambda: traced.entries)
        return Tracing(graph, entries, traced.scales, traced.deciding, traced.places)

    def native(self, function: Function) -> Function:
        compiled: Function = self._native(function)
        return compiled

    def error(self, reason: str, advice: str, site: int = 0) -> Exception:
        place = self.tracing.places[site] if self.tracing else None
        return PatternError(reason, place or self.location, advice)


def call_matrices(cx: Context, owner: Dispatcher, problem: Problem, native: Function) -> Value:
    """The blocks, nested as `wrt` is."""
    traced, is_hessian = problem.traced, owner.kind == "hessian"
    function, captured = traced.closed()
    point, outputs = traced.point, function.yields
    is_split = owner.is_tuple and not owner.stacked
    inputs = [len(each.leaves()) for each in problem.inputs.children] if is_split else [len(point)]
    heights = inputs if is_hessian else [len(outputs)]
    is_complex = any(dtype_of(value).kind == "c" for value in outputs)
    if not point or any(dtype_of(value).kind == "c" for value in point):
        cx.refuse("a sparse derivative needs real numbers to vary", "Use sparse=False.")
    mode = "forward" if is_hessian or is_complex or not outputs else owner.mode
    options = {
        "inputs": tuple(inputs),
        "outputs": tuple(heights),
        "dtypes": tuple(
            _dtype(columns, rows)
            for columns in _cut(point, inputs)
            for rows in _cut(outputs, heights)
        ),
        "seed_dtypes": seed_dtypes([*point, *outputs]),
        "mode": mode,
        # A rule of the user's need not be the gradient of anything.
        "is_symmetric": is_hessian and all(s.op is not control.CUSTOM for s in function.walk()),
    }
    programs = Programs(function, len(point), rule_reader(cx), cx.hints.variant.is_live)
    given = None if owner.sparse is True else owner.sparse
    operands: Sequence[Operand]
    if cx.hints.variant.is_live:
        matrices = LiveMatrices(cx, owner, programs, native, given=given, **options)
        template, operands = "{0}", [matrices]
    else:
        template, operands = _spelled(owner.name, programs, given, options)
    holes = (f"{{{len(operands) + k}}}" for k in range(len(captured) + len(point)))
    call = f"{template}({', '.join(holes)})", [*operands, *captured, *point]
    (blocks,) = verbatim.compute.emit(cx.out, call, [Opaque(list)], checked=True)
    blocks.name = "blocks"
    found: list[Value] = [
        verbatim.compute.emit(cx.out, (f"{{0}}[{k}]", [blocks]), [Opaque(sparse.csc_array)])[0]
        for k in range(len(inputs) * len(heights))
    ]
    if is_split and is_hessian:
        return tuple(tuple(column) for column in _cut(found, [len(inputs)] * len(inputs)))
    return tuple(found) if is_split else found[0]


def _cut(values: Sequence[Operand], counts: Sequence[int]) -> list[Sequence[Operand]]:
    ends = np.cumsum([0, *counts])
    return [values[start:stop] for start, stop in itertools.pairwise(ends)]


def _dtype(inputs: Sequence[Operand], outputs: Sequence[Operand]) -> type:
    """As for a dense derivative: with respect to float32, it is float32."""
    own, given = (np.result_type(*map(dtype_of, v)) if v else FLOAT64 for v in (outputs, inputs))
    return (given if given != FLOAT64 and own.kind == "f" else own).type


def _spelled(name: str, programs: Programs, given: Any, options: dict[str, Any]) -> Spelling:
    """For source that people read and ship, in which each program is a function."""
    operands: list[Operand] = [sparse_derivative]

    def hole(value: Operand) -> str:
        operands.append(value)
        return f"{{{len(operands) - 1}}}"

    def function(part: str, block: Block) -> str:
        return hole(Subprogram(f"{name}_{part}", block))

    def tracing(traced: Traced, suffix: str = "") -> str:
        graph = function(f"graph{suffix}", traced.graph)
        entries = function(f"entries{suffix}", traced.entries)
        return f"({graph}, {entries}, {hole(traced.scales)}, {hole(traced.deciding)})"

    first = programs.traced(may_speculate=True)
    tracings = [tracing(first)]
    if first.speculates:
        tracings.append(tracing(programs.traced(may_speculate=False), "_as_run"))
    arguments = [f"[{', '.join(tracings)}]", function("push", programs.product(control.FORWARD))]
    has_pull = options["mode"] != "forward"
    arguments.append(function("pull", programs.product(control.REVERSE)) if has_pull else "None")
    if given is not None:
        parts = given.shape, tuple(given.indices.tolist()), tuple(given.indptr.tolist())
        arguments.append(hole(parts))
    arguments += [f"{key}={hole(value)}" for key, value in options.items()]
    return f"{{0}}({', '.join(arguments)})", operands
