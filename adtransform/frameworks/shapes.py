"""What a function will return, for frameworks that ask before its arguments have values."""

from __future__ import annotations

import contextlib
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from adtransform.api import Derivative
from adtransform.errors import DifferentiationError
from adtransform.frameworks.nests import as_result, join
from adtransform.frameworks.operations import Primal, Values
from adtransform.frontend.core.hints import Hints, Variant
from adtransform.frontend.transforms.planning import Plan
from adtransform.frontend.translate import Translation, definition_site
from adtransform.ir.nodes import Var
from adtransform.ir.types import FLOAT64, Array, Scalar

LIKE_ADVICE = (
    "Pass counts as Python integers, or give like=, a function of the same arguments "
    "that returns arrays shaped like the result."
)
_ANY_LENGTH = 3


class Type(NamedTuple):
    shape: tuple[int | None, ...]  # None where only a run tells
    dtype: np.dtype[Any]


def example_result(
    primal: Primal,
    inputs: Sequence[Type],
    constants: Values,
    like: Callable[..., Any] | None,
    needs_lengths: bool,
) -> tuple[Any, bool]:
    """Something shaped like the result, and whether its lengths follow from the arguments'."""
    points = zip(*map(_points, inputs)) if inputs else iter([()])
    first = next(points)
    has_lengths = all(None not in each.shape for each in inputs)
    is_exact = has_lengths and all(each.shape or each.dtype.kind == "f" for each in inputs)
    if like:
        args, kwargs = join(primal.layout, iter(first), iter(constants))
        return as_result(like(*args, **kwargs)), is_exact
    # A refusal may come of lengths that are made up.
    doubted = () if has_lengths else (DifferentiationError,)
    with contextlib.suppress(*doubted):
        for read in map(_read, _translations(primal, first, constants)):
            if read and (read[1] or not needs_lengths):
                return read[0], read[1] and is_exact
    failures = []
    for point in (first, *points):
        try:
            with np.errstate(all="ignore"):
                return primal.kernel(point, constants), False
        except Exception as failure:
            if has_lengths and isinstance(failure, DifferentiationError):
                raise
            failures.append(failure)
    summary = traceback.format_exception_only(failures[0])[0].partition("\n")[0]
    raise DifferentiationError(
        f"only a run tells the shapes that {primal.name} returns, "
        f"and on made-up arguments it raised {summary}",
        definition_site(primal.function),
        LIKE_ADVICE,
    ) from failures[0]


def _points(type_: Type) -> Iterator[Any]:
    """Arguments that most functions accept: increasing fractions, ones and zeros."""
    shape = tuple(_ANY_LENGTH if length is None else length for length in type_.shape)
    usual = np.ones(shape)
    if type_.dtype.kind == "f":
        usual = np.linspace(0, 1, usual.size + 2)[1:-1].reshape(shape)
        if len(shape) > 1 and shape[-1] == shape[-2]:  # symmetric and positive definite
            usual = (usual + usual.mT) / (2 * max(shape[-1], 1)) + np.eye(shape[-1])
    for point in (usual, np.ones(shape), np.zeros(shape)):
        yield point.astype(type_.dtype)[()]


def _translations(primal: Primal, arrays: Values, constants: Values) -> Iterator[Translation]:
    """For all sizes, and then for these alone, which can take longer but tells more."""
    function, hints = Derivative(primal.__call__, order=0), Hints(Variant(is_live=True))
    general = function.program([arrays, constants], hints, is_for_native=True).translation
    yield general
    integers = {each.path.text for each in general.inputs if each.var in general.cx.inputs.integers}
    hints = Hints(hints.variant, exact_shapes=True, pinned=integers)
    yield function.program([arrays, constants], hints, is_for_native=True).translation


def _read(translation: Translation) -> tuple[Any, bool] | None:
    """Something shaped like its result, and whether it tells every length. Nothing is run."""
    template, operands = translation.result
    if translation.has_sites or template == "None":
        return None
    values, counts = list(operands), []
    for position, operand in enumerate(operands):
        if isinstance(operand, Var):
            if not isinstance(operand.type, Array | Scalar):
                return None
            axes = (Var(Array(FLOAT64, (size,))) for size in operand.type.shape)
            found = [Plan(translation.cx, (), [axis]).counts["reverse"] for axis in axes]
            shape = [count.value if count else 0 for count in found]
            values[position] = np.broadcast_to(operand.type.dtype.type(0), shape)
            counts += found
    source = re.sub(r"\{(\d+)\}", r"values[\1]", template)
    return eval(source, {"np": np, "values": values}), all(c and c.is_exact for c in counts)
