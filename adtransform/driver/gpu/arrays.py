"""Run generated array code with CuPy in NumPy's place.

Every array lives on the device, and every number on the host: CuPy's own numbers are arrays,
which can be views. A call that CuPy cannot make runs on the host, on copies.
"""

from __future__ import annotations

import importlib
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from adtransform.analysis.aliases import Aliases
from adtransform.driver.kernels import Kernel
from adtransform.emit.references import importable
from adtransform.errors import DifferentiationError, Location
from adtransform.ir.builder import DIM, Builder, Rewriter
from adtransform.ir.nodes import (
    Effect,
    Operand,
    Spelling,
    Statement,
    Subprogram,
    Var,
    is_array,
    variables,
)
from adtransform.ir.types import Opaque, Scalar
from adtransform.origins import is_on_gpu
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import lists, verbatim
from adtransform.primitives.elementwise import NUMPY, Elementwise
from adtransform.runtime import helpers, sums

_HOMES = {"numpy": "cupy", "scipy": "cupyx.scipy"}
_FOR_NUMPY = ("numpy.", "scipy.", "adtransform.primitives.", "adtransform.library.")


def to_host(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(to_host, value))
    if isinstance(value, list):
        return list(map(to_host, value))
    return value.get(order="A") if is_on_gpu(value) else value


def to_number(value: Any) -> Any:
    """CuPy takes NumPy's numbers, but not its 0-d arrays."""
    value = to_host(value)
    return value[()] if isinstance(value, np.ndarray) else value


def to_device(value: Any) -> Any:
    return (
        importlib.import_module("cupy").asarray(value) if isinstance(value, np.ndarray) else value
    )


def add_at(array: Any, index: Any, values: Any) -> None:
    """CuPy's own is an atomic addition, which only some types have."""
    if array.dtype.kind == "c":
        add_at(array.real, index, values.real)
        add_at(array.imag, index, values.imag)
    elif array.dtype.kind == "f":
        importlib.import_module("cupy").add.at(array, index, values)
    else:
        np.add.at(copy := to_host(array), to_host(index), to_host(values))
        array[...] = to_device(copy)


def subtract_at(array: Any, index: Any, values: Any) -> None:
    add_at(array, index, -values)


_SCATTERS = {"add.at": add_at, "subtract.at": subtract_at}
_FOR_ANY_ARRAY = (
    helpers.unbroadcast,
    helpers.discard_nan,
    sums.scatter_in_doubles,
    *_SCATTERS.values(),
)


def already_on_device(array: Any, location: Location | None) -> Any:
    if not is_on_gpu(array):
        raise DifferentiationError(
            "this global NumPy array may be written, and the function's other arrays are CuPy's",
            location,
            "Make that one a CuPy array too, or use a copy of it.",
        )
    return array


def may_share_memory(a: Any, b: Any) -> bool:
    return type(a) is type(b) and bool(np.may_share_memory(a, b))


def for_gpu(kernel: Kernel) -> Kernel:
    placer, aliases = _Placer(Builder(kernel.block.params)), Aliases(kernel.block)
    for param in filter(is_array, kernel.block.params):
        move: Spelling = "{0}({1})", [to_device, param]
        if aliases.is_written(param):
            use = next(
                (s.location for s in kernel.block.walk() if param in variables(s.args)), None
            )
            move = "{0}({1}, {2})", [already_on_device, param, use]
        (placer.env[param],) = verbatim.extract.emit(placer.out, move, [param.type])
        placer.env[param].name, placer.env[param].mutable = param.name, param.mutable
    return replace(kernel, block=placer.run(kernel.block))


class _Twin:
    """CuPy's form of a function that has no effects, and the original for what that rejects.

    Many of CuPy's lack a keyword, a dtype, a memory order or a way of broadcasting.
    """

    def __init__(self, on_device: Callable[..., Any], on_host: Callable[..., Any]) -> None:
        self.on_device, self.on_host = on_device, on_host
        self.__name__ = f"gpu_{on_host.__name__}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.on_device(*args, **kwargs)
        except MemoryError:
            raise
        except Exception:  # if the call itself is at fault, the original says how
            pass
        return self.on_host(*to_host(args), **{k: to_host(v) for k, v in kwargs.items()})


