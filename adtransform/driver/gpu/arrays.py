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
from adtransform.errors import DifferentiationError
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
from adtransform.origins import is_on_gpu, package
from adtransform.primitives import arithmetic as ops
from adtransform.primitives import lists, verbatim
from adtransform.runtime import helpers

_HOMES = {"numpy": "cupy", "scipy": "cupyx.scipy"}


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
    if isinstance(value, tuple):
        return tuple(map(to_device, value))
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
_FOR_ANY_ARRAY = (helpers.unbroadcast, helpers.discard_nan, add_at, subtract_at)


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


def _is_for_the_host(statement: Statement) -> bool:
    """Of a call that is kept as written. The user's own gets the kind of array that they gave."""
    return any(
        isinstance(x, Subprogram) or (_is_function(x) and package(x) in ("scipy", "adtransform"))
        for x in statement.args
    )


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
        template, operands = op.spell(replace(statement, args=args))
        if isinstance(op, verbatim.Verbatim):
            found = None if _is_for_the_host(statement) else (template, operands)
        else:
            found = self.on_device(template, list(operands))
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
        moved = self.moved(to_number if isinstance(value.type, Scalar) else to_device, value)
        moved.name, moved.hint, moved.mutable = value.name, value.hint, value.mutable
        value.name = None
        return moved
