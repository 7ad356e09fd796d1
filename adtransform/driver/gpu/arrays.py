"""Run generated array code with CuPy in NumPy's place.

Every array lives on the device, and every number on the host: CuPy's own numbers are arrays,
which can be views. A function that CuPy lacks runs on the host, on copies.
"""

from __future__ import annotations

import functools
import importlib
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.driver.kernels import Kernel
from adtransform.emit.references import importable
from adtransform.errors import DifferentiationError
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.nodes import Effect, Operand, Spelling, Statement, Var, is_array
from adtransform.ir.types import Scalar
from adtransform.origins import is_on_gpu
from adtransform.primitives import lists, verbatim
from adtransform.runtime import helpers

_FOR_ANY_ARRAY = (helpers.unbroadcast, helpers.discard_nan)


def to_host(value: Any) -> Any:
    return value.get() if is_on_gpu(value) else value


def to_number(value: Any) -> Any:
    return value.get()[()] if is_on_gpu(value) else value


def to_device(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(to_device, value))
    return (
        importlib.import_module("cupy").asarray(value) if isinstance(value, np.ndarray) else value
    )


def already_on_device(array: Any) -> Any:
    if not is_on_gpu(array):
        raise DifferentiationError(
            "the function writes to a global NumPy array, and its other arrays are CuPy's",
            advice="Make that one a CuPy array too.",
        )
    return array


def may_share_memory(a: Any, b: Any) -> bool:
    return type(a) is type(b) and bool(np.may_share_memory(a, b))


def for_gpu(kernel: Kernel) -> Kernel:
    placer, aliases = _Placer(Builder(kernel.block.params)), Aliases(kernel.block)
    for param in filter(is_array, kernel.block.params):
        move = already_on_device if aliases.is_written(param) else to_device
        (placer.env[param],) = verbatim.extract.emit(
            placer.out, ("{0}({1})", [move, param]), [param.type]
        )
        placer.env[param].name, placer.env[param].mutable = param.name, param.mutable
    return replace(kernel, block=placer.run(kernel.block))


def _twin(path: str) -> Any:
    """CuPy's function for one of NumPy's or SciPy's, by its dotted name; None if it has none."""
    library, *names = path.split(".")
    try:
        if library == "scipy":
            return getattr(
                importlib.import_module(".".join(["cupyx.scipy", *names[:-1]])), names[-1]
            )
        found = functools.reduce(getattr, names, importlib.import_module("cupy"))
    except (AttributeError, ImportError):
        return None
    return found if library == "numpy" and "random" not in names else None


def _on_device(template: str, operands: list[Operand]) -> Spelling | None:
    def hole(match: re.Match[str]) -> str:
        operands.append(_twin(f"numpy{match[1]}"))
        missing.append(operands[-1] is None)
        return f"{{{len(operands) - 1}}}"

    missing: list[bool] = []
    for position, operand in enumerate(operands):
        if callable(operand) and not isinstance(operand, type) and operand not in _FOR_ANY_ARRAY:
            found = importable(operand)
            operands[position] = found and _twin(".".join(found))
            missing.append(operands[position] is None)
    template = re.sub(r"\bnp((\.\w+)+)", hole, template)
    return None if any(missing) else (template, operands)


class _Placer(Rewriter):
    def visit(self, statement: Statement) -> None:
        new, op = self.keep(statement), statement.op
        is_free = new.blocks or op is DIM or isinstance(op, lists.ListOp) or "label" in new.attrs
        if is_free or not any(map(is_array, new.args + new.results)):
            return
        template, operands = op.spell(new)
        is_kept = isinstance(op, verbatim.Verbatim)  # the user's own call, for their own arrays
        found = (template, operands) if is_kept else _on_device(template, list(operands))
        if found is None:
            if op.effect is Effect.WRITE:
                raise DifferentiationError("CuPy cannot make this write", new.location)
            holes = [
                f"{{{len(operands)}}}({{{k}}})" if is_array(x) else f"{{{k}}}"
                for k, x in enumerate(operands)
            ]
            found = template.format(*holes), [*operands, to_host]
        new.op = verbatim.Verbatim(op.name, op.effect, op.aliasing)
        new.attrs, new.args = {"template": found[0]}, list(found[1])
        self.bind(statement.results, [self.placed(result) for result in new.results])

    def placed(self, value: Var) -> Var:
        move: Callable[[Any], Any] = to_number if isinstance(value.type, Scalar) else to_device
        (moved,) = verbatim.extract.emit(self.out, ("{0}({1})", [move, value]), [value.type])
        moved.name, moved.hint, moved.mutable, value.name = (
            value.name,
            value.hint,
            value.mutable,
            None,
        )
        # A number is read from its 0-d view at once, before anything can write there.
        assert moved.definition
        moved.definition.op = verbatim.perform if move is to_number else verbatim.extract
        return moved
