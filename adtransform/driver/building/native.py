"""The native part of a built module, which is tried before the Python version."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass

from adtransform.driver.building.namespace import Namespace, fitted
from adtransform.driver.building.portable import Portable
from adtransform.driver.entry import LARGEST_NATIVE_ARGUMENT
from adtransform.driver.kernels import Kernel, declaration, passing
from adtransform.driver.program import Program
from adtransform.emit.names import unused_name
from adtransform.emit.python import Module, emit_module
from adtransform.errors import NotNativeError
from adtransform.ir.nodes import Effect, Operand, Symbol, variables
from adtransform.ir.types import Opaque
from adtransform.runtime.bridges import bridge


@dataclass
class Version:
    kernels: list[Kernel]
    same_layout: bool
    module: Module  # the loops for Numba, or else what the library calls back
    signatures: Sequence[str] = ()  # for Numba
    assembly: Sequence[str] = ()  # for a library: the LLVM IR of each kernel
    callbacks: Sequence[Sequence[str]] = ()  # and the functions that each calls


def _version(program: Program, optimistic: bool, is_shared: bool) -> Version:
    from adtransform.driver.native import lowered  # only native code needs these passes

    code = lowered(program, optimistic)
    if not is_shared:
        from adtransform.driver.for_numba import numba_source

        source = numba_source(code)
        return Version(code.kernels, code.same_layout, source.module, source.signatures)
    from adtransform.driver.assembling import assembly

    functions = [code.callback_functions(k, bridge) for k in range(len(code.kernels))]
    module = emit_module([function for each in functions for function in each])
    names = [[function.name for function in each] for each in functions]
    return Version(code.kernels, code.same_layout, module, (), [*map(str, assembly(code))], names)


def native_versions(portable: Portable, name: str, is_shared: bool) -> list[Version]:
    """The version that assumes the usual case, then the general one if that is any different."""
    for statement in (s for kernel in portable.kernels for s in kernel.block.walk()):
        if statement.op.effect is Effect.WORLD:
            raise NotNativeError(
                "this may have a side effect, which would be repeated if native code bailed out",
                statement.location,
                f"Build it without {'--shared' if is_shared else '--backend numba'}.",
            )
    versions = []
    for suffix, optimistic in (("usual", True), ("general", False)):
        program = copy.copy(portable.program)
        program.name = f"{name}_{suffix}"
        versions.append(_version(program, optimistic, is_shared))
        portable.also_reads(versions[-1].kernels[-1])
    usual, general = ("".join([each.module.functions, *each.assembly]) for each in versions)
    return versions[: 1 if usual == general.replace(f"{name}_general", f"{name}_usual") else 2]


def compiled_source(version: Version, namespace: Namespace) -> str:
    from adtransform.driver.for_numba import OPTIONS
    from adtransform.runtime.native_calls import compile_on_demand

    lines = []
    for kernel, signature in zip(version.kernels, version.signatures):
        args = [kernel.name, namespace.fill(signature, [])]
        options = {"same_layout": version.same_layout, "largest_integer": LARGEST_NATIVE_ARGUMENT}
        args += [f"{key}={value!r}" for key, value in {**options, **OPTIONS}.items()]
        opening = f"{kernel.name} = {namespace.constant(compile_on_demand)}("
        lines.append(fitted(opening, args, ", ", ")", 0))
    return version.module.functions + "\n\n" + "\n".join(lines)


def entry_source(
    portable: Portable, name: str, versions: Sequence[Version], namespace: Namespace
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
