"""Nodes as one JAX primitive. Outside `jit` it runs at once, with no need to know shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from adtransform.frameworks.nodes import Call, Node
from adtransform.frameworks.operations import Pushforward
from adtransform.frameworks.shapes import Type
from adtransform.frameworks.wrapping import Wrapped

_PRIMITIVE = Primitive("adtransform")
_PRIMITIVE.multiple_results = True


def _types(values: Sequence[Any]) -> list[Type]:
    avals = (each.aval if ad.is_undefined_primal(each) else jax.typeof(each) for each in values)
    return [Type(aval.shape, aval.dtype) for aval in avals]


def _bind(node: Node, *inputs: Any) -> list[Any]:
    outputs: list[Any] = _PRIMITIVE.bind(*inputs, node=node)
    return outputs


def _run(*inputs: Any, node: Node) -> list[Any]:
    arrays = [np.asarray(each, jax.typeof(each).dtype) for each in inputs]
    return list(jax.device_put(node.run(arrays)))


def _abstract(*avals: Any, node: Node) -> list[Any]:
    types = node.result_types([Type(aval.shape, aval.dtype) for aval in avals])
    return [jax.core.ShapedArray(*type_) for type_ in types]


def _lower(ctx: Any, *operands: Any, node: Node) -> Any:
    # `jax.pure_callback` would make JAX arrays of the operands, at many times the cost of a call.
    def callback(*arrays: Any) -> tuple[Any, ...]:
        return tuple(node.run(arrays))

    return mlir.emit_python_callback(
        ctx,
        callback,
        None,
        list(operands),
        ctx.avals_in,
        ctx.avals_out,
        has_side_effect=False,
        returns_token=False,
    )[0]


def _jvp(inputs: Sequence[Any], tangents: Sequence[Any], *, node: Node) -> tuple[Any, Any]:
    outputs = _bind(node, *inputs)
    types = _types(outputs)
    varied = tuple(k for k, tangent in enumerate(tangents) if type(tangent) is not ad.Zero)
    chosen = tuple(k for k, type_ in enumerate(types) if type_.dtype.kind == "f")
    found = {}
    if varied and chosen:
        forward = node.pushforward(varied, chosen, [types[k] for k in chosen])
        found = dict(zip(chosen, _bind(forward, *inputs, *(tangents[k] for k in varied))))
    return outputs, [
        found[k] if k in found else ad.Zero(jax.typeof(output).to_tangent_aval())
        for k, output in enumerate(outputs)
    ]


def _transpose(cotangents: Sequence[Any], *inputs: Any, node: Node) -> list[Any]:
    operation = node.operation
    unknown = tuple(k for k, each in enumerate(inputs) if ad.is_undefined_primal(each))
    seeded = tuple(k for k, each in enumerate(cotangents) if type(each) is not ad.Zero)
    if not set(unknown) <= set(operation.linear):
        raise NotImplementedError(f"{operation.name} is not known to be linear; use jax.vjp")
    if not seeded:
        return [None] * len(inputs)
    types = _types([inputs[k] for k in unknown])
    if isinstance(operation, Pushforward):
        point = inputs[operation.point]
        varied = tuple(operation.varied[k - len(point)] for k in unknown)
        chosen = tuple(operation.chosen[k] for k in seeded)
        reverse = Node(operation.parent, node.call, None).pullback(varied, chosen, types)
    else:  # a linear function has the same pullback everywhere
        anywhere = {k: jnp.ones(*type_) for k, type_ in zip(unknown, types)}
        point = tuple(anywhere.get(k, each) for k, each in enumerate(inputs))
        reverse = node.pullback(unknown, seeded, types)
    found = dict(zip(unknown, _bind(reverse, *point, *(cotangents[k] for k in seeded))))
    return [found.get(k) for k in range(len(inputs))]


def _batch(inputs: Sequence[Any], axes: Sequence[int | None], *, node: Node) -> tuple[Any, Any]:
    rows = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(inputs, axes)]
    is_mapped = tuple(axis is not None for axis in axes)
    outputs = _bind(node.batch(is_mapped, len(rows[is_mapped.index(True)])), *rows)
    return outputs, [0] * len(outputs)


_PRIMITIVE.def_impl(_run)
_PRIMITIVE.def_abstract_eval(_abstract)
mlir.register_lowering(_PRIMITIVE, _lower, cacheable=False)
ad.primitive_jvps[_PRIMITIVE] = _jvp
ad.primitive_transposes[_PRIMITIVE] = _transpose
batching.primitive_batchers[_PRIMITIVE] = _batch


class _JaxCall(Call):
    def result_dtype(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """Of 32 bits, unless `jax_enable_x64` is set."""
        dtype = jax.dtypes.canonicalize_dtype(super().result_dtype(dtype))
        return dtype


class JaxFunction(Wrapped):
    call_type = _JaxCall

    def is_array(self, value: Any) -> bool:
        return isinstance(value, jax.Array)

    def dtype_of(self, array: Any) -> np.dtype[Any]:
        if not isinstance(array.dtype, np.dtype) or array.dtype.kind not in "biufc":
            raise TypeError(f"NumPy has no {array.dtype}; convert the array first")
        return array.dtype

    def apply(self, call: Call, arrays: list[Any]) -> list[Any]:
        call.keep_constants()
        return _bind(call, *arrays)
