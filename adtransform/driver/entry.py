"""The code that every call goes through first: it checks the guards and reads the globals.

It is generated, since it is all the overhead that a call has.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from adtransform.driver.kernels import Kernel, Parameter, declaration, passing
from adtransform.driver.loading import load_source
from adtransform.driver.pipeline import Haste
from adtransform.driver.program import Program
from adtransform.driver.tapes import out_of_memory
from adtransform.frontend.core.defaults import Default
from adtransform.frontend.core.guards import conjunction
from adtransform.ir.nodes import Spelling, Symbol, Var
from adtransform.ir.types import Array, Opaque, Scalar
from adtransform.runtime.callers import Leniency, is_interruption
from adtransform.runtime.helpers import NeedsCare, has_nan

# Native code assumes that integer arguments are no larger, to spare most overflow checks.
LARGEST_NATIVE_ARGUMENT = 2**40
_LENIENCY = Leniency()
_FOR_PYTHON_ALONE = RecursionError, FloatingPointError
# The user's parameters may hide these, so the IR's templates reach them by other names.
_BUILTINS = (type, len, list, int, float, complex, tuple, dict, range, zip, map)
_WORDS = {"np": np} | {f.__name__: f for f in _BUILTINS}
_WORD = re.compile(rf"(?<![\w.'\"])(?:(?:{'|'.join(_WORDS)})(?=[(,])|np(?=\.))")


class Entries:
    """Makes the entry functions of one program. All its own names start with `_ad`."""

    def __init__(self, program: Program) -> None:
        self.program, self.kernel, self.hidden = program, program.interfaces[-1], program.hidden
        self.names, inputs = (
            list(program.request.signature.parameters),
            program.translation.cx.inputs,
        )
        self.namespace: dict[str, Any] = dict(inputs.constants)
        self.namespace.update({f"_ad_{name}": value for name, value in _WORDS.items()})
        self.namespace.update(_ad_Exception=Exception, _ad_is_interruption=is_interruption)
        self.test = conjunction(inputs.guards, self.constant)

    def constant(self, value: object) -> str:
        self.namespace[f"_ad_{id(value):x}"] = value
        return f"_ad_{id(value):x}"

    def _load(self, source: str) -> dict[str, Any]:
        return load_source(source, f"entry of {self.kernel.name}", self.namespace)

    def guard(self) -> Callable[..., dict[str, Any] | None]:
        """A function of the arguments: the hidden inputs, or None if the program does not fit."""
        values = ", ".join(f"{name!r}: {each.path.text}" for name, each in self.hidden.items())
        source = (
            f"def guard({', '.join(self.names)}):\n"
            f"    try:\n        return {{{values}}} if {self.test} else None\n"
            + "".join(f"    {line}\n" for line in _on_error("return None"))
        )
        guard: Callable[..., Any] = self._load(source)["guard"]
        return guard

    def entry(
        self, miss: Callable[..., Any], body: Sequence[str], changing: Mapping[str, Default]
    ) -> Callable[..., Any]:
        """A function with the user's signature that runs `body`, or calls `miss(arguments)`."""
        parameters = [p for p in self.kernel.parameters if p.name in self.names]
        defaults = [
            self.constant(p.empty if p.name in changing else p.default)
            for p in parameters
            if p.default is not p.empty
        ]
        values = "".join(f"{name}, " for name in self.names)
        lines = [
            f"def enter({declaration(parameters, [p.name for p in parameters], defaults)}):",
            *(
                f"    if {name} is {self.constant(Parameter.empty)}: "
                f"{name} = {self.constant(owner)}.{attribute}[{key!r}]"
                for name, (owner, attribute, key) in changing.items()
            ),
            f"    try:\n        _ad_fits = {self.test}",
            *(f"        {name} = {each.path.text}" for name, each in self.hidden.items()),
            *(f"    {line}" for line in _on_error("_ad_fits = False")),
            "    if _ad_fits:",
            *(f"        {line}" for line in body),
            f"    return {self.constant(miss)}(({values}))",
        ]
        enter: Callable[..., Any] = self._load("\n".join(lines) + "\n")["enter"]
        enter.__name__ = enter.__qualname__ = self.kernel.name
        return enter

    def calling(self, function: Callable[..., Any]) -> list[str]:
        """Lines that return the result of Python code, and fall through if that is inconclusive."""
        call = f"_ad_out = {self.constant(function)}({passing(self.kernel.parameters)})"
        haste = self.program.kernels[-1].haste
        test = f"if not {self.constant(has_nan)}(_ad_out): " * (Haste.BY_NAN in haste)
        giving_up = [f"except {self.constant(NeedsCare)}:", "    pass"]
        return [*self._watching_memory(call), *giving_up, "else:", f"    {test}return _ad_out"]

    def _watching_memory(self, line: str) -> list[str]:
        kernel = f"{self.constant(self.program)}.kernels[-1]"
        handler = f"    raise {self.constant(out_of_memory)}({kernel}, _ad_error)"
        return [
            "try:",
            f"    {line}",
            f"except {self.constant(MemoryError)} as _ad_error:",
            handler,
        ]

    def spelled(self, spelling: Spelling, symbols: Mapping[Symbol, Any]) -> str:
        """Variables must have been replaced by `Source`."""
        template, operands = spelling
        texts = [
            x
            if isinstance(x, Source)
            else self.constant(symbols[x] if isinstance(x, Symbol) else x)
            for x in operands
        ]
        unshadowed = _WORD.sub(r"_ad_\g<0>", template)
        return re.sub(r"\{(\d+)\}", lambda match: texts[int(match[1])], unshadowed)

    def calling_native(
        self,
        kernel: Kernel,
        machine_code: Callable[..., Any],
        symbols: Mapping[Symbol, Any],
        same_layout: bool,
        uses_numpy: bool,
    ) -> list[str]:
        """Lines that return the result of native code, or fall through.

        `_ad_declined` then says whether another native variant would do no better, or is None after
        a NaN. A function that `uses_numpy` obeys np.errstate and warning filters, which only the
        NumPy code can do.
        """
        lines, names, checks = [], [], [self._leniency_test()] * uses_numpy
        for position, param in enumerate(kernel.block.params):
            root, (template, constants) = kernel.sources[param]
            names.append(name := root if template == "{0}" else f"_ad_in{position}")
            if name != root:
                lines.append(f"{name} = {self.spelled((template, [Source(root), *constants]), {})}")
            if isinstance(param.type, Array) and param.type.shape:
                checks += [f"{name}.flags.c_contiguous"] * same_layout
            elif isinstance(param.type, Scalar) and param.type.dtype.kind in "iu":
                checks += size_checks(name, param.type)
        is_object = [isinstance(param.type, Opaque) for param in kernel.block.params]
        objects = [name for name, held in zip(names, is_object) if held]
        names = [name for name, held in zip(names, is_object) if not held]
        if kernel.calls_python:
            lines.append(f"_ad_objects = [{', '.join(objects)}]")
            names.append(f"{self.constant(id)}(_ad_objects)")
        call = f"{self.constant(machine_code)}({', '.join(names)})"
        is_final = f"_ad_type(_ad_error) in {self.constant(_FOR_PYTHON_ALONE)}"
        attempt = [
            *self._watching_memory(f"_ad_out = {call}"),
            *_on_error(f"_ad_declined = {is_final}"),
            "else:",
            f"    if _ad_out is not None{' and not _ad_out[-1]' * kernel.flags_nan}:",
            f"        return {self.result(kernel, '_ad_out', symbols)}",
            "    _ad_declined = _ad_out is not None and None",
        ]
        return [
            *lines,
            f"if {' and '.join(checks) or True}:",
            *(f"    {line}" for line in attempt),
            "else:",
            "    _ad_declined = True",
        ]

    def element_count(self) -> str:
        """Source for the number of elements in all the arrays that the kernel takes."""
        sources = (
            self.kernel.sources[p] for p in self.kernel.block.params if isinstance(p.type, Array)
        )
        texts = (
            self.spelled((template, [Source(root), *rest]), {})
            for root, (template, rest) in sources
        )
        return " + ".join(f"({text}).size" for text in texts) or "0"

    def _leniency_test(self) -> str:
        rules, errstate, module = map(self.constant, (_LENIENCY, _LENIENCY.errstate, warnings))
        return f"({rules}.known == ({errstate}(), {module}.filters) or {rules}.is_lenient())"

    def result(self, kernel: Kernel, out: str, symbols: Mapping[Symbol, Any]) -> str:
        """Source for the user's result, given source for what native code returned."""
        count = sum(isinstance(operand, Var) for operand in kernel.result[1])
        is_bare = count == 1 and not kernel.flags_nan
        values = [Source(out if is_bare else f"{out}[{k}]") for k in range(count)]
        return self.spelled(kernel.result_from(values), symbols)

    def function(self, kernel: Kernel, body: Sequence[str]) -> Callable[..., Any]:
        """An unguarded function with the kernel's own parameters."""
        parameters = [parameter.replace(default=parameter.empty) for parameter in kernel.parameters]
        lines = [f"def run({declaration(parameters, [p.name for p in parameters], [])}):", *body]
        run: Callable[..., Any] = self._load("\n    ".join(lines) + "\n")["run"]
        return run


def size_checks(text: str, kind: Scalar) -> list[str]:
    """Source that tests whether native code can take an integer."""
    is_wide = kind.dtype.itemsize == 8
    return [f"-{LARGEST_NATIVE_ARGUMENT} < {text} < {LARGEST_NATIVE_ARGUMENT}"] * is_wide


def _on_error(line: str) -> list[str]:
    return [
        "except _ad_Exception as _ad_error:",
        "    if _ad_is_interruption(_ad_error): raise",
        f"    {line}",
    ]


class Source(str):
    """Text that goes into an entry function as it is."""
