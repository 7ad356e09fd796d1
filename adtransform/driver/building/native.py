"""The native part of a built module: loops for Numba, tried before the Python version."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING

from adtransform.driver.building.namespace import Namespace, fitted
from adtransform.driver.building.portable import Portable
from adtransform.driver.entry import LARGEST_NATIVE_ARGUMENT
from adtransform.driver.kernels import Kernel, declaration, passing
from adtransform.emit.names import unused_name
from adtransform.errors import NotNativeError
from adtransform.ir.nodes import Effect, Operand, Symbol, variables
from adtransform.ir.types import Opaque

if TYPE_CHECKING:
    from adtransform.driver.native import Lowered


def native_versions(portable: Portable, name: str, plain: bool) -> list[Lowered]:
    """The version that assumes the usual case, then the general one if that is any different."""
    from adtransform.driver.native import lowered  # Numba takes a while to import

    for statement in (s for kernel in portable.kernels for s in kernel.block.walk()):
        if statement.op.effect is Effect.WORLD:
            raise NotNativeError(
                "this may have a side effect, which would be repeated if native code bailed out",
                statement.location,
                f"Build it without {'--shared' if plain else '--backend numba'}.",
            )
    versions = []
    for suffix, optimistic in (("usual", True), ("general", False)):
        program = copy.copy(portable.program)
        program.name = f"{name}_{suffix}"
        versions.append(lowered(program, optimistic, plain))
        portable.also_reads(versions[-1].kernels[-1])
    usual, general = (version.module.functions for version in versions)
    return versions[: 1 if usual == general.replace(f"{name}_general", f"{name}_usual") else 2]


def compiled_source(version: Lowered, namespace: Namespace) -> str:
    from adtransform.runtime.native_calls import compile_on_demand

    lines = []
    for kernel, signature in zip(version.kernels, version.signatures):
        args = [kernel.name, namespace.fill(signature, [])]
        options = {"same_layout": version.same_layout, "largest_integer": LARGEST_NATIVE_ARGUMENT}
        args += [f"{key}={value!r}" for key, value in {**options, **version.options}.items()]
        opening = f"{kernel.name} = {namespace.constant(compile_on_demand)}("
        lines.append(fitted(opening, args, ", ", ")", 0))
    return version.module.functions + "\n\n" + "\n".join(lines)


def entry_source(
    portable: Portable, name: str, versions: Sequence[Lowered], namespace: Namespace
) -> str:
    """Functions called `name` and so on, that take what the Python ones take."""
    functions = []
    for position, fallback in enumerate(portable.renamed(portable.kernels, f"{name}_python")):
        names = [parameter.name for parameter in fallback.parameters]
        out = unused_name("out", [*names, *namespace.taken])
        lines = []
        for version in versions:
            kernel = portable.renamed(version.kernels, name)[position]
            args = _arguments(kernel, namespace)
            lines += [
                fitted(f"{out} = {version.kernels[position].name}(", args, ", ", ")", 1),
                f"    if {out} is not None:",
                f"        return {_result(portable, kernel, out, namespace)}",
            ]
        heading = f"def {kernel.name}({declaration(fallback.parameters, names, [])}):"
        ending = f"    return {fallback.name}({passing(fallback.parameters)})"
        functions.append("\n".join([heading, *lines, ending]))
    return "\n\n\n".join(functions)


def _arguments(kernel: Kernel, namespace: Namespace) -> list[str]:
    args: list[str] = []
    objects: list[str] = []
    for param in kernel.block.params:
        root, (template, constants) = kernel.sources[param]
        text = namespace.fill(template, [root, *map(namespace.constant, constants)])
        (objects if isinstance(param.type, Opaque) else args).append(text)
    return args + [f"objects=[{', '.join(objects)}]"] * kernel.calls_python


def _result(portable: Portable, kernel: Kernel, out: str, namespace: Namespace) -> str:
    template, operands = kernel.result
    count = len(variables(operands))
    items = (out if count == 1 else f"{out}[{k}]" for k in range(count))
    classes = {id(cls): key for key, (cls, _) in portable.classes.items()}

    def text(operand: Operand) -> str:
        if variables([operand]):
            return next(items)
        if isinstance(operand, Symbol):
            return operand.name
        return classes.get(id(operand)) or namespace.constant(operand)

    return namespace.fill(template, [text(operand) for operand in operands])