def _in_cupy(function: Any) -> Any:
    """CuPy's function for one of NumPy's or SciPy's; None if it has none."""
    module, name = importable(function) or ("", "")
    library, dot, rest = module.partition(".")
    if library not in _HOMES or rest == "random":
        return None
    try:
        return getattr(importlib.import_module(_HOMES[library] + dot + rest), name, None)
    except ImportError:
        return None


def _is_function(operand: Operand) -> bool:
    return callable(operand) and not isinstance(operand, type)


def _needs_numpy(operand: Operand) -> bool:
    """Whether it is a function that is written for NumPy's arrays, or is lent to one."""
    found = importable(operand) if _is_function(operand) else None
    is_library = found is not None and f"{found[0]}.".startswith(_FOR_NUMPY)
    return is_library or isinstance(operand, Subprogram)


class _Placer(Rewriter):
    def __init__(self, out: Builder) -> None:
        super().__init__(out)
        self.twins: dict[Any, Any] = {each: each for each in _FOR_ANY_ARRAY}

    def visit(self, statement: Statement) -> None:
        op, values = statement.op, statement.args + statement.results
        is_free = statement.blocks or op is DIM or isinstance(op, lists.ListOp)
        if is_free or "label" in statement.attrs:
            self.keep(statement)
        elif any(map(is_array, values)):
            self.place(statement)
        else:
            new = self.keep(statement)
            if op is ops.where:  # np.where gives a 0-d array
                self.bind(statement.results, [self.placed(new.result)])

    def place(self, statement: Statement) -> None:
        op, args = statement.op, self.values(statement.args)
        attrs = statement.attrs
        if isinstance(op, Elementwise) and op.written and isinstance(args[0], np.generic):
            attrs = {"style": NUMPY}  # its own comparisons would make it a NumPy array first
        template, operands = op.spell(replace(statement, args=args, attrs=attrs))
        found: Spelling | None = None
        if not isinstance(op, verbatim.Verbatim):
            found = self.on_device(template, list(operands))
        elif not any(map(_needs_numpy, operands)):  # the user's own call, for their own arrays
            found = template, operands
        copies: dict[Var, Var] = {}
        if found is None:
            copies = {x: self.moved(to_host, x) for x in variables(operands) if is_array(x)}
            found = template, [copies.get(x, x) if is_array(x) else x for x in operands]
        new = self.restate(statement, found[1], self.cloned(statement.results))
        new.op, new.attrs = (
            verbatim.Verbatim(op.name, op.effect, op.aliasing),
            {"template": found[0]},
        )
        for array, copy in copies.items():
            if array.mutable and op.effect in (Effect.WRITE, Effect.WORLD):
                verbatim.invoke.emit(self.out, ("{0}[...] = {1}({2})", [array, to_device, copy]))
        self.bind(statement.results, [self.placed(result) for result in new.results])

    def on_device(self, template: str, operands: list[Operand]) -> Spelling | None:
        def hole(match: re.Match[str]) -> str:
            operands.append(_SCATTERS.get(match[1]) or operator.attrgetter(match[1])(np))
            return f"{{{len(operands) - 1}}}"

        if any(isinstance(var.type, Opaque) for var in variables(operands)):
            return None  # such as one of SciPy's sparse matrices
        template = re.sub(r"\bnp\.([\w.]+)(?=\()", hole, template)
        for function in filter(_is_function, operands):
            if function not in self.twins:
                if (found := _in_cupy(function)) is None:
                    return None
                self.twins[function] = _Twin(found, function)
        return template, [self.twins[x] if _is_function(x) else x for x in operands]

    def moved(self, move: Callable[[Any], Any], value: Var) -> Var:
        # What comes to the host is read at once, before anything can write there.
        op = verbatim.extract if move is to_device else verbatim.perform
        (moved,) = op.emit(self.out, ("{0}({1})", [move, value]), [value.type])
        return moved

    def placed(self, value: Var) -> Var:
        if isinstance(value.type, Opaque):  # it moves once it is known to be an array
            return value
        moved = self.moved(to_number if isinstance(value.type, Scalar) else to_device, value)
        moved.name, moved.hint, moved.mutable = value.name, value.hint, value.mutable
        value.name = None
        return moved
