"""Translate a second time, taking the lengths that met in the first to be equal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from adtransform.analysis import lengths
from adtransform.errors import DifferentiationError
from adtransform.frontend.core.guards import Test
from adtransform.frontend.core.hints import Hints
from adtransform.frontend.transforms.requests import Request
from adtransform.frontend.translate import Translation, translate
from adtransform.ir.nodes import is_array, shape_of
from adtransform.ir.sizes import Size
from adtransform.ir.units import inline_calls, inlined_size

_LONGEST_TRANSLATED_TWICE = 2000  # statements


def translate_tied(request: Request, arguments: Mapping[str, Any], hints: Hints) -> Translation:
    effort = hints.library_effort
    general = translate(request, arguments, hints)
    if not hints.variant.ties_lengths or inlined_size(general.block) > _LONGEST_TRANSLATED_TWICE:
        return general
    axes, actual = dict[Size, tuple[str, int]](), dict[Size, int]()
    for each in (each for each in general.inputs if is_array(each.var) and each.conversion == "{}"):
        for axis, size in enumerate(shape_of(each.var)):
            if not isinstance(size, int):
                axes[size] = each.path.text, axis
                actual[size] = general.cx.inputs.value_at(each.path).shape[axis]
    found = lengths.tied_lengths(inline_calls(general.block), actual)
    if not (tied := {axes[was]: now for was, now in found.items()}):
        return general
    for usage in hints.usages.values():
        usage.slots = None  # its calls may now agree on more
    hints.lengths, hints.library_effort = tied, effort
    try:
        return _guarded(translate(request, arguments, hints), tied) or general
    except DifferentiationError:  # lengths that are constants can make it too much work
        return general
    finally:
        hints.lengths = {}  # an input that a rule finds later would have no guard


def _guarded(special: Translation, tied: Mapping[tuple[str, int], Size]) -> Translation | None:
    paths = {each.var: each.path for each in special.inputs if is_array(each.var)}
    axes = [(var, k) for var, path in paths.items() for text, k in tied if text == path.text]
    if (ties := lengths.ties(axes)) is None:
        return None
    for array, axis, other, its_axis, offset in ties:
        expected = (paths[other], its_axis, offset) if other else (offset,)
        special.cx.inputs.guard(
            paths[array], Test.TIED_AXES if other else Test.AXIS, axis, *expected
        )
    special.misfits = [tie.as_failure() for tie in ties]
    return special
