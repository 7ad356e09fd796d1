"""Ask Numba what types it gives to values, operations and variables."""

from __future__ import annotations

import functools
import types
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.core import bytecode, compiler, ir, targetconfig, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target
from numba.np import numpy_support

from adtransform.frontend.core.values import Value, is_numeric, is_static
from adtransform.ir.nodes import dtype_of, is_array, shape_of
from adtransform.ir.types import DType
from adtransform.runtime.callers import without_warnings

NumbaType: TypeAlias = Any
UINT64 = np.dtype(np.uint64)
_TYPES: Any = numba.types


def context() -> Any:
    typing = cpu_target.typing_context
    cpu_target.target_context.refresh()
    return typing


def dtype_in_numba(value: Value) -> DType:
    return UINT64 if type(value) is int and value >= 2**63 else dtype_of(value)


def type_of(value: Value, layout: str = "C") -> NumbaType:
    """None if it cannot be told from here. The front end does not know an array's layout."""
    try:
        if is_numeric(value):
            element = numpy_support.from_dtype(dtype_in_numba(value))
            rank = len(shape_of(value))
            return (
                _TYPES.Array(element, rank, layout if rank > 1 else "C")
                if is_array(value)
                else element
            )
        if isinstance(value, tuple):
            items = [type_of(item, layout) for item in value]
            cls = type(value) if hasattr(value, "_fields") else None
            return None if None in items else _TYPES.BaseTuple.from_types(items, cls)
        return numba.typeof(value) if is_static(value) else None
    except (NumbaError, NotImplementedError, ValueError):
        return None


def dtype_for(type_: NumbaType) -> DType | None:
    """Of a number, or of an array's elements."""
    type_ = type_.dtype if isinstance(type_, _TYPES.Array) else _TYPES.unliteral(type_)
    is_number = isinstance(type_, _TYPES.Number | _TYPES.Boolean)
    return numpy_support.as_dtype(type_) if is_number else None


def item_type(container: NumbaType) -> NumbaType:
    """None unless it is a list, a dict or a tuple that has one type for all its items."""
    if isinstance(container, _TYPES.DictType):
        return container.value_type
    is_uniform = isinstance(container, _TYPES.List | _TYPES.ListType | _TYPES.UniTuple)
    return container.dtype if is_uniform else None


def outline(type_: NumbaType) -> object:
    """A type, less what the front end does not know about a value."""
    if isinstance(type_, _TYPES.Array):
        return type_.dtype, type_.ndim
    if isinstance(type_, _TYPES.BaseTuple | tuple):
        return tuple(map(outline, type_))
    if isinstance(type_, _TYPES.Omitted):
        return outline(numba.typeof(type_.value))
    return _TYPES.unliteral(type_)


@functools.cache
def unified(a: DType, b: DType) -> DType:
    both = context().unify_types(*map(numpy_support.from_dtype, (a, b)))
    return dtype_for(both) or np.result_type(a, b)


def signature(function: Any, args: Sequence[Value]) -> Any:
    """Of Numba's form of an operator or a library's function. None if it has none for these."""
    kinds = tuple(map(type_of, args))
    return None if None in kinds else _signature(function, kinds)


@functools.lru_cache(maxsize=1024)
def _signature(function: Any, kinds: tuple[NumbaType, ...]) -> Any:
    try:
        with global_compiler_lock, without_warnings():
            typing = context()
            return typing.resolve_function_type(typing.resolve_value_type(function), kinds, {})
    except (NumbaError, ValueError):
        return None


@dataclass
class Typing:
    """Where paths meet, a variable has one type for them all, even those that are never taken."""

    result: NumbaType = None
    reads: dict[tuple[str, int], set[NumbaType]] = field(default_factory=lambda: defaultdict(set))


@functools.lru_cache(maxsize=512)
def infer(dispatcher: Any, function: types.FunctionType, kinds: tuple[NumbaType, ...]) -> Typing:
    """Run Numba's passes as far as type inference. Nothing is known if that fails."""
    flags, found = compiler.Flags(), Typing()
    dispatcher.targetdescr.options.parse_as_flags(flags, dict(dispatcher.targetoptions))
    try:
        with global_compiler_lock, without_warnings():
            state = compiler.Compiler(
                context(), cpu_target.target_context, None, kinds, None, flags, dispatcher.locals
            ).state
            state.func_id = bytecode.FunctionIdentity.from_function(function)
            state.lifted, state.lifted_from = (), None
            with targetconfig.ConfigStack().enter(flags.copy()):
                untyped_passes.ExtractByteCode().run_pass(state)
                compiler.DefaultPassBuilder.define_untyped_pipeline(state).run(state)
                typed_passes.NopythonTypeInference().run_pass(state)
    except (NumbaError, compiler._EarlyPipelineCompletion):  # as `with objmode` ends it
        return found
    found.result = state.return_type
    for block in state.func_ir.blocks.values():
        for statement in block.body:
            source = statement.value if isinstance(statement, ir.Assign) else statement
            if getattr(source, "op", "") == "phi":
                continue
            for var in [source] if isinstance(source, ir.Var) else _variables(source):
                kind = _TYPES.unliteral(state.typemap[var.name])
                found.reads[var.unversioned_name, statement.loc.line].add(kind)
    return found


def _variables(node: Any) -> list[Any]:
    return list(node.list_vars()) if isinstance(node, ir.Inst) else []
