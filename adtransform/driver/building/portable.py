"""Makes a program's functions independent of the compiler and of the user's own objects."""

from __future__ import annotations

import builtins
import os
import types
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from adtransform.driver.assumptions import Assumption
from adtransform.driver.building.checks import argument_classes, conversion, root_of
from adtransform.driver.building.namespace import NotPortable
from adtransform.driver.kernels import Kernel, Parameter
from adtransform.emit.names import unused_name
from adtransform.emit.python import Function
from adtransform.errors import DifferentiationError, Location
from adtransform.frontend.core.paths import Input, Path
from adtransform.ir import control
from adtransform.ir.nodes import Operand, Statement, Symbol
from adtransform.origins import is_library


class Portable:
    """A program whose functions take the user's classes by keyword, as they do its globals."""

    def __init__(self, assumption: Assumption) -> None:
        self.assumption, program = assumption, assumption.program
        if error := program.certain_refusal() or program.dynamic_site():
            raise error
        self.program, self.kernels = program, program.kernels
        self.careful = program.careful().kernels if self.kernels[-1].is_hasty else []
        self.hidden: dict[str, Input] = {}  # the globals that the code still reads
        for kernel in (self.kernels[-1], *self.careful):
            self.also_reads(kernel)
        used = [operand for kernel in program.kernels for operand in _constants(kernel)]
        self.classes: dict[str, tuple[type, Path]] = {}
        for cls, path in argument_classes(program).items():
            is_own = not is_library(cls) or cls is types.SimpleNamespace
            if is_own and any(operand is cls for operand in used):
                taken = [p.name for kernel in program.kernels for p in kernel.parameters]
                self.classes[unused_name(cls.__name__, [*taken, *self.classes])] = cls, path

    def also_reads(self, kernel: Kernel) -> None:
        read = {kernel.sources[param][0] for param in kernel.block.params}
        self.hidden |= {name: each for name, each in self.program.hidden.items() if name in read}

    def renamed(self, kernels: Sequence[Kernel], name: str) -> list[Kernel]:
        """The last is called `name`. Callers pass every argument, so there are no defaults."""
        pullback = Symbol(f"{name}_pullback")
        extra = [Parameter(key, Parameter.KEYWORD_ONLY) for key in self.classes]
        found = []
        for kernel in kernels:
            unread = () if kernel.symbol else self.program.hidden.keys() - self.hidden.keys()
            parameters = [
                p.replace(default=p.empty) for p in kernel.parameters if p.name not in unread
            ]
            template, operands = kernel.result
            if any(isinstance(operand, Symbol) for operand in operands):
                operands = [pullback if isinstance(x, Symbol) else x for x in operands]
                for key, (cls, _) in self.classes.items():  # the pullback's partial ends the result
                    template = f"{template.removesuffix('))')}, {key}={{{len(operands)}}}))"
                    operands.append(cls)
            found.append(
                replace(
                    kernel,
                    name=pullback.name if kernel.symbol else name,
                    symbol=kernel.symbol and pullback,
                    docstring="",
                    parameters=sorted([*parameters, *extra], key=lambda p: p.kind),
                    sources=kernel.sources if kernel.symbol else self._converting(kernel),
                    result=(template, operands),
                )
            )
        return found

    def _converting(self, kernel: Kernel) -> dict[Any, Any]:
        """Numbers and arrays inside containers are converted as they are taken out."""
        sources = dict(kernel.sources)
        for each in self.program.translation.inputs:
            if each.path.argument is not None and each.path.parent and each.conversion == "{}":
                template = conversion(each.var.type).replace("{}", each.path.relative())
                for var, (root, (path, _)) in kernel.sources.items():
                    if (root, path) == (root_of(each.path).text, each.path.relative()):
                        sources[var] = root, (template, [])
        return sources

    def function(self, kernel: Kernel) -> Function:
        function = kernel.as_function()
        by_name = {param.name: param for param in function.body.params}
        variables = {id(cls): by_name[key] for key, (cls, _) in self.classes.items()}
        for statement in function.body.walk_with_subprograms():
            if refusal := statement.attrs.get("refusal") if _is_refusal(statement) else None:
                statement.args = [NotImplementedError, _without_paths(refusal)]
                statement.attrs = {**statement.attrs, "template": "raise {0}({1})"}
            elif statement.op is control.ATTEMPT:  # catching a base class would catch too much
                statement.args = [_builtin_base(statement.args[0]), *statement.args[1:]]
            else:
                statement.args = [variables.get(id(x)) or _builtin_base(x) for x in statement.args]
        return function

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """Points at the line that needs whatever the built module could not have."""
        try:
            yield
        except NotPortable as error:
            raise self._refusal(error.value) from None

    def _refusal(self, value: object) -> DifferentiationError:
        inputs = [e for e in self.program.hidden.values() if self.value_of(e.path) is value]
        wanted = [value, *(each.var for each in inputs)]
        name = inputs[0].path.name if inputs else getattr(value, "__name__", None)
        return DifferentiationError(
            f"this needs {name or f'a {type(value).__name__}'} itself at run time, "
            "and a built module cannot import the file that it comes from",
            self._first_use(wanted),
            "Compute this outside and pass in the numbers, or use the derivative unbuilt.",
        )

    def _first_use(self, wanted: Iterable[object]) -> Location | None:
        ids, translation = set(map(id, wanted)), self.program.translation
        for block in (*(kernel.block for kernel in self.program.kernels), translation.block):
            for statement in block.walk():
                if statement.location and ids.intersection(map(id, statement.args)):
                    return statement.location
        return translation.cx.outermost

    def value_of(self, path: Path) -> Any:
        constants = self.program.translation.cx.inputs.constants
        return eval(path.text, {**constants, **self.assumption.arguments})


def _constants(kernel: Kernel) -> list[Operand]:
    return [*kernel.result[1], *(x for statement in kernel.block.walk() for x in statement.args)]


def _is_refusal(statement: Statement) -> bool:
    return bool(statement.args) and statement.args[0] is DifferentiationError


def _builtin_base(operand: Operand) -> Operand:
    if operand is DifferentiationError:
        return NotImplementedError
    if not isinstance(operand, type) or not issubclass(operand, BaseException):
        return operand
    if is_library(operand) and not operand.__module__.startswith("adtransform"):
        return operand
    return next(cls for cls in operand.__mro__ if cls.__module__ == builtins.__name__)


def _without_paths(refusal: DifferentiationError) -> str:
    """The text of a built module must not depend on the folder that it was built in."""
    location = refusal.location
    where = f" ({os.path.basename(location.file)}, line {location.line})" if location else ""
    return refusal.reason + where
