"""Compares derivatives with finite differences."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from adtransform.api import Derivative, Mode, Wrt, label_of
from adtransform.frontend.core.kinds import is_plain_class
from adtransform.frontend.transforms.requests import Selector
from adtransform.origins import is_of_sparse

_MODES: tuple[Mode, ...] = ("forward", "reverse")
_STEP = 1e-4
_ROWS_SHOWN = 10


class _Mismatch(NamedTuple):
    error: float
    output: str
    input: str
    values: tuple[Any, ...]  # forward, reverse, differences


def check_derivative(
    function: Callable[..., Any], /, *args: Any, wrt: Wrt = 0, rtol: float = 1e-6, **kwargs: Any
) -> None:
    """Raise AssertionError unless both modes agree with finite differences at these arguments.

    `function` is called several times for each number in `wrt`, on copies of the arguments.
    """
    derivatives = [Derivative(function, wrt=wrt, mode=mode, backend="numpy") for mode in _MODES]
    signature, selectors = derivatives[0].signature, derivatives[0].selectors
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    results = [each(*_copied(args), **_copied(kwargs)) for each in derivatives]
    if not derivatives[0].is_tuple:
        results = [(result,) for result in results]

    # Each number or array that has a derivative, and that derivative by each mode.
    inputs: list[tuple[Selector, list[Any]]] = []
    point = dict(bound.arguments)
    for (name, *steps), *found in zip(selectors, *results):
        for inner, leaf in list(_leaves(_get(point[name], steps))):
            slopes = [_get(each, inner) for each in found]
            if slopes[0] is not None:
                inputs.append(((name, *steps, *inner), slopes))
                rtol = max(rtol, 1e3 * _precision(leaf))
                point[name] = _replaced(point[name], [*steps, *inner], _real(leaf))

    def evaluate(arguments: dict[str, Any]) -> Any:
        bound.arguments = _copied(arguments)
        return function(*bound.args, **bound.kwargs)

    outputs = list(_leaves(evaluate(point)))
    precision = max([np.finfo(float).eps, *(_precision(leaf) for _, leaf in outputs)])
    labels = [_label(("result", *s), i) for s, leaf in outputs for i in np.ndindex(np.shape(leaf))]
    mismatches = []
    for path, slopes in inputs:
        leaf = _get(point[path[0]], path[1:])
        for index in np.ndindex(np.shape(leaf)):

            def moved(offset: float, path: Selector = path, index: Any = index) -> Any:
                steps = [*path[1:], *[(index,)] * bool(index)]
                value = _get(point[path[0]], steps) + offset
                value = evaluate({**point, path[0]: _replaced(point[path[0]], steps, value)})
                return _flat(_get(value, steps) for steps, _ in outputs)

            got = [_column(each, outputs, index) for each in slopes]
            size = abs(float(np.asarray(leaf)[index]))
            for k, error, want in _disagreements(moved, got, size, rtol, precision):
                values = *(column[k] for column in got), want
                mismatches.append(_Mismatch(error, labels[k], _label(path, index), values))
    if mismatches:
        raise AssertionError(_report(derivatives[0].__name__, mismatches))


def _disagreements(
    moved: Callable[[float], Any], got: Sequence[Any], size: float, rtol: float, precision: float
) -> Iterator[tuple[int, float, Any]]:
    """No one step suits every function, so an entry passes if the differences at any step agree."""
    scale = max(size, 1.0)
    steps = dict.fromkeys(
        [_STEP * scale, _STEP * (size or scale), 1e-2 * scale, 1e-6 * (size or 1)]
    )
    pending, best = np.ones(len(got[0]), bool), np.full(len(got[0]), np.inf)
    reference = np.full(len(got[0]), np.nan, np.result_type(*got))
    for step in steps:
        with np.errstate(all="ignore"):
            try:
                samples = [moved(k * step) for k in (1, -1, 2, -2)]
            except (ArithmeticError, ValueError):  # the step left the function's domain
                continue
            near, far = (
                (samples[0] - samples[1]) / (2 * step),
                (samples[2] - samples[3]) / (4 * step),
            )
            want = (4 * near - far) / 3
            rounding = 8 * precision * np.abs(samples[0]) / max(step, _STEP * scale)
            error = np.max(np.abs(np.subtract(got, want)), axis=0)
            # A slope of exactly zero cannot be matched relatively, only to the truncation error.
            truncation = np.where(np.all(np.equal(got, 0), axis=0), np.abs(near - far), 0)
            allowed = max(rtol, 1e3 * precision) * np.abs(want) + rounding + truncation
            pending &= ~((error <= allowed) & np.isfinite(want))
            error = error / np.maximum(np.abs(want), np.max(np.abs(got), axis=0))
        is_better = (error < best) | (np.isnan(reference) & np.isinf(best))
        best, reference = np.fmin(error, best), np.where(is_better, want, reference)
        if not pending.any():
            return
    yield from ((int(k), best[k], reference[k]) for k in np.flatnonzero(pending))


def _report(name: str, mismatches: Sequence[_Mismatch]) -> str:
    worst = sorted(mismatches, key=lambda each: -each.error)[:_ROWS_SHOWN]
    rows = [["output", "input", *_MODES, "differences", "relative error"]]
    rows += [[m.output, m.input, *(f"{v:.9g}" for v in m.values), f"{m.error:.1e}"] for m in worst]
    widths = [max(map(len, column)) for column in zip(*rows)]
    table = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    count = f"{len(mismatches)} {'entry' if len(mismatches) == 1 else 'entries'}"
    return "\n".join(
        [
            f"the derivative of {name} disagrees with finite differences in {count}",
            *(f"  {line}" for line in table),
            "Differences are unreliable at a kink or a jump, and for noisy or random functions.",
        ]
    )


def _children(value: Any) -> list[tuple[Any, Any]]:
    """The steps into a container, spelled as in a selector, and what each leads to."""
    if isinstance(value, dict):
        return [((key,), item) for key, item in value.items()]
    if isinstance(value, tuple | list):
        return list(zip(getattr(value, "_fields", [(k,) for k in range(len(value))]), value))
    if is_of_sparse(type(value)) and hasattr(value, "tocsr"):
        if value.format not in ("coo", "csc", "csr"):
            raise TypeError("a sparse matrix can only be checked in COO, CSC or CSR format")
        return [("data", value.data)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return list(getattr(value, "__dict__", {}).items()) if is_plain_class(type(value)) else []


def _leaves(value: Any) -> Iterator[tuple[Selector, Any]]:
    is_numeric = isinstance(value, int | float | complex | np.generic | np.ndarray)
    if is_numeric and np.asarray(value).dtype.kind in "iufc":
        yield (), value
    for step, child in _children(value):
        yield from (((step, *steps), leaf) for steps, leaf in _leaves(child))


def _get(value: Any, steps: Sequence[Any]) -> Any:
    for step in steps:
        is_jacobian = step == "data" and isinstance(value, np.ndarray)  # for a sparse matrix
        if value is not None and not is_jacobian:
            value = getattr(value, step) if isinstance(step, str) else value[step[0]]
    return value


def _replaced(value: Any, steps: Sequence[Any], new: Any) -> Any:
    if not steps:
        return new
    step, new = steps[0], _replaced(_get(value, steps[:1]), steps[1:], new)
    if isinstance(value, tuple):
        items = list(value)
        items[value._fields.index(step) if isinstance(step, str) else step[0]] = new  # type: ignore[attr-defined]
        return tuple.__new__(type(value), items)
    value = _real(value) if isinstance(value, np.ndarray) else copy.copy(value)
    if isinstance(step, str):
        object.__setattr__(value, step, new)
    else:
        value[step[0]] = new
    return value


def _copied(value: Any) -> Any:
    """So that a function that writes to its arguments, or draws from them, starts afresh."""
    modules = {id(m): m for m in getattr(value, "values", lambda: value)() if type(m) is type(np)}
    return copy.deepcopy(value, modules)


def _real(leaf: Any) -> Any:
    if isinstance(leaf, np.ndarray):
        return leaf.astype(float)
    return np.float64(leaf) if isinstance(leaf, np.generic) else float(leaf)


def _precision(leaf: Any) -> float:
    dtype = np.asarray(leaf).dtype
    return float(np.finfo(dtype).eps) if dtype.kind in "fc" else 0.0


def _flat(leaves: Any) -> Any:
    return np.concatenate([np.zeros(0), *map(np.ravel, leaves)])


def _column(slopes: Any, outputs: Sequence[tuple[Selector, Any]], index: Any) -> Any:
    """The derivative of every output entry with respect to one input entry."""
    blocks = ((_get(slopes, steps), leaf) for steps, leaf in outputs)
    return _flat(
        np.zeros(np.shape(leaf)) if block is None else np.asarray(block)[(..., *index)]
        for block, leaf in blocks
    )


def _label(selector: Selector, index: Sequence[int]) -> str:
    return label_of(selector) + f"[{', '.join(map(str, index))}]" * bool(index)
