"""The function that users of a built module call: it checks, converts and dispatches."""

from __future__ import annotations

import collections
import dataclasses
import inspect
import re
import textwrap
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from adtransform.driver.building.checks import (
    Checks,
    checks_for,
    conversion,
)
from adtransform.driver.building.namespace import LINE_LENGTH, Namespace, NotPortable, fitted
from adtransform.driver.building.portable import Portable
from adtransform.driver.dispatch import Dispatcher
from adtransform.driver.kernels import Parameter, declaration
from adtransform.ir.identifiers import is_plain_name
from adtransform.ir.types import Opaque
from adtransform.runtime import arguments
from adtransform.runtime.helpers import unless_nan


def docstring(text: str, indent: str = "") -> str:
    """Whatever the user's text holds, it stays inside the quotes."""
    escaped = (c if c == "\n" or (c.isprintable() and c != "\\") else repr(c)[1:-1] for c in text)
    body = re.sub(r'"(?="|\Z)', r'\\"', "".join(escaped))
    return textwrap.indent(f'"""{body}"""', indent)


class PublicFunction:
    """The function that users call."""

    def __init__(
        self, derivative: Dispatcher, name: str, namespace: Namespace, is_native: bool
    ) -> None:
        self.is_native = is_native
        self.derivative, self.name, self.namespace = derivative, name, namespace
        self.parameters = list(derivative.signature.parameters.values())
        self.defaults = {
            p.name: self._default(p) for p in self.parameters if p.default is not p.empty
        }

    def _default(self, parameter: Parameter) -> str:
        try:
            text = self._stand_in(parameter.default)
        except NotPortable:
            return "..."
        if len(text) < LINE_LENGTH // 2:
            return text
        key = self.name, parameter.name
        return self.namespace.freeze(key, f"default_{parameter.name}", text)

    def _stand_in(self, value: Any) -> str:
        """For an instance of the user's class, one that has the same name and fields."""
        cls, spell = type(value), self.namespace.constant
        if hasattr(cls, "_fields"):
            fields = value._asdict()
            maker = f"{spell(collections.namedtuple)}({cls.__name__!r}, {spell(cls._fields)})"
        elif dataclasses.is_dataclass(cls):
            declared = [field.name for field in dataclasses.fields(cls)]
            fields = {name: getattr(value, name) for name in getattr(value, "__dict__", declared)}
            base = spell(types.SimpleNamespace)
            maker = f"{self.namespace.word('type')}({cls.__name__!r}, ({base},), {{}})"
        else:
            return spell(value)
        texts = {name: self._stand_in(item) for name, item in fields.items()}
        passed = [f"{k}={v}" if is_plain_name(k) else f"**{{{k!r}: {v}}}" for k, v in texts.items()]
        return f"{maker}({', '.join(passed)})"

    def _default_of(self, name: str) -> tuple[Any, str]:
        return self.derivative.signature.parameters[name].default, self.defaults.get(name, "")

    def text(self, variants: Mapping[str, Sequence[Portable]]) -> str:
        """`variants` has each private function's name, and the programs whose code it is."""
        cases: list[tuple[Checks, list[str]]] = []
        kinds = []
        for function, programs in variants.items():
            for portable in programs:
                with portable.refusing():
                    checks = checks_for(portable.program, self.namespace, self._default_of)
                    body = [*self._overlap_tests(portable), *self._call(function, portable)]
                kinds.append(", ".join([str(portable.assumption), *checks.fixed]))
                if not any(same == body and known.absorb(checks) for known, same in cases):
                    cases.append((checks, body))
        name, names = self.name, [p.name for p in self.parameters]
        assumed = textwrap.indent("\n".join(dict.fromkeys(kinds)), "    ")
        about = f"{inspect.getdoc(self.derivative)}\n\nBuilt for:\n{assumed}\n"
        lines = [
            f"def {name}({declaration(self.parameters, names, list(self.defaults.values()))}):",
            docstring(about, "    "),
        ]
        for checks, body in cases:
            tests = [str(check) for check in checks.checks] or ["True"]
            lines.append(fitted("if ", tests, " and ", ":", 1))
            lines += body
        given = f"{self.namespace.word('locals')}()"
        lines.append(f"    raise {self.namespace.constant(arguments.mismatch)}({name}, {given})")
        return "\n".join(lines)

    def _value(self, portable: Portable, name: str) -> str:
        each = portable.program.hidden[name]
        value = portable.value_of(each.path)
        if isinstance(each.var.type, Opaque) and isinstance(value, list | dict):
            raise NotPortable(value)  # it is there to be shared with the rest of the user's file
        return self.namespace.freeze(each.path.text, name, self.namespace.constant(value))

    def _overlap_tests(self, portable: Portable) -> Iterator[str]:
        for pair in portable.program.pairs_that_must_not_overlap():
            names = " and ".join(each.path.name for each in pair)
            from_arguments = [each.path.argument is not None for each in pair]
            if all(from_arguments):
                reject = self.namespace.constant(arguments.reject_overlap)
                yield f"        {reject}({pair[0].path.text}, {pair[1].path.text}, {names!r})"
            elif not any(from_arguments):  # freezing would part them
                first, second = (portable.value_of(each.path) for each in pair)
                arguments.reject_overlap(first, second, names)

    def _call(self, function: str, portable: Portable) -> list[str]:
        word, program = self.namespace.word, portable.program
        conversions = {
            each.path.text: self.namespace.fill(conversion(each.var.type), [each.path.text])
            for each in program.translation.inputs
            if each.conversion == "{}" and each.path.argument is not None
        }
        forms: dict[Any, str] = {
            Parameter.VAR_POSITIONAL: "*{1}",
            Parameter.KEYWORD_ONLY: "{0}={1}",
            Parameter.VAR_KEYWORD: "**{1}",
        }
        passed = [
            forms.get(p.kind, "{1}").format(p.name, conversions.get(p.name, p.name))
            for p in self.parameters
        ]
        passed += [f"{name}={self._value(portable, name)}" for name in portable.hidden]
        passed += [f"{k}={word('type')}({path.text})" for k, (_, path) in portable.classes.items()]
        if portable.careful and not self.is_native:
            passed[:0] = function, f"{function}_careful"
            function = self.namespace.constant(unless_nan)
        return [fitted(f"return {function}(", passed, ", ", ")", 2)]
